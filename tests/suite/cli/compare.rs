//! Why spend jumped.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Folder, ledgers::record};

const WEEK: &str = "--compare --since 2026-12-08 --until 2026-12-14";

/// A dollar for each million of input, a tenth of that from the cache, and four for output.
struct Call {
    day: u8,
    input: u64,
    cached: u64,
    output: u64,
    factor: f64,
    fields: Value,
}

impl Call {
    fn on(day: u8) -> Self {
        Self { day, input: 100_000, cached: 80_000, output: 1000, factor: 1.0, fields: json!({}) }
    }

    fn parts(&self) -> [f64; 3] {
        let tokens =
            [(self.input - self.cached) as f64, self.cached as f64 * 0.1, self.output as f64 * 4.0];
        tokens.map(|tokens| tokens * self.factor / 1e6)
    }

    fn cost(&self) -> f64 {
        self.parts().iter().sum()
    }
}

fn ledger(calls: &[Call], is_itemised: bool) -> Folder {
    let line = |(id, call): (usize, &Call)| {
        let [input, cache_read, output] = call.parts();
        let mut fields = json!({
            "time": format!("2026-12-{:02}T12:00:00Z", call.day),
            "input_tokens": call.input, "cache_read_tokens": call.cached, "output_tokens": call.output,
            "cost_parts": is_itemised.then(|| json!({"input": input, "cache_read": cache_read, "output": output})),
            "uncached_usd": is_itemised.then_some(cache_read * 10.0),
        });
        fields.as_object_mut().unwrap().extend(call.fields.as_object().unwrap().clone());
        record(id, "agent", call.cost(), fields)
    };
    let folder = Folder::new();
    folder.write("a.jsonl", calls.iter().enumerate().map(line).collect::<String>());
    folder
}

/// The change, and then its parts: more calls, larger calls, lost cache hits and price.
fn split(row: &Value) -> [f64; 5] {
    ["change_usd", "calls_usd", "size_usd", "cache_usd", "price_usd"]
        .map(|part| row[part].as_f64().unwrap())
}

#[test]
fn a_runaway_run_and_a_cache_break_over_forty_tenants_are_the_first_two_rows() {
    for (seed, is_itemised, runaway_calls) in [(1, true, 150), (2, true, 900), (3, false, 400)] {
        let (mut random, mut calls, mut lost_hits) = (Rng::with_seed(seed), Vec::new(), 0.0);
        for number in 0..4200 {
            let (day, feature) = (
                1 + (number % 14) as u8,
                random.choice(["search", "chat", "digest", "review"]).unwrap(),
            );
            let (tenant, input) = (
                random.u8(..if feature == "digest" { 40 } else { 120 }),
                random.u64(5..15) * 10_000,
            );
            let fields = json!({"tags": {"tenant": format!("t{tenant}"), "feature": feature}, "conversation_id": format!("c{day}-{feature}-{tenant}")});
            let mut call = Call { input, cached: input / 10 * 8, fields, ..Call::on(day) };
            if feature == "digest" && day > 7 {
                lost_hits += std::mem::take(&mut call.cached) as f64 * 0.9 / 1e6;
            }
            calls.push(call);
        }
        let runaway = || Call {
            fields: json!({"tags": {"tenant": "t7", "feature": "chat"}, "conversation_id": "loop"}),
            ..Call::on(11)
        };
        calls.extend((0..runaway_calls).map(|_| runaway()));

        let folder = ledger(&calls, is_itemised);
        let comparison = folder.run(&format!("report a.jsonl {WEEK} --json")).exits(0).json();
        let rows = comparison["rows"].as_array().unwrap();
        let first = |key: Value| {
            split(
                rows[..2]
                    .iter()
                    .find(|row| row["key"] == key)
                    .unwrap_or_else(|| panic!("{key} in {rows:#?}")),
            )
        };
        let [_, more_calls, ..] = first(json!({"conversation_id": "loop"}));
        assert!((more_calls - f64::from(runaway_calls) * runaway().cost()).abs() < 1e-6);
        let [.., cache, price] = first(json!({"tag.feature": "digest"}));
        assert!(
            (cache / lost_hits - 1.0).abs() < 0.01 && price.abs() < 0.01,
            "{cache}, {price}, {lost_hits}"
        );

        let change: f64 =
            calls.iter().map(|call| if call.day > 7 { call.cost() } else { -call.cost() }).sum();
        assert!(
            (rows.iter().flat_map(|row| split(row)[1..].to_vec()).sum::<f64>() - change).abs()
                < 1e-6
        );
        folder
            .run(&format!("report a.jsonl {WEEK} --html a.html"))
            .prints("tag.feature digest")
            .prints("everything else");
        assert!(
            ["What changed", "Cache hit rate by day", "Costliest by conversation id"]
                .iter()
                .all(|it| folder.read("a.html").contains(it))
        );
    }
}

