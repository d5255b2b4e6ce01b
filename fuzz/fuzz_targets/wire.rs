//! Any bytes, as any format's request and response, make a record that no cut changes.
//!
//! An input is a byte that picks the format, a byte that picks the chunks' length, and the body.

#![no_main]

use std::{cell::RefCell, sync::LazyLock};

use libfuzzer_sys::fuzz_target;
use tracing_llm::{Call, Content, Format, Record, Telemetry};
use tracing_subscriber::{layer::SubscriberExt, registry};

const FORMATS: [Format; 16] = [
    Format::OpenAiChat,
    Format::OpenAiResponses,
    Format::OpenAiCompletions,
    Format::OpenAiEmbeddings,
    Format::OpenAiAudio,
    Format::OpenAiImages,
    Format::Anthropic,
    Format::Gemini,
    Format::GeminiEmbeddings,
    Format::GeminiInteractions,
    Format::BedrockConverse,
    Format::BedrockInvoke,
    Format::Cohere,
    Format::Ollama,
    Format::LlamaCpp,
    Format::Other,
];

thread_local!(static RECORDS: RefCell<Vec<Record>> = const { RefCell::new(Vec::new()) });

static TELEMETRY: LazyLock<Telemetry> = LazyLock::new(|| {
    let keep = |record: &Record| RECORDS.with_borrow_mut(|records| records.push(record.clone()));
    let builder = tracing_llm::builder().ignore_env().content(Content::new().max_bytes(256));
    let (layer, telemetry) = builder.on_record(keep).build().unwrap();
    tracing::subscriber::set_global_default(registry().with(layer)).unwrap();
    telemetry
});

fn read(format: Format, body: &[u8], chunk_length: usize) -> Vec<Record> {
    let mut call = Call::builder(format).request_body(body).start();
    body.chunks(chunk_length).for_each(|chunk| call.feed(chunk));
    call.finish();
    let mut records = RECORDS.take();
    for record in &mut records {
        (record.id, record.time, record.duration_ms) = Default::default();
    }
    records
}

fuzz_target!(|input: &[u8]| {
    let [format, chunk_length, body @ ..] = input else { return };
    let format = FORMATS[usize::from(*format) % FORMATS.len()];
    LazyLock::force(&TELEMETRY);

    let whole = read(format, body, usize::MAX);
    assert!(!whole.is_empty());
    assert_eq!(whole, read(format, body, usize::from(*chunk_length) + 1));
});
