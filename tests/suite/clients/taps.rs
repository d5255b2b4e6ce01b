//! Two taps on one response are one call.

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use scripted::{Provider, Reply};
use tracing::instrument::WithSubscriber;
use tracing_llm::{
    Call, Coverage, Format, reqwest::ResponseExt, reqwest_middleware::MeterMiddleware,
};
use tracing_subscriber::{filter::LevelFilter, layer::SubscriberExt};

use super::{
    driver::{Api, Client, Mode, Way, http, middleware_client},
    metered,
};
use crate::support::Metered;

/// Sends from a task of its own, as a queue would, so that no span links the two taps.
struct Detached(tracing::Dispatch);

#[async_trait::async_trait]
impl Middleware for Detached {
    async fn handle(
        &self,
        request: Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let send = async { middleware_client(http()).execute(request).await };
        tokio::spawn(send.with_subscriber(self.0.clone())).await.unwrap()
    }
}

/// Makes a streamed call with each pair of taps.
async fn assert_pairs_count_once(metered: &Metered) {
    let provider = Provider::start([Reply::new(100, 20)]);
    let once = || ClientBuilder::new(http()).with(MeterMiddleware::new());
    let clients = [
        once(),
        once().with(MeterMiddleware::new()),
        once().with(Detached(metered.dispatch.clone())),
    ];
    for (pair, client) in clients.map(ClientBuilder::build).iter().enumerate() {
        let send = || {
            client
                .post(format!("{}/v1/chat/completions", provider.url))
                .body(r#"{"stream": true}"#)
                .send()
        };
        let text = send().await.unwrap().metered().text().await.unwrap();

        assert!(text.ends_with("[DONE]\n\n") && !text.contains("prompt_tokens"), "{text}");
        assert_eq!(metered.counts(), provider.count(), "pair {pair}");
    }
    let call = Call::builder(Format::OpenAiChat).start();
    let request = middleware_client(http()).post(format!("{}/v1/chat/completions", provider.url));
    let body = call.run(request.send()).await.unwrap().bytes().await.unwrap();
    call.body(&body);

    assert_eq!(metered.counts(), provider.count());
    assert_eq!((metered.total().duplicates, metered.total().coverage), (0, Coverage::Complete));
}

#[tokio::test]
async fn a_second_tap_adds_nothing_whether_it_is_nested_or_not() {
    let metered = metered();
    assert_pairs_count_once(&metered).await;
    metered.finish();
}

#[tokio::test]
async fn a_second_tap_adds_nothing_under_a_global_filter() {
    let metered = Metered::within(
        |builder| builder.prices(scripted::prices()),
        |layer| tracing_subscriber::registry().with(layer).with(LevelFilter::WARN).into(),
    );
    assert_pairs_count_once(&metered).await;
}

#[tokio::test]
async fn a_transport_that_is_wrapped_twice_is_one_call_with_rigs_span() {
    use tracing_llm::rig::meter;

    let (metered, provider) =
        (metered(), Provider::start([Reply::refusal(429), Reply::new(100, 20)]));
    let way = Way::new(Client::Rig, Api::Chat, Mode::Whole);
    let config = rig_core::providers::openai::OpenAIConfig::new(way.key)
        .with_base_url(format!("{}/v1", provider.url));
    let model =
        config.connect(meter(meter(rig_reqwest::ReqwestClient::from(way.http)))).chat("scripted");
    model.call("Hi").await.unwrap_err();
    model.call("Hi").await.unwrap();

    assert_eq!(metered.counts(), provider.count());
    assert_eq!((metered.total().duplicates, metered.total().coverage), (0, Coverage::Complete));
    metered.finish();
}

#[tokio::test]
async fn two_tower_adapters_and_a_clients_span_on_an_empty_body_are_one_call() {
    use tower::{Layer, ServiceExt};
    use tracing::Instrument;
    use tracing_llm::tower::MeterLayer;

    let metered = metered();
    let service = tower::service_fn(async |_: http::Request<String>| {
        Ok::<_, tower::BoxError>(http::Response::new(http_body_util::Empty::<bytes::Bytes>::new()))
    });
    let request =
        http::Request::post("https://api.openai.com/v1/chat/completions").body(String::new());
    let response =
        MeterLayer::new().layer(MeterLayer::new().layer(service)).oneshot(request.unwrap());
    drop(
        response
            .instrument(tracing::info_span!("chat", gen_ai.operation.name = "chat"))
            .await
            .unwrap(),
    );

    assert_eq!(metered.total().calls, 1);
    metered.finish();
}
