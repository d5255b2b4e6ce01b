//! Responses and turns on a WebSocket.

use serde_json::{Value, json};
use tracing::info_span;
use tracing_llm::{Budget, CostGap, Coverage, Detail, Outcome, Socket, State, Usd};

use crate::support::{Metered, responses::long_id};

const REALTIME: &str = "wss://api.openai.com/v1/realtime?model=gpt-realtime";
const RESPONSES: &str = "wss://api.openai.com/v1/responses";
const VERTEX: &str = "wss://us-central1-aiplatform.googleapis.com/ws/google.cloud.aiplatform.v1.LlmBidiService/BidiGenerateContent";
const GEMINI: &str = "wss://generativelanguage.googleapis.com/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent?key=SECRET";

fn play(socket: &mut Socket, messages: impl IntoIterator<Item = Value>) {
    messages.into_iter().for_each(|message| socket.message(message.to_string()));
}

pub fn created(number: usize) -> Value {
    json!({"type": "response.created", "response": {"object": "realtime.response", "id": long_id(number)}})
}

/// At $4 and $16 a million.
pub fn done(number: usize, input: u64, output: u64) -> Value {
    let usage =
        json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
    json!({"type": "response.done", "response": {"object": "realtime.response", "id": long_id(number), "status": "completed", "usage": usage}})
}

fn ask() -> Value {
    json!({"type": "response.create"})
}

fn audio(number: usize, bytes: usize) -> Value {
    json!({"type": "response.output_audio.delta", "response_id": long_id(number), "delta": "A".repeat(bytes)})
}

fn gemini_setup() -> Value {
    json!({"setup": {"model": "models/gemini-2.5-flash-native-audio-preview-09-2025"}})
}

fn gemini_audio() -> Value {
    json!({"serverContent": {"modelTurn": {"parts": [{"inlineData": {"data": "A".repeat(50_000)}}]}}})
}

#[test]
fn each_response_is_a_call_under_the_names_of_the_socket_or_of_its_turn() {
    let metered = Metered::start();
    let mut socket = info_span!("call", usage_id = "voice").in_scope(|| Socket::new(REALTIME));
    play(&mut socket, [created(1), audio(1, 10), done(1, 1000, 100)]);
    info_span!("turn", usage_id = "summary").in_scope(|| play(&mut socket, [ask()]));
    play(&mut socket, [created(2), done(2, 2000, 100)]);
    drop(socket);
    let cost = |usage_id| metered.summary().usage_id(usage_id).unwrap().cost_usd;
    assert_eq!([cost("voice"), cost("summary")], [0.0056, 0.0096].map(Usd::from_dollars));
    assert_eq!(metered.total().coverage, Coverage::Complete);
    metered.finish();
}

#[test]
fn a_turn_that_the_socket_cuts_off_is_a_cancelled_call() {
    let session = json!({"type": "session.updated", "session": {"input_audio_transcription": {"model": "whisper-1"}}});
    let committed = json!({"type": "input_audio_buffer.committed", "item_id": "item_1"});
    for (url, messages) in [
        (REALTIME, vec![ask()]),
        (REALTIME, vec![created(1), audio(1, 10)]),
        (REALTIME, vec![session, committed]),
        (GEMINI, vec![gemini_setup(), gemini_audio()]),
        (VERTEX, vec![gemini_setup(), json!({"clientContent": {"turnComplete": true}})]),
    ] {
        let metered = Metered::start();
        play(&mut Socket::new(url), messages);
        let record = metered.record();
        assert_eq!(
            (record.outcome, record.state),
            (Outcome::Cancelled, State::Unreported),
            "{url}"
        );
        assert_eq!((record.cost_usd, metered.total().coverage), (None, Coverage::Partial));
        assert!(!format!("{record:?}").contains("SECRET"));
    }
}

#[test]
fn a_request_that_realtime_turns_down_is_no_call() {
    let metered = Metered::start();
    let error =
        json!({"type": "error", "error": {"code": "conversation_already_has_active_response"}});
    play(&mut Socket::new(REALTIME), [ask(), created(1), ask(), error, done(1, 10, 1)]);
    assert_eq!(
        (metered.counts(), metered.total().coverage),
        ((1, Some(10), Some(1)), Coverage::Complete)
    );
}

#[test]
fn a_transcription_is_a_call_of_its_own_model() {
    let metered = Metered::start();
    let session = json!({"type": "session.created", "session": {"model": "gpt-realtime", "audio": {"input": {"transcription": {"model": "whisper-1"}}}}});
    let usage = json!({"type": "duration", "seconds": 60});
    let transcribed = json!({"type": "conversation.item.input_audio_transcription.completed", "item_id": "item_1", "usage": usage});
    play(
        &mut Socket::new("wss://acme.openai.azure.com/openai/realtime?deployment=voice")
            .provider("openai"),
        [session, created(1), transcribed, done(1, 10, 1)],
    );
    let records = metered.records();
    assert_eq!(
        records.iter().map(|it| it.model().unwrap().as_str()).collect::<Vec<_>>(),
        ["whisper-1", "gpt-realtime"]
    );
    // A minute costs $0.006.
    assert_eq!(
        (records[0].cost_usd, metered.total().coverage),
        (Usd::from_dollars(0.006), Coverage::Complete)
    );
}

