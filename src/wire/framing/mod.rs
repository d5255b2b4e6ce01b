//! Finds the events in a body. The body's first byte decides how: content types are often wrong.

mod aws;
mod lines;

use super::{
    Format,
    events::{Events, Pushed},
};
use crate::model::Unreadable;
use aws::Frames;
use lines::Lines;

pub(super) enum Framing {
    /// Nothing but white space has come.
    Undecided,
    /// Inside the first JSON object: a whole body, or the first line of several.
    Object,
    /// A JSON array of events, as Gemini streams them without `alt=sse`.
    Array,
    /// Server-sent events, or the lines after a first object.
    Lines(Lines),
    /// AWS's binary event stream.
    Frames(Frames),
    /// The rest is passed over.
    Done { stream: bool },
    /// Neither JSON nor events: audio, plain text or an error page.
    Foreign,
}

impl Framing {
    pub(super) fn feed(&mut self, format: Format, mut bytes: &[u8], events: &mut Events) {
        while !bytes.is_empty() {
            bytes = match self {
                Self::Lines(lines) => {
                    if !lines.feed(bytes, events) {
                        *self = Self::Foreign;
                    }
                    return;
                }
                Self::Frames(frames) => {
                    if let Err(fault) = frames.feed(bytes, events) {
                        events.draft().fault(fault);
                        *self = Self::Done { stream: true };
                    }
                    return;
                }
                Self::Undecided => self.decide(format, bytes, events),
                Self::Object => self.object(bytes, events),
                Self::Array => self.array(bytes, events),
                Self::Done { .. } | Self::Foreign => return,
            };
        }
    }

    /// Reads a last line that has no line end.
    pub(super) fn flush(&mut self, events: &mut Events) {
        if let Self::Lines(lines) = self
            && !lines.flush(events)
        {
            *self = Self::Foreign;
        }
    }

    /// Whether the body is a series of events, if its bytes have shown that yet.
    pub(super) fn is_stream(&self) -> Option<bool> {
        match self {
            Self::Undecided => None,
            Self::Object | Self::Foreign => Some(false),
            Self::Array | Self::Frames(_) => Some(true),
            Self::Lines(lines) => lines.is_event_stream(),
            Self::Done { stream } => Some(*stream),
        }
    }

    fn decide<'a>(&mut self, format: Format, bytes: &'a [u8], events: &mut Events) -> &'a [u8] {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        const GZIP: u8 = 0x1f;

        let is_blank = |byte: &u8| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte);
        let (_, bytes) = bytes.split_at(bytes.iter().take_while(|byte| is_blank(byte)).count());
        let Some((first, after)) = bytes.split_first() else { return bytes };
        *self = match (first, format) {
            (b'{', _) => {
                events.draft().whole_body = true;
                Self::Object
            }
            (b'[', Format::Gemini) => {
                *self = Self::Array;
                return after;
            }
            // A frame begins with its length, most significant byte first.
            (..=0x10, Format::BedrockConverse | Format::BedrockInvoke) => {
                Self::Frames(Frames::new(format == Format::BedrockInvoke))
            }
            // Raw audio can begin with any byte.
            (&GZIP, _) if format != Format::OpenAiAudio => {
                events.draft().fault(Unreadable::Compressed);
                Self::Foreign
            }
            // A comment, or the start of `data`, `event`, `id` or `retry`.
            (b':' | b'd' | b'e' | b'i' | b'r', _) => Self::Lines(Lines::unconfirmed()),
            _ => Self::Foreign,
        };
        bytes
    }

    fn object<'a>(&mut self, bytes: &'a [u8], events: &mut Events) -> &'a [u8] {
        match events.push(bytes) {
            Pushed::Open => {}
            Pushed::Read(rest) if events.streamed() => {
                *self = Self::Lines(Lines::of_objects());
                return rest;
            }
            Pushed::Read(_) | Pushed::Failed => *self = Self::Done { stream: false },
        }
        &[]
    }

    fn array<'a>(&mut self, mut bytes: &'a [u8], events: &mut Events) -> &'a [u8] {
        if !events.is_open() {
            let between = |byte: &&u8| byte.is_ascii_whitespace() || **byte == b',';
            (_, bytes) = bytes.split_at(bytes.iter().take_while(between).count());
            match bytes.first() {
                None => return bytes,
                Some(b']') => {
                    events.draft().end();
                    *self = Self::Done { stream: true };
                    return &[];
                }
                Some(_) => {}
            }
        }
        match events.push(bytes) {
            Pushed::Read(rest) => return rest,
            Pushed::Open => {}
            Pushed::Failed => *self = Self::Done { stream: true },
        }
        &[]
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        match self {
            Self::Lines(lines) => lines.capacity(),
            Self::Frames(frames) => frames.capacity(),
            _ => 0,
        }
    }
}
