//! One LLM call, from its description to its record. Every client adapter is built on this.
//!
//! 1. A [`CallBuilder`] collects what is known of the request.
//! 2. A [`PendingCall`] has opened the span, and waits until the enforced budgets admit the call.
//! 3. A [`Call`] shows the response to its [`Tap`], which reads usage from the bytes as they pass.
//! 4. When the call ends, the tap makes a *sighting*: its account of the call, not yet priced. The
//!    call's *node*, which is the layer's copy of its span, hands that to the pipeline.
//!
//! A request that only uploads or downloads a batch's file is a [`Transfer`]. It is wrapped in a
//! [`Call`] too, so that adapters need not tell the two apart.

#[cfg(feature = "_adapter")]
mod adapted;
mod address;
mod admission;
mod attributes;
mod builder;
mod credentials;
mod download;
mod open;
mod socket;
mod spans;
mod stream;
mod tap;
#[cfg(all(test, feature = "catalog"))]
mod tests;
mod transfer;
#[cfg_attr(not(feature = "_adapter"), expect(dead_code, reason = "only adapters watch uploads"))]
mod upload;

use std::{fmt, sync::Arc};

use http::{HeaderMap, StatusCode};
use serde::Serialize;
use tracing::Span;

#[cfg(feature = "_adapter")]
pub(crate) use address::Url;
pub(crate) use admission::PendingCall;
pub use builder::CallBuilder;
pub(crate) use builder::Hints;
use download::Download;
use open::OpenCall;
pub(crate) use open::{CallSettings, Calls, CallsLayer};
pub use socket::{Gate, Socket};
pub use spans::{agent_span, tool_span};
pub use stream::{MeteredBytes, MeteredChunks};
use tap::Tap;
use transfer::Transfer;
#[cfg(feature = "_adapter")]
pub(crate) use upload::UploadedFile;

#[cfg(any(feature = "bedrock", feature = "genai"))]
pub(crate) use crate::pipeline::Topic;
use crate::{
    layer::HiddenScope,
    model::{Ending, Name, Usage},
    plumbing::catch_panic,
    wire::Format,
};

/// One LLM call in progress, with its span.
///
/// Hand it the response in whichever form you have: a whole [`body`](Self::body), a
/// [stream of bytes](Self::bytes), a [stream of typed chunks](Self::chunks), or
/// [counts](Self::usage) of your own. It is recorded exactly once, when it is finished or dropped.
/// Without the layer in the subscriber it does nothing.
///
/// ```
/// use tracing_llm::{Call, Format};
/// # let (layer, telemetry) = tracing_llm::builder().ignore_env().build()?;
/// # let _subscriber = tracing::subscriber::set_default(
/// #     tracing_subscriber::layer::SubscriberExt::with(tracing_subscriber::registry(), layer));
///
/// let call = Call::builder(Format::OpenAiChat).provider("openai").model("gpt-4o").start();
/// let response = br#"{"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}"#;
/// call.body(response);
///
/// assert_eq!(telemetry.reader().summary().total.output_tokens, Some(20));
/// # Ok::<(), tracing_llm::Error>(())
/// ```
#[must_use = "dropping a call records it as cancelled"]
pub struct Call {
    span: Span,
    /// `None` once the call has ended, or if nothing is metering.
    open: Option<Arc<OpenCall>>,
    /// Set instead of `open` for a request that may upload or download a batch's file.
    transfer: Option<Transfer>,
    /// The buffer that each typed chunk is serialized into.
    json: Vec<u8>,
}

