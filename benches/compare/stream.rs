//! A stream of 500 pieces of text, one event to a chunk.

use std::convert::Infallible;

use divan::Bencher;
use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt, executor::block_on, stream};
use serde_json::Value;
use tracing_llm::{Call, Format};
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::common::{
    Pipeline,
    streams::{self, FORMATS, INPUT, chunks},
};

#[divan::bench(args = FORMATS)]
fn eventsource_and_value(bencher: Bencher, format: Format) {
    let chunks = chunks(format, 500);
    bencher.bench(|| {
        let read = async |input: Option<u64>, event: Result<eventsource_stream::Event, _>| {
            let event: Value = serde_json::from_str(&event.unwrap().data).unwrap_or_default();
            let usage = &event.get("response").or(event.get("message")).unwrap_or(&event)["usage"];
            usage["prompt_tokens"].as_u64().or(usage["input_tokens"].as_u64()).or(input)
        };
        assert_eq!(block_on(as_stream(&chunks).eventsource().fold(None, read)), Some(INPUT));
    });
}

/// Ten times the chunks show that they allocate nothing.
#[divan::bench(args = FORMATS, consts = [500, 5000], sample_count = 1000)]
fn scan<const PIECES: usize>(bencher: Bencher, format: Format) {
    let chunks = chunks(format, PIECES);
    let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let _default = tracing::subscriber::set_default(registry().with(layer));
    bencher.bench_local(|| streams::scan(format, &chunks));
    let total = telemetry.reader().summary().total;
    assert_eq!((total.measured, total.input_tokens), (total.calls, Some(total.calls * INPUT)));
}

/// As an adapter does it: the route, the request, the stream, the price, the span and the metrics.
#[divan::bench(args = FORMATS, sample_count = 1000)]
fn whole_tap(bencher: Bencher, format: Format) {
    let (chunks, pipeline) = (chunks(format, 500), Pipeline::with_layer());
    let _default = tracing::dispatcher::set_default(&pipeline.dispatch);
    let url = match format {
        Format::OpenAiChat => "https://api.openai.com/v1/chat/completions",
        Format::OpenAiResponses => "https://api.openai.com/v1/responses",
        _ => "https://api.anthropic.com/v1/messages",
    };
    let request = br#"{"model": "a-model", "stream": true, "messages": [{"role": "user", "content": "Go on."}]}"#;
    bencher.bench_local(|| {
        let call = Call::for_request("POST", url).unwrap().request_body(request).start();
        block_on(call.bytes(as_stream(&chunks)).count())
    });
}

fn as_stream(chunks: &[String]) -> impl Stream<Item = Result<&String, Infallible>> {
    stream::iter(chunks).map(Ok)
}
