//! The sets of labels in use.

use std::{collections::HashMap, hash::BuildHasher, sync::Arc};

use opentelemetry::KeyValue;

use crate::{
    model::attribute::*,
    model::{Name, OVERFLOW, QuickHash, Record, TAG_PREFIX},
    pipeline::Increase,
};

/// Further sets of labels are folded into one. Each export repeats them all, at up to 10 kB a set.
pub(in crate::export) const MAX_LABEL_SETS: usize = 500;

/// The place of a set of labels in the [`SeriesTable`].
pub(super) type SeriesNumber = u32;

/// The set that all past [`MAX_LABEL_SETS`] are folded into.
const OVERFLOW_SERIES: SeriesNumber = 0;

pub(super) struct SeriesTable {
    sets: Vec<Vec<KeyValue>>,
    /// By the hash of a set's values.
    numbers: HashMap<u64, SeriesNumber, QuickHash>,
    /// The keys of the tags that are labels.
    tags: Vec<Name>,
}

impl SeriesTable {
    pub(super) fn new(tags: Vec<Name>) -> Self {
        let folded = [USAGE_ID, REQUEST_MODEL, RESPONSE_MODEL];
        let overflow = folded.map(|key| KeyValue::new(key, OVERFLOW.to_string())).into();
        Self { sets: vec![overflow], numbers: HashMap::default(), tags }
    }

    /// The number of a call's set of labels, or that of the overflow if there are too many sets already.
    pub(super) fn number_of(&mut self, increase: &Increase, record: &Record) -> SeriesNumber {
        let hasher = QuickHash::default();
        let values = names(record).map(|(_, name)| name);
        let mut hash = hasher.hash_one((&increase.usage_id, values, record.server_port));
        for key in &self.tags {
            hash = hasher.hash_one((hash, increase.tags.get(key)));
        }
        if let Some(number) = self.numbers.get(&hash) {
            return *number;
        }
        if self.numbers.len() >= MAX_LABEL_SETS {
            return OVERFLOW_SERIES;
        }

        let mut labels = common_labels(record);
        labels.push(KeyValue::new(USAGE_ID, shared(&increase.usage_id)));
        for key in &self.tags {
            if let Some(value) = increase.tags.get(key) {
                labels.push(KeyValue::new([TAG_PREFIX, key].concat(), shared(value)));
            }
        }
        let number = self.sets.len() as SeriesNumber;
        self.sets.push(labels);
        self.numbers.insert(hash, number);
        number
    }

    pub(super) fn labels(&self, number: SeriesNumber) -> &[KeyValue] {
        &self.sets[number as usize]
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
