//! The clients that leave JSON to the application.

use anyhow::{anyhow, bail};
use bytes::Bytes;
use eventsource_stream::{Event, Eventsource};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy, rt::TokioExecutor};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tracing_llm::{
    reqwest::RequestBuilderExt, reqwest_middleware::MeterMiddleware, tower::MeterLayer,
};

use super::{Answer, Api, Client, Mode, Result, Way};

pub fn middleware_client(http: reqwest::Client) -> ClientWithMiddleware {
    ClientBuilder::new(http).with(MeterMiddleware::new()).build()
}

impl Way {
    pub fn path(&self) -> &'static str {
        match self.api {
            Api::Chat => "/v1/chat/completions",
            Api::Responses => "/v1/responses",
            Api::Messages => "/v1/messages",
        }
    }

    pub fn body(&self) -> Value {
        let messages = json!([{"role": "user", "content": self.prompt}]);
        let mut body = match self.api {
            Api::Responses => json!({"input": self.prompt, "max_output_tokens": 16}),
            _ => json!({"messages": messages, "max_tokens": 16}),
        };
        (body["model"], body["stream"]) = ("scripted".into(), (self.mode != Mode::Whole).into());
        if (self.api, self.mode) == (Api::Chat, Mode::StreamWithUsage) {
            body["stream_options"] = json!({"include_usage": true});
        }
        body
    }

    /// Of a whole response or of an event.
    pub(super) fn text_in(&self, json: &Value) -> Option<String> {
        if (self.api, self.mode) == (Api::Chat, Mode::Stream) && json["choices"] == json!([]) {
            panic!("{self} got a chunk without choices, and had not asked for one");
        }
        let places = [
            "/choices/0/message/content",
            "/choices/0/delta/content",
            "/output/0/content/0/text",
            "/content/0/text",
            "/delta/text",
            "/delta",
        ];
        places.iter().find_map(|place| json.pointer(place)?.as_str()).map(str::to_owned)
    }
}

pub(super) async fn ask(way: &Way, url: &str) -> Result<Answer> {
    let body = send(way, url).await?;
    if way.mode == Mode::Whole {
        let json = serde_json::from_slice(&body.try_collect::<Vec<_>>().await?.concat())?;
        return way.answer(way.text_in(&json).unwrap_or_default(), ());
    }
    let is_last = |event: &Event| {
        event.data == "[DONE]" || matches!(&*event.event, "message_stop" | "response.completed")
    };
    let events = body.eventsource().map_err(|error| anyhow!("{error}"));
    let mut events = events.try_take_while(move |event| std::future::ready(Ok(!is_last(event))));
    let text = way
        .read(&mut events, |event| way.text_in(&serde_json::from_str(&event.data).ok()?))
        .await?;
    way.answer(text, events)
}

async fn send(way: &Way, url: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
    let query = way.query.map(|(name, value)| format!("?{name}={value}")).unwrap_or_default();
    let (url, body) = ([url, way.path(), &query].concat(), way.body().to_string());
    let response = match way.client {
        Client::Reqwest => {
            way.http.post(url).bearer_auth(way.key).body(body).send_metered().await?
        }
        Client::Middleware => {
            middleware_client(way.http.clone())
                .post(url)
                .header("api-key", way.key)
                .body(body)
                .send()
                .await?
        }
        Client::Reqwest012 => {
            let request = way.http_012.post(url).bearer_auth(way.key).body(body);
            let response =
                tracing_llm::reqwest_012::RequestBuilderExt::send_metered(request).await?;
            return Ok(response.error_for_status()?.bytes_stream().err_into().boxed());
        }
        Client::Middleware04 => {
            let client = reqwest_middleware_04::ClientBuilder::new(way.http_012.clone())
                .with(tracing_llm::reqwest_middleware_04::MeterMiddleware::new());
            let response = client.build().post(url).bearer_auth(way.key).body(body).send().await?;
            return Ok(response.error_for_status()?.bytes_stream().err_into().boxed());
        }
        _ => {
            let client = legacy::Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
            let request = http::Request::post(url)
                .header("x-api-key", way.key)
                .header("content-length", body.len())
                .body(body.into())?;
            let response = MeterLayer::new().layer(client).oneshot(request).await?;
            if let Some(status) = Some(response.status()).filter(|status| !status.is_success()) {
                bail!("{status}: {:?}", response.into_body().collect().await?.to_bytes());
            }
            return Ok(response.into_body().into_data_stream().err_into().boxed());
        }
    };
    Ok(response.error_for_status()?.bytes_stream().err_into().boxed())
}
