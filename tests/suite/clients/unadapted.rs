//! With no adapter, the layer meters and repairs the spans of rig and genai.

use scripted::{Provider, Reply};
use tracing_llm::{Prices, Source, State, Usd};

use super::{
    driver::{APIS, Api, Client, Mode, Way, ways},
    metered, records_of,
};
use crate::support::Metered;

fn without_adapter(apis: &[Api], modes: &[Mode]) -> impl Iterator<Item = Way> + use<> {
    let ways = ways(apis, modes).into_iter().map(|way| Way { has_adapter: false, ..way });
    ways.filter(|way| matches!(way.client, Client::Rig | Client::Genai))
}

#[tokio::test]
async fn spans_are_exported_with_integer_counts_current_names_and_a_cost() {
    let metered = metered();
    let provider = Provider::start([Reply::new(1210, 50).cached(1000, 200)]);
    for way in without_adapter(&[Api::Messages], &[Mode::Whole, Mode::StreamWithUsage]) {
        way.text(&provider.url).await;
    }

    assert_eq!(metered.counts(), provider.count());
    assert!(metered.records().iter().all(|record| record.source == Source::Span));
    let exported = metered.finish();
    let calls: Vec<_> = exported.spans.iter().filter(|span| span.proto.name != "way").collect();
    assert_eq!(calls.len(), 4);
    for span in calls {
        assert_eq!(span.attributes["gen_ai.usage.input_tokens"], 1210);
        assert_eq!(span.attributes["gen_ai.usage.cache_write.input_tokens"], 200);
        assert!(span.attributes.get("gen_ai.usage.prompt_tokens").is_none());
        // 10 × $2 + 1,000 × $0.20 + 200 × $2.50 + 50 × $10, a million.
        assert_eq!(span.attributes["gen_ai.usage.cost.amount"], 0.00122);
    }
}

#[tokio::test]
async fn what_a_span_says_is_counted_and_a_stream_that_says_nothing_is_unreported() {
    let metered = metered();
    let provider = Provider::start([Reply::new(100, 20)]);
    for way in without_adapter(&APIS, &[Mode::Whole, Mode::Stream, Mode::StreamWithUsage]) {
        way.text(&provider.url).await;

        let [record] = &records_of(&metered, &way.to_string())[..] else { panic!("{way}") };
        let expected = match way.mode {
            Mode::Stream => (State::Unreported, None, None),
            _ => (State::Measured, Some(100), Some(20)),
        };
        assert_eq!((record.state, record.input_tokens, record.output_tokens), expected, "{way}");
    }
    metered.finish();
}

/// A call to a model whose cache writes cost $4 a million for five minutes, and $6 for an hour.
macro_rules! write_to_cache {
    (target: $target:literal, $written:expr) => {
        drop(tracing::info_span!(
            target: $target,
            "chat",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = "anthropic",
            gen_ai.request.model = "claude-sonnet-4-5",
            gen_ai.usage.input_tokens = 10_000,
            gen_ai.usage.cache_creation.input_tokens = $written,
            gen_ai.usage.output_tokens = 0,
            rig.provider_request_id = tracing::field::Empty,
        ))
    };
}

#[test]
fn cache_writes_are_a_range_on_a_clients_span_and_exact_on_the_applications() {
    let plan = "[[plan]]\nprovider = 'anthropic'\ninput = 3\noutput = 15\n\
                cache_write = 4\ncache_write_1h = 6";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, plan).unwrap();
    let metered = Metered::with(|builder| builder.prices(Prices::from_file(&file).unwrap()));
    write_to_cache!(target: "rig::completions", 10_000);
    write_to_cache!(target: "genai::otel::span", 10_000);
    write_to_cache!(target: "genai::otel::span", 0);
    write_to_cache!(target: "genai_bot", 10_000);

    let cents = |cents| Some(Usd::from_cents(cents));
    let records = metered.records();
    let costs: Vec<_> = records.iter().map(|call| (call.cost_usd, call.cost_max_usd)).collect();
    assert_eq!(
        costs,
        [(cents(4), cents(6)), (cents(4), cents(6)), (cents(3), None), (cents(4), None)]
    );
}
