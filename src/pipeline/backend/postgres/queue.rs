//! The lines that wait for the store.

use std::{collections::VecDeque, ops::Range};

use jiff::Timestamp;

use crate::{
    pipeline::backend::judging::Unjudged,
    store::{Lines, postgres::BATCH_LINES},
};

/// About 30,000 calls.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Queue {
    waiting: VecDeque<Lines>,
    bytes: usize,
    records: u64,
    dropped: Option<Dropped>,
    /// The calls whose export waits for the store. Each is added under the same lock as its lines.
    pub(super) unjudged: Unjudged,
    pub(super) has_stopped_judging: bool,
}

/// Lines that found no room.
#[derive(Clone, Copy)]
pub(super) struct Dropped {
    pub(super) records: u64,
    pub(super) last_at: Timestamp,
}

impl Queue {
    /// Says whether there was room.
    pub(super) fn push(&mut self, mut lines: Lines) -> bool {
        let has_room = self.bytes + lines.bytes.len() <= MAX_BYTES;
        if has_room {
            lines.bytes.shrink_to_fit();
            self.count(&lines);
            self.waiting.push_back(lines);
        } else {
            self.note_dropped(lines.records);
        }
        has_room
    }

    /// Puts lines ahead of all others, whatever the room.
    pub(super) fn push_first(&mut self, lines: Lines) {
        self.count(&lines);
        self.waiting.push_front(lines);
    }

    fn count(&mut self, lines: &Lines) {
        self.bytes += lines.bytes.len();
        self.records += lines.records;
    }

    pub(super) fn note_dropped(&mut self, records: u64) {
        let records = records + self.dropped.map_or(0, |earlier| earlier.records);
        self.dropped = Some(Dropped { records, last_at: Timestamp::now() });
    }

    pub(super) fn take_dropped(&mut self) -> Option<Dropped> {
        self.dropped.take()
    }

    pub(super) fn is_all_sent(&self) -> bool {
        self.waiting.is_empty() && self.dropped.is_none()
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn records(&self) -> u64 {
        self.records
    }

    pub(super) fn has_a_batch(&self) -> bool {
        self.waiting.len() >= BATCH_LINES
    }

    /// A copy of those at some places, where 0 is the oldest. They stay until the store [has them](Self::remove).
    pub(super) fn copy(&self, places: Range<usize>) -> Vec<u8> {
        let lines: Vec<_> = self.waiting.range(places).map(|it| it.bytes.as_slice()).collect();
        lines.concat()
    }

    pub(super) fn remove(&mut self, count: usize) {
        for lines in self.waiting.drain(..count) {
            self.bytes -= lines.bytes.len();
            self.records -= lines.records;
        }
    }
}
