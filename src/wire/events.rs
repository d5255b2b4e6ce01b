use super::{
    formats::Rules,
    json::{Json, SMALL, Shape, Skim, Tape},
    tally::Tally,
};
use crate::model::Unreadable;

/// Takes the JSON objects that a framing finds, and has the format read each by the cheapest means.
pub(super) struct Events {
    reader: Reader,
    shape: Shape,
    tape: Tape,
    skim: Skim,
}

struct Reader {
    rules: &'static Rules,
    tally: Tally,
    /// Events with output that the scanner has not yet reported.
    outputs: usize,
    /// Whether any object was read as one event of several.
    streamed: bool,
}

/// Where an object stands after some of its bytes.
pub(super) enum Progress<'a> {
    /// It was read, and these bytes follow it.
    Read(&'a [u8]),
    Open,
    Failed,
}

impl Events {
    pub(super) fn new(rules: &'static Rules, tally: Tally) -> Self {
        Self {
            reader: Reader { rules, tally, outputs: 0, streamed: false },
            shape: Shape::default(),
            tape: Tape::default(),
            skim: Skim::new(rules.keep),
        }
    }

    pub(super) fn tally(&mut self) -> &mut Tally {
        &mut self.reader.tally
    }

    pub(super) fn into_tally(self) -> Tally {
        self.reader.tally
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
    #[inline]
    pub(super) fn repetition<'a>(&mut self, bytes: &'a [u8], end: &[u8]) -> Option<&'a [u8]> {
        if self.is_open() {
            return None;
        }
        let rest = self.shape.strip(bytes).filter(|rest| bytes.len() - rest.len() <= SMALL)?;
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
                    self.tally().end();
                    return false;
                }
                _ => {}
            }
        }
        matches!(self.push(payload), Progress::Open)
    }

    /// Takes a payload of which no more will come.
    pub(super) fn whole_payload(&mut self, payload: &[u8]) {
        self.payload(payload);
        self.abandon();
    }

    /// Begins an object at its opening brace, or continues the open one.
    pub(super) fn push<'a>(&mut self, bytes: &'a [u8]) -> Progress<'a> {
        if !self.is_open()
            && let Some(event) = self.tape.index(bytes.get(..SMALL).unwrap_or(bytes))
        {
            if let Some(output) = self.reader.read(event) {
                self.shape.learn(event, output);
            }
            return Progress::Read(bytes.get(event.span().end..).unwrap_or_default());
        }
        let fault = match self.skim.push(bytes) {
            Ok(None) => return Progress::Open,
            Ok(Some(rest)) => match self.tape.index(self.skim.kept()) {
                Some(event) => {
                    self.reader.read(event);
                    return Progress::Read(rest);
                }
                None => Unreadable::Malformed,
            },
            Err(fault) => fault,
        };
        self.tally().fault(fault);
        Progress::Failed
    }

    /// Gives up on the open object, if there is one: its event is over.
    #[inline]
    pub(super) fn abandon(&mut self) {
        if self.is_open() {
            self.skim.reset();
            self.tally().fault(Unreadable::Malformed);
        }
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.shape.capacity() + self.tape.capacity() + self.skim.capacity()
    }
}

impl Reader {
    /// Returns the event's output if that was all its news.
    fn read<'a>(&mut self, event: Json<'a>) -> Option<Json<'a>> {
        let tally = &mut self.tally;
        tally.news = false;
        tally.check(event.get("error"));
        let output = (self.rules.read)(tally, event).unwrap_or_else(|fault| {
            tally.fault(fault);
            Json::default()
        });
        if std::mem::take(&mut tally.whole_body) {
            tally.end();
            return None;
        }
        self.streamed = true;
        self.outputs += usize::from(output.is_filled());
        (!tally.news).then_some(output)
    }
}
