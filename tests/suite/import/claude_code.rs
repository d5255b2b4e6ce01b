use serde_json::{Value, json};
use tracing_llm::{
    CostSource, Coverage, MissCause, Plan, Prices, Report, Source, State, Usd,
    import::Tool::ClaudeCode,
};

use super::{Logs, assert_warns, with};

pub fn message_id(number: u32) -> String {
    format!("msg_{number:024}")
}

/// The last line of a response, of 10 + 1,000 + 200 input tokens.
pub fn response(number: u32, output: u64) -> Value {
    json!({
        "type": "assistant", "sessionId": "s1", "isSidechain": false, "requestId": format!("req_{number}"),
        "timestamp": "2026-06-01T10:00:00.000Z",
        "message": {
            "id": message_id(number), "model": "claude-sonnet-4-5", "stop_reason": "end_turn",
            "content": [{"type": "text", "text": "Hello"}],
            "usage": {
                "input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200,
                "output_tokens": output,
            },
        },
    })
}

/// A line that was written before the response had stopped.
pub fn early(number: u32, output: u64) -> Value {
    with(response(number, output), json!({"message": {"stop_reason": null}}))
}

fn by_sub_agent(id: &str, line: Value) -> Value {
    with(line, json!({"isSidechain": true, "agentId": id}))
}

fn with_usage(line: Value, usage: Value) -> Value {
    with(line, json!({"message": {"usage": usage}}))
}

#[test]
fn a_response_becomes_one_priced_record() {
    let logs = Logs::of(ClaudeCode);
    let imported = logs.write("s1.jsonl", &[early(1, 2), response(1, 50)]).import();
    assert_eq!((imported.files, imported.calls, imported.added, imported.duplicates), (1, 1, 1, 1));
    assert_eq!(imported.coverage, Coverage::Complete);

    let mut record: Value = serde_json::from_str(&logs.ledger()).unwrap();
    record.as_object_mut().unwrap().remove("id");
    let expected = json!({
        "v": 2, "time": "2026-06-01T10:00:00Z", "source": "import", "usage_id": "claude-code",
        "conversation_id": "s1", "operation": "chat", "provider": "anthropic",
        "response_model": "claude-sonnet-4-5", "response_id": message_id(1), "outcome": "ok",
        "state": "measured", "input_tokens": 1210, "cache_read_tokens": 1000,
        "cache_write_tokens": 200, "output_tokens": 50,
        // At $3, $0.30, $3.75 and $15 a million.
        "cost_usd": 0.00183, "cost_source": "catalog", "uncached_usd": 0.0036,
        "cost_parts": {"input": 0.00003, "cache_read": 0.0003, "cache_write": 0.00075, "output": 0.00075, "fees": 0.0},
    });
    assert_eq!(record, expected);
}

#[test]
fn ledgers_made_in_different_places_are_the_same() {
    let [here, there] = ["a/s1.jsonl", "b/renamed.jsonl"].map(|name| {
        let logs = Logs::of(ClaudeCode);
        logs.write(name, &[response(1, 50)]).import();
        logs.ledger()
    });
    assert_eq!(here, there);
}

#[test]
fn copies_with_9_9_and_159_output_tokens_give_159_in_any_order() {
    for (nine, last) in [(early(1, 9), response(1, 159)), (response(1, 9), early(1, 159))] {
        for position in 0..3 {
            let mut copies = vec![nine.clone(), nine.clone()];
            copies.insert(position, last.clone());
            let (whole, growing) = (Logs::of(ClaudeCode), Logs::of(ClaudeCode));
            let spread = Logs::of(ClaudeCode);
            whole.write("s1.jsonl", &copies).import();
            for at in 0..3 {
                growing.write("s1.jsonl", &copies[..=at]).import();
                let name = format!("{at}.jsonl");
                spread.write(&name, &copies[at..=at]).import_only(&name);
            }
            for logs in [whole, growing, spread] {
                assert_eq!((logs.counts(), logs.total().measured), ((1, 1210, 159), 1));
                assert_eq!(logs.cost(), Some(0.003465));
            }
        }
    }
}

#[test]
fn like_copies_are_duplicates_and_the_earliest_of_the_main_agent_names_the_call() {
    let at = |second: u32| {
        let time = format!("2026-06-01T10:00:0{second}Z");
        with(early(1, 9), json!({"timestamp": time, "uuid": time}))
    };
    let logs = Logs::of(ClaudeCode);
    let lines = [by_sub_agent("a1", at(1)), at(3), at(4), at(2), at(5)];
    let imported = logs.write("s1.jsonl", &lines).import();
    assert_eq!((imported.calls, imported.duplicates), (1, 4));

    let record: Value = serde_json::from_str(&logs.ledger()).unwrap();
    assert_eq!([&record["time"], &record["usage_id"]], ["2026-06-01T10:00:02Z", "claude-code"]);
}

