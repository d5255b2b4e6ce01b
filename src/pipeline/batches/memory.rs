//! What this process knows of the batches that it has created, polled or downloaded.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{AlikeRequests, BatchResult, BatchSize, BatchStatus, Name, Record};

/// Past either limit, the oldest batches are forgotten. A ledger or a store still has them.
const MAX_BATCHES: usize = 4096;
const MAX_RESULTS: usize = 1 << 20;

/// A batch is made of its file soon after the upload.
const MAX_UPLOADS: usize = 256;

#[derive(Default)]
pub(super) struct Memory {
    /// By the batch's id, or where that is not known, by its file's.
    batches: HashMap<Name, Batch>,
    oldest_first: VecDeque<Name>,
    /// The batch of each file.
    files: HashMap<Name, Name>,
    results: usize,
    /// The requests in each file that was uploaded, the oldest first.
    uploads: VecDeque<(Name, Arc<[AlikeRequests]>)>,
}

#[derive(Default)]
pub(super) struct Batch {
    /// Its earliest marker.
    pub(super) created: Option<Record>,
    /// The latest word from the provider.
    pub(super) status: Option<BatchStatus>,
    pub(super) has_first_page: bool,
    pub(super) is_settled: bool,
    /// The results that were recorded, by their hashes.
    results: HashSet<u64>,
    /// The most failed requests in any one download.
    failures: u64,
}

impl Memory {
    pub(super) fn remember_upload(&mut self, file: Name, requests: Arc<[AlikeRequests]>) {
        if self.uploads.len() == MAX_UPLOADS {
            self.uploads.pop_front();
        }
        self.uploads.push_back((file, requests));
    }

    pub(super) fn requests_in(&self, file: &Name) -> Option<Arc<[AlikeRequests]>> {
        let (_, requests) = self.uploads.iter().rfind(|(uploaded, _)| uploaded == file)?;
        Some(Arc::clone(requests))
    }

    /// The key of the batch that has this id, or this file.
    pub(super) fn key_of(&self, place: &Name) -> Name {
        self.files.get(place).unwrap_or(place).clone()
    }

    pub(super) fn knows_origin_of(&self, place: &Name) -> bool {
        self.batches.get(&self.key_of(place)).is_some_and(|batch| batch.created.is_some())
    }

    /// Whether all of this file was recorded before its batch was known.
    pub(super) fn was_downloaded(&self, file: &Name) -> bool {
        self.batches.get(file).is_some_and(|batch| batch.is_settled)
    }

    pub(super) fn at(&mut self, place: &Name) -> &mut Batch {
        let key = self.key_of(place);
        if !self.batches.contains_key(&key) {
            self.make_room();
            self.oldest_first.push_back(key.clone());
        }
        self.batches.entry(key).or_default()
    }

    pub(super) fn learn(&mut self, place: &Name, marker: Record) {
        if let Some(batch) = &marker.batch_id {
            self.link(place, batch);
        }
        self.at(place).created.get_or_insert(marker);
    }

    /// Notes that `file` has the results of `batch`. Says whether the file had no batch before.
    pub(super) fn link(&mut self, file: &Name, batch: &Name) -> bool {
        file != batch && self.files.insert(file.clone(), batch.clone()).is_none()
    }

    /// Keeps the results that this process has not recorded before.
    pub(super) fn keep_new(&mut self, place: &Name, results: &mut Vec<BatchResult>) {
        let has_room = self.results < MAX_RESULTS;
        let seen = &mut self.at(place).results;
        let before = seen.len();
        results.retain(|result| {
            let hash = xxh3_64(
                result.sighting.record.response_id.as_deref().unwrap_or_default().as_bytes(),
            );
            if has_room { seen.insert(hash) } else { !seen.contains(&hash) }
        });
        let added = seen.len() - before;
        self.results += added;
    }

    fn make_room(&mut self) {
        while (self.batches.len() >= MAX_BATCHES || self.results >= MAX_RESULTS / 2)
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.results -= self.batches.remove(&oldest).map_or(0, |batch| batch.results.len());
            self.files.retain(|_, batch| *batch != oldest);
        }
    }
}

impl Batch {
    pub(super) fn see_failures(&mut self, failures: u64) {
        self.failures = self.failures.max(failures);
    }

    pub(super) fn has_enough(&self, size: BatchSize) -> bool {
        size.is_reached_by(self.results.len() as u64, self.failures)
    }

    /// Whether the pieces so far make up all results. `is_last_page` is about the latest.
    pub(super) fn has_every_piece(&self, is_last_page: bool) -> bool {
        match &self.status {
            Some(BatchStatus { is_over: false, .. }) => false,
            Some(BatchStatus { successes: Some(count), .. }) => self.results.len() as u64 >= *count,
            _ => self.has_first_page && is_last_page,
        }
    }
}
