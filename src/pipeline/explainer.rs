//! Gives each call that has an outline its cache miss and the parts of its input, and warns of a cause that recurs.

use std::{collections::HashMap, sync::Mutex};

use super::{Pipeline, Submission, Topic};
use crate::{
    explain::Memory,
    model::{MissCause, Record},
    plumbing::{lock, unique_number},
};

/// A cause is warned of when it has been seen so often.
const RECURRENCES: u64 = 3;

/// How many calls with a miss are kept for a run that is watched.
const MAX_KEPT: usize = 16;

pub(super) struct Explainer {
    /// Goes into the hashes of requests' blocks. `None` if no outlines are made.
    key: Option<u64>,
    state: Mutex<State>,
}

struct State {
    memory: Memory,
    times_seen: HashMap<MissCause, u64>,
    /// By the numbers of runs that a test is watching.
    calls_with_misses: HashMap<u64, Vec<Record>>,
}

impl Explainer {
    pub(super) fn new(max_bytes: usize) -> Self {
        let state = State {
            memory: Memory::new(max_bytes),
            times_seen: HashMap::new(),
            calls_with_misses: HashMap::new(),
        };
        Self { key: (max_bytes > 0).then(unique_number), state: Mutex::new(state) }
    }
}

impl Pipeline {
    pub(crate) fn outline_key(&self) -> Option<u64> {
        self.explainer.key
    }

    /// For a call that has been priced.
    pub(super) fn explain(&self, call: &mut Submission) {
        let sighting = &mut *call.sighting;
        let Some(outline) = sighting.outline.take() else { return };
        let record = &mut sighting.record;

        let mut state = lock(&self.explainer.state);
        state.memory.explain(record, outline, sighting.timing, &self.prices);
        let Some(miss) = &record.cache_miss else { return };
        for run in &call.runs {
            if let Some(kept) =
                state.calls_with_misses.get_mut(run).filter(|kept| kept.len() < MAX_KEPT)
            {
                kept.push(record.clone());
            }
        }
        let times_seen = state.times_seen.entry(miss.cause).or_default();
        *times_seen += 1;
        let keeps_recurring = *times_seen == RECURRENCES;
        drop(state);

        if keeps_recurring {
            self.monitor.warn(Topic::Cache, miss.cause, || {
                format!(
                    "the prompt cache keeps being missed. In the last call of `{}`, {miss}. {}",
                    record.usage_id,
                    miss.cause.remedy()
                )
            });
        }
    }

    /// Keeps the first calls of a run that have a miss, until they are [taken](Self::take_misses).
    #[cfg(feature = "testing")]
    pub(crate) fn watch_misses(&self, run: u64) {
        lock(&self.explainer.state).calls_with_misses.insert(run, Vec::new());
    }

    #[cfg(feature = "testing")]
    pub(crate) fn take_misses(&self, run: u64) -> Vec<Record> {
        lock(&self.explainer.state).calls_with_misses.remove(&run).unwrap_or_default()
    }
}
