//! A streamed call through each adapter, beside the same call through its client alone, in processor time.

use aws_sdk_bedrockruntime::{
    config::{BehaviorVersion, Credentials, Region},
    types::{ContentBlock, ConversationRole, Message},
};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::ChatRequest,
    resolver::{AuthData, Endpoint},
};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy, rt::TokioExecutor};
use rig_core::{
    DynModel, completion::CompletionRequest, http_client::DynHttpClient, operation::Completion,
    providers::openai::OpenAIConfig,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tower::{Layer, ServiceExt};
use tracing::{Dispatch, dispatcher};
use tracing_llm::{Plan, Prices, Telemetry};
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{
    clocks::Threads,
    common::streams::INPUT,
    server::{SHORT, Server},
    take_turns,
};

const ROUNDS: usize = 9;
const CALLS: u32 = 20;
const MODEL: &str = "gpt-4o";

/// A size of call, with all that is needed to time it.
struct Setting<'a> {
    name: &'a str,
    /// The server's, less the API's own path.
    url: String,
    prompt: String,
    runtime: &'a Runtime,
    telemetry: &'a Telemetry,
    with_layer: &'a Dispatch,
}

pub fn beside_their_clients() {
    let server = Server::start();
    let plan = Plan::host(server.address.to_string()).served_by("openai").include_usage(true);
    let prices = Prices::default().with_plan(plan).unwrap();
    let (layer, telemetry) = tracing_llm::builder().ignore_env().prices(prices).build().unwrap();
    let with_layer = Dispatch::new(registry().with(layer));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _inside = runtime.enter();
    let source = include_str!("calls.rs");
    for (name, path, prompt) in [
        ("a line up and 10 chunks down", SHORT, "Say hello.".to_owned()),
        ("1 MB up and 500 chunks down", "", source.repeat(1_000_000 / source.len())),
    ] {
        let setting = Setting {
            name,
            url: format!("http://{}{path}", server.address),
            prompt,
            runtime: &runtime,
            telemetry: &telemetry,
            with_layer: &with_layer,
        };
        setting.tower();
        setting.reqwest_middleware();
        setting.reqwest_middleware_04();
        setting.reqwest_eventsource();
        setting.async_openai();
        setting.rig();
        setting.genai();
        setting.bedrock();
    }
}

