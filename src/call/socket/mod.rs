//! A WebSocket on which a model gives one response or turn after another.

mod gate;
mod turns;

use std::{fmt, sync::Arc};

use gate::Connection;
pub use gate::Gate;
use jiff::Timestamp;
use turns::Turns;

use crate::{
    model::Name,
    plumbing::{catch_panic, lock},
    provider::canonical_provider,
    wire::{Format, Messages},
};

/// Meters one WebSocket: OpenAI's and Azure's Realtime and Responses, xAI's voice, or Gemini Live.
///
/// Show it every message, sent or received. Each response or turn becomes a call, and so does each
/// transcription, under its own model. Dropping it records those that are under way as cancelled.
///
/// A call gets its usage id and tags from the spans that it begins in, or if they set none, from those
/// that the socket was made in.
///
/// ```
/// # let (layer, telemetry) = tracing_llm::builder().ignore_env().build()?;
/// # let _subscriber = tracing::subscriber::set_default(
/// #     tracing_subscriber::layer::SubscriberExt::with(tracing_subscriber::registry(), layer));
/// let mut socket = tracing_llm::Socket::new("wss://api.openai.com/v1/realtime?model=gpt-realtime");
/// socket.message(r#"{"type": "response.create"}"#);
/// socket.message(r#"{"type": "response.done", "response": {"usage": {"input_tokens": 63, "output_tokens": 22}}}"#);
///
/// assert_eq!(telemetry.reader().summary().total.output_tokens, Some(22));
/// # Ok::<(), tracing_llm::Error>(())
/// ```
#[must_use = "dropping a socket records its open turns as cancelled"]
pub struct Socket {
    connection: Arc<Connection>,
    messages: Messages,
    turns: Turns,
}

impl Socket {
    /// For a connection to `url`, from which the provider follows. Its credentials and its query are
    /// never recorded.
    pub fn new(url: &str) -> Self {
        let connection = Arc::new(Connection::new(url));
        Self {
            turns: Turns::new(Arc::clone(&connection)),
            connection,
            messages: Messages::default(),
        }
    }

    /// Names the provider, whatever the host.
    pub fn provider(self, provider: &str) -> Self {
        lock(&self.connection.settings).provider = Some(canonical_provider(provider));
        self
    }

    /// Names the model, until a message does.
    pub fn model(self, model: &str) -> Self {
        lock(&self.connection.settings).model = Name::non_empty(model);
        self
    }

    /// Dates and prices its calls at `time` instead of now, for messages that were saved.
    pub fn at(self, time: Timestamp) -> Self {
        lock(&self.connection.settings).time = Some(time);
        self
    }

    /// Takes the next message, text or binary, in either direction. Audio costs no allocation.
    pub fn message(&mut self, message: impl AsRef<[u8]>) {
        let bytes = message.as_ref();
        let read = || self.messages.read(bytes, |message| self.turns.handle(message, bytes));
        if catch_panic(read).is_none() {
            self.turns.lose_message();
        }
    }

    /// A handle with which to ask the enforced budgets before each turn, from any task.
    pub fn gate(&self) -> Gate {
        Gate(Arc::downgrade(&self.connection))
    }

    /// Records the turns that are under way as cancelled, as dropping it does.
    pub fn close(&mut self) {
        self.turns.close();
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Socket").field("format", &self.connection.format).finish_non_exhaustive()
    }
}

/// The protocol that a URL's path suggests. Realtime is assumed if it suggests none.
fn format_at(path: &str) -> Format {
    match path.trim_end_matches('/') {
        path if path.contains("BidiGenerateContent") => Format::GeminiLive,
        path if path.ends_with("/responses") => Format::OpenAiResponses,
        _ => Format::OpenAiRealtime,
    }
}
