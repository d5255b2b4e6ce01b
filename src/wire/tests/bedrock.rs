//! Amazon Bedrock.

use super::*;

const COUNTS: &[(&str, &str)] =
    &[("x-amzn-bedrock-input-token-count", "12"), ("x-amzn-bedrock-output-token-count", "34")];

fn with_metrics(mut event: Value) -> Value {
    event["amazon-bedrock-invocationMetrics"] =
        json!({"inputTokenCount": 12, "outputTokenCount": 34});
    event
}

#[test]
fn header_counts_fill_in_only_what_the_model_leaves_out() {
    let read =
        |body| Response::whole(Format::BedrockInvoke, body).head(200, COUNTS).read().measured();
    assert_eq!(read(json!({"outputs": [{"text": "Hi", "stop_reason": "stop"}]})), tokens(12, 34));
    assert_eq!(read(json!({"inputTextTokenCount": 5})), tokens(5, 34));
    assert_eq!(
        read(json!({"inputTextTokenCount": 5, "results": [{"tokenCount": 6}]})),
        tokens(5, 6)
    );
    assert_eq!(read(fixtures::anthropic().whole), fixtures::anthropic().usage);
}

#[test]
fn a_bad_header_count_is_unreadable() {
    let response = Response::whole(Format::BedrockInvoke, json!({}));
    let scan = response.head(200, &[("x-amzn-bedrock-input-token-count", "-1")]).read();
    assert_eq!(scan.reason(), Unreadable::BadCount);
}

#[test]
fn invocation_metrics_are_a_second_source_and_never_added() {
    let plain = [json!({"outputs": [{"text": "Hi"}]}), with_metrics(json!({"outputs": []}))];
    assert_eq!(Response::stream(Format::BedrockInvoke, &plain).read().measured(), tokens(12, 34));

    let mut claude = fixtures::anthropic();
    claude.events.push(with_metrics(json!({"type": "message_stop"})));
    assert_eq!(
        Response::stream(Format::BedrockInvoke, &claude.events).read().measured(),
        claude.usage
    );
}

#[test]
fn invoke_reads_the_formats_of_other_makers() {
    for fixture in [fixtures::chat(), fixtures::converse()] {
        let stream = Response::stream(Format::BedrockInvoke, &fixture.events);
        assert_eq!(stream.read().measured(), fixture.usage);
        assert_eq!(
            Response::whole(Format::BedrockInvoke, fixture.whole).read().measured(),
            fixture.usage
        );
    }
    let llama = [
        json!({"generation": "Hi", "prompt_token_count": 7, "generation_token_count": 1}),
        json!({"generation": "", "generation_token_count": 2, "stop_reason": "stop"}),
    ];
    assert_eq!(Response::stream(Format::BedrockInvoke, &llama).read().measured(), tokens(7, 2));
}

#[test]
fn an_exception_frame_fails_the_call() {
    for (kind, code) in [
        ("throttlingException", "rate_limited"),
        ("modelStreamErrorException", "server_error"),
        ("validationException", "invalid_request"),
        ("internalServerException", "server_error"),
        ("serviceUnavailableException", "overloaded"),
    ] {
        let headers = [(":message-type", "exception"), (":exception-type", kind)];
        let response = Response::stream(Format::BedrockConverse, &fixtures::converse().events[..2]);
        let scan = response.then(frame(&headers, &json!({"message": "secret"}))).read();
        assert_eq!(scan.verdict(), (State::Unreported, Outcome::Error, Some(code)));
    }
}

#[test]
fn a_frame_with_a_wrong_checksum_is_not_believed() {
    let mut response = fixtures::converse().stream();
    *response.body.last_mut().unwrap() ^= 1;
    assert_eq!(response.read().reason(), Unreadable::Malformed);
}
