//! The Gemini API and Vertex AI.

use super::*;

fn read_whole(body: Value) -> Scan {
    Response::whole(Format::Gemini, body).read()
}

#[test]
fn a_json_array_reads_like_the_event_stream() {
    let fixture = fixtures::gemini();
    let array = Response::whole(Format::Gemini, fixture.events.clone().into());
    assert_eq!(array.read().measured(), fixture.usage);
    assert_eq!(array.scan(End::Complete), fixture.stream().scan(End::Complete));
}

#[test]
fn the_last_metadata_with_counts_replaces_all_before_it() {
    let events = [
        json!({"usageMetadata": {"promptTokenCount": 169, "thoughtsTokenCount": 419}}),
        json!({"usageMetadata": {"promptTokenCount": 79, "candidatesTokenCount": 5}}),
        json!({
            "candidates": [{"finishReason": "STOP"}],
            "usageMetadata": {"trafficType": "ON_DEMAND"},
        }),
    ];
    assert_eq!(Response::stream(Format::Gemini, &events).read().measured(), tokens(79, 5));
    assert_eq!(Response::stream(Format::Gemini, &events[..2]).read().state, State::Partial);
}

#[test]
fn thoughts_are_not_added_when_the_total_shows_them_inside_the_answer() {
    let usage = json!({
        "promptTokenCount": 10, "candidatesTokenCount": 30, "thoughtsTokenCount": 20,
        "totalTokenCount": 40,
    });
    assert_eq!(read_whole(json!({"usageMetadata": usage})).measured(), tokens(10, 30).reasoned(20));
}

#[test]
fn a_blocked_prompt_is_billed_for_its_input() {
    let body = json!({
        "promptFeedback": {"blockReason": "SAFETY"},
        "usageMetadata": {"promptTokenCount": 8},
    });
    let scan = Response::stream(Format::Gemini, &[body]).read();
    assert_eq!(scan.finish_reasons, ["SAFETY"]);
    assert_eq!(scan.measured(), input_only(8));
}

#[test]
fn enums_may_be_numbers() {
    let scan = read_whole(json!({
        "candidates": [{"finishReason": 2}],
        "usageMetadata": {
            "promptTokenCount": 8, "promptTokensDetails": [{"modality": 4, "tokenCount": 8}],
        },
    }));
    assert_eq!(scan.finish_reasons, ["MAX_TOKENS"]);
    assert_eq!(scan.measured(), input_only(8).detailed(Detail::InputAudio, 8));
}

#[test]
fn the_traffic_type_is_the_tier() {
    let scan = read_whole(json!({"usageMetadata": {"trafficType": "ON_DEMAND_FLEX"}}));
    assert_eq!(scan.facts.service_tier.as_deref(), Some("flex"));
}

#[test]
fn embeddings_have_metadata_or_no_usage() {
    let read = |body| Response::whole(Format::GeminiEmbeddings, body).read();
    assert_eq!(read(json!({"usageMetadata": {"promptTokenCount": 4}})).measured(), input_only(4));
    assert_eq!(read(json!({"embeddings": [{"values": [0.5]}]})).state, State::Unreported);
}

#[test]
fn an_interaction_is_partial_until_it_is_completed_or_cancelled() {
    let usage = |output| json!({"total_input_tokens": 9, "total_output_tokens": output});
    let events = [
        json!({"event_type": "step.delta", "metadata": {"total_usage": usage(2)}}),
        json!({"event_type": "step.stop", "usage": usage(5), "step_usage": usage(3)}),
        json!({"event_type": "interaction.cancelled", "usage": usage(6)}),
    ];
    let read = |count| Response::stream(Format::GeminiInteractions, &events[..count]).read();
    assert_eq!((read(1).state, read(1).usage), (State::Partial, tokens(9, 2)));
    assert_eq!((read(2).state, read(2).usage), (State::Partial, tokens(9, 5)));
    assert_eq!(read(3).measured(), tokens(9, 6));
}