#[test]
fn a_grown_file_adds_the_new_calls_and_completes_the_partial_one() {
    let (logs, lines) = (Logs::of(ClaudeCode), [response(1, 50), early(2, 9)]);
    assert_eq!(logs.write("s1.jsonl", &lines).import().coverage, Coverage::Partial);
    assert_eq!((logs.total().partial, logs.counts()), (1, (2, 2420, 59)));

    let grown = [&lines[..], &[response(2, 159), response(3, 7)]].concat();
    let imported = logs.write("s1.jsonl", &grown).import();
    assert_eq!((imported.calls, imported.added, imported.updated), (3, 1, 1));
    assert_eq!(logs.ledger().lines().count(), 4);
    assert_eq!((logs.total().coverage, logs.counts()), (Coverage::Complete, (3, 3630, 216)));
}

#[test]
fn a_resumed_session_and_its_original_give_the_union_in_either_order() {
    for order in [["s1.jsonl", "s2.jsonl"], ["s2.jsonl", "s1.jsonl"]] {
        let logs = Logs::of(ClaudeCode);
        let resumed = [response(1, 1), response(3, 100)];
        logs.write("s1.jsonl", &[response(1, 1), response(2, 10)]);
        logs.write("s2.jsonl", &resumed.map(|line| with(line, json!({"sessionId": "s2"}))));
        assert_eq!(order.map(|name| logs.import_only(name).added), [2, 1]);
        assert_eq!(logs.counts(), (3, 3630, 111));
    }
}

#[test]
fn a_deleted_log_lowers_no_total() {
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[response(1, 1)]).write("s2.jsonl", &[response(2, 10)]).import();
    logs.delete("s1.jsonl");
    assert_eq!(logs.import().calls, 1);
    assert_eq!(logs.counts(), (2, 2420, 11));
}

#[test]
fn sub_agents_get_their_own_usage_ids_in_their_parents_conversation() {
    let logs = Logs::of(ClaudeCode);
    let attributed = with(response(3, 1), json!({"attributionAgent": "reviewer"}));
    logs.write("p/s1.jsonl", &[response(1, 1)])
        .write("p/s1/subagents/agent-a.jsonl", &[by_sub_agent("a", response(2, 1))])
        .write("p/s1/subagents/agent-a.meta.json", &[json!({"agentType": "Explore"})])
        .write("p/s1/subagents/workflows/run/agent-b.jsonl", &[by_sub_agent("b", attributed)])
        .write("p/s1/subagents/workflows/run/journal.jsonl", &[response(9, 1)])
        .write(
            "p/s1/subagents/agent-acompact-1.jsonl",
            &[by_sub_agent("acompact-1", response(4, 1))],
        )
        .write("p/agent-c.jsonl", &[by_sub_agent("c", response(5, 1))]);
    assert_eq!(logs.import_with(|import| import.usage_id("ci")).files, 5);
    let ids = ["ci", "ci/Explore", "ci/compaction", "ci/reviewer", "ci/subagent"];
    assert_eq!(logs.owners(), ids.map(|id| format!("{id} in s1")));
}

#[test]
fn a_progress_line_counts_once_and_may_be_the_only_record() {
    let progress = |data| json!({"type": "progress", "sessionId": "s1", "data": data});
    let repeating = |line| progress(json!({"agentId": "a", "message": line}));
    let logs = Logs::of(ClaudeCode);
    let lines = [
        repeating(early(1, 2)),
        repeating(response(2, 7)),
        repeating(json!({"type": "user", "message": {"content": "Go"}})),
        progress(json!({"type": "mcp_progress", "message": "Searching"})),
        json!({"type": "user", "toolUseResult": {"usage": {"input_tokens": 10, "output_tokens": 50}}}),
    ];
    logs.write("s1.jsonl", &lines)
        .write("s1/subagents/agent-a.jsonl", &[by_sub_agent("a", response(1, 50))])
        .write("s1/subagents/agent-a.meta.json", &[json!({"agentType": "Plan"})]);
    assert!(logs.import().read_everything());
    assert_eq!(logs.counts(), (2, 2420, 57));
    assert_eq!(logs.owners(), ["claude-code/Plan in s1"; 2]);
}

