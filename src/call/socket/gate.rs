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

/// What a user says in one turn is taken to last this long, until its transcription tells.
const SPEECH_SECONDS: u64 = 30;

/// Asks the [enforced](crate::Builder::enforce) budgets for a [`Socket`](crate::Socket)'s next turn.
///
/// A turn that begins without it, as when the server hears the user stop speaking, is counted and
/// holds its share of the budgets, but cannot be refused.
#[derive(Clone)]
pub struct Gate(pub(super) Weak<Line>);

/// What a socket shares with its gates.
pub(super) struct Line {
    pub(super) format: Format,
    address: Option<Address>,
    /// The credentials in the URL.
    secrets: Vec<String>,
    /// Where the socket was made.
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
    /// The input and output of the latest turn, which the next reads again.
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
        let Some(pending_call) = self.apply(message.as_ref()) else { return Ok(()) };
        pending_call.admit().await.map(|call| self.keep(call))
    }

    /// As [`admit`](Self::admit), for blocking code.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn admit_blocking(&self, message: impl AsRef<[u8]>) -> Result<(), Refusal> {
        let Some(pending_call) = self.apply(message.as_ref()) else { return Ok(()) };
        pending_call.admit_blocking().map(|call| self.keep(call))
    }

    fn apply(&self, message: &[u8]) -> Option<PendingCall> {
        let line = self.0.upgrade()?;
        // Its hold would keep the next waiting.
        line.give_up_admitted();
        Some(line.apply(line.format, None, message))
    }

    fn keep(&self, call: Call) {
        let unused = match self.0.upgrade() {
            Some(line) => lock(&line.admitted).replace(call),
            None => Some(call),
        };
        unused.into_iter().for_each(|mut call| call.withdraw());
    }
}

impl Line {
    pub(super) fn new(url: &str) -> Self {
        let Some(line) = Url::parse(url, Self::to) else {
            let line = Self::nowhere();
            warn_of_unreadable_url(&line.dispatch);
            return line;
        };
        if let Some(CallsLayer(calls)) = line.dispatch.downcast_ref() {
            calls.remember_secrets(&line.secrets);
        }
        line
    }

    fn to(url: &Url<'_>) -> Self {
        let model = url.parameter("model").or_else(|| url.parameter("deployment"));
        let settings =
            Settings { model: model.map(|model| Name::from(&*model)), ..Settings::default() };
        Self {
            format: format_at(url.path),
            address: url.address(),
            secrets: credentials::in_url(url).map(str::to_owned).collect(),
            settings: settings.into(),
            ..Self::nowhere()
        }
    }

    fn nowhere() -> Self {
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

    /// The call of a response or a turn. `request` is the message that asked for it, or empty.
    pub(super) fn start_turn(&self, format: Format, request: &[u8]) -> Call {
        let admitted = lock(&self.admitted).take();
        match admitted {
            Some(call) if format == self.format => call,
            other => {
                other.into_iter().for_each(|mut call| call.withdraw());
                self.apply(format, None, request).force()
            }
        }
    }

    /// A call that is billed by its audio, under `model` or else the session's.
    pub(super) fn start_audio(&self, model: Option<&Name>) -> Call {
        self.apply(Format::OpenAiAudio, model, b"").force()
    }

    /// The lists price it by the path of the Decisions API.
    pub(super) fn start_decision(&self) -> Call {
        let mut call = self.apply(Format::OpenAiResponses, None, b"{}").force();
        call.with_tap(|tap| tap.record.url_path = Some(Name::from_static("/v1/decisions")));
        call
    }

    pub(super) fn give_up_admitted(&self) {
        let admitted = lock(&self.admitted).take();
        admitted.into_iter().for_each(|mut call| call.withdraw());
    }

    /// Lowers coverage for a message that may have held usage.
    pub(super) fn lose_message(&self) {
        self.dispatch
            .downcast_ref()
            .into_iter()
            .for_each(|CallsLayer(calls)| calls.tree.pipeline.lose_call());
    }

    fn apply(&self, format: Format, own_model: Option<&Name>, request: &[u8]) -> PendingCall {
        let Settings { provider, model, time, conversation_tokens } = lock(&self.settings).clone();
        let hints = match format {
            Format::OpenAiAudio => {
                Hints { bytes: Some(SPEECH_SECONDS * BYTES_PER_AUDIO_SECOND), ..Hints::default() }
            }
            // Its request says which response it goes on from.
            Format::OpenAiResponses => Hints::default(),
            _ => Hints { context: Context::AtLeast(conversation_tokens), ..Hints::default() },
        };
        // A request of the Responses API names its own.
        let model = own_model
            .or(model.as_ref().filter(|_| format != Format::OpenAiResponses || request.is_empty()));
        let builder = CallBuilder::new(format)
            .at_address(self.address.clone())
            .secrets(self.secrets.iter().cloned())
            .hints(hints)
            .request_body(request);
        let builder = provider.iter().fold(builder, |builder, provider| builder.provider(provider));
        let builder = model.iter().fold(builder, |builder, model| builder.model(model));
        let builder = time.into_iter().fold(builder, CallBuilder::at);
        dispatcher::with_default(&self.dispatch, || {
            let has_names =
                |CallsLayer(calls): &CallsLayer| calls.tree.current(&self.dispatch).is_some();
            match self.dispatch.downcast_ref().is_some_and(has_names) {
                true => builder.apply(),
                false => self.span.in_scope(|| builder.apply()),
            }
        })
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}
