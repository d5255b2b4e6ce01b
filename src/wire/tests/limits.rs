//! Input that is refused, and memory that stays bounded.

use super::*;

const MIB: usize = 1 << 20;
const USAGE: &str = r#""usage":{"prompt_tokens":3,"completion_tokens":4}"#;

/// Scans an object of `length` bytes, nearly all of them in one string.
fn scan_large(framing: &str, length: usize) -> Scan {
    let (start, end) = (r#"{"text":""#, format!("\",{USAGE}}}"));
    let (filling, mut left) = (vec![b'x'; MIB], length - start.len() - end.len());
    let mut scanner = Scanner::new(Format::OpenAiChat, None);
    scanner.feed(format!("{framing}{start}").as_bytes());
    while left > 0 {
        scanner.feed(&filling[..left.min(MIB)]);
        left = left.saturating_sub(MIB);
    }
    scanner.feed(end.as_bytes());
    assert!(scanner.capacity() < MIB / 8);
    scanner.finish(End::Complete)
}

#[test]
fn a_body_is_read_up_to_256_mib_without_being_held() {
    assert_eq!(scan_large("", 256 * MIB).measured(), tokens(3, 4));
    assert_eq!(scan_large("", 256 * MIB + 1).reason(), Unreadable::TooLarge);
}

#[test]
fn an_event_above_256_mib_is_too_large() {
    assert_eq!(scan_large("data: ", 256 * MIB + 1).reason(), Unreadable::TooLarge);
    let frame_length = (256 * MIB as u32 + 1).to_be_bytes();
    assert_eq!(
        Response::new(Format::BedrockConverse, frame_length).read().reason(),
        Unreadable::TooLarge
    );
}

#[test]
fn nesting_is_read_up_to_128_levels() {
    for framing in ["", "data: "] {
        let nested = |depth: usize| {
            let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
            Response::new(
                Format::OpenAiChat,
                format!("{framing}{{\"a\":{open}{close},{USAGE}}}\n\n"),
            )
        };
        assert_eq!(nested(128).read().measured(), tokens(3, 4));
        assert_eq!(nested(129).read().reason(), Unreadable::TooDeep);
        assert_eq!(nested(100_000).read().reason(), Unreadable::TooDeep);
    }
}

#[test]
fn a_total_that_cannot_be_true_is_unreadable_in_every_format() {
    for (format, template) in [
        (Format::OpenAiChat, r#"{"usage":{"prompt_tokens":N}}"#),
        (Format::OpenAiChat, r#"{"timings":{"predicted_n":N}}"#),
        (Format::OpenAiResponses, r#"{"usage":{"output_tokens":N}}"#),
        (Format::OpenAiEmbeddings, r#"{"usage":{"total_tokens":N}}"#),
        (Format::OpenAiAudio, r#"{"usage":{"input_tokens":N}}"#),
        (Format::OpenAiImages, r#"{"usage":{"output_tokens":N}}"#),
        (Format::Anthropic, r#"{"usage":{"iterations":[{"input_tokens":N}]}}"#),
        (Format::Gemini, r#"{"usageMetadata":{"thoughtsTokenCount":N}}"#),
        (Format::GeminiEmbeddings, r#"{"usageMetadata":{"promptTokenCount":N}}"#),
        (Format::GeminiInteractions, r#"{"usage":{"total_input_tokens":N}}"#),
        (Format::BedrockConverse, r#"{"usage":{"inputTokens":N}}"#),
        (Format::BedrockInvoke, r#"{"prompt_token_count":N}"#),
        (Format::Cohere, r#"{"meta":{"billed_units":{"input_tokens":N}}}"#),
        (Format::Ollama, r#"{"done":true,"eval_count":N}"#),
        (Format::LlamaCpp, r#"{"tokens_predicted":N}"#),
    ] {
        for count in
            ["-2", "1.5", "1000000000001", "18446744073709551616", "1e999", "\"7\"", "true"]
        {
            let scan = Response::new(format, template.replace('N', count)).read();
            assert_eq!(scan.reason(), Unreadable::BadCount, "{template} with {count}");
        }
    }
}

#[test]
fn counts_that_add_up_to_an_absurd_one_are_unreadable() {
    let usage = json!({"input_tokens": 1_000_000_000_000_u64, "cache_read_input_tokens": 1});
    assert_eq!(
        Response::whole(Format::Anthropic, json!({"usage": usage})).read().reason(),
        Unreadable::BadCount
    );
}

#[test]
fn the_reason_is_kept_when_the_stream_is_then_dropped() {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": -1}}});
    let scan = Response::stream(Format::Anthropic, &[start]).ending(End::Dropped);
    assert_eq!(scan.verdict(), (State::Unreadable, Outcome::Cancelled, None));
    assert_eq!(scan.unreadable, Some(Unreadable::BadCount));
}

#[test]
fn a_streams_memory_does_not_grow_with_its_length() {
    let streams = fixtures::streams().map(|fixture| (fixture.format, "", fixture.stream().body));
    let element = format!("{},", fixtures::gemini().events[0]).into_bytes();
    let endless_comment = (Format::OpenAiChat, ":", vec![b'x'; 4_000]);
    for (format, opening, round) in streams.chain([(Format::Gemini, "[", element), endless_comment])
    {
        let mut scanner = Scanner::new(format, None);
        scanner.feed(opening.as_bytes());
        let mut capacity_after = |rounds| {
            (0..rounds).flat_map(|_| round.chunks(97)).for_each(|chunk| _ = scanner.feed(chunk));
            scanner.capacity()
        };
        assert_eq!(capacity_after(10), capacity_after(300), "{format:?}");
    }
}

#[test]
fn choices_and_names_are_bounded() {
    let chunk = |index| {
        json!({
            "id": "x".repeat(5_000), "choices": [{"index": index, "finish_reason": "stop"}],
        })
    };
    let events: Vec<_> = (0..200).map(chunk).collect();
    let scan = Response::stream(Format::OpenAiChat, &events).scan(End::Complete).said;
    assert_eq!((scan.finish_reasons.len(), scan.facts.response_id.unwrap().len()), (128, 256));
}
