//! Tells what each message of a WebSocket means for its calls, whichever way it goes.

use super::{
    Format, formats,
    json::{Document, Json, Keep, Skim, Tape},
};
use crate::model::Name;

/// Reads messages one after another. It reuses its buffers, so passing over audio allocates nothing.
pub(crate) struct Messages {
    skim: Skim,
    tape: Tape,
}

/// What one message means. Ids are borrowed from it, with any escapes left in.
///
/// A `lane` is the message's `stream_id`, or empty. Responses in different lanes interleave on one
/// socket.
pub(crate) enum Message<'a> {
    /// The session's settings. Gemini's client sends them; others' servers confirm them.
    Session {
        model: Option<Name>,
        transcriber: Option<Name>,
        /// It is billed by how long it runs.
        is_timed: bool,
    },
    /// The server has called OpenAI's Decisions API for the session, and this is that call's whole
    /// response.
    Decided {
        decision: &'a [u8],
    },
    /// The client asks for a response.
    Ask {
        lane: &'a [u8],
        is_warm_up: bool,
    },
    /// The server has begun a response.
    Begun {
        response: Response<'a>,
    },
    /// A piece of a response's output. It has no usage, so only its length and its time matter.
    Output {
        response: &'a [u8],
        lane: &'a [u8],
    },
    /// Any other event of a response, which may show the use of a hosted tool.
    Step {
        response: Response<'a>,
    },
    Ended {
        response: Response<'a>,
        billable_seconds: Option<u64>,
    },
    /// The server turns down something that the client sent.
    Rejected {
        lane: &'a [u8],
        status: Option<u16>,
    },
    /// The user's audio has become an item, which is transcribed if the session says so.
    Committed {
        item: &'a [u8],
    },
    Transcribed {
        item: &'a [u8],
        has_usage: bool,
    },
    /// How long a session that is billed by time has run.
    Elapsed {
        is_last: bool,
    },
    /// Gemini's client has finished its turn, so the model's begins.
    TurnAsked,
    /// A piece of the output of Gemini's turn.
    TurnOutput,
    /// Anything else that Gemini says of a turn.
    TurnNews {
        is_complete: bool,
        has_usage: bool,
    },
    Other,
    Unreadable,
}

pub(crate) struct Response<'a> {
    pub(crate) id: &'a [u8],
    pub(crate) lane: &'a [u8],
    /// `None` if it does not say whether it is of Realtime or of Responses.
    pub(crate) format: Option<Format>,
    /// If the response's event came wrapped in a `response.event`: that inner event, skimmed.
    pub(crate) delegated: Option<&'a [u8]>,
}

fn keep(key: &[u8]) -> Keep {
    match key {
        b"session" | b"audio" | b"input" | b"transcription" | b"input_audio_transcription" => {
            Keep::Members
        }
        b"setup" | b"clientContent" | b"client_content" | b"serverContent" | b"event"
        | b"decision" => Keep::Members,
        _ => formats::keep_for(&[Format::OpenAiResponses], key),
    }
}

impl Default for Messages {
    fn default() -> Self {
        let mut tape = Tape::default();
        // This makes the tape allocate now, and not at the first message.
        tape.index(b"{}");
        Self { skim: Skim::new(keep).with_room(), tape }
    }
}

