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
//! The service must be `Clone`, so that a request can wait for a budget. `tower::buffer` makes any so.
//!
//! A request's body is read if it is a `Full<Bytes>`, a `String` or, with the `reqwest` feature, a
//! `reqwest::Body` in memory. With any other, the call is counted all the same, but its span lacks
//! the request's settings and its stream is not asked for usage.

use std::{
    any::Any,
    fmt,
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
    exchange::{Exchange, Outgoing, Refused, Unsent, restate_length},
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
    S: Service<Request<In>, Response = Response<Out>, Error: 'static> + Clone,
    In: 'static,
    Out: Body<Data = Bytes>,
{
    type Response = Response<MeteredBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, In>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let mut response =
            ResponseFuture { future: None, exchange: None, waiting: None, refused: None };
        let Some(mut unsent) = open(&mut request) else {
            response.future = Some(self.0.call(request));
            return response;
        };
        // No waker is at hand here. If the request has to wait, the future's first poll registers one.
        match unsent.poll_admission(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(exchange)) => {
                response.future = Some(exchange.call.in_scope(|| self.0.call(request)));
                response.exchange = Some(exchange);
            }
            Poll::Ready(Err(refused)) => response.refused = Some(refused),
            Poll::Pending => {
                // The clone may not be ready, so the request takes the service that is.
                let clone = self.0.clone();
                let service = std::mem::replace(&mut self.0, clone);
                response.waiting = Some(Box::new(Waiting { unsent, service, request }));
            }
        }
        response
    }
}

/// A request that waits for its budgets, with the service that is ready to send it.
struct Waiting<S, In> {
    unsent: Unsent,
    service: S,
    request: Request<In>,
}

fn in_scope<T>(exchange: &Option<Exchange>, work: impl FnOnce() -> T) -> T {
    match exchange {
        Some(exchange) => exchange.call.in_scope(work),
        None => work(),
    }
}

/// `None` if the request is no LLM call, or nothing is metering.
fn open<B: 'static>(request: &mut Request<B>) -> Option<Unsent> {
    let host = host_header(request);
    let full = contents_of_full(request.body());
    let (unsent, new_body) = Unsent::open(&Outgoing {
        method: request.method(),
        url: Url::of(request.uri(), request.uri().authority().or(host.as_ref())),
        headers: request.headers(),
        body: full.as_deref().or_else(|| contents(request.body())),
    })?;
    if let Some(body) = new_body {
        restate_length(request.headers_mut(), &body);
        replace_contents(request.body_mut(), body);
    }
    Some(unsent)
}

/// The `Host` header, if the URI has no host, as in a request on a connection that is already made.
fn host_header<B>(request: &Request<B>) -> Option<Authority> {
    if request.uri().host().is_some() {
        return None;
    }
    Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok()
}

/// `Full` gives up its bytes only when polled, so a clone is polled. Cloning does not copy the bytes.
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

fn replace_contents(body: &mut dyn Any, json: Bytes) {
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
    #[must_use = "dropping this records its call as cancelled"]
    pub struct ResponseFuture<S, In> where S: Service<Request<In>> {
        // `None` until the request is sent.
        #[pin]
        future: Option<S::Future>,
        exchange: Option<Exchange>,
        waiting: Option<Box<Waiting<S, In>>>,
        refused: Option<Refused>,
    }
}

impl<S: Service<Request<In>>, In> fmt::Debug for ResponseFuture<S, In> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").field("exchange", &self.exchange).finish_non_exhaustive()
    }
}

impl<S, In, Out> Future for ResponseFuture<S, In>
where
    S: Service<Request<In>, Response = Response<Out>, Error: 'static>,
    Out: Body,
{
    type Output = Result<Response<MeteredBody<Out>>, S::Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(waiting) = this.waiting {
            let admitted = ready!(waiting.unsent.poll_admission(context));
            if let Some(waiting) = this.waiting.take() {
                let Waiting { mut service, request, .. } = *waiting;
                match admitted {
                    Ok(exchange) => {
                        let exchange = this.exchange.insert(exchange);
                        this.future.set(Some(exchange.call.in_scope(|| service.call(request))));
                    }
                    Err(refused) => *this.refused = Some(refused),
                }
            }
        }
        if let Some(refused) = this.refused.take() {
            return Poll::Ready(Ok(refused.map(MeteredBody::of_refusal)));
        }
        let Some(future) = this.future.as_pin_mut() else { return Poll::Pending };
        let result = ready!(in_scope(this.exchange, || future.poll(context)));
        let mut exchange = this.exchange.take();
        let (mut head, body) = match result {
            Ok(response) => response.into_parts(),
            Err(error) => {
                if let Some(exchange) = &mut exchange {
                    exchange.fail(failure::code_of_any(&error));
                }
                return Poll::Ready(Err(error));
            }
        };
        if let Some(exchange) = &mut exchange {
            exchange.head(&mut head);
        }
        Poll::Ready(Ok(Response::from_parts(head, MeteredBody::new(body, exchange))))
    }
}