#[test]
fn a_side_question_leaves_the_call_with_the_main_agent_in_either_order() {
    for order in [["s1.jsonl", "agent-aside.jsonl"], ["agent-aside.jsonl", "s1.jsonl"]] {
        let logs = Logs::of(ClaudeCode);
        let replay = json!({"requestId": "req_other", "timestamp": "2026-06-01T09:00:00Z"});
        logs.write("s1.jsonl", &[response(1, 50)]);
        logs.write("agent-aside.jsonl", &[by_sub_agent("aside", with(response(1, 50), replay))]);
        order.iter().for_each(|name| drop(logs.import_only(name)));
        assert_eq!(logs.owners(), ["claude-code in s1"]);
    }
}

#[test]
fn behind_a_gateway_one_message_id_can_be_several_calls() {
    for id in [message_id(1), "msg_1".to_owned()] {
        let gateway = |line| with(line, json!({"requestId": null, "message": {"id": id}}));
        let zeros = json!({
            "input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0,
        });
        let lines = [
            with_usage(early(1, 0), zeros),
            early(1, 2),
            with(response(1, 50), json!({"timestamp": "2026-06-01T10:00:03Z"})),
            with_usage(response(1, 7), json!({"input_tokens": 20})),
            with(response(1, 100), json!({"message": {"model": "claude-haiku-4-5"}})),
        ];
        let logs = Logs::of(ClaudeCode);
        logs.write("s1.jsonl", &lines.map(gateway)).import();
        assert_eq!(logs.counts(), (3, 3640, 157));
    }
}

#[test]
fn an_advisor_is_a_second_record_and_other_iterations_add_nothing() {
    let iterations = json!({"iterations": [
        {"type": "message", "input_tokens": 10, "output_tokens": 50},
        {"type": "compaction", "input_tokens": 9000, "output_tokens": 900},
        {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 500, "output_tokens": 20},
    ]});
    let (logs, line) = (Logs::of(ClaudeCode), with_usage(response(1, 50), iterations));
    logs.write("s1.jsonl", &[early(1, 2), line.clone(), line]).import();
    assert_eq!(logs.counts(), (2, 1710, 70));
    let advisor = &logs.calls()[1];
    assert_eq!((advisor.part, advisor.model().unwrap().as_str()), (Some(1), "claude-opus-4-5"));
    // At $5 and $25 a million.
    assert_eq!((advisor.cost_usd, advisor.source), (Usd::from_dollars(0.003), Source::Import));
}

#[test]
fn cache_lifetimes_and_searches_are_priced_and_thinking_is_kept() {
    let usage = json!({
        "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 200},
        "server_tool_use": {"web_search_requests": 2}, "output_tokens_details": {"thinking_tokens": 30},
    });
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[with_usage(response(1, 50), usage)]).import();
    // The writes cost $6 a million, and a search a cent.
    assert_eq!((logs.cost(), logs.total().reasoning_tokens), (Some(0.02228), Some(30)));
}

#[test]
fn a_message_that_claude_code_made_up_is_not_a_call() {
    let logs = Logs::of(ClaudeCode);
    let synthetic = with(response(1, 0), json!({"message": {"model": "<synthetic>"}}));
    let error =
        with(response(2, 0), json!({"isApiErrorMessage": true, "message": {"usage": null}}));
    assert_eq!(logs.write("s1.jsonl", &[synthetic, error]).import().coverage, Coverage::NoData);
    assert_eq!(logs.ledger(), "");
}

#[test]
fn a_failed_measurement_is_not_a_zero() {
    let logs = Logs::of(ClaudeCode);
    let negative = with_usage(response(1, 50), json!({"output_tokens": -5}));
    let imported =
        logs.write("s1.jsonl", &[negative, with_usage(response(2, 0), json!(null))]).import();
    assert_eq!((imported.unreadable_lines, imported.coverage), (1, Coverage::Partial));
    let states: Vec<_> = logs.calls().iter().map(|call| call.state).collect();
    assert_eq!(states, [State::Unreadable, State::Unreported]);
    assert_eq!((logs.total().input_tokens, logs.cost()), (None, None));
}

#[test]
fn the_sessions_own_total_is_compared_and_never_added() {
    let state = |cost| json!({"type": "cost-state", "totalCostUSD": cost, "modelUsage": {}});
    let logs = Logs::of(ClaudeCode);
    let imported = logs.write("s1.jsonl", &[state(0.5), response(1, 50), state(0.75)]).import();
    let own = imported.own_total.unwrap();
    assert_eq!(
        (own.stated_usd, own.counted_usd),
        (Usd::from_cents(75), Usd::from_dollars(0.00183))
    );
    assert_eq!(logs.cost(), Some(0.00183));
}

