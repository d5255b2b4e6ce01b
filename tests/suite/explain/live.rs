//! What a running process says of each call.

use tracing_llm::{Format, MissCause::*, Usd, testing::assert_requests_extend};

use super::*;
use crate::{cli::Folder, support::Metered};

#[test]
fn a_miss_is_told_from_other_conversations_side_calls_and_parallel_first_requests() {
    let metered = Metered::start();
    let side_call =
        json!({"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": "Title?"}]});
    for task in ["ant", "ant", "bee"] {
        exchange(MESSAGES, &turn(task, 0), 0, [2000, 0, 2000]);
    }
    exchange(MESSAGES, &turn("cat", 0), 5, [2000, 0, 2000]);
    for (seconds, task) in (10..).zip(["ant", "bee", "cat"]) {
        exchange(MESSAGES, &turn(task, 1), seconds, [3000, 2000, 1000]);
        exchange(MESSAGES, &side_call, seconds, [20, 0, 0]);
    }
    exchange(MESSAGES, &turn("cat", 2), 20, [4500, 3000, 1500]);
    exchange(MESSAGES, &with_clock(turn("ant", 2), 1), 21, [4000, 500, 3500]);
    exchange(MESSAGES, &turn("bee", 2), 22, [4000, 3000, 1000]);

    let misses: Vec<_> = metered
        .records()
        .into_iter()
        .enumerate()
        .filter_map(|(place, it)| Some((place, it.cache_miss?)))
        .collect();
    let [(11, miss)] = &misses[..] else { panic!("{misses:?}") };
    assert_eq!(
        (miss.cause, miss.tokens, miss.usd),
        (SystemValue, 2500, Usd::from_dollars(2500.0 * 3.45e-6))
    );
}

#[test]
fn claudes_markers_are_looked_for_and_looked_back_from() {
    let unmarked = |turns| {
        let mut request = turn("ant", turns);
        request.as_object_mut().unwrap().remove("cache_control");
        request
    };
    let metered = Metered::start();
    exchange(MESSAGES, &unmarked(0), 0, [2000, 0, 0]);
    exchange(MESSAGES, &unmarked(1), 10, [3000, 0, 0]);
    exchange(MESSAGES, &turn("bee", 0), 20, [2000, 0, 2000]);
    exchange(MESSAGES, &turn("bee", 12), 30, [9000, 0, 9000]);
    let records = metered.records();
    assert_eq!(
        Vec::from_iter(records.iter().map(cause)),
        [None, Some((NoMarkers, None)), None, Some((Lookback, None))]
    );
    assert_eq!(records[1].cache_miss.as_ref().unwrap().usd, Usd::from_dollars(2000.0 * 2.7e-6));
}

#[test]
fn a_providers_verdict_names_a_miss_that_we_saw_no_earlier_request_of_and_its_estimate_is_not_priced()
 {
    let metered = Metered::start();
    let claude = json!({"type": "message", "usage": {"input_tokens": 5000, "output_tokens": 1},
        "diagnostics": {"cache_miss_reason": {"type": "system_changed", "cache_missed_input_tokens": 3000}}});
    let openai = json!({"object": "response", "usage": {"input_tokens": 5000, "output_tokens": 1},
        "prompt_cache_diagnostics": {"type": "cache_miss", "reason": "verbosity_changed", "cache_missed_tokens": 3000}});
    for (url, response) in [(MESSAGES, claude), ("https://api.openai.com/v1/responses", openai)] {
        Call::for_request("POST", url).unwrap().start().body(response.to_string().as_bytes());
    }
    assert_eq!(
        json!(Vec::from_iter(metered.records().into_iter().map(|record| record.cache_miss))),
        json!([{"cause": "system_changed", "tokens": 3000, "at": "system"}, {"cause": "setting_changed", "tokens": 3000, "at": "text.verbosity"}])
    );
}

#[test]
fn misses_reach_spans_and_metrics_and_are_warned_of_once_but_no_text_goes_anywhere() {
    let folder = Folder::new();
    let metered = Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
    for number in 0..6 {
        let mut request = with_clock(turn("hunter2", number), number);
        request["tools"][0]["description"] = "hunter2".into();
        request["system"] = format!("hunter2 {}", request["system"]).into();
        exchange(MESSAGES, &request, number as i64, [2000, 0, 2000]);
    }
    let warnings = metered.warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("newest message")), "{warnings:?}");

    let exported = metered.finish();
    let with_cause = exported
        .spans
        .iter()
        .filter(|span| span.attributes["tracing_llm.cache_miss.cause"] == "system_value");
    assert_eq!(with_cause.count(), 5);
    assert!((exported.metric("tracing_llm.cache_miss.cost") - 5.0 * 2000.0 * 3.45e-6).abs() < 1e-9);
    assert!(
        !exported.holds("hunter2")
            && !(folder.read("ledger.jsonl") + &warnings[0]).contains("hunter2")
    );
}

