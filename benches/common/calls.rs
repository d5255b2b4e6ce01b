//! One call with its span, metrics and price, made in three ways.

use std::{
    hint::black_box,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use genai_prices::{Calculator, PriceRequest, UsageKey};
use opentelemetry::{KeyValue, metrics::MeterProvider};
use tracing::{Span, field::Empty, info_span};
use tracing_llm::{Call, Format, Usage};

use super::meters;

const MODEL: &str = "gpt-4o";
const RESPONSE_MODEL: &str = "gpt-4o-2024-08-06";
const INPUT: u64 = 1200;
const CACHED: u64 = 1024;
const OUTPUT: u64 = 80;

pub fn response_ids() -> Vec<String> {
    static BATCHES: AtomicU64 = AtomicU64::new(0);
    let batch = BATCHES.fetch_add(1, Ordering::Relaxed);
    (0..500).map(|call| format!("chatcmpl-{batch:020}{call:09}")).collect()
}

fn chat_span(response_id: &str) -> Span {
    let span = info_span!(
        "chat",
        otel.name = format!("chat {MODEL}"),
        otel.kind = "client",
        usage_id = "agent",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = "openai",
        gen_ai.request.model = MODEL,
        server.address = "api.openai.com",
        server.port = 443,
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cost.amount = Empty,
        gen_ai.usage.cost.currency = Empty,
        gen_ai.usage.cost.source = Empty,
        tracing_llm.state = Empty,
        tracing_llm.outcome = Empty,
    );
    span.in_scope(|| {});
    tracing::record_all!(
        span,
        gen_ai.response.id = response_id,
        gen_ai.response.model = RESPONSE_MODEL,
        gen_ai.usage.input_tokens = INPUT as i64,
        gen_ai.usage.cache_read.input_tokens = CACHED as i64,
        gen_ai.usage.output_tokens = OUTPUT as i64,
    );
    span
}

pub fn by_hand() -> impl Fn(&str) + Sync {
    let (meters, catalog) = (meters(), Calculator::bundled());
    let meter = meters.meter("by-hand");
    let [calls, input, cached, output] =
        ["calls", "input", "cached", "output"].map(|name| meter.u64_counter(name).build());
    let [input_size, output_size] =
        ["input_size", "output_size"].map(|name| meter.u64_histogram(name).build());
    let (cost, duration) =
        (meter.f64_counter("cost").build(), meter.f64_histogram("duration").build());
    move |response_id: &str| {
        let _kept_alive = &meters;
        let started = Instant::now();
        let span = chat_span(response_id);
        let mut usage = genai_prices::Usage::new();
        usage.extend([
            (UsageKey::INPUT_TOKENS, INPUT as f64),
            (UsageKey::CACHE_READ_TOKENS, CACHED as f64),
            (UsageKey::OUTPUT_TOKENS, OUTPUT as f64),
        ]);
        let request = PriceRequest::new(RESPONSE_MODEL, &usage).with_provider_id("openai");
        let price = catalog.calculate(&request).unwrap().total_price;
        tracing::record_all!(
            span,
            gen_ai.usage.cost.amount = price,
            gen_ai.usage.cost.currency = "USD",
            gen_ai.usage.cost.source = "catalog",
            tracing_llm.state = "measured",
            tracing_llm.outcome = "ok",
        );
        // Models are not known when the program is written. One allocation serves every metric.
        let [model, response_model] =
            [MODEL, RESPONSE_MODEL].map(|name| Arc::<str>::from(black_box(name)));
        let mut labels = [
            KeyValue::new("gen_ai.operation.name", "chat"),
            KeyValue::new("gen_ai.provider.name", "openai"),
            KeyValue::new("gen_ai.request.model", model),
            KeyValue::new("gen_ai.response.model", response_model),
            KeyValue::new("server.address", "api.openai.com"),
            KeyValue::new("server.port", 443),
            KeyValue::new("usage_id", "agent"),
            KeyValue::new("tracing_llm.state", "measured"),
            KeyValue::new("tracing_llm.outcome", "ok"),
        ];
        calls.add(1, &labels);
        input_size.record(INPUT, &labels[..7]);
        output_size.record(OUTPUT, &labels[..7]);
        duration.record(started.elapsed().as_secs_f64(), &labels[..7]);
        labels[7] = KeyValue::new("gen_ai.token.modality", "unknown");
        input.add(INPUT, &labels[..8]);
        cached.add(CACHED, &labels[..8]);
        output.add(OUTPUT, &labels[..8]);
        labels[7] = KeyValue::new("tracing_llm.cost.source", "catalog");
        cost.add(price, &labels[..8]);
    }
}

/// The same span, and the layer does the rest.
pub fn on_a_span(response_id: &str) {
    drop(chat_span(response_id));
}

pub fn through_call(response_id: &str) {
    let builder =
        Call::builder(Format::OpenAiChat).url("https://api.openai.com/v1/chat/completions");
    let mut call = builder.model(MODEL).start();
    call.in_scope(|| {});
    call.response(Some(response_id), Some(RESPONSE_MODEL));
    call.usage(Usage { cache_read_tokens: Some(CACHED), ..Usage::new(INPUT, OUTPUT) });
}
