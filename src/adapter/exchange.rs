//! One HTTP request and its response, on their way through a [`Call`].

use bytes::Bytes;
use http::{HeaderMap, Method, header, response};

use super::{ask, usage_chunk::UsageChunk};
use crate::{
    call::{Call, CallBuilder, Url},
    model::Ending,
};

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) call: Call,
    /// Present if we asked for usage that the application did not.
    usage_chunk: Option<UsageChunk>,
}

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

impl Exchange {
    /// `None` if nothing is metering.
    pub(super) fn of(call: Call) -> Option<Self> {
        call.is_open().then_some(Self { call, usage_chunk: None })
    }

    /// Opens the call that a request makes, if any, and gives the body to send if that must change.
    pub(super) fn open(request: &Outgoing<'_>) -> Option<(Self, Option<Bytes>)> {
        let body = request.body.unwrap_or_default();
        let builder = CallBuilder::for_url(request.method.as_str(), &request.url, body)?;
        let builder = builder.request_headers(request.headers);
        let mut this = Self::of(builder.request_body(body).start())?;
        let asking = this.call.may_ask_for_usage().then(|| ask::for_usage(request)).flatten();
        this.usage_chunk = asking.is_some().then(UsageChunk::default);
        Some((this, asking))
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
