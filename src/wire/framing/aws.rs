use std::borrow::Cow;

use aws_smithy_eventstream::frame::read_message_from;
use aws_smithy_types::{base64, event_stream::Message};
use serde::Deserialize;

use crate::{
    model::Unreadable,
    wire::{error, events::Events, json::MAX_BYTES},
};

/// A frame's two lengths and two checksums.
const SMALLEST_FRAME: usize = 16;

/// Reads the frames of `application/vnd.amazon.eventstream`.
pub(in crate::wire) struct Frames {
    /// The start of a frame that the last chunk did not finish.
    held: Vec<u8>,
    /// Whether each payload wraps the model's own event, as those of `InvokeModel` do.
    wrapped: bool,
}

#[derive(Deserialize)]
struct Wrapper<'a> {
    #[serde(borrow)]
    bytes: Cow<'a, str>,
}

impl Frames {
    pub(super) fn new(wrapped: bool) -> Self {
        Self { held: Vec::new(), wrapped }
    }

    /// Fails if the next frame cannot be found.
    pub(super) fn feed(&mut self, mut bytes: &[u8], events: &mut Events) -> Result<(), Unreadable> {
        while !bytes.is_empty() {
            if self.held.is_empty()
                && let Some(length) = frame_length(bytes)?
                && let Some((frame, rest)) = bytes.split_at_checked(length)
            {
                self.read(frame, events);
                bytes = rest;
                continue;
            }
            let wanted = frame_length(&self.held)?.unwrap_or(SMALLEST_FRAME) - self.held.len();
            let taken;
            (taken, bytes) = bytes.split_at(bytes.len().min(wanted));
            self.held.extend_from_slice(taken);
            if frame_length(&self.held)? == Some(self.held.len()) {
                self.read(&self.held, events);
                self.held.clear();
            }
        }
        Ok(())
    }

    fn read(&self, frame: &[u8], events: &mut Events) {
        let Ok(message) = read_message_from(frame) else {
            return events.draft().fault(Unreadable::Malformed);
        };
        if matches!(header(&message, ":message-type"), Some("exception" | "error")) {
            let kind = header(&message, ":exception-type").or(header(&message, ":error-code"));
            events.draft().fail(error::classify_word(kind.unwrap_or_default().as_bytes()));
        } else if self.wrapped && header(&message, ":event-type") == Some("chunk") {
            let wrapper = serde_json::from_slice::<Wrapper<'_>>(message.payload()).ok();
            match wrapper.and_then(|wrapper| base64::decode(wrapper.bytes).ok()) {
                Some(event) => events.whole_payload(&event),
                None => events.draft().fault(Unreadable::Malformed),
            }
        } else {
            events.whole_payload(message.payload());
        }
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.held.capacity()
    }
}

fn frame_length(frame: &[u8]) -> Result<Option<usize>, Unreadable> {
    match frame.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) {
        Some(..SMALLEST_FRAME) => Err(Unreadable::Malformed),
        Some(length) if length > MAX_BYTES => Err(Unreadable::TooLarge),
        length => Ok(length),
    }
}

fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
    Some(header.value().as_string().ok()?.as_str())
}
