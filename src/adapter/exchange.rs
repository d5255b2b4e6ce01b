//! One HTTP request and its response, on their way through a [`Call`].

use std::{
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header, response};

use super::{ask, refused, usage_chunk::UsageChunkFilter};
use crate::{
    call::{Call, CallBuilder, PendingCall, UploadedFile, Url},
    model::{Ending, Refusal},
    wire::Format,
};

/// A request that has been admitted, and its response.
#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) call: Call,
    /// Present if we asked for usage that the application did not.
    usage_filter: Option<UsageChunkFilter>,
}

/// An exchange whose request may not be sent until its budgets have admitted it.
#[derive(Debug)]
pub(super) struct Unsent {
    pending_call: PendingCall,
    format: Format,
    asks_for_usage: bool,
    /// Present if the request uploads a file. A body in memory has been fed to it already, and the
    /// adapter feeds it one that is streamed.
    pub(super) file: Option<UploadedFile>,
}

/// What the application gets in the place of a request that is refused.
pub(super) type Refused = Box<Response<Bytes>>;

/// The extension that marks a response as metered, so that stacked adapters count it once.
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
        let format = builder.format();
        let pending_call = builder.prepare();
        let is_metered = pending_call.call().is_some();
        if !is_metered {
            return None;
        }
        Some(Self { pending_call, format, asks_for_usage: false, file: None })
    }

    /// `None` unless the request uploads a file whose size a budget may need to know.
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

    /// Opens the call that a request makes, if any. If the request is to ask for usage, this also
    /// returns the body to send instead of its own.
    pub(super) fn open(request: &Outgoing<'_>) -> Option<(Self, Option<Bytes>)> {
        let body = request.body.unwrap_or_default();
        let Some(builder) = CallBuilder::for_url(request.method.as_str(), &request.url, body)
        else {
            return Some((Self::of_upload(request)?, None));
        };
        let mut unsent = Self::of(builder.request_headers(request.headers).request_body(body))?;
        let may_ask = unsent.pending_call.call()?.may_ask_for_usage();
        let new_body = if may_ask { ask::for_usage(request) } else { None };
        unsent.asks_for_usage = new_body.is_some();
        Some((unsent, new_body))
    }

    pub(super) fn poll_admission(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Exchange, Refused>> {
        let format = self.format;
        self.poll_budgets(context).map_err(|refusal| Box::new(refused::response(&refusal, format)))
    }

    /// As [`Unsent::poll_admission`], but returns the refusal itself instead of a response.
    pub(super) fn poll_budgets(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Exchange, Refusal>> {
        self.pending_call.poll(context).map_ok(|call| Exchange {
            call,
            usage_filter: self.asks_for_usage.then(UsageChunkFilter::default),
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
        Exchange { call: self.pending_call.force(), usage_filter: None }
    }
}

impl Exchange {
    /// For a call that has been sent already. `None` if nothing is metering.
    pub(super) fn of(call: Call) -> Option<Self> {
        call.is_open().then_some(Self { call, usage_filter: None })
    }

    /// Reads the response's head, and marks it so that no other tap counts it again.
    pub(super) fn head(&mut self, head: &mut response::Parts) {
        let is_metered_already = head.extensions.insert(Tapped).is_some();
        if is_metered_already {
            self.call.withdraw();
        } else {
            self.call.head(head.status, &head.headers);
        }
        let is_json = |value: &http::HeaderValue| value.as_bytes().starts_with(b"application/json");
        let is_one_document = head.headers.contains_key(header::CONTENT_LENGTH)
            && head.headers.get(header::CONTENT_TYPE).is_some_and(is_json);
        // Only a stream has a usage chunk to hide.
        if is_one_document || !head.status.is_success() {
            self.usage_filter = None;
        }
        if self.hides_usage_chunk() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
    }

    /// Reads the body's next bytes, and gives those that the application gets now. `None` if it
    /// gets none of them.
    pub(super) fn pass(&mut self, bytes: Bytes) -> Option<Bytes> {
        self.call.pass(&bytes);
        let Some(filter) = &mut self.usage_filter else { return Some(bytes) };
        let bytes = filter.pass(bytes);
        if bytes.is_empty() { None } else { Some(bytes) }
    }

    /// Ends the call at the end of the body. Returns any bytes that the filter was still holding back.
    pub(super) fn finish(&mut self) -> Option<Bytes> {
        self.call.end(Ending::Complete);
        self.usage_filter.as_mut()?.finish()
    }

    pub(super) fn fail(&mut self, code: &'static str) {
        self.call.end(Ending::Failed(code));
    }

    /// Whether the application may get fewer bytes than the server sent.
    pub(super) fn hides_usage_chunk(&self) -> bool {
        self.usage_filter.is_some()
    }
}

/// Updates a request's `Content-Length`, if it has one, for its new body.
pub(super) fn restate_length(headers: &mut HeaderMap, body: &[u8]) {
    if let Some(length) = headers.get_mut(header::CONTENT_LENGTH) {
        *length = body.len().into();
    }
}
