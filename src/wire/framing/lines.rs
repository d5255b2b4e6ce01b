use memchr::memchr2;

use crate::wire::{error, events::Events, json::MAX_SMALL_BYTES};

/// The longest `event:` line that is remembered.
const MAX_NAME_LINE: usize = 128;

/// Reads server-sent events and JSON lines, which providers mix: an error may come as bare JSON in
/// the middle of an event stream.
///
/// An event is read at the end of the line that closes its object, in place if that lies
/// within one chunk.
pub(in crate::wire) struct Lines {
    /// The start of a line that the last chunk did not finish.
    held: Vec<u8>,
    /// What to do with the rest of a line that outgrew `held`.
    overflow: Option<Overflow>,
    /// Whether the body is known to be a stream. Until then it may be plain text.
    confirmed: bool,
    /// Whether the open object began on a line with no `data:`, and so continues on such lines.
    bare: bool,
    /// The last `event:` line, with its line end, so that a repeat of it is cheap to recognise.
    last_name: Vec<u8>,
    /// The last chunk ended in a carriage return, so a line feed next is part of that line end.
    after_return: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Overflow {
    /// Pass it on as more of the open object.
    Skim,
    /// Ignore it: the line has no object, or its object is over.
    Skip,
}

impl Lines {
    /// For a body that is an event stream only if its first line says so.
    pub(super) fn unconfirmed() -> Self {
        Self {
            held: Vec::new(),
            overflow: None,
            confirmed: false,
            bare: false,
            last_name: Vec::new(),
            after_return: false,
        }
    }

    /// For the lines after a first JSON object.
    pub(super) fn of_objects() -> Self {
        Self { confirmed: true, ..Self::unconfirmed() }
    }

    /// `None` until a line has shown that it is.
    pub(super) fn is_event_stream(&self) -> Option<bool> {
        self.confirmed.then_some(true)
    }

    /// Returns `false` if the body turns out not to be a stream.
    pub(super) fn feed(&mut self, mut bytes: &[u8], events: &mut Events) -> bool {
        let follows_return = self.after_return;
        self.after_return = bytes.ends_with(b"\r");
        if follows_return {
            bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
        }
        if !self.held.is_empty() || self.overflow.is_some() {
            let Some((end, rest)) = split_line(bytes) else { return self.hold(bytes, events) };
            if !(self.hold(end, events) && self.end_held_line(events)) {
                return false;
            }
            bytes = rest;
        }
        while !bytes.is_empty() {
            if let Some(rest) = self.repetition(bytes, events) {
                bytes = rest;
                continue;
            }
            let Some((line, rest)) = split_line(bytes) else { return self.hold(bytes, events) };
            self.line(line, events);
            if !self.confirmed {
                return false;
            }
            bytes = rest;
        }
        true
    }

    /// The fast path: takes an event that differs from the last only in its text, as nearly all do,
    /// without a search for line ends. Returns what follows it.
    #[inline(always)]
    fn repetition<'a>(&self, bytes: &'a [u8], events: &mut Events) -> Option<&'a [u8]> {
        let data = match bytes {
            [b'e', ..] => bytes.strip_prefix(self.last_name.as_slice())?,
            _ => bytes,
        };
        events.repetition(data.strip_prefix(b"data: ")?, b"\n\n")
    }

    /// Reads a last line that has no line end, unless it is the start of `data: [DONE]`.
    /// Returns `false` if the body turns out not to be a stream.
    pub(super) fn flush(&mut self, events: &mut Events) -> bool {
        let cut_short = self.held.strip_prefix(b"data:").is_some_and(|payload| {
            let payload = payload.trim_ascii();
            payload.len() < b"[DONE]".len() && b"[DONE]".starts_with(payload)
        });
        self.confirmed |= cut_short;
        cut_short || self.held.is_empty() || self.end_held_line(events)
    }

    /// Keeps the start of a line until its end comes. A line that is too long for that is read
    /// piece by piece instead. Returns `false` if the body turns out not to be a stream.
    fn hold(&mut self, mut bytes: &[u8], events: &mut Events) -> bool {
        if self.overflow.is_none() {
            if self.held.capacity() == 0 {
                self.held.reserve(1024);
            }
            let room = MAX_SMALL_BYTES - self.held.len();
            let (fitting, excess) = bytes.split_at(bytes.len().min(room));
            bytes = excess;
            self.held.extend_from_slice(fitting);
            if bytes.is_empty() {
                return true;
            }
            let open = self.read_held(events);
            self.overflow = Some(if open { Overflow::Skim } else { Overflow::Skip });
        }
        if self.overflow == Some(Overflow::Skim) && !events.payload(bytes) {
            self.overflow = Some(Overflow::Skip);
        }
        self.confirmed
    }

    /// Returns `false` if the body turns out not to be a stream.
    fn end_held_line(&mut self, events: &mut Events) -> bool {
        if self.overflow.take().is_none() {
            self.read_held(events);
        }
        self.confirmed
    }

    /// Returns whether the line left its object open.
    fn read_held(&mut self, events: &mut Events) -> bool {
        let mut held = std::mem::take(&mut self.held);
        let open = self.line(&held, events);
        held.clear();
        self.held = held;
        open
    }

    /// Reads a line, or the start of one. Says whether it left its object open.
    #[inline(always)]
    fn line(&mut self, line: &[u8], events: &mut Events) -> bool {
        if let Some(payload) = line.strip_prefix(b"data:") {
            if std::mem::take(&mut self.bare) {
                events.abandon();
            }
            self.confirmed = true;
            return events.payload(payload.strip_prefix(b" ").unwrap_or(payload));
        }
        if let Some(name) = line.strip_prefix(b"event:") {
            self.confirmed = true;
            if name.trim_ascii() == b"error" {
                events.draft().fail(error::PROVIDER_ERROR);
            }
            if line.len() <= MAX_NAME_LINE {
                self.last_name.clear();
                self.last_name.extend_from_slice(line);
                self.last_name.push(b'\n');
            }
            return false;
        }
        if line.is_empty() {
            events.abandon();
            return false;
        }
        self.rare_line(line, events)
    }

    /// The rest of [`Lines::line`], for the kinds of line that are not worth inlining.
    fn rare_line(&mut self, line: &[u8], events: &mut Events) -> bool {
        if [&b":"[..], b"id:", b"retry:"].iter().any(|field| line.starts_with(field)) {
            self.confirmed = true;
        } else if line.starts_with(b"error: {") {
            // llama.cpp's own field.
            self.confirmed = true;
            events.draft().fail(error::PROVIDER_ERROR);
        } else if line.starts_with(b"{") {
            events.abandon();
            self.bare = true;
            return events.payload(line);
        } else if self.bare && events.is_open() {
            return events.payload(line);
        }
        false
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.held.capacity() + self.last_name.capacity()
    }
}

/// The first line without its line end, and what follows.
#[inline(always)]
fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    // Every other line of an event stream is blank, and not worth a search.
    let end = if *bytes.first()? == b'\n' { 0 } else { memchr2(b'\n', b'\r', bytes)? };
    let (line, rest) = bytes.split_at_checked(end)?;
    Some((line, rest.strip_prefix(b"\r\n").or(rest.get(1..))?))
}
