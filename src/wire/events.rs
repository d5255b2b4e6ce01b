use super::{
    Format,
    draft::Draft,
    formats::{self, Rules},
    json::{Json, MAX_SMALL_BYTES, Shape, Skim, Tape},
    payloads::Copies,
};
use crate::model::Unreadable;

/// Takes the JSON objects that a framing finds, and hands them to the format's rules.
///
/// Each takes the cheapest way that fits. One that matches the [`Shape`] is only counted, a small
/// and whole one is indexed in place, and any other is skimmed first.
pub(super) struct Events {
    reader: FormatReader,
    shape: Shape,
    tape: Tape,
    skim: Skim,
    /// Present if content capture wants a copy of each object.
    pub(super) copies: Option<Box<Copies>>,
}

struct FormatReader {
    rules: &'static Rules,
    /// The format that the rules are for, so that an event of another can be refused. `None` if
    /// the objects are only copied.
    format: Option<Format>,
    draft: Draft,
    /// Events with output that the scanner has not yet reported.
    outputs: usize,
    /// Whether any object was read as one event of several.
    streamed: bool,
}

/// Where an object stands after some of its bytes.
pub(super) enum Pushed<'a> {
    /// It was read, and these bytes follow it.
    Read(&'a [u8]),
    Open,
    Failed,
}

impl Events {
    pub(super) fn new(rules: &'static Rules, draft: Draft) -> Self {
        Self {
            reader: FormatReader { rules, format: None, draft, outputs: 0, streamed: false },
            shape: Shape::default(),
            tape: Tape::default(),
            skim: Skim::new(rules.keep),
            copies: None,
        }
    }

    pub(super) fn of_format(format: Format, draft: Draft) -> Self {
        let mut events = Self::new(formats::rules(format), draft);
        events.reader.format = Some(format);
        events
    }

    pub(super) fn draft(&mut self) -> &mut Draft {
        &mut self.reader.draft
    }

    pub(super) fn into_draft(self) -> Draft {
        self.reader.draft
    }

    pub(super) fn take_outputs(&mut self) -> usize {
        std::mem::take(&mut self.reader.outputs)
    }

    pub(super) fn streamed(&self) -> bool {
        self.reader.streamed
    }

    /// Whether an object has begun and not ended.
    pub(super) fn is_open(&self) -> bool {
        self.skim.is_open()
    }

    /// If `bytes` begin with an event that only has other text than the last, and then with `end`,
    /// counts the event and returns what follows.
    #[inline(always)]
    pub(super) fn repetition<'a>(&mut self, bytes: &'a [u8], end: &[u8]) -> Option<&'a [u8]> {
        if self.is_open() {
            return None;
        }
        let rest = self.shape.strip(bytes)?;
        if bytes.len() - rest.len() > MAX_SMALL_BYTES {
            return None;
        }
        let rest = rest.strip_prefix(end)?;
        self.reader.outputs += 1;
        Some(rest)
    }

    /// Takes the payload of a stream's event, or its beginning. Says whether more is awaited.
    pub(super) fn payload(&mut self, mut payload: &[u8]) -> bool {
        if self.repetition(payload, b"").is_some() {
            return false;
        }
        if !self.is_open() {
            payload = payload.trim_ascii_start();
            match payload.trim_ascii_end() {
                b"" => return false,
                b"[DONE]" => {
                    self.draft().end();
                    return false;
                }
                _ => {}
            }
        }
        matches!(self.push(payload), Pushed::Open)
    }

    /// Takes a payload of which no more will come.
    pub(super) fn whole_payload(&mut self, payload: &[u8]) {
        self.payload(payload);
        self.abandon();
    }

    /// Begins an object at its opening brace, or continues the open one.
    pub(super) fn push<'a>(&mut self, bytes: &'a [u8]) -> Pushed<'a> {
        let is_first_piece = !self.is_open();
        let progress = self.read(bytes);
        if let Some(copies) = &mut self.copies {
            if is_first_piece {
                copies.begin();
            }
            let rest = if let Pushed::Read(rest) = progress { rest.len() } else { 0 };
            copies.extend(&bytes[..bytes.len() - rest]);
            if let Pushed::Read(_) = progress {
                copies.end(self.reader.streamed);
            }
        }
        progress
    }

    fn read<'a>(&mut self, bytes: &'a [u8]) -> Pushed<'a> {
        if !self.is_open()
            && let Some(document) = self.tape.index(bytes.get(..MAX_SMALL_BYTES).unwrap_or(bytes))
        {
            let event = document.root();
            if let Some(output) = self.reader.read(event) {
                self.shape.learn(event, output);
            }
            return Pushed::Read(bytes.get(event.span().end..).unwrap_or_default());
        }
        let fault = match self.skim.push(bytes) {
            Ok(None) => return Pushed::Open,
            Ok(Some(rest)) => match self.tape.index(self.skim.kept()) {
                Some(document) => {
                    self.reader.read(document.root());
                    return Pushed::Read(rest);
                }
                None => Unreadable::Malformed,
            },
            Err(fault) => fault,
        };
        self.draft().fault(fault);
        Pushed::Failed
    }

    /// Gives up on the open object, if there is one: its event is over.
    #[inline]
    pub(super) fn abandon(&mut self) {
        if self.is_open() {
            self.skim.reset();
            self.draft().fault(Unreadable::Malformed);
        }
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.shape.capacity() + self.tape.capacity() + self.skim.capacity()
    }
}

impl FormatReader {
    /// Returns the event's output if it told nothing else, so that its shape can be learnt.
    fn read<'a>(&mut self, event: Json<'a>) -> Option<Json<'a>> {
        let draft = &mut self.draft;
        draft.told_more_than_output = false;
        draft.fail_if_reported(event.get("error"));
        formats::read_copilots_charge(draft, event);
        let output = match self.format {
            Some(format) if formats::is_foreign(format, event) => Err(Unreadable::Malformed),
            _ => (self.rules.read)(draft, event),
        };
        let output = match output {
            Ok(output) => output,
            Err(fault) => {
                draft.fault(fault);
                Json::default()
            }
        };
        draft.has_output |= output.is_filled();
        if std::mem::take(&mut draft.whole_body) {
            draft.end();
            return None;
        }
        self.streamed = true;
        self.outputs += usize::from(output.is_filled());
        (!draft.told_more_than_output).then_some(output)
    }
}
