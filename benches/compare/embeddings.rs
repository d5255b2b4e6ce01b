//! A body of 50 MB, with its usage at the end.

use std::sync::LazyLock;

use divan::Bencher;
use serde_json::{Value, json};
use tracing_llm::{Call, Format};
use tracing_subscriber::{layer::SubscriberExt, registry};

const INPUT: u64 = 43;

static BODY: LazyLock<String> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(2);
    let vector: Vec<_> =
        (0..1536).map(|_| f64::from(random.i32(-50_000_000..50_000_000)) / 1e9).collect();
    let item = json!({"object": "embedding", "index": 0, "embedding": vector}).to_string();
    let data = vec![item.as_str(); 50_000_000 / item.len()].join(",");
    format!(
        r#"{{"object":"list","data":[{data}],"model":"text-embedding-3-small","usage":{{"prompt_tokens":{INPUT}}}}}"#
    )
});

#[divan::bench(sample_count = 10)]
fn value(bencher: Bencher) {
    let body = BODY.as_str();
    bencher.bench(|| {
        assert_eq!(serde_json::from_str::<Value>(body).unwrap()["usage"]["prompt_tokens"], INPUT)
    });
}

#[divan::bench(sample_count = 50)]
fn tap_in_chunks_of_16_kib(bencher: Bencher) {
    let body = BODY.as_bytes();
    let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let _default = tracing::subscriber::set_default(registry().with(layer));
    bencher.bench_local(|| {
        let mut call = Call::builder(Format::OpenAiEmbeddings).provider("openai").start();
        body.chunks(16 << 10).for_each(|chunk| call.feed(chunk));
        call.finish();
    });
    let total = telemetry.reader().summary().total;
    assert_eq!(total.input_tokens, Some(total.calls * INPUT));
}