#[test]
fn what_a_turn_adds_is_sized_by_the_growth_of_the_count_and_a_picture_never_by_its_bytes() {
    let metered = Metered::start();
    exchange(MESSAGES, &turn("ant", 0), 0, [2000, 0, 2000]);
    let mut request = turn("ant", 1);
    exchange(MESSAGES, &request, 10, [9000, 2000, 7000]);
    let picture =
        json!({"type": "image", "source": {"type": "base64", "data": "A".repeat(500_000)}});
    request["messages"].as_array_mut().unwrap().push(json!({"role": "user", "content": [picture]}));
    exchange(MESSAGES, &request, 20, [10_500, 9000, 1500]);

    let parts: Vec<_> = metered.records().into_iter().map(|record| record.input_parts).collect();
    // The system prompt has 6,000 bytes, and the tools about 1,950.
    assert!((1450..1550).contains(&parts[0]["system"]), "{parts:?}");
    assert_eq!((parts[2]["system"], parts[2]["media"]), (parts[0]["system"], 1500));
    assert_eq!(parts[2]["results.read_file"] + parts[2]["assistant"], 7000);
    assert!(parts[2]["results.read_file"] > 6800, "{parts:?}");
}

#[test]
fn a_record_stays_short_however_many_tools_there_are() {
    let bytes_with = |memory| {
        let metered = Metered::with(|builder| builder.explain_memory(memory));
        for number in 0..40 {
            let mut request = turn("ant", number);
            request["tools"] =
                (0..65).map(|tool| json!({"name": format!("mcp_server_tool_{tool}")})).collect();
            for (tool, message) in request["messages"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .skip(1)
                .step_by(2)
                .enumerate()
            {
                message["content"][0]["name"] = format!("tool_{tool}").into();
            }
            let input = 2000 + 1000 * number as u64;
            exchange(MESSAGES, &request, number as i64, [input, input - 1000, 1000]);
        }
        json!(metered.records()).to_string().len()
    };
    let added = (bytes_with(1 << 20) - bytes_with(0)) / 40;
    assert!((100..=400).contains(&added), "{added}");
}

#[test]
fn the_oldest_requests_are_forgotten_when_the_memory_is_full() {
    let metered = Metered::with(|builder| builder.explain_memory(20_000));
    let request = |task: &str, turns| {
        let mut request = turn(task, turns);
        request["system"] = task.into();
        request
    };
    let tasks: Vec<_> = ('a'..='z').map(String::from).collect();
    for task in &tasks {
        exchange(MESSAGES, &request(task, 0), 0, [2000, 0, 2000]);
    }
    for task in ["z", "a"] {
        exchange(MESSAGES, &request(task, 1), 10, [3000, 0, 3000]);
    }
    assert_eq!(
        Vec::from_iter(metered.records()[26..].iter().map(cause)),
        [Some((Unexplained, None)), None]
    );
}

#[test]
#[should_panic(expected = "request 3 parts from the one before at `messages[2]`")]
fn requests_are_checked_with_no_provider() {
    let mut edited = turn("ant", 2);
    edited["messages"][2]["content"][0]["content"] = "(cut)".into();
    assert_requests_extend(
        Format::Anthropic,
        [turn("ant", 0), turn("ant", 1), edited].map(|request| request.to_string()),
    );
}

#[tokio::test]
async fn a_test_fails_on_a_miss_and_says_why() {
    use crate::support::process::{child, role, succeed};

    if role().is_none() {
        succeed(&mut child("alone"));
        return;
    }
    let run = async |task, read| {
        exchange(MESSAGES, &turn(task, 0), 0, [2000, 0, 2000]);
        exchange(MESSAGES, &with_clock(turn(task, 1), 1), 10, [3000, read, 3000 - read]);
    };
    tracing_llm::testing::measure(run("ant", 2000)).await.assert_no_cache_misses();
    let measured = tracing_llm::testing::measure(run("bee", 0)).await;
    let failure = std::panic::catch_unwind(|| _ = measured.assert_no_cache_misses()).unwrap_err();
    assert!(failure.downcast_ref::<String>().unwrap().contains("the system prompt has a value"));
}

#[test]
fn a_new_conversation_is_no_miss_and_a_garbled_tools_name_is_not_kept() {
    let metered = Metered::start();
    for (hours, task) in [(0, "ant"), (3, "bee")] {
        let mut request = turn(task, 1);
        request["cache_control"] = Value::Null;
        request["system"] = json!([{"type": "text", "text": request["system"], "cache_control": {"type": "ephemeral"}}]);
        request["messages"][1]["content"][0]["name"] = "search(query=hunter2)".into();
        exchange(MESSAGES, &request, hours * 3600, [3000, 0, 2000]);
    }
    let records = metered.records();
    assert!(
        records.iter().all(|record| record.cache_miss.is_none())
            && !json!(records).to_string().contains("hunter2")
    );
}
