//! Records the results of a batch under the names that created it, and settles its marker.
//!
//! Another process may have created it. Asking the store, or a ledger that is far from read, takes
//! time that the download must not wait for, so its results then go by way of our own thread.

mod memory;

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use memory::Memory;

use super::{Callbacks, Pipeline, RunHandle, Submission};
use crate::{
    model::{AlikeRequests, BatchResult, BatchSize, BatchStatus, Name, Record, Sighting},
    plumbing::{block_on, lock},
};

/// How many results may wait for our thread. Further ones are recorded by what is known so far.
const MAX_WAITING: usize = 32_768;

#[derive(Default)]
pub(super) struct Batches {
    memory: Mutex<Memory>,
    waiting: AtomicUsize,
    /// Shutdown has begun, so nothing more is left to our thread.
    pub(super) is_closed: AtomicBool,
}

/// Some of what one request has fetched.
pub(crate) struct BatchNews {
    /// A marker of the request: its host, its time and its names.
    pub(crate) request: Record,
    pub(crate) runs: Vec<Arc<RunHandle>>,
    /// The id of the batch, or of the file or folder, that the URL names.
    pub(crate) place: Option<Name>,
    /// Whether the request had no earlier news.
    pub(crate) is_first: bool,
    pub(crate) statuses: Vec<BatchStatus>,
    pub(crate) results: Vec<BatchResult>,
    /// The requests that failed, of all that the download has had so far.
    pub(crate) failures: u64,
    pub(crate) extent: Extent,
}

/// How much of a batch's results a request has fetched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// It only asked how the batch is doing, or its end will tell.
    Unknown,
    /// Some are missing: the download is still going on, broke off or could not be read.
    Short,
    /// One of several pages or files.
    Piece {
        is_first_page: bool,
        is_last_page: bool,
    },
    All,
}

impl BatchNews {
    /// The batches and files whose creation is to be looked for.
    fn places(&self) -> impl Iterator<Item = &Name> {
        let named = self.statuses.iter().filter_map(|status| status.id.as_ref());
        named.chain(self.place.iter().filter(|_| self.is_first))
    }
}

impl Batches {
    /// Takes the marker of a batch that this process has created.
    pub(super) fn remember(&self, marker: &Record) {
        if let Some(place) = &marker.response_id {
            let mut created = Record::batch(None, marker.time);
            created.adopt_batch(marker);
            lock(&self.memory).learn(place, created);
        }
    }
}

impl Pipeline {
    #[cfg(feature = "_adapter")]
    pub(crate) fn has_budgets(&self) -> bool {
        !self.rules.is_empty()
    }

    pub(crate) fn remember_upload(&self, file: Name, requests: Arc<[AlikeRequests]>) {
        lock(&self.batches.memory).remember_upload(file, requests);
    }

    pub(crate) fn requests_in(&self, file: &Name) -> Option<Arc<[AlikeRequests]>> {
        lock(&self.batches.memory).requests_in(file)
    }

    /// It runs sinks and callbacks, so no lock may be held.
    pub(crate) fn take_batch_news(&self, news: BatchNews) {
        let Batches { memory, waiting, is_closed } = &self.batches;
        let process = self.process();
        let is_known = news.places().all(|place| lock(memory).knows_origin_of(place));
        // Once some news waits, all does, so that it keeps its order.
        let must_wait = waiting.load(SeqCst) > 0 || !(is_known || process.backend.is_quick());
        let size = news.results.len() + 1;
        if must_wait && !is_closed.load(SeqCst) && waiting.load(SeqCst) + size <= MAX_WAITING {
            waiting.fetch_add(size, SeqCst);
            let pipeline = Weak::clone(&self.this);
            return process.background.add_long(move |_| {
                if let Some(pipeline) = pipeline.upgrade() {
                    pipeline.find_origins(&news);
                    pipeline.record_batch_news(news);
                    pipeline.batches.waiting.fetch_sub(size, SeqCst);
                }
            });
        }
        if !must_wait {
            self.find_origins(&news);
        }
        self.record_batch_news(news);
    }

    fn find_origins(&self, news: &BatchNews) {
        let memory = &self.batches.memory;
        for place in news.places().filter(|place| !lock(memory).knows_origin_of(place)) {
            let probe = Record::batch(Some(lock(memory).key_of(place)), news.request.time);
            if let Some(marker) = block_on(self.process().backend.marker_like(probe)) {
                lock(memory).learn(place, marker);
            }
        }
    }

