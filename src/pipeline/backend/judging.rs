//! Sightings whose export waits until it is known what they add to other processes' calls.
//!
//! To *judge* a sighting is to compare it with the lines before it, in a ledger or in the store. All processes
//! see those in one order. So of several that fetch one response, exactly one exports it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::contract::Context;
use crate::{
    account::{Increase, Key, KeyMap},
    model::Record,
    pipeline::{Submission, meter::Seq},
};

/// How many sightings may wait to be judged, or for their export after that. Each keeps its spans open, which
/// is several kilobytes.
pub(super) const MAX_UNDELIVERED: usize = 4096;

#[derive(Default)]
pub(super) struct Unjudged {
    /// Each has what it added to this process's own calls, until the back end says what it added to all.
    calls: BTreeMap<Seq, Submission>,
    /// The records that have not been judged: by id, their call and their place in it.
    records: KeyMap<(Seq, usize)>,
}

impl Unjudged {
    pub(super) fn add(&mut self, seq: Seq, call: Submission) {
        for (place, record) in call.records().enumerate() {
            self.records.insert(Key::of_id(&record.id), (seq, place));
        }
        self.calls.insert(seq, call);
    }

    #[cfg(feature = "postgres")]
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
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

/// Has the background thread export the calls, and take each off the count of the `undelivered`.
pub(super) fn deliver(calls: Vec<Submission>, context: &Context, undelivered: &Arc<AtomicUsize>) {
    for call in calls {
        let outlets = Arc::clone(&context.outlets);
        let undelivered = Arc::clone(undelivered);
        context.background.add(move |background| {
            undelivered.fetch_sub(1, Ordering::SeqCst);
            outlets.deliver(call, background);
        });
    }
}
