//! Streams of so many pieces of text, one event to a chunk.

use std::hint::black_box;

use serde_json::json;
use tracing_llm::{Call, Format};

pub const FORMATS: [Format; 3] = [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic];
pub const INPUT: u64 = 43;

/// Finds the line ends and reads nothing: the floor.
pub fn find_line_ends(chunks: &[String]) -> usize {
    chunks
        .iter()
        .flat_map(|chunk| memchr::memchr_iter(b'\n', chunk.as_bytes()))
        .map(black_box)
        .count()
}

/// The scanner is private, so this includes opening the call and counting it.
pub fn scan(format: Format, chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let mut call = Call::builder(format).start();
    chunks.into_iter().for_each(|chunk| call.feed(chunk.as_ref()));
    call.finish();
}

/// In each provider's order of keys, with the padding of varying length that they add.
pub fn chunks(format: Format, pieces: usize) -> Vec<String> {
    const WORDS: [&str; 10] = [
        " the",
        " of",
        ",",
        ".\n\n",
        " \"quoted\"",
        " naïve",
        " 日本語",
        " usage",
        " implementation",
        " 🙂",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let pieces: Vec<_> =
        (0..pieces).map(|_| (WORDS[random.usize(..WORDS.len())], random.usize(..16))).collect();
    let whole = json!(pieces.iter().map(|(text, _)| *text).collect::<String>());
    let pieces = pieces.iter().map(|(text, padding)| (json!(text), *padding));
    let event =
        |kind: &str, rest: &str| format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{rest}}}\n\n");
    let mut chunks = Vec::new();
    match format {
        Format::OpenAiChat => {
            let chunk = |choices: &str, usage: &str, padding: usize| {
                let head = r#""id":"chatcmpl-C9x7Qm2LrT8vWk4Hn1Zp6Yb3Ds5Fa","object":"chat.completion.chunk","created":1790000000,"model":"gpt-4o-2024-08-06","service_tier":"default","system_fingerprint":"fp_0123456789""#;
                format!(
                    "data: {{{head},\"choices\":[{choices}],\"usage\":{usage},\"obfuscation\":\"{}\"}}\n\n",
                    "x".repeat(padding)
                )
            };
            let choice = |delta: &str, end: &str| {
                format!(
                    r#"{{"index":0,"delta":{{{delta}}},"logprobs":null,"finish_reason":{end}}}"#
                )
            };
            chunks.push(chunk(&choice(r#""role":"assistant","content":"""#, "null"), "null", 2));
            chunks.extend(pieces.map(|(text, padding)| {
                chunk(&choice(&format!("\"content\":{text}"), "null"), "null", padding)
            }));
            chunks.push(chunk(&choice("", "\"stop\""), "null", 1));
            chunks.push(chunk(
                "",
                &format!(r#"{{"prompt_tokens":{INPUT},"completion_tokens":500}}"#),
                1,
            ));
            chunks.push("data: [DONE]\n\n".to_owned());
        }
        Format::OpenAiResponses => {
            let response = |status: &str, output: &str, usage: &str| {
                format!(
                    r#","response":{{"id":"resp_0123456789abcdef0123456789abcdef","object":"response","status":"{status}","error":null,"model":"gpt-5-2025-08-07","output":[{output}],"service_tier":"default","usage":{usage}}}"#
                )
            };
            let place = r#""item_id":"msg_0123456789abcdef0123456789abcdef0123456789abcdef","output_index":0,"content_index":0"#;
            chunks.push(event("response.created", &response("in_progress", "", "null")));
            chunks.extend(pieces.enumerate().map(|(number, (text, padding))| {
                let padding = "x".repeat(padding);
                let rest = format!(r#","sequence_number":{number},{place},"delta":{text},"logprobs":[],"obfuscation":"{padding}""#);
                event("response.output_text.delta", &rest)
            }));
            let item = format!(
                r#"{{"type":"message","role":"assistant","content":[{{"type":"output_text","text":{whole}}}]}}"#
            );
            chunks.push(event("response.output_text.done", &format!(",{place},\"text\":{whole}")));
            chunks.push(event("response.output_item.done", &format!(",\"item\":{item}")));
            let usage = format!(r#"{{"input_tokens":{INPUT},"output_tokens":500}}"#);
            chunks.push(event("response.completed", &response("completed", &item, &usage)));
        }
        _ => {
            let message = format!(
                r#","message":{{"id":"msg_0123456789abcdef01234567","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[],"usage":{{"input_tokens":{INPUT},"output_tokens":1}}}}"#
            );
            chunks.push(event("message_start", &message));
            chunks.push(event(
                "content_block_start",
                r#","index":0,"content_block":{"type":"text","text":""}"#,
            ));
            chunks.extend(pieces.map(|(text, padding)| {
                event(
                    "content_block_delta",
                    &format!(
                        r#","index":0,"delta":{{"type":"text_delta","text":{text}}}{:padding$}"#,
                        ""
                    ),
                )
            }));
            chunks.push(event("content_block_stop", r#","index":0"#));
            chunks.push(event(
                "message_delta",
                r#","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":500}"#,
            ));
            chunks.push(event("message_stop", ""));
        }
    }
    chunks
}
