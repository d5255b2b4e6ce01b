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
        // What a call without usage is presumed to cost grows with the time that it took.
        record.charge = None;
    }
    records
}

/// A frame of AWS's with right checksums, which no mutation would find. The first byte says where
/// its headers end.
fn frame(body: &[u8]) -> Option<Vec<u8>> {
    let (headers_length, content) = body.split_first()?;
    let mut frame =
        [16 + content.len() as u32, (*headers_length).into()].map(u32::to_be_bytes).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(content);
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    Some(frame)
}

fuzz_target!(|input: &[u8]| {
    let [format, chunk_length, body @ ..] = input else { return };
    let format = FORMATS[usize::from(*format) % FORMATS.len()];
    LazyLock::force(&TELEMETRY);

    let is_framed = matches!(format, Format::BedrockConverse | Format::BedrockInvoke);
    for body in frame(body).filter(|_| is_framed).as_deref().into_iter().chain([body]) {
        let whole = read(format, body, usize::MAX);
        assert!(!whole.is_empty());
        assert_eq!(whole, read(format, body, usize::from(*chunk_length) + 1));
    }
});
