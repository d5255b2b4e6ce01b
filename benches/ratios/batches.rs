//! The download of a batch's results, beside parsing each into a `Value`, as the application has to.

use std::hint::black_box;

use serde_json::{Value, json};
use tracing_llm::Call;
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{clocks::timed, common::streams::INPUT, take_turns};

const ROUNDS: usize = 5;
const CHUNK_BYTES: usize = 16 << 10;

/// As OpenAI writes them.
fn results(batch: u64, count: u32, text_bytes: usize) -> String {
    let text = "It is \"fine\".\n".repeat(text_bytes / 16);
    let choices =
        json!([{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]);
    let usage = json!({"prompt_tokens": INPUT, "completion_tokens": 250});
    let mut file = String::new();
    for number in 0..count {
        let id = format!("chatcmpl-{batch:09}{number:020}");
        let body = json!({"id": id, "object": "chat.completion", "created": 1_790_000_000, "model": "gpt-4o", "choices": choices, "usage": usage});
        let result = json!({"custom_id": format!("request-{number}"), "response": {"status_code": 200, "body": body}});
        file += &format!("{result}\n");
    }
    file
}

pub fn beside_parsing() {
    for (count, text_bytes) in [(10, 200), (50_000, 200), (2000, 20_000)] {
        let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
        let _default = tracing::subscriber::set_default(registry().with(layer));
        let same_each_time = results(0, count, text_bytes);
        let mut parse = || {
            timed(|| {
                for line in same_each_time.lines() {
                    black_box(serde_json::from_str::<Value>(line).unwrap());
                }
            })
        };
        let mut batches = 0;
        let mut meter = || {
            batches += 1;
            let file = results(batches, count, text_bytes);
            let url = format!("https://api.openai.com/v1/files/file-{batches}/content");
            timed(|| {
                let mut call = Call::for_request("GET", &url).unwrap().start();
                file.as_bytes().chunks(CHUNK_BYTES).for_each(|chunk| call.feed(chunk));
                call.finish();
            })
        };
        take_turns(
            &format!("One of {count} results of a batch, with {text_bytes} bytes of text"),
            ROUNDS,
            count,
            [("`serde_json` parses it", &mut parse), ("it is metered", &mut meter)],
        );
        let input = telemetry.reader().summary().total.input_tokens;
        assert_eq!(input, Some(batches * u64::from(count) * INPUT));
    }
}
