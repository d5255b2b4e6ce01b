//! Any bytes, as a socket's messages or a batch's results, cause no fault, and no cut changes a total.
//!
//! An input is a byte that picks the URL, a byte that picks the chunks' length, and the body.

#![no_main]

use libfuzzer_sys::fuzz_target;
use tracing_llm::{Call, Socket};
use tracing_subscriber::{layer::SubscriberExt, registry};

const URLS: [&str; 10] = [
    "wss://api.openai.com/v1/realtime?model=gpt-realtime",
    "wss://api.openai.com/v1/responses",
    "wss://api.x.ai/v1/realtime",
    "wss://generativelanguage.googleapis.com/ws/BidiGenerateContent",
    "https://api.openai.com/v1/files/file-1/content",
    "https://api.anthropic.com/v1/messages/batches/msgbatch_1/results",
    "https://generativelanguage.googleapis.com/v1beta/batches/1",
    "https://api.x.ai/v1/batches/1/results",
    "https://api.mistral.ai/v1/batch/jobs/1",
    "https://bucket.s3.amazonaws.com/job/input.jsonl.out",
];

/// Calls, input and output. libFuzzer's hook stops at a panic even where the crate would contain it.
fn read(url: &str, body: &[u8], chunk_length: usize) -> (u64, Option<u64>, Option<u64>) {
    let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let _default = tracing::subscriber::set_default(registry().with(layer));
    if url.starts_with("wss") {
        let mut socket = Socket::new(url);
        body.split(|byte| *byte == b'\n').for_each(|message| socket.message(message));
    } else {
        let mut call = Call::for_request("GET", url).unwrap().start();
        body.chunks(chunk_length).for_each(|chunk| call.feed(chunk));
        call.finish();
    }
    let total = telemetry.reader().summary().total;
    (total.calls, total.input_tokens, total.output_tokens)
}

fuzz_target!(|input: &[u8]| {
    let [url, chunk_length, body @ ..] = input else { return };
    let url = URLS[usize::from(*url) % URLS.len()];
    assert_eq!(read(url, body, usize::MAX), read(url, body, usize::from(*chunk_length) + 1));
});
