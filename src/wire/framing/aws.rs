use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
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
            // The frame is split between chunks. Until its length is known, take no more than the
            // smallest frame has, so as not to take the start of the next.
            let wanted = frame_length(&self.held)?.unwrap_or(SMALLEST_FRAME) - self.held.len();
            let (taken, rest) = bytes.split_at(bytes.len().min(wanted));
            bytes = rest;
            self.held.extend_from_slice(taken);
            if frame_length(&self.held)? == Some(self.held.len()) {
                self.read(&self.held, events);
                self.held.clear();
            }
        }
        Ok(())
    }

    fn read(&self, frame: &[u8], events: &mut Events) {
        let Some(message) = Message::of(frame) else {
            return events.draft().fault(Unreadable::Malformed);
        };
        if matches!(message.kind, b"exception" | b"error") {
            events.draft().fail(error::classify_word(message.error));
        } else if self.wrapped && message.event == b"chunk" {
            let wrapper = serde_json::from_slice::<Wrapper<'_>>(message.payload).ok();
            match wrapper.and_then(|wrapper| BASE64_STANDARD.decode(&*wrapper.bytes).ok()) {
                Some(event) => events.whole_payload(&event),
                None => events.draft().fault(Unreadable::Malformed),
            }
        } else {
            events.whole_payload(message.payload);
        }
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.held.capacity()
    }
}

/// `None` until the frame's first four bytes have come.
fn frame_length(frame: &[u8]) -> Result<Option<usize>, Unreadable> {
    match frame.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) {
        Some(..SMALLEST_FRAME) => Err(Unreadable::Malformed),
        Some(length) if length > MAX_BYTES => Err(Unreadable::TooLarge),
        length => Ok(length),
    }
}

/// One frame's payload, and the headers that matter. A missing header is empty.
#[derive(Default)]
struct Message<'a> {
    kind: &'a [u8],
    event: &'a [u8],
    error: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Message<'a> {
    /// `None` if the frame is damaged.
    fn of(frame: &'a [u8]) -> Option<Self> {
        // The prelude has the frame's length, the headers' length, and a checksum of those two.
        let (prelude, rest) = strip_checksum(frame)?.split_at_checked(12)?;
        let headers_length = u32::from_be_bytes(*strip_checksum(prelude)?.last_chunk()?);
        let (mut headers, payload) = rest.split_at_checked(headers_length as usize)?;
        let mut message = Self { payload, ..Self::default() };
        while let Some(length) = headers.split_off_first() {
            let name = headers.split_off(..usize::from(*length))?;
            let value = take_value(&mut headers)?;
            match name {
                b":message-type" => message.kind = value,
                b":event-type" => message.event = value,
                b":exception-type" | b":error-code" => message.error = value,
                _ => {}
            }
        }
        Some(message)
    }
}

/// `bytes` without the checksum at their end. `None` if the checksum is wrong.
fn strip_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(content) == u32::from_be_bytes(*checksum)).then_some(content)
}

/// A header's value starts with a byte for its type.
fn take_value<'a>(headers: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match headers.split_off_first()? {
        0 | 1 => 0, // true, false
        2 => 1,     // byte
        3 => 2,     // short
        4 => 4,     // integer
        5 | 8 => 8, // long, timestamp
        9 => 16,    // UUID
        // Bytes and strings have their length before them.
        6 | 7 => u16::from_be_bytes(*headers.split_off(..2)?.first_chunk()?).into(),
        _ => return None,
    };
    headers.split_off(..length)
}
