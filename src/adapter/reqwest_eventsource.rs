//! A metered stand-in for [`reqwest_eventsource::EventSource`], which sends its requests where no
//! adapter can see them. It has the same events, errors and retry policies, so only an import changes.
//!
//! ```no_run
//! # use reqwest_012 as reqwest;
//! use futures::StreamExt;
//! use reqwest_eventsource::Event;
//! use tracing_llm::reqwest_eventsource::RequestBuilderExt;
//!
//! # async fn ask(client: reqwest::Client, body: String) -> Result<(), Box<dyn std::error::Error>> {
//! let mut events = client.post("https://api.openai.com/v1/responses").body(body).eventsource()?;
//! while let Some(Ok(event)) = events.next().await {
//!     if let Event::Message(message) = event {
//!         println!("{}", message.data);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use eventsource_stream::{EventStream, Eventsource as _};
use futures_core::{Stream, future::BoxFuture, stream::BoxStream};
use http::{HeaderValue, StatusCode, header};
use reqwest_012::{RequestBuilder, Response};
use reqwest_eventsource::{
    CannotCloneRequestError, Error, Event, ReadyState,
    retry::{DEFAULT_RETRY, RetryPolicy},
};
use tracing::{Instrument, Span};

use super::reqwest_012::RequestBuilderExt as _;

const MEDIA_TYPE: &str = "text/event-stream";

/// Adds [`eventsource`](Self::eventsource) to reqwest's requests.
pub trait RequestBuilderExt {
    /// As [`EventSource::new`].
    ///
    /// # Errors
    ///
    /// The same.
    fn eventsource(self) -> Result<EventSource, CannotCloneRequestError>;
}

impl RequestBuilderExt for RequestBuilder {
    fn eventsource(self) -> Result<EventSource, CannotCloneRequestError> {
        EventSource::new(self)
    }
}

/// A stream of server-sent events that connects again after a broken connection or its end, unless it is closed.
/// Each connection is a call, beneath the span in which this was made.
#[must_use = "nothing is sent until this is polled"]
pub struct EventSource {
    request: RequestBuilder,
    span: Span,
    connection: Connection,
    policy: Box<dyn RetryPolicy + Send + Unpin>,
    /// The number of the latest retry and the wait before it, unless a connection was made since.
    last_retry: Option<(usize, Duration)>,
    last_event_id: String,
}

enum Connection {
    Connecting(BoxFuture<'static, Result<Response, Error>>),
    Open(EventStream<BoxStream<'static, reqwest_012::Result<bytes::Bytes>>>),
    Closed,
}

impl EventSource {
    /// Streams the answer to `request`.
    ///
    /// # Errors
    ///
    /// If its body is a stream, which could not be sent again.
    pub fn new(request: RequestBuilder) -> Result<Self, CannotCloneRequestError> {
        let request = request.header(header::ACCEPT, MEDIA_TYPE);
        let span = Span::current();
        let first = connect(request.try_clone().ok_or(CannotCloneRequestError)?);
        Ok(Self {
            connection: Connection::Connecting(Box::pin(first.instrument(span.clone()))),
            policy: Box::new(DEFAULT_RETRY),
            last_retry: None,
            last_event_id: String::new(),
            request,
            span,
        })
    }

    /// Ends the stream for good. A call that has not had its last event is cancelled.
    pub fn close(&mut self) {
        self.connection = Connection::Closed;
        self.span = Span::none();
    }

    /// Says when to connect again.
    pub fn set_retry_policy(&mut self, policy: Box<dyn RetryPolicy + Send + Unpin>) {
        self.policy = policy;
    }

    /// The id of the latest event. It is empty if there was none.
    pub fn last_event_id(&self) -> &str {
        &self.last_event_id
    }

    /// Whether it is connecting, open or closed.
    pub fn ready_state(&self) -> ReadyState {
        match self.connection {
            Connection::Connecting(_) => ReadyState::Connecting,
            Connection::Open(_) => ReadyState::Open,
            Connection::Closed => ReadyState::Closed,
        }
    }

    /// Connects again after `error`, if the policy allows. An answer that is no stream is final.
    fn retry(&mut self, error: &Error) {
        let is_final =
            matches!(error, Error::InvalidStatusCode(..) | Error::InvalidContentType(..));
        let Some(wait) = self.policy.retry(error, self.last_retry) else { return self.close() };
        if is_final {
            return self.close();
        }
        let Some(request) = self.request.try_clone() else { return self.close() };
        let number = self.last_retry.map_or(1, |(number, _)| number + 1);
        self.last_retry = Some((number, wait));
        let id = self.last_event_id.clone();
        let again = async move {
            tokio::time::sleep(wait).await;
            let id = HeaderValue::from_str(&id).map_err(|_| Error::InvalidLastEventId(id))?;
            connect(request.header("last-event-id", id)).await
        };
        self.connection = Connection::Connecting(Box::pin(again.instrument(self.span.clone())));
    }
}

async fn connect(request: RequestBuilder) -> Result<Response, Error> {
    let response = request.send_metered().await.map_err(Error::Transport)?;
    let status = response.status();
    if status != StatusCode::OK {
        return Err(Error::InvalidStatusCode(status, response));
    }
    let content_type = response.headers().get(header::CONTENT_TYPE).cloned();
    let content_type = content_type.unwrap_or(HeaderValue::from_static(""));
    if !is_event_stream(&content_type) {
        return Err(Error::InvalidContentType(content_type, response));
    }
    Ok(response)
}

fn is_event_stream(content_type: &HeaderValue) -> bool {
    let Ok(text) = content_type.to_str() else { return false };
    let media_type = text.split_once(';').map_or(text, |(media_type, _)| media_type);
    media_type.trim().eq_ignore_ascii_case(MEDIA_TYPE)
}

impl Stream for EventSource {
    type Item = Result<Event, Error>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let item = match &mut this.connection {
            Connection::Closed => return Poll::Ready(None),
            Connection::Connecting(response) => match ready!(response.as_mut().poll(context)) {
                Ok(response) => {
                    let bytes: BoxStream<'static, _> = Box::pin(response.bytes_stream());
                    let mut events = bytes.eventsource();
                    events.set_last_event_id(this.last_event_id.clone());
                    this.connection = Connection::Open(events);
                    this.last_retry = None;
                    Ok(Event::Open)
                }
                Err(error) => Err(error),
            },
            Connection::Open(events) => match ready!(Pin::new(events).poll_next(context)) {
                Some(Ok(event)) => {
                    this.last_event_id.clone_from(&event.id);
                    if let Some(wait) = event.retry {
                        this.policy.set_reconnection_time(wait);
                    }
                    Ok(Event::Message(event))
                }
                Some(Err(error)) => Err(error.into()),
                None => Err(Error::StreamEnded),
            },
        };
        if let Err(error) = &item {
            this.retry(error);
        }
        Poll::Ready(Some(item))
    }
}

impl fmt::Debug for EventSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventSource").field("state", &self.ready_state()).finish_non_exhaustive()
    }
}
