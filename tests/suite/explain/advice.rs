//! What `explain` makes of a ledger.

use tracing_llm::{Format, Usage};

use super::*;
use crate::{cli::Folder, support::Metered};

fn in_a_process(folder: &Folder, work: impl FnOnce()) {
    let metered = Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
    work();
    metered.telemetry.shutdown();
}

fn explained(work: impl FnOnce()) -> Value {
    let folder = Folder::new();
    in_a_process(&folder, work);
    folder.run("explain ledger.jsonl --json").exits(0).json()
}

/// A call to Claude of which only the counts are seen.
fn counted(conversation: &str, minute: i64, [input, read, written]: [u64; 3]) {
    let _span = tracing::info_span!("run", gen_ai.conversation.id = conversation).entered();
    let time =
        "2026-12-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minute);
    let call = Call::builder(Format::Anthropic)
        .provider("anthropic")
        .model("claude-sonnet-4-6")
        .at(time)
        .start();
    call.usage(Usage {
        cache_read_tokens: Some(read),
        cache_write_tokens: Some(written),
        ..Usage::new(input, 10)
    });
}

#[track_caller]
fn assert_finding(finding: &Value, kind: &str, dollars: f64) {
    assert!(
        finding["kind"] == kind && (finding["usd"].as_f64().unwrap() - dollars).abs() < 1e-9,
        "{finding}"
    );
}

#[test]
fn counts_and_times_alone_show_expiry_and_whether_an_hour_would_pay() {
    for (minutes, remedy) in [(20, "would have saved $0.81"), (90, "would not pay")] {
        let explanation = explained(|| {
            (0..4).for_each(|turn| counted("a", turn * minutes, [100_000, 0, 100_000]))
        });
        // An hour would spare three of the writes, at $3.45 a million, and add $2.25 to the first.
        assert_finding(&explanation["findings"][0], "expired", 3.0 * 0.345);
        assert!(
            explanation["findings"][0]["remedy"].as_str().unwrap().contains(remedy),
            "{explanation}"
        );
    }
}

#[test]
fn counts_alone_show_a_lack_of_markers_and_writes_that_nothing_reads() {
    let unmarked = explained(|| (0..4).for_each(|turn| counted("a", turn, [100_000, 0, 0])));
    assert_finding(&unmarked["findings"][0], "no_markers", 3.0 * 0.27);
    let apart =
        explained(|| (0..4).for_each(|turn| counted(&turn.to_string(), turn, [100_000, 0, 0])));
    assert_finding(&apart["findings"][0], "no_caching", 3.0 * 0.27);
    let unread = explained(|| {
        (0..4).for_each(|turn| counted(&turn.to_string(), turn, [100_000, 0, 100_000]))
    });
    assert_finding(&unread["findings"][0], "unread_writes", 4.0 * 0.075);
}

#[test]
fn a_sound_agent_has_no_finding_and_nor_has_a_miss_that_is_too_small_to_matter() {
    let explanation = explained(|| {
        counted("a", 0, [100_000, 0, 100_000]);
        (1..100).for_each(|turn| counted("a", turn, [100_000, 100_000, 0]));
        (0..2).for_each(|turn| counted("b", turn, [2000, 0, 2000]));
    });
    assert_eq!(explanation["findings"], json!([]));
    assert_eq!(
        explanation["misses"],
        json!([{"cause": "unexplained", "calls": 1, "tokens": 2000, "usd": 0.0069}])
    );
}

#[test]
fn tools_that_change_order_between_processes_are_found_through_the_ledger() {
    let folder = Folder::new();
    for (seconds, is_reversed) in [(0, false), (30, true)] {
        let mut request = turn("ant", 0);
        if is_reversed {
            request["tools"].as_array_mut().unwrap().reverse();
        }
        in_a_process(&folder, || exchange(MESSAGES, &request, seconds, [2000, 0, 2000]));
    }
    folder
        .run("explain ledger.jsonl")
        .exits(0)
        .prints("1. default: the tools change their order")
        .prints("Sort the tools");
}

#[test]
fn the_parts_add_up_to_the_inputs_cost_and_name_large_results_and_unused_tools() {
    let folder = Folder::new();
    in_a_process(&folder, || {
        exchange(MESSAGES, &turn("ant", 0), 0, [2000, 0, 2000]);
        for number in 1..10 {
            let input = 2000 + 1000 * number;
            exchange(
                MESSAGES,
                &turn("ant", number as usize),
                number as i64,
                [input, input - 1000, 1000],
            );
        }
    });
    let explanation = folder.run("explain ledger.jsonl --json").json();
    let sum: f64 = explanation["parts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|part| part["usd"].as_f64().unwrap())
        .sum();
    assert!((sum - (11_000.0 * 3.75 + 54_000.0 * 0.3) / 1e6).abs() < 1e-9, "{explanation:#}");
    let findings = explanation["findings"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| &finding["kind"])),
        ["large_results", "unused_tools"]
    );
    assert!(findings[1]["text"].as_str().unwrap().contains(": `deploy`."));

    folder.run("report ledger.jsonl --html page.html").exits(0);
    assert!(folder.read("page.html").contains("the results of `read_file`"));
}

#[test]
fn a_saved_exchange_that_cannot_be_used_costs_only_itself() {
    let good = json!({"url": MESSAGES, "time": null, "request": turn("ant", 0), "response": r#"{"usage": {"input_tokens": 9, "output_tokens": 1}}"#});
    let folder = Folder::new();
    folder.write("saved.jsonl", format!("\u{feff}{good}\r\n\r\n{{\"url\": \"hunter2\r\n{good}"));
    let ran = folder.run("extract saved.jsonl --exchanges").exits(3).warns("line 3");
    assert!(ran.json_lines().len() == 2 && !ran.stderr.contains("hunter2"));
}