#[test]
fn a_cost_that_the_log_states_is_kept_once() {
    let (logs, line) = (Logs::of(ClaudeCode), with(response(1, 50), json!({"costUSD": 0.25})));
    logs.write("s1.jsonl", &[line.clone(), line]).import();
    assert_eq!(
        (logs.cost(), logs.calls()[0].cost_source),
        (Some(0.25), Some(CostSource::Provider))
    );
}

#[test]
fn new_plans_price_what_was_unpriced_and_change_no_stored_cost_or_usage_id() {
    let logs = Logs::of(ClaudeCode);
    let unlisted = with(response(2, 50), json!({"message": {"model": "unlisted"}}));
    assert_warns(&logs.write("s1.jsonl", &[response(1, 50), unlisted]).import(), "unlisted");
    assert_eq!(logs.total().unpriced, 1);

    let before = logs.ledger();
    for prefix in ["a", "b", "c", "d"] {
        logs.import_with(|import| import.usage_id(prefix));
    }
    assert_eq!(logs.ledger(), before);

    let free = Prices::default().with_plan(Plan::provider("anthropic").free()).unwrap();
    assert_eq!(logs.import_with(|import| import.prices(free.clone())).updated, 1);
    assert_eq!((logs.total().unpriced, logs.cost()), (0, Some(0.00183)));
}

#[test]
fn usage_on_a_line_of_an_unknown_type_is_pointed_out_and_not_counted() {
    let logs = Logs::of(ClaudeCode);
    let stray = with(response(2, 7), json!({"type": "preview"}));
    assert_warns(&logs.write("s1.jsonl", &[response(1, 50), stray]).import(), "unknown type");
    assert_eq!(logs.counts(), (1, 1210, 50));
}

#[test]
fn a_gateways_estimate_yields_to_the_counts_that_follow_it() {
    let line = |line| with(line, json!({"requestId": null, "message": {"id": "chatcmpl-1"}}));
    let estimate = || line(with_usage(early(1, 0), json!({"input_tokens": 41_000})));
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[estimate(), line(response(1, 50))]).import();
    assert_eq!(logs.counts(), (1, 1210, 50));

    // After the user has spoken, the same id is another response.
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[estimate(), json!({"type": "user"}), line(response(1, 50))]).import();
    assert_eq!(logs.counts().0, 2);
}