#[test]
fn the_lanes_of_responses_interleave() {
    let event = |kind: &str, lane: &str, number, usage: Value| json!({"type": kind, "stream_id": lane, "response": {"object": "response", "id": long_id(number), "status": "completed", "usage": usage}});
    let create = |lane: &str, model: &str| json!({"type": "response.create", "stream_id": lane, "model": model, "input": "Hi"});
    let metered = Metered::start();
    play(
        &mut Socket::new(RESPONSES),
        [
            create("a", "gpt-4o"),
            create("b", "gpt-4o-mini"),
            create("c", "gpt-4o"),
            event("response.created", "b", 2, Value::Null),
            json!({"type": "error", "stream_id": "c", "status": 400, "error": {"code": "previous_response_not_found"}}),
            event("response.created", "a", 1, Value::Null),
            event(
                "response.completed",
                "a",
                1,
                json!({"input_tokens": 1000, "output_tokens": 100}),
            ),
            event(
                "response.incomplete",
                "b",
                2,
                json!({"input_tokens": 2000, "output_tokens": 100}),
            ),
        ],
    );
    let costs: Vec<_> = metered.records().iter().map(|it| (it.http_status, it.cost_usd)).collect();
    assert_eq!(
        costs,
        [(Some(400), None), (None, Usd::from_dollars(0.0035)), (None, Usd::from_dollars(0.00036))]
    );
    assert_eq!(metered.total().coverage, Coverage::Complete);
}

#[test]
fn a_warm_up_may_or_may_not_be_billed() {
    let metered = Metered::start();
    let response = json!({"object": "response", "id": long_id(1), "usage": {"input_tokens": 1000, "output_tokens": 0}});
    play(
        &mut Socket::new(RESPONSES),
        [
            json!({"type": "response.create", "model": "gpt-4o", "generate": false}),
            json!({"type": "response.completed", "response": response}),
        ],
    );
    assert_eq!(metered.record().display_cost(), "$0.00–0.0025");
}

#[test]
fn geminis_thoughts_are_output_though_its_total_leaves_them_out() {
    for (url, answer, list) in [
        (GEMINI, "responseTokenCount", "responseTokensDetails"),
        (VERTEX, "candidatesTokenCount", "candidatesTokensDetails"),
    ] {
        let metered = Metered::start();
        let listed = |modality, count| json!([{"modality": modality, "tokenCount": count}]);
        let usage = json!({"promptTokenCount": 417, "promptTokensDetails": listed("TEXT", 417), answer: 74, list: listed("AUDIO", 74), "thoughtsTokenCount": 7, "totalTokenCount": 491});
        let complete = json!({"turnComplete": true});
        let mut socket = Socket::new(url);
        play(
            &mut socket,
            [
                gemini_setup(),
                gemini_audio(),
                json!({"serverContent": complete, "usageMetadata": usage}),
            ],
        );
        // The usage may also come on its own, before or after.
        play(
            &mut socket,
            [gemini_audio(), json!({"serverContent": complete}), json!({"usageMetadata": usage})],
        );
        play(
            &mut socket,
            [gemini_audio(), json!({"usageMetadata": usage}), json!({"serverContent": complete})],
        );
        assert_eq!(metered.counts(), (3, Some(3 * 417), Some(3 * 81)));
        assert_eq!(metered.total().measured, 3);
    }
}

#[test]
fn tokens_that_gemini_lists_under_no_modality_may_be_audio() {
    let metered = Metered::start();
    let usage = json!({"promptTokenCount": 2000, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 1000}]});
    play(
        &mut Socket::new(GEMINI),
        [gemini_setup(), json!({"serverContent": {"turnComplete": true}, "usageMetadata": usage})],
    );
    // Text is $0.50 a million, and audio $3.
    let record = metered.record();
    assert_eq!(
        (record.display_cost().as_str(), record.cost_gaps.contains(CostGap::Counts)),
        ("$0.001–0.0035", true)
    );
}

#[test]
fn a_session_that_is_billed_by_time_keeps_its_last_count_and_what_it_delegates() {
    let elapsed = |kind: &str, seconds: u64| json!({"type": kind, "usage": {"seconds": seconds}});
    let response = json!({"id": long_id(1), "model": "gpt-4o", "usage": {"input_tokens": 1000, "output_tokens": 100}});
    let delegated = json!({"type": "response.event", "event": {"type": "response.completed", "response": response}});
    let metered = Metered::start();
    play(
        &mut Socket::new("wss://api.openai.com/v1/live"),
        [elapsed("session.usage.updated", 30), delegated, elapsed("session.closed", 45)],
    );
    let records = metered.records();
    assert_eq!(
        (records[0].cost_usd, records[1].details.get(Detail::InputAudioSeconds)),
        (Usd::from_dollars(0.0035), Some(45))
    );

    play(
        &mut Socket::new("wss://api.openai.com/v1/live").model("whisper-1"),
        [elapsed("session.usage.updated", 60)],
    );
    assert_eq!(metered.records()[2].display_cost(), "≥ $0.006");
}

