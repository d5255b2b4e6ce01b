//! The clients that have types of their own.

use async_openai::config::OpenAIConfig;
use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatOptions, ChatRequest, ChatStreamEvent},
    resolver::{AuthData, Endpoint},
};
use rig_core::{
    DynModel,
    completion::CompletionRequest,
    http_client::DynHttpClient,
    message::AssistantContent,
    operation::Completion,
    providers::{anthropic, openai},
    streaming::{Item, StreamEvent},
};
use rig_reqwest::ReqwestClient;
use serde::Serialize;
use serde_json::{from_value, json};

use super::{Answer, Api, Mode, Result, Way};

pub(super) async fn async_openai(way: &Way, url: &str) -> Result<Answer> {
    let config = OpenAIConfig::new().with_api_base(format!("{url}/v1")).with_api_key(way.key);
    let service = tracing_llm::async_openai::service(way.http.clone());
    let client = async_openai::Client::with_config(config).with_http_service(service);
    let (mut chat, mut responses) = (client.chat(), client.responses());
    if let Some(query) = way.query {
        use async_openai::traits::RequestOptionsBuilder;
        (chat, responses) = (chat.query(&[query])?, responses.query(&[query])?);
    }
    fn text_in(way: &Way, value: impl Serialize) -> Option<String> {
        way.text_in(&json!(value))
    }

    let text = match (way.api, way.mode) {
        (Api::Chat, Mode::Whole) => text_in(way, chat.create(from_value(way.body())?).await?),
        (_, Mode::Whole) => text_in(way, responses.create(from_value(way.body())?).await?),
        (Api::Chat, _) => {
            let mut stream = chat.create_stream(from_value(way.body())?).await?;
            let text = way.read(&mut stream, |chunk| text_in(way, chunk)).await?;
            return way.answer(text, stream);
        }
        _ => {
            use futures::TryStreamExt;
            // It would wait for the connection to close.
            let stream = responses.create_stream(from_value(way.body())?).await?;
            let goes_on =
                |event: &_| std::future::ready(Ok(json!(event)["type"] != "response.completed"));
            let mut stream = stream.try_take_while(goes_on);
            let text = way.read(&mut stream, |event| text_in(way, event)).await?;
            return way.answer(text, stream);
        }
    };
    way.answer(text.unwrap_or_default(), ())
}

pub fn rig_model(way: &Way, url: &str) -> DynModel<Completion> {
    let mut http = DynHttpClient::new(ReqwestClient::from(way.http.clone()));
    if way.has_adapter {
        http = DynHttpClient::new(tracing_llm::rig::meter(http));
    }
    let openai = openai::OpenAIConfig::new(way.key).with_base_url(format!("{url}/v1"));
    let anthropic = anthropic::AnthropicConfig::new(way.key).with_base_url(url);
    match way.api {
        Api::Chat => openai.connect(http).chat("scripted").into(),
        Api::Responses => openai.connect(http).responses("scripted").into(),
        Api::Messages => anthropic.connect(http).completion("scripted").into(),
    }
}

pub(super) async fn rig(way: &Way, url: &str) -> Result<Answer> {
    let (model, request) =
        (rig_model(way, url), CompletionRequest::from(way.prompt).max_tokens(16));
    if way.mode == Mode::Whole {
        let text = model.call(request).await?.choice.into_iter().filter_map(|part| match part {
            AssistantContent::Text(text) => Some(text.text),
            _ => None,
        });
        return way.answer(text.collect(), ());
    }
    let mut stream = model.stream(request)?;
    let text_of = |item| match item {
        Item::Event(StreamEvent::Text { text, .. }) => Some(text),
        _ => None,
    };
    let text = way.read(&mut stream, text_of).await?;
    if way.mode == Mode::StreamWithUsage {
        return way.answer(text, stream.finish().await?);
    }
    way.answer(text, stream)
}

pub fn genai_target(way: &Way, url: &str) -> ServiceTarget {
    let kind = match way.api {
        Api::Chat => AdapterKind::OpenAI,
        Api::Responses => AdapterKind::OpenAIResp,
        Api::Messages => AdapterKind::Anthropic,
    };
    let auth = match way.query {
        None => AuthData::from_single(way.key),
        Some((name, value)) => AuthData::RequestOverride {
            url: format!("{url}{}?{name}={value}", way.path()),
            headers: ("api-key", way.key).into(),
        },
    };
    let endpoint = Endpoint::from_owned(format!("{url}/v1/"));
    ServiceTarget { endpoint, auth, model: ModelIden::new(kind, "scripted") }
}

pub(super) async fn genai(way: &Way, url: &str) -> Result<Answer> {
    let plain = genai::Client::builder().with_reqwest(way.http.clone()).build()?;
    let metered = tracing_llm::genai::meter(plain.clone());
    let (model, request) = (genai_target(way, url), ChatRequest::from_user(way.prompt));
    let mut options = ChatOptions::default().with_max_tokens(16);
    options.capture_usage = (way.mode == Mode::StreamWithUsage).then_some(true);
    let options = Some(&options);

    if way.mode == Mode::Whole {
        let response = match way.has_adapter {
            true => metered.exec_chat(model, request, options).await?,
            false => plain.exec_chat(model, request, options).await?,
        };
        return way.answer(response.into_first_text().unwrap_or_default(), ());
    }
    let mut response = match way.has_adapter {
        true => metered.exec_chat_stream(model, request, options).await?,
        false => plain.exec_chat_stream(model, request, options).await?,
    };
    let text_of = |event| match event {
        ChatStreamEvent::Chunk(chunk) => Some(chunk.content),
        _ => None,
    };
    let text = way.read(&mut response.stream, text_of).await?;
    way.answer(text, response.stream)
}
