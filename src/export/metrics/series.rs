//! The sets of labels in use.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock},
};

use opentelemetry::KeyValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    model::attribute::*,
    model::{Name, OVERFLOW, QuickHash, Record, TAG_PREFIX},
    pipeline::Increase,
};

/// Further sets of labels are folded into one. Each export repeats them all, at up to 10 kB a set.
pub(in crate::export) const MAX_LABEL_SETS: usize = 500;

type Labels = Arc<[KeyValue]>;

pub(super) struct SeriesTable {
    /// By the hash of their values.
    known: RwLock<HashMap<u64, Labels, QuickHash>>,
    overflow: Labels,
    /// The keys of the tags that are labels.
    tags: Vec<Name>,
}

impl SeriesTable {
    pub(super) fn new(tags: Vec<Name>) -> Self {
        let folded = [USAGE_ID, REQUEST_MODEL, RESPONSE_MODEL];
        let overflow = folded.map(|key| KeyValue::new(key, OVERFLOW.to_string())).into();
        Self { known: RwLock::default(), overflow, tags }
    }

    /// The labels of a call: its own, unless there are too many sets already.
    pub(super) fn labels(&self, increase: &Increase, record: &Record) -> Labels {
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
        let existing = |known: &HashMap<u64, Labels, QuickHash>| {
            known.get(&key).or((known.len() >= MAX_LABEL_SETS).then_some(&self.overflow)).cloned()
        };
        if let Some(series) = existing(&self.known.read().unwrap_or_else(PoisonError::into_inner)) {
            return series;
        }
        let mut labels = common_labels(record);
        labels.push(KeyValue::new(USAGE_ID, shared(usage_id)));
        labels.extend(tags().filter_map(|(key, value)| {
            Some(KeyValue::new([TAG_PREFIX, key].concat(), shared(value?)))
        }));
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        existing(&known).unwrap_or_else(|| Arc::clone(known.entry(key).or_insert(labels.into())))
    }
}

/// The labels that the conventions give every call.
pub(super) fn common_labels(record: &Record) -> Vec<KeyValue> {
    let names = names(record).into_iter();
    let names = names.filter_map(|(key, name)| Some(KeyValue::new(key, shared(name.as_ref()?))));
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

/// A label's value that is copied without an allocation.
fn shared(name: &Name) -> Arc<str> {
    name.as_str().into()
}