impl Call {
    /// Describes a call whose response will be in `format`.
    pub fn builder(format: Format) -> CallBuilder<'static> {
        CallBuilder::new(format)
    }

    /// Describes the call that an HTTP request makes, or gives `None` if it is not an LLM call.
    pub fn for_request(method: &str, url: &str) -> Option<CallBuilder<'static>> {
        CallBuilder::for_request(method, url)
    }

    /// Runs a future inside the call's span. Metered calls that it makes are this call's attempts.
    pub async fn run<F: Future>(&self, future: F) -> F::Output {
        let mut future = std::pin::pin!(future);
        std::future::poll_fn(|context| self.in_scope(|| future.as_mut().poll(context))).await
    }

    /// As [`Call::run`], for blocking code.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.open {
            // A global filter has disabled the span, so the layer needs another way to find the call.
            Some(open) if self.span.is_disabled() => HiddenScope::run(&open.node, work),
            _ => self.span.in_scope(work),
        }
    }

    /// Takes the response's status and headers, which can mark an error or hold counts and a cost.
    pub fn head(&mut self, status: StatusCode, headers: &HeaderMap) {
        if let Some(transfer) = &mut self.transfer {
            transfer.head(status, headers);
        }
        self.with_tap(|tap| tap.head(status, headers));
    }

    /// Takes the next bytes of the response's body, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.take_bytes(bytes);
    }

    /// Takes the next event of a stream, as a value that serializes to the provider's JSON.
    pub fn chunk(&mut self, chunk: &impl Serialize) {
        self.take_chunk(chunk);
    }

    /// Names the response, for a call that is given counts and no body.
    pub fn response(&mut self, id: Option<&str>, model: Option<&str>) {
        self.with_tap(|tap| {
            tap.record.response_id = id.and_then(Name::non_empty);
            tap.record.response_model = model.and_then(Name::non_empty);
        });
    }

    /// Finishes the call with its whole body.
    pub fn body(mut self, body: &[u8]) {
        self.feed(body);
        self.finish();
    }

    /// Finishes the call with counts of your own. If a body that it was [fed](Self::feed) has final
    /// counts, those are used instead.
    pub fn usage(mut self, usage: Usage) {
        self.with_tap(|tap| tap.own_counts = Some(usage));
        self.finish();
    }

    /// Passes on a stream of `Result`s of bytes, and finishes the call at the response's last
    /// event, or when the stream ends or is dropped.
    pub fn bytes<S>(self, stream: S) -> MeteredBytes<S> {
        MeteredBytes::new(self, stream)
    }

    /// Passes on a stream of `Result`s of typed [chunks](Self::chunk), and finishes the call at
    /// the response's last event, or when the stream ends or is dropped.
    pub fn chunks<S>(self, stream: S) -> MeteredChunks<S> {
        MeteredChunks::new(self, stream)
    }

    /// Finishes the call: its response has reached its end.
    pub fn finish(mut self) {
        self.end(Ending::Complete);
    }

    /// Finishes the call as failed, keeping what was seen. `error_type` is a fixed code, such as
    /// `"timeout"`; `"not_sent"` says that the request never left, so was not billed.
    pub fn fail(mut self, error_type: &'static str) {
        self.end(Ending::Failed(error_type));
    }

    fn unmetered() -> Self {
        Self { span: Span::none(), open: None, transfer: None, json: Vec::new() }
    }

    fn of_transfer(transfer: Transfer) -> Self {
        Self { span: Span::none(), open: None, transfer: Some(transfer), json: Vec::new() }
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        let span = std::mem::replace(&mut self.span, Span::none());
        if let Some(open) = self.open.take() {
            open.end(Some(ending), span);
        }
        if let Some(transfer) = self.transfer.take() {
            transfer.end(ending);
        }
    }

    /// Ends the call with no record: another tap has its response, or it was never made.
    pub(crate) fn withdraw(&mut self) {
        if let Some(open) = self.open.take() {
            open.end(None, Span::none());
        }
        self.span = Span::none();
        self.transfer = None;
    }

    /// Takes one event's JSON.
    pub(crate) fn event(&mut self, json: &[u8]) {
        self.take_output(|tap| tap.event(json));
    }

    /// As [`Call::feed`], and returns whether the response is over.
    fn take_bytes(&mut self, bytes: &[u8]) -> bool {
        if let Some(transfer) = &mut self.transfer {
            transfer.feed(bytes);
        }
        self.take_output(|tap| tap.feed(bytes))
    }

    /// As [`Call::feed`], and finishes the call at the response's last event: clients do not read
    /// past that, and applications may keep the stream long after.
    pub(crate) fn pass(&mut self, bytes: &[u8]) {
        if self.take_bytes(bytes) {
            self.end(Ending::Complete);
        }
    }

    /// Notes that the request leaves only now, so that the time so far is not taken for the model's.
    fn mark_as_sent(&self) {
        if let Some(open) = &self.open {
            open.with_tap(|tap| tap.waited = open.node.started.elapsed());
        }
    }

    fn with_tap(&mut self, work: impl FnOnce(&mut Tap)) {
        if let Some(open) = &self.open {
            open.with_tap(work);
        }
    }

    /// As [`OpenCall::take_output`], if the call is open.
    fn take_output(&self, read: impl FnOnce(&mut Tap) -> usize) -> bool {
        self.open.as_ref().is_some_and(|open| open.take_output(read))
    }

    /// As [`Call::chunk`], and returns whether the response is over.
    fn take_chunk(&mut self, chunk: &impl Serialize) -> bool {
        if self.open.is_none() && self.transfer.is_none() {
            return false;
        }
        self.json.clear();
        // A serialization error needs no handling here: the tap finds the partial JSON malformed.
        if catch_panic(|| serde_json::to_writer(&mut self.json, chunk)).is_none() {
            self.with_tap(Tap::give_up);
        }
        if let Some(transfer) = &mut self.transfer {
            transfer.feed(&self.json);
        }
        self.take_output(|tap| tap.event(&self.json))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.end(Ending::Cancelled);
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("span", &self.span).finish_non_exhaustive()
    }
}