#[test]
fn a_clouds_id_gives_its_price_and_a_free_refusal_none() {
    let cost = |message| {
        let logs = Logs::of(ClaudeCode);
        let total = logs
            .write("s1.jsonl", &[with(response(1, 50), json!({"message": message}))])
            .import()
            .total;
        json!([logs.calls()[0].provider, total.cost_usd, total.cost_max_usd])
    };
    // A region costs 1.1 times $0.00183, and Vertex AI's is not in the log.
    let bedrock = json!({"model": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"});
    assert_eq!(cost(bedrock), json!(["aws.bedrock", 0.002013, 0.002013]));
    assert_eq!(cost(json!({"id": "msg_vrtx_1"})), json!(["gcp.vertex_ai", 0.00183, 0.002013]));
    let refusal = json!({"stop_reason": "refusal", "stop_details": {"category": "cyber"}, "usage": {"output_tokens": 0}});
    assert_eq!(cost(refusal), json!(["anthropic", 0.0, 0.0]));
}

#[test]
fn long_texts_change_nothing_but_zeros_in_them_are_damage() {
    let text = "a \"quoted\" C:\\ {[\n".repeat(500);
    let long = |number| {
        with(response(number, 50), json!({"uuid": "u", "message": {"content": [{"text": text}]}}))
    };
    let (logs, short) = (Logs::of(ClaudeCode), Logs::of(ClaudeCode));
    short.write("s1.jsonl", &[response(1, 50)]).import();
    logs.write("s1.jsonl", &[long(1)]).import();
    assert_eq!(logs.ledger(), short.ledger());

    let damaged = long(2).to_string().replacen("quoted", "\0\0\0", 1) + "\n";
    assert_eq!(logs.write_bytes("s2.jsonl", damaged).import().unreadable_lines, 1);
}

#[test]
fn an_unchanged_log_is_read_again_only_if_the_ledger_lacks_something_of_it() {
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[early(1, 2)]).import();
    let older = logs.ledger();
    logs.write("s1.jsonl", &[early(1, 2), response(1, 50)])
        .write("s2.jsonl", &[response(2, 10)])
        .import();

    // An edit that neither its length nor its time shows.
    let path = logs.folder.path("logs/s2.jsonl");
    let time = path.metadata().unwrap().modified().unwrap();
    logs.write("s2.jsonl", &[response(2, 99)]);
    std::fs::File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
    assert_eq!(
        logs.write("s3.jsonl", &[response(3, 1)]).import().total.output_tokens,
        Some(50 + 10 + 1)
    );

    logs.folder.write(super::LEDGER, older);
    let imported = logs.import();
    assert_eq!(
        (imported.added, imported.updated, imported.total.output_tokens),
        (2, 1, Some(50 + 99 + 1))
    );
}

fn system_line(subtype: &str) -> Value {
    json!({"type": "system", "subtype": subtype, "uuid": "u1", "content": "text"})
}

#[test]
fn a_title_a_recap_or_a_compaction_without_its_call_makes_the_session_a_lower_bound() {
    let title = json!({"type": "ai-title", "aiTitle": "A title", "sessionId": "s1"});
    for sign in [title, system_line("away_summary"), system_line("compact_boundary")] {
        let logs = Logs::of(ClaudeCode);
        logs.write("s1.jsonl", &[response(1, 50), sign.clone()]);
        assert_eq!(logs.import().coverage, Coverage::Partial);
        let grown = [response(1, 50), sign, response(2, 50)];
        logs.write("s1.jsonl", &grown).import();
        assert_eq!((logs.total().unattributed, logs.cost()), (1, Some(0.00366)));

        // The note comes back if the ledger loses it, though the log is unchanged.
        let ledger = logs.ledger();
        let calls = ledger.split_inclusive('\n').filter(|line| !line.contains("unattributed"));
        logs.folder.write(super::LEDGER, calls.collect::<String>());
        logs.import();
        assert_eq!(logs.total().coverage, Coverage::Partial);
    }
}

#[test]
fn a_session_whose_calls_are_all_accounted_for_stays_complete() {
    let compacted =
        [response(1, 50), system_line("turn_duration"), system_line("compact_boundary")];
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &compacted).write(
        "s1/subagents/agent-acompact-1.jsonl",
        &[by_sub_agent("acompact-1", response(2, 50))],
    );
    assert_eq!(logs.import().coverage, Coverage::Complete);

    let own_total = json!({"type": "cost-state", "totalCostUSD": 0.00183});
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[&compacted[..], &[own_total]].concat());
    assert_eq!(logs.import().coverage, Coverage::Complete);
}

#[test]
fn the_providers_verdict_names_a_miss_and_the_counts_give_its_size() {
    let verdict = |line, reason| {
        let reason = json!({"type": reason, "cache_missed_input_tokens": 3713});
        with(line, json!({"message": {"diagnostics": {"cache_miss_reason": reason}}}))
    };
    let writing = |line, tokens| {
        let usage = json!({"cache_read_input_tokens": 0, "cache_creation_input_tokens": tokens});
        with(with_usage(line, usage), json!({"uuid": "u1"}))
    };
    let first = verdict(writing(response(1, 50), 4910), "previous_message_not_found");
    let [start, end] = [early(2, 2), response(2, 50)]
        .map(|line| with(writing(line, 5000), json!({"timestamp": "2026-06-01T10:01:00Z"})));
    // The verdict may be on any line of the response.
    for place in 0..3 {
        let mut copies = [start.clone(), start.clone(), end.clone()];
        copies[place] = verdict(copies[place].clone(), "tools_changed");
        let logs = Logs::of(ClaudeCode);
        logs.write("s1.jsonl", &[&[first.clone()][..], &copies].concat()).import();

        let calls = logs.calls();
        assert_eq!(calls[0].cache_miss, None);
        let stored = calls[1].cache_miss.as_ref().unwrap();
        assert_eq!(
            (stored.cause, stored.tokens, stored.usd),
            (MissCause::ToolsChanged, 3713, None)
        );
        let (explanation, _) = Report::new([logs.folder.path(super::LEDGER)]).explain().unwrap();
        let [miss] = &explanation.misses[..] else { panic!("{explanation:#?}") };
        // Written at $3.75 a million, and not read at $0.30.
        let usd = Usd::from_dollars(0.0169395);
        assert_eq!((miss.cause, miss.tokens, miss.usd), (MissCause::ToolsChanged, 4910, usd));
    }
}
