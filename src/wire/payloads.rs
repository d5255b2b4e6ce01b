//! Whole copies of a response's JSON objects, for content capture, which needs all of their text.

use super::{
    Format,
    draft::Draft,
    events::Events,
    formats::{Rules, close_nothing},
    framing::Framing,
    json::{Json, Keep},
};

/// A larger body or event is passed over.
const MAX_BYTES: usize = 8 << 20;

const READ_NOTHING: Rules =
    Rules { keep: |_| Keep::Nothing, read: |_, _| Ok(Json::default()), close: close_nothing };

/// Reassembles a response, cut anywhere, into its one JSON body or its server-sent events.
pub(crate) struct Payloads {
    framing: Framing,
    events: Events,
}

pub(crate) enum Payload {
    Body(Vec<u8>),
    Event(Vec<u8>),
    /// A body or an event that was too large to hold.
    Lost,
}

/// What [`Events`] copies the bytes of each object into.
#[derive(Default)]
pub(super) struct Copies {
    open: Vec<u8>,
    is_too_large: bool,
    finished: Vec<Payload>,
}

impl Payloads {
    pub(crate) fn new() -> Self {
        let mut events = Events::new(&READ_NOTHING, Draft::default());
        events.copies = Some(Box::default());
        Self { framing: Framing::Undecided, events }
    }

    /// Takes the next bytes, and gives the objects that they complete.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> impl Iterator<Item = Payload> {
        // Any format will do. It only enables Gemini's and Bedrock's framings, and content is not
        // captured from those.
        self.framing.feed(Format::OpenAiChat, bytes, &mut self.events);
        self.finished()
    }

    /// Gives a last event that has no line end.
    pub(crate) fn finish(&mut self) -> impl Iterator<Item = Payload> {
        self.framing.flush(&mut self.events);
        self.finished()
    }

    fn finished(&mut self) -> impl Iterator<Item = Payload> {
        self.events.copies.iter_mut().flat_map(|copies| copies.finished.drain(..))
    }
}

impl Copies {
    pub(super) fn begin(&mut self) {
        self.open.clear();
        self.is_too_large = false;
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        if !self.is_too_large && self.open.len() + bytes.len() > MAX_BYTES {
            self.is_too_large = true;
            self.finished.push(Payload::Lost);
        }
        if !self.is_too_large {
            self.open.extend_from_slice(bytes);
        }
    }

    pub(super) fn end(&mut self, is_event: bool) {
        if !self.is_too_large {
            let bytes = std::mem::take(&mut self.open);
            self.finished.push(if is_event { Payload::Event(bytes) } else { Payload::Body(bytes) });
        }
    }
}
