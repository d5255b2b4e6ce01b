//! Keeps the recording of metrics off the application's threads. The SDK hashes every label of every
//! measurement, which takes about as long as the rest of a call.
//!
//! A call only joins a queue. The background thread records it a moment later, and so does a collection
//! that comes first, so no export lacks a call that has ended.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use opentelemetry::metrics::Meter;

use crate::{
    model::Record,
    pipeline::{BudgetWarning, Sink, Step, Submission},
    plumbing::lock,
};

/// With this many waiting, a call records its own metrics.
const MAX_WAITING: usize = 4096;

pub(super) struct Backlog<S: Sink>(Arc<Shared<S>>);

struct Shared<S> {
    recorder: S,
    waiting: Mutex<Vec<Arc<Submission>>>,
    /// The calls that are being recorded. It stays locked meanwhile, so that a collection waits for them.
    recording: Mutex<Vec<Arc<Submission>>>,
}

impl<S: Sink + 'static> Backlog<S> {
    pub(super) fn new(recorder: S, meter: &Meter) -> Self {
        let shared =
            Arc::new(Shared { recorder, waiting: Mutex::default(), recording: Mutex::default() });
        // The SDK runs this before each collection. The gauge never has a value, so it is never exported.
        let for_collection = Arc::downgrade(&shared);
        let gauge = meter.u64_observable_gauge("tracing_llm.collection").with_callback(move |_| {
            if let Some(shared) = for_collection.upgrade() {
                shared.record_all();
            }
        });
        gauge.build();
        Self(shared)
    }
}

impl<S: Sink> Shared<S> {
    fn record_all(&self) {
        let mut recording = lock(&self.recording);
        mem::swap(&mut *recording, &mut *lock(&self.waiting));
        for call in recording.drain(..) {
            self.recorder.counted(&call);
        }
    }
}

impl<S: Sink> Sink for Backlog<S> {
    fn counted(&self, call: &Arc<Submission>) {
        let mut waiting = lock(&self.0.waiting);
        if waiting.len() < MAX_WAITING {
            waiting.push(Arc::clone(call));
        } else {
            drop(waiting);
            self.0.recorder.counted(call);
        }
    }

    fn works_in_background(&self) -> bool {
        true
    }

    fn work_off(&self) -> Option<Duration> {
        self.0.record_all();
        None
    }

    fn chunk_gap(&self, call: &Record, gap: Duration) {
        self.0.recorder.chunk_gap(call, gap);
    }

    fn step_ended(&self, step: &Step<'_>) {
        self.0.recorder.step_ended(step);
    }

    fn budget_warned(&self, warning: &BudgetWarning) {
        self.0.recorder.budget_warned(warning);
    }
}

/// The application's provider may outlive the layer.
impl<S: Sink> Drop for Backlog<S> {
    fn drop(&mut self) {
        self.0.record_all();
    }
}
