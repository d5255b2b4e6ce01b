//! A ledger that is edited, split or replaced.

use serde_json::json;
use tracing_llm::{Budget, BudgetStatus, Dimension};

use super::*;
use crate::support::Metered;

fn line(id: &str) -> String {
    let line = json!({
        "v": 1, "id": id, "time": "2026-01-01T00:00:00Z", "state": "measured", "input_tokens": 1, "cost_usd": 1,
    });
    format!("{line}\n")
}

fn save_beside(ledger: &Path, text: &str) {
    let saved = ledger.with_extension("new");
    fs::write(&saved, text).unwrap();
    fs::rename(saved, ledger).unwrap();
}

fn save_in_place(ledger: &Path, text: &str) {
    fs::write(ledger, text).unwrap();
}

#[test]
fn damage_counts_once_however_often_the_file_is_saved_and_goes_when_it_is_repaired() {
    // One that keeps the file's length, and one that changes it.
    let damages = [line("b").replace("state", "stat!"), "b\n".to_owned()];
    for (save, damage) in [save_beside, save_in_place]
        .into_iter()
        .flat_map(|save| damages.clone().map(|it| (save, it)))
    {
        for [before, after] in [["a", "c"], ["", "c"], ["a", ""], ["", ""]] {
            let (ledger, _folder) = new_ledger();
            let text = |middle: &str| {
                let [before, after] =
                    [before, after].map(|id| if id.is_empty() { String::new() } else { line(id) });
                before + middle + &after
            };
            fs::write(&ledger, text(&damage)).unwrap();
            let metered = Metered::with(|builder| builder.ledger(&ledger));
            let check = || metered.telemetry.reader().check(&Budget::tokens(100));
            for _ in 0..3 {
                assert_eq!((metered.total().damaged_lines, check()), (1, BudgetStatus::CannotTell));
                save(&ledger, &text(&damage));
            }

            save(&ledger, &text(&line("b")));
            assert_eq!((metered.total(), check()), (report(&ledger).total, BudgetStatus::Within));
        }
    }
}

#[test]
fn damage_is_that_of_the_present_version_when_an_earlier_one_comes_back() {
    // A save in place leaves the file empty for a moment.
    let only_damage = [("damage\n".to_owned(), 1), (String::new(), 0)];
    let repaired = [(line("a") + "damage\n", 1), (line("a") + &line("b"), 0)];
    for save in [save_beside, save_in_place] {
        for versions in [&only_damage, &repaired] {
            let (ledger, _folder) = new_ledger();
            let reader = reader(&ledger);
            for (text, damaged_lines) in versions.iter().cycle().take(5) {
                save(&ledger, text);
                assert_eq!(reader.summary().total.damaged_lines, *damaged_lines, "{text}");
            }
        }
    }
}

#[test]
fn the_damage_of_a_file_that_was_rotated_away_stays() {
    for before in [line("a"), String::new()] {
        let (ledger, _folder) = new_ledger();
        fs::write(&ledger, before + "damage\n").unwrap();
        let metered = Metered::with(|builder| builder.ledger(&ledger));
        assert_eq!(metered.total().damaged_lines, 1);
        fs::rename(&ledger, ledger.with_extension("1")).unwrap();
        spend("agent", 1);
        assert_eq!(metered.total().damaged_lines, 1);
    }
}

#[test]
fn any_split_into_files_gives_the_totals_of_the_whole_and_of_the_live_reader() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sighting = |id| {
            let input = random.bool().then(|| random.u64(1..4));
            let source = random.choice(["request", "fetch", "replay", "span", "import"]);
            let line = json!({
                "v": random.u8(1..=2), "id": format!("line-{id}"), "time": format!("2026-01-0{}T00:00:00Z", random.u8(1..4)),
                "source": source, "usage_id": random.choice(["agent", "poller"]),
                "response_id": long_id(random.usize(..4)), "input_tokens": input, "cost_usd": input,
                "state": if input.is_some() { "measured" } else { "unreported" },
            });
            format!("{line}\n")
        };
        let mut lines: Vec<_> = (0..25).map(sighting).collect();
        let (whole, folder) = new_ledger();
        fs::write(&whole, lines.concat()).unwrap();

        random.shuffle(&mut lines);
        let parts = lines.chunks(random.usize(1..12)).enumerate().map(|(number, lines)| {
            let part = folder.path().join(number.to_string());
            fs::write(&part, lines.concat()).unwrap();
            part
        });
        let by_day = |files: Vec<PathBuf>| {
            Report::new(files).by([Dimension::Day, Dimension::UsageId]).read().unwrap().summary
        };
        assert_eq!(by_day(parts.collect()), by_day(vec![whole.clone()]), "seed {seed}");
        let (_layer, live) = tracing_llm::builder()
            .ignore_env()
            .ledger(&whole)
            .build::<tracing_subscriber::Registry>()
            .unwrap();
        assert_eq!(live.reader().summary(), report(&whole), "seed {seed}");
    }
}
