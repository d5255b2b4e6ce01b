//! Sightings that have been written, and are exported once the lines before them have been read.
//!
//! Going by the order of the file means that, of several processes that fetch one response, exactly
//! one exports it.
//!
//! A call *arrives* with the writing locked. The worker takes all arrivals at once, and judges them with no
//! lock: busy callers hardly ever let go of it, and a worker that asked for each line would fall behind.

use std::collections::BTreeMap;

use crate::{
    account::{Increase, Key, KeyMap},
    model::Record,
    pipeline::{Submission, meter::Seq},
};

#[derive(Default)]
pub(super) struct Unjudged {
    /// Each has what it added to this process's own calls, until the ledger says what it added to all.
    calls: BTreeMap<Seq, Submission>,
    /// The records that the ledger has not spoken of: by id, their call and their place in it.
    records: KeyMap<(Seq, usize)>,
}

impl Unjudged {
    pub(super) fn add(&mut self, seq: Seq, call: Submission) {
        for (place, record) in call.records().enumerate() {
            self.records.insert(Key::of_id(&record.id), (seq, place));
        }
        self.calls.insert(seq, call);
    }

    pub(super) fn is_waiting(&self, id: Key) -> bool {
        self.records.contains_key(&id)
    }

    /// Does nothing unless the record with this id is waiting.
    pub(super) fn judge(&mut self, id: Key, increase_of: impl FnOnce(&Record) -> Increase) {
        let Some((seq, place)) = self.records.remove(&id) else { return };
        let Some(call) = self.calls.get_mut(&seq) else { return };
        let increase = call.records().nth(place).map(increase_of);
        if let (Some(increase), Some(known)) = (increase, call.increases.get_mut(place)) {
            *known = increase;
        }
    }

    /// Copies of the records up to `last` that are still waiting.
    pub(super) fn records_up_to(&self, last: Seq) -> Vec<Record> {
        let records = self.calls.range(..=last).flat_map(|(_, call)| call.records());
        records.filter(|record| self.is_waiting(Key::of_id(&record.id))).cloned().collect()
    }

    pub(super) fn take_up_to(&mut self, last: Seq) -> Vec<Submission> {
        let later = self.calls.split_off(&Seq(last.0 + 1));
        self.records.retain(|_, (seq, _)| *seq > last);
        std::mem::replace(&mut self.calls, later).into_values().collect()
    }
}