#[test]
fn a_message_that_cannot_be_read_lowers_coverage() {
    let metered = Metered::start();
    let mut socket = Socket::new(REALTIME);
    play(&mut socket, [done(1, 10, 1)]);
    socket.message([b'{', 0x80, 0x01]);
    assert_eq!(metered.total().coverage, Coverage::Complete);
    socket.message(&done(2, 10, 1).to_string()[..60]);
    assert_eq!(metered.total().coverage, Coverage::Partial);
}

#[test]
fn audio_costs_no_allocation() {
    let _metered = Metered::start();
    let appended = json!({"type": "input_audio_buffer.append", "audio": "A".repeat(100_000)});
    let spoken = json!({"realtimeInput": {"audio": {"data": "A".repeat(100_000)}}});
    for (url, opening, messages) in [
        (REALTIME, created(1), [appended, audio(1, 100_000)]),
        (GEMINI, gemini_audio(), [spoken, gemini_audio()]),
    ] {
        let (mut socket, messages) =
            (Socket::new(url), messages.map(|message| message.to_string()));
        play(&mut socket, [opening]);
        let allocated = allocation_counter::measure(|| {
            (0..50).for_each(|at| socket.message(&messages[at % 2]))
        });
        assert_eq!(allocated.count_total, 0, "{url}");
    }
}

#[test]
fn a_budget_can_be_asked_before_each_turn() {
    let metered = Metered::with(|builder| builder.enforce(Budget::cost(Usd::from_cents(1))));
    let mut socket = Socket::new(REALTIME);
    let gate = socket.gate();
    // An admission that goes unused holds nothing back, and is no call.
    gate.admit_blocking("").unwrap();
    for number in 0..2 {
        gate.admit_blocking(ask().to_string()).unwrap();
        play(&mut socket, [ask(), created(number), done(number, 1000, 100)]);
    }
    assert!(gate.admit_blocking(ask().to_string()).unwrap_err().to_string().contains("is spent"));
    drop(socket);
    let total = metered.total();
    assert_eq!(
        (total.calls, total.cost_usd, total.coverage),
        (3, Usd::from_dollars(0.0112), Coverage::Complete)
    );
}

#[test]
fn a_session_that_is_billed_by_time_is_a_call_even_if_it_is_cut_before_its_first_count() {
    let translation = json!({"type": "session.created", "session": {"type": "translation", "model": "gpt-realtime-translate"}});
    let live = json!({"type": "session.started", "session": {"model": "gpt-live-1"}});
    for (url, opening) in [
        ("wss://api.openai.com/v1/realtime/translations", translation),
        ("wss://api.openai.com/v1/live", live),
    ] {
        let metered = Metered::start();
        play(&mut Socket::new(url), [opening]);
        let total = metered.total();
        assert_eq!(
            (total.calls, total.cost_usd, total.coverage),
            (1, None, Coverage::Partial),
            "{url}"
        );
    }
}

#[test]
fn a_decision_in_a_live_session_is_a_call() {
    let metered = Metered::start();
    let decision = json!({"id": long_id(1), "model": "gpt-4o", "usage": {"input_tokens": 1000, "output_tokens": 0}});
    play(
        &mut Socket::new("wss://api.openai.com/v1/live"),
        [json!({"type": "decision.event", "event": {"decision": decision}})],
    );
    assert_eq!(metered.counts(), (1, Some(1000), Some(0)));
}

#[test]
fn geminis_tier_is_read_on_a_socket() {
    let metered = Metered::start();
    let usage = json!({"promptTokenCount": 10, "serviceTier": "priority"});
    play(
        &mut Socket::new(GEMINI),
        [gemini_setup(), json!({"serverContent": {"turnComplete": true}, "usageMetadata": usage})],
    );
    assert_eq!(metered.record().service_tier.as_deref(), Some("priority"));
}

#[test]
fn a_session_outlasts_any_number_of_requests_that_never_end() {
    let elapsed = |kind: &str, seconds: u64| json!({"type": kind, "usage": {"seconds": seconds}});
    let metered = Metered::start();
    let mut socket = Socket::new("wss://api.openai.com/v1/live");
    play(&mut socket, [elapsed("session.usage.updated", 30)]);
    play(&mut socket, (0..300).map(|_| ask()));
    play(&mut socket, [elapsed("session.closed", 45)]);
    let records = metered.records();
    let seconds = records.iter().filter_map(|record| record.details.get(Detail::InputAudioSeconds));
    assert_eq!(seconds.sum::<u64>(), 45);
}
