//! The sets of labels in use, each with its instruments bound to it.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use opentelemetry::{
    KeyValue,
    metrics::{BoundCounter, BoundHistogram},
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    attribute::*,
    record::{Name, Record},
    totals::OVERFLOW,
};

/// Further sets of labels are folded into one. Each export repeats them all, at up to 7 kB for a
/// usual set, and gRPC receivers take 4 MiB by default.
pub(in crate::export) const MAX_LABEL_SETS: usize = 500;

/// Twice the sets, so that a search ends soon.
const SLOTS: usize = 1024;

/// An instrument is bound when it is first used with these labels.
#[derive(Default)]
pub(super) struct Series {
    key: u64,
    pub(super) labels: Vec<KeyValue>,
    /// By count, then by modality.
    pub(super) tokens: [[OnceLock<BoundCounter<u64>>; 4]; 5],
    /// Inference input, inference output, embeddings input.
    pub(super) sizes: [OnceLock<BoundHistogram<u64>>; 3],
    /// Inference, embeddings, fetch, first chunk.
    pub(super) durations: [OnceLock<BoundHistogram<f64>>; 4],
    /// Measured and `ok`.
    pub(super) good_calls: OnceLock<BoundCounter<u64>>,
    /// By source.
    pub(super) cost: [OnceLock<BoundCounter<f64>>; 3],
}

impl Series {
    pub(super) fn labels_with(&self, more: impl IntoIterator<Item = KeyValue>) -> Vec<KeyValue> {
        self.labels.iter().cloned().chain(more).collect()
    }
}

/// A hash table that only grows, so that finding a series takes no lock.
pub(super) struct SeriesTable {
    slots: Box<[OnceLock<Box<Series>>]>,
    len: AtomicUsize,
    overflow: Series,
}

impl SeriesTable {
    pub(super) fn new() -> Self {
        let folded = [USAGE_ID, REQUEST_MODEL, RESPONSE_MODEL];
        let labels = folded.map(|key| KeyValue::new(key, OVERFLOW.to_string())).into();
        Self {
            slots: (0..SLOTS).map(|_| OnceLock::new()).collect(),
            len: 0.into(),
            overflow: Series { labels, ..Series::default() },
        }
    }

    pub(super) fn get(&self, usage_id: &Name, record: &Record) -> &Series {
        // The hash of each name is seeded with that of the names before.
        let port = record.server_port.map_or(0, u64::from);
        let key = names(record).iter().fold(
            xxh3_64_with_seed(usage_id.as_bytes(), port),
            |seed, (_, name)| {
                xxh3_64_with_seed(name.as_deref().unwrap_or_default().as_bytes(), seed)
            },
        );
        let new = || {
            self.len.fetch_add(1, Relaxed);
            let mut labels = common_labels(record);
            labels.push(KeyValue::new(USAGE_ID, usage_id.to_string()));
            Box::new(Series { key, labels, ..Series::default() })
        };
        let slots = (0..SLOTS).map(|step| &self.slots[(key as usize).wrapping_add(step) % SLOTS]);
        let has_room = || self.len.load(Relaxed) < MAX_LABEL_SETS;
        let mut probed = slots
            .map_while(|slot| slot.get().or_else(|| has_room().then(|| slot.get_or_init(new))));
        probed.find(|series| series.key == key).map_or(&self.overflow, |series| series)
    }
}

/// The labels that the conventions give every call.
pub(super) fn common_labels(record: &Record) -> Vec<KeyValue> {
    let names = names(record).into_iter();
    let names =
        names.filter_map(|(key, name)| Some(KeyValue::new(key, name.as_ref()?.to_string())));
    names
        .chain(record.server_port.map(|port| KeyValue::new(SERVER_PORT, i64::from(port))))
        .collect()
}

fn names(record: &Record) -> [(&'static str, &Option<Name>); 5] {
    [
        (OPERATION, &record.operation),
        (PROVIDER, &record.provider),
        (REQUEST_MODEL, &record.request_model),
        (RESPONSE_MODEL, &record.response_model),
        (SERVER_ADDRESS, &record.server_address),
    ]
}