impl Messages {
    /// Gives `handle` what the message means. A [`Message`] borrows from a local [`Document`], so it
    /// cannot be returned.
    pub(crate) fn read(&mut self, bytes: &[u8], handle: impl FnOnce(Message<'_>)) {
        let bytes = bytes.trim_ascii_start();
        // xAI can send its audio as bare binary frames.
        if !bytes.starts_with(b"{") || !bytes[1..].trim_ascii_start().starts_with(b"\"") {
            return handle(Message::Other);
        }
        self.skim.reset();
        let document = match self.skim.push(bytes) {
            Ok(Some(_)) => self.tape.index(self.skim.kept()),
            _ => None,
        };
        handle(match document.as_ref().map(Document::root) {
            Some(message) if message.get("type").exists() => of_openai(message, false),
            Some(message) => of_gemini(message),
            None if str::from_utf8(bytes).is_ok() => Message::Unreadable,
            None => Message::Other,
        });
    }
}

fn of_openai(event: Json<'_>, is_delegated: bool) -> Message<'_> {
    let kind = event.get("type").str_bytes();
    let lane = event.get("stream_id").str_bytes();
    let item = event.get("item_id").str_bytes();
    let response = || Response {
        id: event.get("response").get("id").or(|| event.get("response_id")).str_bytes(),
        lane,
        format: match event.get("response").get("object").str_bytes() {
            b"realtime.response" => Some(Format::OpenAiRealtime),
            b"response" => Some(Format::OpenAiResponses),
            _ => is_delegated.then_some(Format::OpenAiResponses),
        },
        delegated: is_delegated.then(|| event.raw()),
    };
    match kind {
        b"session.created"
        | b"session.updated"
        | b"session.started"
        | b"transcription_session.created"
        | b"transcription_session.updated" => {
            let session = event.get("session");
            let transcription = session.get("audio").get("input").get("transcription");
            let transcriber =
                transcription.or(|| session.get("input_audio_transcription")).get("model").name();
            let is_timed =
                kind == b"session.started" || session.get("type").str_bytes() == b"translation";
            Message::Session { model: session.get("model").name(), transcriber, is_timed }
        }
        b"decision.event" => {
            Message::Decided { decision: event.get("event").get("decision").raw() }
        }
        b"session.usage.updated" | b"session.closed" => {
            Message::Elapsed { is_last: kind == b"session.closed" }
        }
        b"response.create" => {
            Message::Ask { lane, is_warm_up: event.get("generate").boolean() == Some(false) }
        }
        b"response.cancel" => Message::Other,
        b"response.created" => Message::Begun { response: response() },
        b"response.done"
        | b"response.completed"
        | b"response.incomplete"
        | b"response.failed"
        | b"response.cancelled" => {
            let billable_seconds =
                event.get("usage").get("billable_audio_seconds").seconds().ok().flatten();
            Message::Ended { response: response(), billable_seconds }
        }
        b"response.event" if !is_delegated => of_openai(event.get("event"), true),
        b"error" => {
            let status =
                event.any(&["status", "status_code"]).integer().and_then(|it| it.try_into().ok());
            Message::Rejected { lane, status }
        }
        b"input_audio_buffer.committed" => Message::Committed { item },
        b"conversation.item.input_audio_transcription.completed"
        | b"conversation.item.input_audio_transcription.failed" => {
            Message::Transcribed { item, has_usage: event.get("usage").is_filled() }
        }
        _ if !kind.starts_with(b"response.") => Message::Other,
        _ if kind.ends_with(b".delta") => {
            Message::Output { response: event.get("response_id").str_bytes(), lane }
        }
        _ => Message::Step { response: response() },
    }
}

fn of_gemini(message: Json<'_>) -> Message<'_> {
    let completes_turn =
        |object: Json<'_>| object.any(&["turnComplete", "turn_complete"]).boolean() == Some(true);
    let content = message.get("serverContent");
    let has_usage = message.get("usageMetadata").is_filled();
    if message.get("setup").exists() {
        Message::Session {
            model: message.get("setup").get("model").name(),
            transcriber: None,
            is_timed: false,
        }
    } else if completes_turn(message.any(&["clientContent", "client_content"])) {
        Message::TurnAsked
    } else if has_usage || completes_turn(content) || content.get("groundingMetadata").exists() {
        Message::TurnNews { is_complete: completes_turn(content), has_usage }
    } else if content.any(&["modelTurn", "outputTranscription"]).exists()
        || message.get("toolCall").exists()
    {
        Message::TurnOutput
    } else {
        Message::Other
    }
}
