//! Opt-in capture of messages: masked, then redacted by the user's hook, then cut to size.

mod anthropic;
mod capture;
mod chat;
mod clients;
mod fields;
mod fit;
mod json;
#[cfg(feature = "otel")]
mod keys;
mod known;
mod parts;
mod responses;
mod scrub;
#[cfg(test)]
mod tests;
mod transcript;

use std::{fmt, sync::Arc};

pub(crate) use capture::{Api, Capture};
#[cfg(feature = "otel")]
pub(crate) use clients::is_client_crate;
pub(crate) use clients::{crate_of, is_llm_client};
pub(crate) use fields::is_content_key;
#[cfg(feature = "otel")]
pub(crate) use fields::split_namespace;
use known::KnownSecrets;

type Hook = dyn Fn(&str) -> String + Send + Sync;

/// Puts prompts, replies and tool calls on spans, and says what is done to them first.
///
/// Common key formats and the request's own credentials are always masked.
///
/// ```
/// let content = tracing_llm::Content::new()
///     .max_bytes(4096)
///     .redact(|text| text.replace("Project Heron", "[project]"));
/// ```
#[derive(Clone)]
#[must_use = "content stays off until this is given to the builder"]
pub struct Content {
    max_bytes: usize,
    hooks: Vec<Arc<Hook>>,
    known: Arc<KnownSecrets>,
}

impl Content {
    /// The size of each attribute unless [`max_bytes`](Self::max_bytes) is called: 16 KiB.
    pub const DEFAULT_MAX_BYTES: usize = 16 * 1024;

    /// Room for one message that says it was cut.
    const MIN_BYTES: usize = 128;

    /// Content with the default size and no redaction of your own.
    pub fn new() -> Self {
        Self { max_bytes: Self::DEFAULT_MAX_BYTES, hooks: Vec::new(), known: Arc::default() }
    }

    /// Caps each attribute at this size, or at 128 bytes if that is more.
    ///
    /// Long texts are shortened first, then the oldest messages go. JSON stays valid, and each cut
    /// is marked `…[cut]`.
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self { max_bytes: bytes.max(Self::MIN_BYTES), ..self }
    }

    /// Adds your own redaction, after any that was added before.
    ///
    /// The hook gets each text after its stream is assembled and its keys are masked, and before
    /// it is cut to size. Of JSON, such as a tool's arguments, it gets each key and value apart.
    /// If it panics, that text becomes `[redaction failed]` and the call goes on.
    pub fn redact(mut self, hook: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// What `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` asks of spans. As in
    /// OpenTelemetry's own libraries, `true` is not one of its values.
    pub(crate) fn from_env_value(value: &str) -> Option<Self> {
        let is = |name: &str| value.trim().eq_ignore_ascii_case(name);
        (is("span_only") || is("span_and_event")).then(Self::new)
    }

    /// Remembers a request's credential, so that it is also masked in other crates' spans.
    pub(crate) fn remember_secret(&self, value: &str) {
        self.known.add(&scrub::spellings(value));
    }

    /// Lowers the cap to the exporter's `limit`. The exporter would otherwise cut an attribute
    /// itself, and break its JSON.
    #[cfg(feature = "otel")]
    pub(crate) fn within(self, limit: usize) -> Self {
        let bytes = self.max_bytes.min(limit);
        self.max_bytes(bytes)
    }

    /// Masks, redacts and caps an attribute that another crate wrote.
    #[cfg(any(test, feature = "otel"))]
    pub(crate) fn clean(&self, text: &str) -> String {
        let scrubber = scrub::Scrubber { hooks: &self.hooks, secrets: &self.known.all() };
        match scrubber.structured(text) {
            Some(value) => fit::json(value, self.max_bytes),
            None => fit::text(&scrubber.text(text), self.max_bytes),
        }
    }
}

impl Default for Content {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Content")
            .field("max_bytes", &self.max_bytes)
            .field("hooks", &self.hooks.len())
            .finish()
    }
}
