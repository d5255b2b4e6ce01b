//! Meters any [tower](https://docs.rs/tower) service of `http` requests, such as a hyper client.
//!
//! ```
//! use bytes::Bytes;
//! use http_body_util::Full;
//! use hyper_util::{client::legacy::Client, rt::TokioExecutor};
//!
//! let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
//! let client = tower::ServiceBuilder::new().layer(tracing_llm::tower::MeterLayer::new()).service(client);
//! ```
//!
//! Put the layer below retries and decompression, so that it sees each attempt and plain bytes.
//!
//! A request's body is read if it is a `Full<Bytes>`, a `String` or, with the `reqwest` feature, a
//! `reqwest::Body` in memory. With any other, the call is counted all the same, but its span lacks
//! the request's settings and its stream is not asked for usage.

use std::{
    any::Any,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use http::{Request, Response, header, uri::Authority};
use http_body::Body;
use http_body_util::Full;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

pub use super::body::MeteredBody;
use super::{
    exchange::{Exchange, Outgoing, restate_length},
    failure,
};
use crate::call::Url;

/// Makes a service [`Metered`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MeterLayer;

impl MeterLayer {
    /// The layer.
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for MeterLayer {
    type Service = Metered<S>;

    fn layer(&self, service: S) -> Metered<S> {
        Metered(service)
    }
}

/// A service whose LLM requests are metered. Its other requests pass as they are.
#[derive(Clone, Debug)]
pub struct Metered<S>(S);

impl<S, In, Out> Service<Request<In>> for Metered<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: 'static>,
    In: 'static,
    Out: Body<Data = Bytes>,
{
    type Response = Response<MeteredBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let exchange = open(&mut request);
        let future = match &exchange {
            Some(exchange) => exchange.call.in_scope(|| self.0.call(request)),
            None => self.0.call(request),
        };
        ResponseFuture { future, exchange }
    }
}

fn open<B: 'static>(request: &mut Request<B>) -> Option<Exchange> {
    // A request on a connection of its own names the server only in this header.
    let host = request.headers().get(header::HOST).filter(|_| request.uri().host().is_none());
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let full = contents_of_full(request.body());
    let (exchange, asking) = Exchange::open(&Outgoing {
        method: request.method(),
        url: Url::of(request.uri(), request.uri().authority().or(host.as_ref())),
        headers: request.headers(),
        body: full.as_deref().or_else(|| contents(request.body())),
    })?;
    if let Some(body) = asking {
        restate_length(request.headers_mut(), &body);
        replace(request.body_mut(), body);
    }
    Some(exchange)
}

/// `Full` shows its bytes only to whoever polls it, and a clone shares them.
fn contents_of_full(body: &dyn Any) -> Option<Bytes> {
    let mut full = body.downcast_ref::<Full<Bytes>>()?.clone();
    match Pin::new(&mut full).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Ok(frame))) => frame.into_data().ok(),
        _ => None,
    }
}

fn contents(body: &dyn Any) -> Option<&[u8]> {
    #[cfg(feature = "reqwest")]
    if let Some(body) = body.downcast_ref::<reqwest::Body>() {
        return body.as_bytes();
    }
    body.downcast_ref().map(String::as_bytes)
}

fn replace(body: &mut dyn Any, json: Bytes) {
    #[cfg(feature = "reqwest")]
    if let Some(body) = body.downcast_mut::<reqwest::Body>() {
        *body = json.into();
        return;
    }
    if let Some(body) = body.downcast_mut::<Full<Bytes>>() {
        *body = json.into();
    } else if let Some(body) = body.downcast_mut::<String>() {
        *body = String::from_utf8_lossy(&json).into_owned();
    }
}

pin_project! {
    /// The response of a [`Metered`] service.
    #[derive(Debug)]
    #[must_use = "dropping this records its call as cancelled"]
    pub struct ResponseFuture<F> {
        #[pin]
        future: F,
        exchange: Option<Exchange>,
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body,
    E: 'static,
{
    type Output = Result<Response<MeteredBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(match &this.exchange {
            Some(exchange) => exchange.call.in_scope(|| this.future.poll(context)),
            None => this.future.poll(context),
        });
        let mut exchange = this.exchange.take();
        let response = result.inspect_err(|error| {
            exchange.iter_mut().for_each(|exchange| exchange.fail(failure::code_of_any(error)));
        })?;
        let (mut head, body) = response.into_parts();
        exchange.iter_mut().for_each(|exchange| exchange.head(&mut head));
        Poll::Ready(Ok(Response::from_parts(head, MeteredBody::new(body, exchange))))
    }
}
