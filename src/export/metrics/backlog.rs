//! Keeps the recording of metrics off the application's threads. The SDK hashes every label of every
//! measurement, which takes about as long as the rest of a call.
//!
//! A call only adds its measurements to a list. The background thread records them a moment later, and so does
//! a collection that comes first, so no export lacks a call that has ended.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex},
};

use opentelemetry::metrics::Meter;

use super::{
    measure::{Measurement, Measurer, Stream},
    recorder::Instruments,
    series::SeriesTable,
};
use crate::{
    export::Backend,
    model::{Name, QuickHash},
    pipeline::Submission,
    plumbing::lock,
};

/// With this many measurements waiting, a call records its own. That is about 4,000 calls.
const MAX_WAITING: usize = 49_152;

pub(super) struct Backlog {
    instruments: Arc<Instruments>,
    backend: Backend,
    waiting: Mutex<Waiting>,
    /// The measurements that are being recorded. It stays locked meanwhile, so that a collection waits for them.
    recording: Mutex<Vec<Measurement>>,
}

struct Waiting {
    series: SeriesTable,
    measurements: Vec<Measurement>,
}

impl Backlog {
    /// `tags` are the keys of the tags that are labels.
    pub(super) fn new(
        meter: &Meter,
        instruments: Arc<Instruments>,
        backend: Backend,
        tags: Vec<Name>,
    ) -> Arc<Self> {
        let waiting = Waiting { series: SeriesTable::new(tags), measurements: Vec::new() };
        let backlog = Arc::new(Self {
            instruments,
            backend,
            waiting: Mutex::new(waiting),
            recording: Mutex::default(),
        });
        // The SDK runs this before each collection. The gauge never has a value, so it is never exported.
        let for_collection = Arc::downgrade(&backlog);
        let gauge = meter.u64_observable_gauge("tracing_llm.collection").with_callback(move |_| {
            if let Some(backlog) = for_collection.upgrade() {
                backlog.record_all();
            }
        });
        gauge.build();
        backlog
    }

    pub(super) fn add(&self, call: &Submission) {
        let mut waiting = lock(&self.waiting);
        let Waiting { series, measurements } = &mut *waiting;
        let earlier = measurements.len();
        for (record, increase) in call.increases() {
            let series = series.number_of(increase, record);
            let measurer =
                Measurer { record, increase, series, backend: self.backend, measurements };
            measurer.measure(&call.sighting.timing);
        }
        if earlier >= MAX_WAITING {
            let mut own = measurements.split_off(earlier);
            drop(waiting);
            self.record(&mut own);
        }
    }

    pub(super) fn record_all(&self) {
        let mut recording = lock(&self.recording);
        mem::swap(&mut *recording, &mut lock(&self.waiting).measurements);
        self.record(&mut recording);
    }

    /// Takes them stream by stream, so that each stream's labels are made once, and a counter is added to once.
    fn record(&self, measurements: &mut Vec<Measurement>) {
        let mut by_stream = HashMap::<Stream, Vec<f64>, QuickHash>::default();
        for Measurement { stream, value } in measurements.drain(..) {
            by_stream.entry(stream).or_default().push(value);
        }
        for (stream, values) in by_stream {
            let mut labels = lock(&self.waiting).series.labels(stream.series).to_vec();
            stream.add_own_labels(&mut labels);
            self.instruments.add_all(stream.metric, &values, &labels);
        }
    }
}

/// The application's provider may outlive the layer.
impl Drop for Backlog {
    fn drop(&mut self) {
        self.record_all();
    }
}
