//! Opens a socket's calls: as they turn up, or beforehand if budgets are to have a say.

use std::{
    fmt,
    sync::{Mutex, Weak},
};

use jiff::Timestamp;
use tracing::{Dispatch, Span, dispatcher};

use super::format_at;
use crate::{
    call::{
        Call, CallBuilder, CallsLayer, Hints, PendingCall,
        address::{Address, Url, warn_of_unreadable_url},
        credentials,
    },
    model::{Name, Refusal},
    plumbing::lock,
    wire::{BYTES_PER_AUDIO_SECOND, Context, Format},
};

/// How long a user is assumed to speak in one turn, until the transcription reports the real length.
const SPEECH_SECONDS: u64 = 30;

/// Asks the [enforced](crate::Builder::enforce) budgets for a [`Socket`](crate::Socket)'s next turn.
///
/// A turn that begins without it, as when the server hears the user stop speaking, is counted and
/// holds its share of the budgets, but cannot be refused.
#[derive(Clone)]
pub struct Gate(pub(super) Weak<Connection>);

/// What a socket shares with its gates.
pub(super) struct Connection {
    pub(super) format: Format,
    address: Option<Address>,
    /// The credentials in the URL.
    secrets: Vec<String>,
    /// The span in which the socket was made.
    span: Span,
    dispatch: Dispatch,
    pub(super) settings: Mutex<Settings>,
    /// The call of the next turn, if the budgets have admitted it.
    admitted: Mutex<Option<Call>>,
}

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) provider: Option<Name>,
    pub(super) model: Option<Name>,
    pub(super) time: Option<Timestamp>,
    /// The input and output tokens of the latest turn, all of which are input to the next.
    pub(super) conversation_tokens: u64,
}

impl Gate {
    /// Waits until the budgets have room for one more turn, and holds that room for it. `message` is
    /// the one that will ask for the turn, or empty: it may name the model and limit the output.
    ///
    /// # Errors
    ///
    /// If a budget refuses the turn. That is recorded, and the message must not be sent.
    pub async fn admit(&self, message: impl AsRef<[u8]>) -> Result<(), Refusal> {
        let Some(pending_call) = self.prepare(message.as_ref()) else { return Ok(()) };
        let call = pending_call.admit().await?;
        self.keep_for_next_turn(call);
        Ok(())
    }

    /// As [`admit`](Self::admit), for blocking code.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn admit_blocking(&self, message: impl AsRef<[u8]>) -> Result<(), Refusal> {
        let Some(pending_call) = self.prepare(message.as_ref()) else { return Ok(()) };
        let call = pending_call.admit_blocking()?;
        self.keep_for_next_turn(call);
        Ok(())
    }

    /// `None` if the socket has been dropped.
    fn prepare(&self, message: &[u8]) -> Option<PendingCall> {
        let connection = self.0.upgrade()?;
        // A turn that was admitted and never began still holds budget, which could keep this one waiting.
        connection.withdraw_admitted();
        Some(connection.prepare(connection.format, None, message))
    }

    fn keep_for_next_turn(&self, call: Call) {
        let unused = match self.0.upgrade() {
            Some(connection) => lock(&connection.admitted).replace(call),
            None => Some(call),
        };
        if let Some(mut call) = unused {
            call.withdraw();
        }
    }
}

impl Connection {
    pub(super) fn new(url: &str) -> Self {
        let Some(connection) = Url::parse(url, Self::for_url) else {
            let connection = Self::without_url();
            warn_of_unreadable_url(&connection.dispatch);
            return connection;
        };
        if let Some(CallsLayer(calls)) = connection.dispatch.downcast_ref() {
            calls.remember_secrets(&connection.secrets);
        }
        connection
    }

    fn for_url(url: &Url<'_>) -> Self {
        let model = url.parameter("model").or_else(|| url.parameter("deployment"));
        let mut connection = Self::without_url();
        connection.format = format_at(url.path);
        connection.address = url.address();
        connection.secrets = credentials::in_url(url).map(str::to_owned).collect();
        lock(&connection.settings).model = model.map(|model| Name::from(&*model));
        connection
    }