async fn drain<T, E: std::fmt::Debug>(stream: impl Stream<Item = Result<T, E>>) {
    stream.for_each(async |item| drop(item.unwrap())).await;
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

fn http_012() -> reqwest_012::Client {
    reqwest_012::Client::builder().no_proxy().build().unwrap()
}

impl Setting<'_> {
    /// `call` is told whether to use the adapter.
    fn compare(&self, client: &str, call: impl AsyncFn(bool)) {
        let input_so_far = || self.telemetry.reader().summary().total.input_tokens.unwrap_or(0);
        let input_before = input_so_far();
        let without_layer = Dispatch::new(registry());
        let round = |is_metered: bool| {
            let subscriber = if is_metered { self.with_layer } else { &without_layer };
            let _default = dispatcher::set_default(subscriber);
            Threads::All.processor_time(Default::default(), || {
                for _ in 0..CALLS {
                    self.runtime.block_on(call(is_metered));
                }
            })
        };
        take_turns(
            &format!("{client}, with {}", self.name),
            ROUNDS,
            CALLS,
            [("unmetered", &mut || round(false)), ("metered", &mut || round(true))],
        );
        let calls = (1 + ROUNDS as u64) * u64::from(CALLS);
        assert_eq!(input_so_far() - input_before, calls * INPUT);
    }

    fn chat_url(&self) -> String {
        format!("{}/v1/chat/completions", self.url)
    }

    fn request(&self) -> Value {
        json!({"model": MODEL, "stream": true, "messages": [{"role": "user", "content": self.prompt}]})
    }

    /// Serialised for each call, as the typed clients do it.
    fn body(&self) -> String {
        self.request().to_string()
    }

    fn tower(&self) {
        let plain = legacy::Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
        let metered = tracing_llm::tower::MeterLayer::new().layer(plain.clone());
        self.compare("tower", async |is_metered| {
            let request = http::Request::post(self.chat_url()).body(self.body().into()).unwrap();
            if is_metered {
                let response = metered.clone().oneshot(request).await.unwrap();
                drain(response.into_data_stream()).await;
            } else {
                drain(plain.clone().oneshot(request).await.unwrap().into_data_stream()).await;
            }
        });
    }

    fn reqwest_middleware(&self) {
        let builder = || reqwest_middleware::ClientBuilder::new(http());
        let plain = builder().build();
        let metered =
            builder().with(tracing_llm::reqwest_middleware::MeterMiddleware::new()).build();
        self.compare("reqwest-middleware", async |is_metered| {
            let client = if is_metered { &metered } else { &plain };
            let response = client.post(self.chat_url()).body(self.body()).send().await.unwrap();
            drain(response.bytes_stream()).await;
        });
    }

    fn reqwest_middleware_04(&self) {
        let builder = || reqwest_middleware_04::ClientBuilder::new(http_012());
        let plain = builder().build();
        let metered =
            builder().with(tracing_llm::reqwest_middleware_04::MeterMiddleware::new()).build();
        self.compare("reqwest-middleware 0.4", async |is_metered| {
            let client = if is_metered { &metered } else { &plain };
            let response = client.post(self.chat_url()).body(self.body()).send().await.unwrap();
            drain(response.bytes_stream()).await;
        });
    }

    fn reqwest_eventsource(&self) {
        use reqwest_eventsource::{Error, EventSource};

        let client = http_012();
        self.compare("reqwest-eventsource", async |is_metered| {
            let request = client.post(self.chat_url()).body(self.body());
            let events = if is_metered {
                tracing_llm::reqwest_eventsource::EventSource::new(request).unwrap().left_stream()
            } else {
                EventSource::new(request).unwrap().right_stream()
            };
            let end = events.try_for_each(async |_| Ok(())).await;
            assert!(matches!(end, Err(Error::StreamEnded)));
        });
    }

    fn async_openai(&self) {
        let config = async_openai::config::OpenAIConfig::new().with_api_key("unused");
        let config = config.with_api_base(format!("{}/v1", self.url));
        let plain = async_openai::Client::with_config(config).with_http_client(http());
        let metered = plain.clone().with_http_service(tracing_llm::async_openai::service(http()));
        self.compare("async-openai", async |is_metered| {
            let client = if is_metered { &metered } else { &plain };
            let request = serde_json::from_value(self.request()).unwrap();
            drain(client.chat().create_stream(request).await.unwrap()).await;
        });
    }

    fn rig(&self) {
        let model = |http: DynHttpClient| -> DynModel<Completion> {
            let config = OpenAIConfig::new("unused").with_base_url(format!("{}/v1", self.url));
            config.connect(http).chat(MODEL).into()
        };
        let client = || rig_reqwest::ReqwestClient::from(http());
        let plain = model(DynHttpClient::new(client()));
        let metered = model(DynHttpClient::new(tracing_llm::rig::meter(client())));
        self.compare("rig", async |is_metered| {
            let model = if is_metered { &metered } else { &plain };
            drain(model.stream(CompletionRequest::from(self.prompt.as_str())).unwrap()).await;
        });
    }

    fn genai(&self) {
        let plain = genai::Client::builder().with_reqwest(http()).build().unwrap();
        let metered = tracing_llm::genai::meter(plain.clone());
        self.compare("genai", async |is_metered| {
            let model = ServiceTarget {
                endpoint: Endpoint::from_owned(format!("{}/v1/", self.url)),
                auth: AuthData::from_single("unused"),
                model: ModelIden::new(AdapterKind::OpenAI, MODEL),
            };
            let request = ChatRequest::from_user(self.prompt.as_str());
            let response = if is_metered {
                metered.exec_chat_stream(model, request, None).await
            } else {
                plain.exec_chat_stream(model, request, None).await
            };
            drain(response.unwrap().stream).await;
        });
    }

    fn bedrock(&self) {
        use aws_sdk_bedrockruntime::{Client, Config};

        let config = Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("unused", "unused", None, None, "benchmark"))
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .endpoint_url(&self.url);
        let plain = Client::from_conf(config.clone().build());
        let interceptor = tracing_llm::bedrock::MeterInterceptor::new();
        let metered = Client::from_conf(config.interceptor(interceptor).build());
        self.compare("Bedrock", async |is_metered| {
            let client = if is_metered { &metered } else { &plain };
            let text = ContentBlock::Text(self.prompt.clone());
            let message = Message::builder().role(ConversationRole::User).content(text);
            let request =
                client.converse_stream().model_id(MODEL).messages(message.build().unwrap());
            let mut response = request.send().await.unwrap();
            while response.stream.recv().await.unwrap().is_some() {}
        });
    }
}
