//! Ledgers that are pushed count as they do in their files.

use std::{env, ops::ControlFlow, process::Stdio};

use serde_json::json;
use tracing_llm::{Dimension, Prices, Record};

use super::{
    ledgers::{NAMES, Quality, random},
    *,
};

type Cut = fn(Report<'static>) -> Report<'static>;

const CUTS: [Cut; 9] = [
    |report| report,
    |report| report.by([Dimension::Model, Dimension::Day, Dimension::Provider]),
    |report| report.by([Dimension::tag("tenant"), Dimension::Agent, Dimension::Service]),
    |report| {
        report
            .by([Dimension::Conversation])
            .only(Dimension::UsageId, NAMES[2])
            .only(Dimension::UsageId, NAMES[3])
    },
    |report| report.only(Dimension::tag("tenant"), NAMES[6]).since(time("2026-12-01T00:00Z")),
    |report| {
        report
            .only(Dimension::tag("it's"), NAMES[4])
            .until(time("2026-12-01T00:00Z"))
            .since(time("2026-11-09T10:00Z"))
    },
    |report| report.only(Dimension::Model, "gpt-4o-mini").only(Dimension::Conversation, "chat-3"),
    |report| {
        report
            .by([Dimension::Week])
            .only(Dimension::Service, "api")
            .time_zone(jiff::tz::TimeZone::fixed(jiff::tz::offset(-8)))
    },
    |report| report.prices(Prices::default()),
];

fn time(text: &str) -> jiff::Timestamp {
    text.parse().unwrap()
}

fn calls(report: Report<'_>) -> Vec<Record> {
    let mut calls = Vec::new();
    let keep = |call| {
        calls.push(call);
        ControlFlow::Continue(())
    };
    report.read_calls(keep).unwrap();
    calls
}

#[track_caller]
pub fn assert_reads_alike(server: &Postgres, ledger: &std::path::Path) {
    for (number, cut) in CUTS.into_iter().enumerate() {
        let both = || {
            [server.read_only_url().into(), ledger.to_owned()]
                .map(|source| cut(Report::new([source])))
        };
        let [stored, filed] = both().map(|report| report.read().unwrap().summary);
        assert!(filed.total.calls > 0, "cut {number}");
        assert_eq!(stored.total, filed.total, "cut {number}");
        assert_eq!(stored, filed, "cut {number}");

        // Sightings that measure the same may stand for each other.
        let essence = |call: Record| {
            (
                call.time,
                call.usage_id,
                call.input_tokens,
                call.output_tokens,
                call.cost_usd,
                call.state,
            )
        };
        let [stored, filed] = both().map(|report| {
            let mut calls = Vec::from_iter(calls(report).into_iter().map(essence));
            calls.sort();
            calls
        });
        assert_eq!(stored, filed, "cut {number}");
    }
    // The running totals, which no report uses.
    let [live, filed] = [Replica::of(server).telemetry.reader().summary(), report(ledger)];
    assert_eq!(live.total, filed.total);
    assert_eq!(live, filed);
}

/// `PUSH_ROUNDS=100` runs more seeds.
#[test]
#[ignore = "needs PostgreSQL"]
fn random_ledgers_pushed_in_any_order_in_pieces_twice_and_at_once_report_as_their_files_do() {
    for seed in 0..env::var("PUSH_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap()) {
        let server = Postgres::start();
        let quality = [Quality::Lossy, Quality::Exact, Quality::Unbounded, Quality::Bounded]
            [seed as usize % 4];
        let (mut lines, mut rng, folder) =
            (random(seed, 1500, quality), fastrand::Rng::with_seed(seed), Folder::new());
        folder.write("all.jsonl", lines.concat());
        let mut pushers = Vec::new();
        for pass in 0..2 {
            rng.shuffle(&mut lines);
            for (number, piece) in lines.chunks(rng.usize(40..400)).enumerate() {
                // A file that begins with a damaged line is no ledger.
                folder.write(
                    &format!("{}/{pass}-{number}.jsonl", rng.u8(..4)),
                    format!("{{\"v\":2,\"spend\":false}}\n{}", piece.concat()),
                );
            }
        }
        for part in ["0", "1", "2", "3"].into_iter().filter(|part| folder.path(part).exists()) {
            let mut push = folder.command(["push", part, "--store", &server.url()]);
            pushers.push(push.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        }
        for output in pushers.into_iter().map(|pusher| pusher.wait_with_output().unwrap()) {
            assert!(
                matches!(output.status.code(), Some(0 | 3)),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        println!("seed {seed}");
        assert!(report(folder.path("all.jsonl")).total.duplicates > 100);
        assert_reads_alike(&server, &folder.path("all.jsonl"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_push_adds_nothing_and_version_1_goes_in_whole() {
    let (server, folder) = (Postgres::start(), Folder::new());
    folder.write("old.jsonl", include_str!("../../fixtures/ledger-v1.jsonl"));
    let push = || {
        Ran::of(folder.command(["push", "old.jsonl", "--json"]).env(STORE, server.url()))
            .exits(0)
            .json()
    };
    let (first, second) = (push(), push());
    assert!(first["new_lines"].as_u64() >= Some(8));
    assert_eq!(second, json!({"lines": first["lines"], "new_lines": 0, "damaged_lines": 0}));

    // A line that a file has twice is a duplicate there, and was merely sent twice here.
    let but_for_repeats = |summary: Summary| {
        let mut total = summary.total;
        total.duplicates = 0;
        total
    };
    assert_eq!(
        but_for_repeats(report(server.url())),
        but_for_repeats(report(folder.path("old.jsonl")))
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_largest_and_oddest_values_that_a_ledger_allows_are_kept() {
    let line = |id: &str, time: &str, name: &str, cost: f64| {
        let line = json!({
            "v": 2, "id": id, "time": time, "usage_id": name, "tags": {name: name}, "state": "measured",
            "input_tokens": 1_000_000_000_000_u64, "output_tokens": 0, "cost_usd": cost, "cost_source": "plan",
        });
        format!("{line}\n")
    };
    let (server, folder) = filled(&[
        line("a", "2026-12-01T00:00:00Z", "nul\0", 9_999_999.0),
        line("b\0", "0000-01-01T00:00:00Z", "\n\\.\n", 9_999_999.0),
        line("c\"", "9999-01-01T00:00:00Z", "", 0.000_000_000_001),
    ]);
    assert_eq!(report(server.url()), report(folder.path("all.jsonl")));
    assert_eq!(server.run("SELECT sum(cost_usd) FROM tracing_llm.calls"), "19999998.000000000001");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_record_that_the_server_refuses_holds_up_no_other_and_lowers_coverage() {
    let (server, _folder) = filled(&[]);
    server.run("ALTER TABLE tracing_llm.sightings ADD CHECK (usage_id <> 'bad')");
    let replica = Replica::of(&server);
    replica.call(20);
    replica.run(|| info_span!("work", usage_id = "bad").in_scope(|| call_chat("", 1000, 100)));
    replica.call(20);

    let health = replica.telemetry.shutdown();
    assert_eq!((health.dropped_records, health.unsent_records), (1, 0), "{health:?}");
    let total = stored(&server);
    assert_eq!((total.measured, total.cost_usd, total.damaged_lines), (40, cost_of(40), 1));
    assert_eq!(total.coverage, Coverage::Partial);
}
