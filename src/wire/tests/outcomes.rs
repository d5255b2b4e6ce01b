//! How a call ends.

use super::*;

#[test]
fn an_http_error_is_its_status_whatever_the_body() {
    let json = r#"{"id":"req_1","error":{"type":"rate_limit_error","message":"secret"}}"#;
    for fixture in fixtures::all() {
        for (status, body) in [(429, json), (502, "<html>Bad Gateway</html>"), (400, "")] {
            for end in [End::Complete, End::Dropped, End::Broken] {
                let scan = Response::new(fixture.format, body).head(status, &[]).ending(end);
                let error_type = Some(status.to_string().into());
                assert_eq!(scan, Scan { outcome: Outcome::Error, error_type, ..Scan::default() });
            }
        }
    }
}

#[test]
fn an_error_inside_a_stream_has_a_fixed_code_and_keeps_the_counts_so_far() {
    use fixtures::{anthropic, chat, cohere, gemini, ollama, responses};
    let (none, some) = (State::Unreported, State::Partial);

    for (fixture, error, state, code) in [
        (
            anthropic(),
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
            some,
            "overloaded",
        ),
        (chat(), json!({"error": {"code": "insufficient_quota"}}), none, "quota_exceeded"),
        (chat(), json!({"error": {"code": "429", "type": "None"}}), none, "rate_limited"),
        (
            chat(),
            json!({"error": {"code": "secret", "message": "timeout"}}),
            none,
            "provider_error",
        ),
        (chat(), json!({"object": "error", "code": 400}), none, "invalid_request"),
        (chat(), json!({"choices": [{"error": {"code": 502}}]}), none, "server_error"),
        (chat(), json!({"choices": [{"finish_reason": "error"}]}), none, "provider_error"),
        (chat(), json!({"x_groq": {"error": "secret"}}), none, "provider_error"),
        (
            responses(),
            json!({"type": "error", "code": "rate_limit_exceeded"}),
            none,
            "rate_limited",
        ),
        (gemini(), json!({"error": {"code": 503, "status": "UNAVAILABLE"}}), some, "overloaded"),
        (
            cohere(),
            json!({"type": "message-end", "delta": {"finish_reason": "TIMEOUT"}}),
            none,
            "timeout",
        ),
        (
            cohere(),
            json!({"type": "message-end", "delta": {"error": "secret"}}),
            none,
            "provider_error",
        ),
        (ollama(), json!({"error": "secret"}), none, "provider_error"),
    ] {
        let begun = Response::stream(fixture.format, &fixture.events[..3]).head(200, &[]);
        // Some servers forget the framing, and write the error as a body of its own.
        for bytes in [framed(fixture.format, &error), format!("{error:#}\n").into()] {
            for end in [End::Complete, End::Dropped, End::Broken] {
                let scan = begun.clone().then(&bytes).ending(end);
                assert_eq!(scan.verdict(), (state, Outcome::Error, Some(code)), "{error}");
            }
        }
    }
}

#[test]
fn an_error_as_the_whole_body_of_a_200_fails_the_call() {
    let response =
        Response::whole(Format::OpenAiChat, json!({"error": {"code": 402}})).head(200, &[]);
    assert_eq!(
        response.read().verdict(),
        (State::Unreported, Outcome::Error, Some("quota_exceeded"))
    );
}

#[test]
fn an_empty_error_is_no_error() {
    for error in
        [json!(""), json!(false), json!({}), json!({"code": 0, "message": "", "type": null})]
    {
        let mut fixture = fixtures::responses();
        fixture.whole["error"] = error;
        assert_eq!(Response::whole(fixture.format, fixture.whole).read().measured(), fixture.usage);
    }
}

#[test]
fn a_stream_dropped_before_its_final_usage_is_cancelled() {
    for fixture in fixtures::streams() {
        let (_, before) = fixture.events.split_last().unwrap();
        let state = match fixture.format {
            Format::Anthropic | Format::BedrockInvoke | Format::Gemini => State::Partial,
            _ => State::Unreported,
        };
        let scan = Response::stream(fixture.format, before).ending(End::Dropped);
        assert_eq!(scan.verdict(), (state, Outcome::Cancelled, None), "{:?}", fixture.format);
    }
}

/// No fixture has a `[DONE]` or a `message_stop`.
#[test]
fn a_stream_dropped_after_its_final_usage_is_measured() {
    for fixture in fixtures::streams() {
        assert_eq!(fixture.stream().ending(End::Dropped).measured(), fixture.usage);
    }
}

#[test]
fn a_broken_connection_is_an_error_that_keeps_what_was_seen() {
    let fixture = fixtures::anthropic();
    for (events, state) in
        [(0, State::Unreported), (1, State::Partial), (fixture.events.len(), State::Measured)]
    {
        let scan = Response::stream(fixture.format, &fixture.events[..events]).ending(End::Broken);
        assert_eq!(scan.verdict(), (state, Outcome::Error, Some("connection")));
    }
}

#[test]
fn a_success_that_cannot_be_parsed_is_unreadable() {
    for body in [
        "",
        "<html>Sign in</html>",
        "done",
        "[1]",
        r#"{"usage":{"prompt"#,
        "{oops}",
        "data: {oops}\n\n",
    ] {
        let scan = Response::new(Format::OpenAiChat, body).head(200, &[]).read();
        assert_eq!(scan.reason(), Unreadable::Malformed, "{body}");
    }
}

#[test]
fn a_body_that_is_still_compressed_says_so() {
    assert_eq!(
        Response::new(Format::Anthropic, *b"\x1f\x8b\x08").read().reason(),
        Unreadable::Compressed
    );
    let brotli = [("content-encoding", "br")];
    assert_eq!(
        Response::new(Format::Anthropic, *b"\x8b\x02").head(200, &brotli).read().reason(),
        Unreadable::Compressed
    );
    let decoded = fixtures::anthropic().stream().head(200, &brotli);
    assert_eq!(decoded.read().state, State::Measured);
}

#[test]
fn a_garbled_event_does_not_hide_the_usage_after_it() {
    let fixture = fixtures::chat();
    let response =
        Response::new(fixture.format, "data: {\"choices\":[{\"del\n\n").then(fixture.stream().body);
    assert_eq!(response.read().measured(), fixture.usage);
}
