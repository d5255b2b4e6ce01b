//! The sets of labels in use, each with its instruments bound to it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use opentelemetry::{
    KeyValue,
    metrics::{BoundCounter, BoundHistogram},
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ByModality;
use crate::{
    model::attribute::*,
    model::{ByCount, Code, CostSource, Keyed, Name, OVERFLOW, Record, TAG_PREFIX},
    pipeline::Increase,
};

/// Further sets of labels are folded into one. Each export repeats them all, at up to 7 kB for a
/// usual set, and gRPC receivers take 4 MiB by default.
pub(in crate::export) const MAX_LABEL_SETS: usize = 500;

/// An instrument is bound when it is first used with these labels.
#[derive(Default)]
pub(super) struct Series {
    pub(super) labels: Vec<KeyValue>,
    pub(super) tokens: ByCount<ByModality<OnceLock<BoundCounter<u64>>>>,
    pub(super) input_size: OnceLock<BoundHistogram<u64>>,
    pub(super) output_size: OnceLock<BoundHistogram<u64>>,
    pub(super) embeddings_size: OnceLock<BoundHistogram<u64>>,
    pub(super) inference_duration: OnceLock<BoundHistogram<f64>>,
    pub(super) embeddings_duration: OnceLock<BoundHistogram<f64>>,
    pub(super) fetch_duration: OnceLock<BoundHistogram<f64>>,
    pub(super) first_chunk: OnceLock<BoundHistogram<f64>>,
    /// Measured and `ok`.
    pub(super) good_calls: OnceLock<BoundCounter<u64>>,
    pub(super) cost: Keyed<CostSource, OnceLock<BoundCounter<f64>>, { CostSource::ALL.len() }>,
}

impl Series {
    pub(super) fn labels_with(&self, more: impl IntoIterator<Item = KeyValue>) -> Vec<KeyValue> {
        self.labels.iter().cloned().chain(more).collect()
    }
}

pub(super) struct SeriesTable {
    /// By the hash of their labels.
    known: RwLock<HashMap<u64, Arc<Series>>>,
    overflow: Arc<Series>,
    /// The keys of the tags that are labels.
    tags: Vec<Name>,
}

impl SeriesTable {
    pub(super) fn new(tags: Vec<Name>) -> Self {
        let folded = [USAGE_ID, REQUEST_MODEL, RESPONSE_MODEL];
        let labels = folded.map(|key| KeyValue::new(key, OVERFLOW.to_string())).into();
        Self {
            known: RwLock::default(),
            tags,
            overflow: Arc::new(Series { labels, ..Series::default() }),
        }
    }

    pub(super) fn get(&self, increase: &Increase, record: &Record) -> Arc<Series> {
        let usage_id = &increase.usage_id;
        // The hash of each name is seeded with that of the names before.
        let port = record.server_port.map_or(0, u64::from);
        let key = names(record).iter().fold(
            xxh3_64_with_seed(usage_id.as_bytes(), port),
            |seed, (_, name)| {
                xxh3_64_with_seed(name.as_deref().unwrap_or_default().as_bytes(), seed)
            },
        );
        let tags = || self.tags.iter().map(|key| (key, increase.tags.get(key)));
        let key = tags().fold(key, |seed, (_, value)| {
            xxh3_64_with_seed(value.map(Name::as_str).unwrap_or_default().as_bytes(), seed)
        });
        let existing = |known: &HashMap<u64, Arc<Series>>| {
            known.get(&key).or((known.len() >= MAX_LABEL_SETS).then_some(&self.overflow)).cloned()
        };
        if let Some(series) = existing(&self.known.read().unwrap_or_else(PoisonError::into_inner)) {
            return series;
        }
        let mut labels = common_labels(record);
        labels.push(KeyValue::new(USAGE_ID, usage_id.to_string()));
        labels.extend(tags().filter_map(|(key, value)| {
            Some(KeyValue::new([TAG_PREFIX, key].concat(), value?.to_string()))
        }));
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        existing(&known).unwrap_or_else(|| {
            Arc::clone(known.entry(key).or_insert(Arc::new(Series { labels, ..Series::default() })))
        })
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