#[test]
fn each_cause_alone_is_all_in_its_own_column() {
    let causes: [(Vec<Call>, usize); 4] = [
        (vec![Call::on(9), Call::on(10), Call::on(11)], 1),
        (vec![Call { output: 9000, ..Call::on(9) }], 2),
        (vec![Call { cached: 10_000, ..Call::on(9) }], 3),
        (vec![Call { factor: 0.5, ..Call::on(9) }], 4),
    ];
    for (mut calls, column) in causes {
        let change = calls.iter().map(Call::cost).sum::<f64>() - Call::on(2).cost();
        calls.push(Call::on(2));
        let row = split(
            &ledger(&calls, true).run(&format!("report a.jsonl {WEEK} --by model --json")).json()["rows"]
                [0],
        );
        let expected = [0, 1, 2, 3, 4].map(|at| if at == 0 || at == column { change } else { 0.0 });
        assert!(
            row.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{row:?}, {expected:?}"
        );
    }
}

#[test]
fn the_range_before_is_of_as_many_months_days_or_hours() {
    let folder = ledger(&[Call::on(2)], true);
    for (range, start) in [
        ("--since 2026-03 --until 2026-03", "2026-02-01T00:00:00Z"),
        ("--since 2026-10-26 --until 2026-11-01 --tz Europe/Berlin", "2026-10-19T00:00:00+02:00"),
        ("--since 2026-12-02T10:00 --until 2026-12-02T11:30", "2026-12-02T08:30:00Z"),
        ("--until 2026-12-14", "2026-12-01T00:00:00Z"),
    ] {
        assert_eq!(
            folder.run(&format!("report a.jsonl --compare --json {range}")).exits(0).json()["previous"]
                ["since"],
            start
        );
    }
    folder.run(&format!("report a.jsonl {WEEK}")).prints("Now: no data");
    folder.run(&format!("report a.jsonl {WEEK} --csv")).prints("key,previous.calls,");
    folder.run("report a.jsonl --compare --by day").exits(2).warns("no day is in both");
}

#[test]
fn tags_that_mean_nothing_or_only_replace_each_other_are_not_blamed() {
    for seed in 0..6 {
        let (mut random, mut calls, mut lost_hits) = (Rng::with_seed(seed), Vec::new(), 0.0);
        for number in 0..2800 {
            let (day, usage_id) =
                (1 + (number % 14) as u8, random.choice(["coder", "coder", "planner"]).unwrap());
            let tags = json!({
                "release": if day < 10 { "1.7" } else { "1.8" },
                "tenant": random.choice(["acme", "acme", "acme", "globex", "initech"]),
                "coin": random.bool().to_string(),
            });
            let mut call =
                Call { fields: json!({"usage_id": usage_id, "tags": tags}), ..Call::on(day) };
            if usage_id == "coder" && day >= 10 {
                lost_hits += std::mem::take(&mut call.cached) as f64 * 0.9 / 1e6;
            }
            calls.push(call);
        }
        let folder = ledger(&calls, true);
        let comparison = folder.run(&format!("report a.jsonl {WEEK} --json")).json();
        let keys: Vec<_> =
            comparison["rows"].as_array().unwrap().iter().map(|row| row["key"].clone()).collect();
        assert_eq!(keys, [json!({"usage_id": "coder"}), Value::Null], "{seed}");
        assert!((comparison["causes"]["cache_usd"].as_f64().unwrap() - lost_hits).abs() < 1e-6);
        folder.run(&format!("report a.jsonl {WEEK}")).prints("Causes: fewer cache hits +$");
    }
}