    /// If results come faster than our background threads can check and export them, this thread helps,
    /// so that their queues do not overflow.
    fn keep_up_with_exports(&self) {
        let process = self.process();
        if process.backend.is_congested() {
            block_on(process.backend.catch_up());
            while process.backend.is_congested() && process.background.run_one() {}
        }
    }

    fn record_batch_news(&self, news: BatchNews) {
        let BatchNews { request, runs, place, statuses, mut results, failures, extent, .. } = news;
        let mut memory = lock(&self.batches.memory);
        let mut markers = Vec::new();
        for status in statuses {
            if let Some(id) = status.id.clone().or(place.clone()) {
                markers.extend(take_status(&mut memory, &request, &id, status));
            }
        }
        let mut batch = request;
        if let Some(place) = &place {
            let has_results = !results.is_empty();
            memory.keep_new(place, &mut results);
            memory.at(place).see_failures(failures);
            batch = marker_of(&mut memory, &batch, place);
            markers.extend(self.conclude_batch(&mut memory, &batch, place, extent, has_results));
        }
        drop(memory);

        // A gap goes before the results, and is closed after them.
        let (settled, pending): (Vec<_>, Vec<_>) =
            markers.into_iter().partition(|it| it.cost_usd.is_some());
        let results = results.into_iter().map(|result| result.into_sighting(&batch));
        let sightings = pending
            .into_iter()
            .map(Sighting::untimed)
            .chain(results)
            .chain(settled.into_iter().map(Sighting::untimed));
        let at_work = self.ongoing.begin();
        let mut due = Callbacks::default();
        for mut sighting in sightings.map(Box::new) {
            let id = self.next_id();
            sighting.record.id = id.name();
            sighting.record.scope_to_job(place.as_deref());
            self.submit(Submission::new(sighting, id.number, &runs, None), &mut due);
            self.keep_up_with_exports();
        }
        drop(at_work);
        due.run();
    }

    /// The marker that a download calls for, if any.
    fn conclude_batch(
        &self,
        memory: &mut Memory,
        marker: &Record,
        place: &Name,
        extent: Extent,
        has_results: bool,
    ) -> Option<Record> {
        let key = memory.key_of(place);
        let batch = memory.at(place);
        let is_whole = match extent {
            _ if batch.is_settled => return None,
            Extent::Unknown => false,
            Extent::Short => return batch.created.is_none().then(|| marker.marker(&key, false)),
            Extent::Piece { is_first_page, is_last_page } => {
                batch.has_first_page |= is_first_page;
                batch.has_every_piece(is_last_page)
            }
            // A file of errors, or a part that was saved and served again, is a whole download too.
            Extent::All => batch.has_enough(BatchSize::of_marker(marker)),
        };
        // Another machine's ledger may have the creation.
        let may_have_a_gap = batch.created.is_some() || (has_results && self.keeps_lines);
        batch.is_settled = is_whole;
        (is_whole && may_have_a_gap).then(|| marker.marker(&key, true))
    }
}

/// Gives the markers that say where the batch's results are, or that it has none.
fn take_status(
    memory: &mut Memory,
    request: &Record,
    id: &Name,
    status: BatchStatus,
) -> Vec<Record> {
    let file = status.output.clone().filter(|file| memory.link(file, id));
    let was_downloaded = file.as_ref().is_some_and(|file| memory.was_downloaded(file));
    let batch = memory.at(id);
    let is_settled = !batch.is_settled && (status.came_to_nothing() || was_downloaded);
    batch.is_settled |= is_settled;
    batch.status = Some(status);
    if batch.created.is_none() {
        return Vec::new();
    }
    let marker = marker_of(memory, request, id);
    file.iter().chain(is_settled.then_some(id)).map(|key| marker.marker(key, true)).collect()
}

/// The request's marker, with all that is known of its batch.
fn marker_of(memory: &mut Memory, request: &Record, place: &Name) -> Record {
    let mut marker = request.clone();
    let batch = memory.at(place);
    if let Some(created) = &batch.created {
        marker.adopt_batch(created);
    }
    if let Some(status) = &batch.status {
        BatchSize::of_marker(&marker).or(status.size()).write_to(&mut marker);
        marker.time = status.ran_at.unwrap_or(marker.time);
        marker.batch_id = marker.batch_id.or(status.id.clone());
        marker.request_model = marker.request_model.or(status.model.clone());
    }
    marker
}
