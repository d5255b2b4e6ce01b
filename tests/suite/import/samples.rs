//! Public logs of real sessions, with totals that were worked out apart from this crate.

use std::fs;

use serde_json::{Value, json};
use tracing_llm::{Dimension, Report, Totals};

use super::LEDGER;
use crate::cli::{Folder, Ran};

fn figures(totals: &Totals, sample: &Value) -> Value {
    // Older Codex logs have no count of cache writes, and the samples write 0 for that.
    let cache_write = match totals.cache_write_tokens {
        None if sample["tool"] == "codex" => Some(0),
        count => count,
    };
    json!({
        "calls": totals.calls, "input": totals.input_tokens, "output": totals.output_tokens,
        "cache_read": totals.cache_read_tokens, "cache_write": cache_write,
    })
}

#[test]
#[ignore = "needs ../shared/agent-logs"]
fn every_sample_gives_its_expected_totals() {
    let root = crate::support::repository().join("../shared/agent-logs");
    let all: Value =
        serde_json::from_slice(&fs::read(root.join("expected.json")).unwrap()).unwrap();
    let samples = all["samples"].as_object().unwrap();
    assert!(samples.len() >= 18);
    for (name, sample) in samples {
        let (folder, details) = (Folder::new(), &sample["details"]);
        let import = || {
            let tool = sample["tool"].as_str().unwrap();
            Ran::of(
                folder.command(["import", "--json", "--ledger", LEDGER, tool]).arg(root.join(name)),
            )
        };
        if sample["expected"].is_null() {
            import().exits(3).warns("no per-call history");
            assert_eq!(folder.read(LEDGER), "", "{name}");
            continue;
        }
        let ran = import().exits(0);
        let (result, ledger) = (ran.json(), folder.read(LEDGER));
        assert_eq!(result["files"], sample["files"], "{name}");
        assert_eq!(result["added"], sample["expected"]["calls"], "{name}");
        let misses_a_parent = details["missing_parents"].as_u64() > Some(0);
        assert_eq!(ran.stderr.contains("is missing"), misses_a_parent, "{name}");
        import().exits(0);
        assert_eq!(folder.read(LEDGER), ledger, "{name}");

        let report = Report::new([folder.path(LEDGER)]).by([Dimension::Model]);
        let summary = report.read().unwrap().summary;
        assert_eq!(figures(&summary.total, sample), sample["expected"], "{name}");
        // A note of unlogged spend names no model, and has a group with no calls.
        for group in summary.groups.iter().filter(|group| group.totals.calls > 0) {
            let model = group.key.get(Dimension::Model).map_or("unknown", |model| model);
            assert_eq!(figures(&group.totals, sample), sample["by_model"][model], "{name}");
        }
        let cost = summary.total.cost_usd.map(|cost| cost.to_dollars());
        if sample["tool"] == "openhands" {
            assert_eq!(cost, details["expected_cost"].as_f64(), "{name}");
            let entries = sample["naive"]["calls"].as_u64().unwrap();
            assert_eq!(result["duplicates"], entries - summary.total.calls, "{name}");
        } else if let Some(theirs) = sample["ccusage"]["printed_totals"]["totalCost"].as_f64() {
            assert!((cost.unwrap() - theirs).abs() < 1e-6, "{name}: {cost:?}, not {theirs}");
        }
    }
}
