//! Totalling a ledger that the layer wrote.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Write},
    sync::OnceLock,
};

use divan::Bencher;
use serde_json::Value;
use tempfile::NamedTempFile;
use tracing::info_span;
use tracing_llm::{Call, Format, Report, Usage};

const SIZES: [u64; 2] = [100_000, 1_000_000];

/// Parses each line, and neither deduplicates nor groups.
#[divan::bench(args = SIZES, sample_count = 5)]
fn value_for_each_line(bencher: Bencher, records: u64) {
    let ledger = ledger(records);
    bencher.bench(|| {
        let (mut file, mut line, mut input) =
            (BufReader::new(File::open(&ledger).unwrap()), String::new(), 0);
        while file.read_line(&mut line).unwrap() > 0 {
            input +=
                serde_json::from_str::<Value>(&line).unwrap()["input_tokens"].as_u64().unwrap();
            line.clear();
        }
        assert_eq!(input, records * 1200);
    });
}

#[divan::bench(args = SIZES, sample_count = 5)]
fn report(bencher: Bencher, records: u64) {
    let ledger = ledger(records);
    bencher.bench(|| {
        assert_eq!(
            Report::new([ledger.path()]).read().unwrap().summary.total.input_tokens,
            Some(records * 1200)
        )
    });
}

/// Copies of one record that the layer wrote, each with ids of its own.
fn ledger(records: u64) -> NamedTempFile {
    static LINE: OnceLock<String> = OnceLock::new();
    let line = LINE.get_or_init(one_line);
    let file = NamedTempFile::new().unwrap();
    let mut writer = BufWriter::new(&file);
    for number in 0..records {
        let line = line.replacen("\"id\":\"", &format!("\"id\":\"{number:x}"), 1);
        let line = line
            .replace("RESPONSE", &format!("{number:029}"))
            .replace("USAGE", &(number % 50).to_string());
        writer.write_all(line.as_bytes()).unwrap();
    }
    drop(writer);
    file
}

fn one_line() -> String {
    let file = NamedTempFile::new().unwrap();
    let traces = opentelemetry_sdk::trace::SdkTracerProvider::builder();
    let traces = traces.with_sampler(opentelemetry_sdk::trace::Sampler::AlwaysOff).build();
    let builder = tracing_llm::builder().ignore_env().ledger(file.path()).tracer_provider(&traces);
    let (layer, _telemetry) = builder.build().unwrap();
    let subscriber =
        tracing_subscriber::layer::SubscriberExt::with(tracing_subscriber::registry(), layer);
    let _default = tracing::subscriber::set_default(subscriber);
    let _scope =
        info_span!("work", usage_id = "agent-USAGE", gen_ai.conversation.id = "thread-7").entered();
    let mut call =
        Call::builder(Format::OpenAiChat).url("https://api.openai.com").model("gpt-4o").start();
    call.response(Some("chatcmpl-RESPONSE"), Some("gpt-4o-2024-08-06"));
    call.usage(Usage { cache_read_tokens: Some(1024), ..Usage::new(1200, 80) });
    // The lines before it only open the call.
    std::fs::read_to_string(&file).unwrap().split_inclusive('\n').next_back().unwrap().to_owned()
}
