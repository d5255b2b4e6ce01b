//! 500 calls with their spans, metrics and prices, export thread included.

use divan::Bencher;

use crate::common::{Pipeline, calls};

fn bench(bencher: Bencher, pipeline: Pipeline, call: impl Fn(&str) + Sync) {
    let bencher = bencher.with_inputs(calls::response_ids);
    bencher.bench_refs(|ids| pipeline.batch(|number| call(&ids[number])));
}

#[divan::bench(threads = [1, 2], sample_count = 200)]
fn by_hand(bencher: Bencher) {
    bench(bencher, Pipeline::by_hand(), calls::by_hand());
}

#[divan::bench(threads = [1, 2], sample_count = 200)]
fn layer_on_a_span(bencher: Bencher) {
    bench(bencher, Pipeline::with_own_metrics(tracing_llm::builder()).0, calls::on_a_span);
}

#[divan::bench(threads = [1, 2], sample_count = 200)]
fn layer_on_a_call(bencher: Bencher) {
    bench(bencher, Pipeline::with_own_metrics(tracing_llm::builder()).0, calls::through_call);
}
