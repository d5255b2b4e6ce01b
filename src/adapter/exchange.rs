//! One HTTP request and its response, on their way through a [`Call`].

use std::{
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header, response};

use super::{ask, refused, usage_chunk::UsageChunk};
use crate::{
    call::{Call, CallBuilder, PendingCall, UploadedFile, Url},
    model::{Ending, Refusal},
    wire::Format,
};

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) call: Call,
    /// Present if we asked for usage that the application did not.
    usage_chunk: Option<UsageChunk>,
}

/// An exchange whose request may not be sent until its budgets have admitted it.
#[derive(Debug)]
pub(super) struct Unsent {
    pending_call: PendingCall,
    format: Format,
    asks_for_usage: bool,
    /// Present if the request uploads a file. It has been given a body that was seen.
    pub(super) file: Option<UploadedFile>,
}

/// What the application gets in the place of a request that is refused.
pub(super) type Refused = Box<Response<Bytes>>;

/// The extension of a response that has a tap on it.
#[derive(Clone, Copy)]
pub(super) struct Tapped;

/// What an adapter sees of a request.
pub(super) struct Outgoing<'a> {
    pub(super) method: &'a Method,
    pub(super) url: Url<'a>,
    pub(super) headers: &'a HeaderMap,
    /// `None` for a body that is streamed.
    pub(super) body: Option<&'a [u8]>,
}

impl Unsent {
    /// `None` if nothing is metering.
    pub(super) fn of(builder: CallBuilder<'_>) -> Option<Self> {
        let (format, pending_call) = (builder.format(), builder.apply());
        pending_call.call().is_some().then_some(Self {
            pending_call,
            format,
            asks_for_usage: false,
            file: None,
        })
    }

    /// `None` unless it uploads a file that a budget may need to know.
    pub(super) fn of_upload(request: &Outgoing<'_>) -> Option<Self> {
        let Outgoing { method, url, headers, body } = request;
        let (call, file) =
            Call::for_upload(method.as_str(), url, headers, body.unwrap_or_default())?;
        Some(Self {
            pending_call: PendingCall::new(call, None),
            format: Format::Batch,
            asks_for_usage: false,
            file: Some(file),
        })
    }

    /// Opens the call that a request makes, if any, and gives the body to send if that must change.
    pub(super) fn open(request: &Outgoing<'_>) -> Option<(Self, Option<Bytes>)> {
        let body = request.body.unwrap_or_default();
        let Some(builder) = CallBuilder::for_url(request.method.as_str(), &request.url, body)
        else {
            return Some((Self::of_upload(request)?, None));
        };
        let this = Self::of(builder.request_headers(request.headers).request_body(body))?;
        let asking = this
            .pending_call
            .call()?
            .may_ask_for_usage()
            .then(|| ask::for_usage(request))
            .flatten();
        Some((Self { asks_for_usage: asking.is_some(), ..this }, asking))
    }

    pub(super) fn poll_admission(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Exchange, Refused>> {
        let format = self.format;
        self.poll_budgets(context).map_err(|refusal| Box::new(refused::response(&refusal, format)))
    }

    /// As [`Unsent::poll_admission`], with no response made of a refusal.
    pub(super) fn poll_budgets(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Exchange, Refusal>> {
        self.pending_call.poll(context).map_ok(|call| Exchange {
            call,
            usage_chunk: self.asks_for_usage.then(UsageChunk::default),
        })
    }

    pub(super) async fn admit(mut self) -> Result<Exchange, Refused> {
        std::future::poll_fn(|context| self.poll_admission(context)).await
    }

    /// Has the call refused if its budgets take longer than this, for any reason.
    pub(super) fn wait_at_most(&mut self, timeout: Duration) {
        self.pending_call.wait_at_most(timeout);
    }

    #[cfg(feature = "bedrock")]
    pub(super) fn forgo_waiting(&mut self) {
        self.pending_call.forgo_waiting();
    }

    #[cfg(feature = "bedrock")]
    pub(super) fn force(self) -> Exchange {
        Exchange { call: self.pending_call.force(), usage_chunk: None }
    }
}

impl Exchange {
    /// For a call that has been sent already. `None` if nothing is metering.
    pub(super) fn of(call: Call) -> Option<Self> {
        call.is_open().then_some(Self { call, usage_chunk: None })
    }

    /// Reads the response's head, and marks it so that no other tap counts it again.
    pub(super) fn head(&mut self, head: &mut response::Parts) {
        match head.extensions.insert(Tapped) {
            Some(Tapped) => self.call.withdraw(),
            None => self.call.head(head.status, &head.headers),
        }
        let is_json = |value: &http::HeaderValue| value.as_bytes().starts_with(b"application/json");
        let is_whole = head.headers.contains_key(header::CONTENT_LENGTH)
            && head.headers.get(header::CONTENT_TYPE).is_some_and(is_json);
        if is_whole || !head.status.is_success() {
            self.usage_chunk = None;
        }
        if self.is_hiding() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
    }

    /// Reads the body's next bytes, and gives those that the application gets now. `None` if it
    /// gets none of them.
    pub(super) fn pass(&mut self, bytes: Bytes) -> Option<Bytes> {
        self.call.pass(&bytes);
        match &mut self.usage_chunk {
            Some(chunk) => Some(chunk.hide(bytes)).filter(|bytes| !bytes.is_empty()),
            None => Some(bytes),
        }
    }

    /// Ends the call with its body, and gives any bytes that the application is still owed.
    pub(super) fn finish(&mut self) -> Option<Bytes> {
        self.call.end(Ending::Complete);
        self.usage_chunk.as_mut()?.rest()
    }

    pub(super) fn fail(&mut self, code: &'static str) {
        self.call.end(Ending::Failed(code));
    }

    /// Whether the application may get fewer bytes than the server sent.
    pub(super) fn is_hiding(&self) -> bool {
        self.usage_chunk.is_some()
    }
}

/// Keeps a stated length true to a request's new body.
pub(super) fn restate_length(headers: &mut HeaderMap, body: &[u8]) {
    if let Some(length) = headers.get_mut(header::CONTENT_LENGTH) {
        *length = body.len().into();
    }
}