    fn without_url() -> Self {
        Self {
            format: Format::OpenAiRealtime,
            address: None,
            secrets: Vec::new(),
            span: Span::current(),
            dispatch: dispatcher::get_default(Dispatch::clone),
            settings: Mutex::default(),
            admitted: Mutex::default(),
        }
    }

    /// Starts the call of a response or a turn, or takes the one that the gate admitted.
    /// `request` is the message that asked for it, or empty.
    pub(super) fn start_turn(&self, format: Format, request: &[u8]) -> Call {
        let admitted = lock(&self.admitted).take();
        if let Some(mut call) = admitted {
            if format == self.format {
                // The model has written nothing since the gate was asked, however long ago that was.
                call.mark_as_sent();
                return call;
            }
            call.withdraw();
        }
        self.prepare(format, None, request).force()
    }

    /// A call that is billed by its audio, under `model` or else the session's.
    pub(super) fn start_audio(&self, model: Option<&Name>) -> Call {
        self.prepare(Format::OpenAiAudio, model, b"").force()
    }

    /// A call that the server made to the Decisions API. It gets that API's path, by which the price
    /// lists know it.
    pub(super) fn start_decision(&self) -> Call {
        let mut call = self.prepare(Format::OpenAiResponses, None, b"{}").force();
        call.with_tap(|tap| tap.record.url_path = Some(Name::from_static("/v1/decisions")));
        call
    }

    pub(super) fn withdraw_admitted(&self) {
        let admitted = lock(&self.admitted).take();
        if let Some(mut call) = admitted {
            call.withdraw();
        }
    }

    /// Counts an unreadable message as a lost call, since it may have held usage.
    pub(super) fn lose_message(&self) {
        if let Some(CallsLayer(calls)) = self.dispatch.downcast_ref() {
            calls.tree.pipeline.lose_call();
        }
    }

    /// Describes a call on this socket. `own_model` is used instead of the session's model.
    fn prepare(&self, format: Format, own_model: Option<&Name>, request: &[u8]) -> PendingCall {
        let Settings { provider, model, time, conversation_tokens } = lock(&self.settings).clone();
        let hints = match format {
            Format::OpenAiAudio => {
                Hints { bytes: Some(SPEECH_SECONDS * BYTES_PER_AUDIO_SECOND), ..Hints::default() }
            }
            // A Responses request names the response that it continues, which tells its context.
            Format::OpenAiResponses => Hints::default(),
            _ => Hints { context: Context::AtLeast(conversation_tokens), ..Hints::default() },
        };
        let mut builder = CallBuilder::new(format)
            .at_address(self.address.clone())
            .secrets(self.secrets.iter().cloned())
            .hints(hints)
            .request_body(request);
        if let Some(provider) = &provider {
            builder = builder.provider(provider);
        }
        let request_names_model = format == Format::OpenAiResponses && !request.is_empty();
        let session_model = if request_names_model { None } else { model.as_ref() };
        if let Some(model) = own_model.or(session_model) {
            builder = builder.model(model);
        }
        if let Some(time) = time {
            builder = builder.at(time);
        }
        dispatcher::with_default(&self.dispatch, || {
            if self.is_in_known_span() {
                builder.prepare()
            } else {
                self.span.in_scope(|| builder.prepare())
            }
        })
    }

    /// Whether the layer keeps track of the current span or one above it, as it does of those that set a
    /// usage id or a tag. If not, a call gets those from the span in which the socket was made.
    fn is_in_known_span(&self) -> bool {
        match self.dispatch.downcast_ref() {
            Some(CallsLayer(calls)) => calls.tree.current(&self.dispatch).is_some(),
            None => false,
        }
    }
}

/// A gate on another thread may have admitted a turn just as the socket closed.
impl Drop for Connection {
    fn drop(&mut self) {
        self.withdraw_admitted();
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}
