//! Meters what [rig](https://docs.rs/rig-core)'s providers send, and so its agents too.
//!
//! Wrap the HTTP client in [`meter`], and give that to the provider's `with_http`. The example `rig`
//! shows it.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_core::Stream;
use http::{Request, Response};
use rig_http::http_client::{
    BoxedStream, DynHttpClient, Error, HttpClientExt, LazyBody, MultipartForm, Result,
    StreamingResponse, multipart::PartContent,
};

use super::{
    exchange::{Exchange, Outgoing, Unsent, restate_length},
    failure,
};
use crate::{
    call::{CallBuilder, Hints, Url},
    model::REFUSAL_MARK,
};

/// Wraps one of rig's transports, for a provider's `with_http` or `connect`.
pub fn meter(http: impl HttpClientExt + 'static) -> MeteredClient {
    MeteredClient(DynHttpClient::new(http))
}

/// The transport that [`meter`] returns.
#[derive(Clone, Debug)]
pub struct MeteredClient(DynHttpClient);

// Each call opens when its future is first polled, which rig does inside its own span.
impl HttpClientExt for MeteredClient {
    fn send<T, U>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        let http = self.0.clone();
        let mut request = request.map(Into::into);
        async move {
            let Some(unsent) = open(&mut request) else { return http.send(request).await };
            send_metered(unsent, async { http.send(request).await }, tap_whole_body).await
        }
    }

    fn send_multipart<U>(
        &self,
        request: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        let http = self.0.clone();
        async move {
            let Some(unsent) = open_form(&request) else {
                return http.send_multipart(request).await;
            };
            send_metered(unsent, async { http.send_multipart(request).await }, tap_whole_body).await
        }
    }

    async fn send_streaming<T>(&self, request: Request<T>) -> Result<StreamingResponse>
    where
        T: Into<Bytes> + Send,
    {
        let mut request = request.map(Into::into);
        let Some(unsent) = open(&mut request) else {
            return self.0.send_streaming(request).await;
        };
        let tap = |stream, exchange| {
            Box::pin(TappedStream { stream: Some(stream), exchange }) as BoxedStream
        };
        send_metered(unsent, async { self.0.send_streaming(request).await }, tap).await
    }
}

/// `None` if the request is no LLM call, or nothing is metering.
fn open(request: &mut Request<Bytes>) -> Option<Unsent> {
    let (unsent, body_asking_for_usage) = Unsent::open(&Outgoing {
        method: request.method(),
        url: Url::of(request.uri(), request.uri().authority()),
        headers: request.headers(),
        body: Some(request.body()),
    })?;
    if let Some(body) = body_asking_for_usage {
        restate_length(request.headers_mut(), &body);
        *request.body_mut() = body;
    }
    Some(unsent)
}

/// As [`open`], for a multipart form. That is a call with a file, such as a transcription, or an upload.
fn open_form(request: &Request<MultipartForm>) -> Option<Unsent> {
    let url = Url::of(request.uri(), request.uri().authority());
    let file = request.body().parts().iter().find_map(|part| match part.content() {
        PartContent::Binary(bytes) => Some(&**bytes),
        PartContent::Text(_) => None,
    });
    let method = request.method();
    let headers = request.headers();
    let Some(builder) = CallBuilder::for_url(method.as_str(), &url, b"") else {
        return Unsent::of_upload(&Outgoing { method, url, headers, body: file });
    };
    let bytes = file.map(|file| file.len() as u64);
    let builder = builder.hints(Hints { bytes, ..Hints::default() });
    let model = request.body().parts().iter().find(|part| part.name() == "model");
    Unsent::of(match model.map(|part| part.content()) {
        Some(PartContent::Text(model)) => builder.model(model),
        _ => builder,
    })
}

/// Waits for the budgets, sends the request, and has `tap` wrap the response's body.
async fn send_metered<In, Out>(
    unsent: Unsent,
    response: impl Future<Output = Result<Response<In>>>,
    tap: impl FnOnce(In, Exchange) -> Out,
) -> Result<Response<Out>> {
    let mut exchange = unsent.admit().await.map_err(|refused| {
        let (head, body) = refused.into_parts();
        let body = String::from_utf8_lossy(&body).into_owned();
        Error::InvalidStatusCodeWithDetails { status: head.status, headers: head.headers, body }
    })?;
    let (mut head, body) = match exchange.call.run(response).await {
        Ok(response) => response.into_parts(),
        Err(error) => {
            fail(&mut exchange, &error);
            return Err(error);
        }
    };
    exchange.head(&mut head);
    Ok(Response::from_parts(head, tap(body, exchange)))
}

fn fail(exchange: &mut Exchange, error: &Error) {
    match error {
        // A second meter beneath this one has refused the call, and recorded that.
        Error::InvalidStatusCodeWithDetails { headers, .. }
            if headers.contains_key(REFUSAL_MARK) =>
        {
            exchange.call.withdraw();
        }
        // rig's transports turn every response but a success into this.
        Error::InvalidStatusCodeWithDetails { status, headers, body } => {
            exchange.call.head(*status, headers);
            exchange.call.feed(body.as_bytes());
            exchange.finish();
        }
        _ => exchange.fail(failure::code(error)),
    }
}

fn tap_whole_body<U: From<Bytes>>(body: LazyBody<Bytes>, mut exchange: Exchange) -> LazyBody<U> {
    Box::pin(async move {
        let bytes = match body.await {
            Ok(bytes) => bytes,
            Err(error) => {
                fail(&mut exchange, &error);
                return Err(error);
            }
        };
        let bytes = exchange.pass(bytes).unwrap_or_default();
        let whole = match exchange.finish() {
            Some(held_back) => [bytes, held_back].concat().into(),
            None => bytes,
        };
        Ok(U::from(whole))
    })
}

struct TappedStream {
    /// `None` once it has ended.
    stream: Option<BoxedStream>,
    exchange: Exchange,
}

impl Stream for TappedStream {
    type Item = Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        while let Some(stream) = &mut this.stream {
            match ready!(stream.as_mut().poll_next(context)) {
                Some(Ok(bytes)) => {
                    let Some(bytes) = this.exchange.pass(bytes) else { continue };
                    return Poll::Ready(Some(Ok(bytes)));
                }
                Some(Err(error)) => {
                    fail(&mut this.exchange, &error);
                    return Poll::Ready(Some(Err(error)));
                }
                None => this.stream = None,
            }
        }
        Poll::Ready(this.exchange.finish().map(Ok))
    }
}
