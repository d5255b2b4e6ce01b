//! Watches a response that may hold a batch's status or results. It is no call itself, and has no span.

use std::{mem, sync::Arc};

use http::{HeaderMap, StatusCode};

use super::Calls;
use crate::{
    model::{Ending, Record},
    pipeline::{BatchNews, Extent, RunHandle},
    plumbing::catch_panic,
    wire::{self, BatchContent, BatchReader, BatchRoute},
};

/// Results go to the pipeline once this many have been read, so that a long file is never held whole.
const RESULTS_PER_REPORT: usize = 256;

/// One chunk may be a whole file, so it is read in pieces of this size, with reports between them.
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Download {
    calls: Arc<Calls>,
    /// The request's host, time, usage id and tags. It is not recorded as a call.
    request: Record,
    /// The runs that the request was made in.
    runs: Vec<Arc<RunHandle>>,
    route: BatchRoute,
    is_first_page: bool,
    /// Nothing is read unless this is a success.
    status: StatusCode,
    reader: BatchReader,
    has_reported: bool,
}

impl Download {
    pub(super) fn new(
        calls: &Arc<Calls>,
        request: Record,
        runs: Vec<Arc<RunHandle>>,
        route: BatchRoute,
        is_first_page: bool,
    ) -> Box<Self> {
        let reader = BatchReader::new(request.provider.clone());
        Box::new(Self {
            calls: Arc::clone(calls),
            request,
            runs,
            route,
            is_first_page,
            status: StatusCode::OK,
            reader,
            has_reported: false,
        })
    }

    pub(super) fn head(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.status = status;
        self.request.project = wire::project_in(headers);
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE_BYTES) {
            if !self.status.is_success() {
                return;
            }
            self.catching_panics(|this| this.read_piece(piece));
        }
    }

    fn read_piece(&mut self, piece: &[u8]) {
        self.reader.feed(piece);
        if self.reader.found.results.len() < RESULTS_PER_REPORT || self.reader.holds_results_back()
        {
            return;
        }
        let can_be_whole =
            self.route.content != BatchContent::Object && !self.reader.is_in_document();
        self.report(if can_be_whole { Extent::Short } else { Extent::Unknown });
    }

    pub(super) fn end(mut self: Box<Self>, ending: Ending) {
        if self.status.is_success() {
            self.catching_panics(|this| {
                this.reader.finish();
                this.report(this.extent(ending));
            });
        }
    }

    /// How much of the batch's results the response held, now that it has ended.
    fn extent(&self, ending: Ending) -> Extent {
        let found = &self.reader.found;
        let content = self.route.content;
        let is_whole = ending == Ending::Complete
            && found.unreadable == 0
            && self.status != StatusCode::PARTIAL_CONTENT;
        if !is_whole {
            let has_unreadable_results = content == BatchContent::Results && found.unreadable > 0;
            let has_results = found.outcomes > 0 || has_unreadable_results;
            return if has_results { Extent::Short } else { Extent::Unknown };
        }
        match (content, found.has_more_pages) {
            (BatchContent::Status, Some(false)) | (BatchContent::Results, None) => Extent::All,
            (BatchContent::AnyFile, None) if found.statuses.is_empty() => Extent::All,
            (BatchContent::Results, Some(has_more)) => {
                Extent::Piece { is_first_page: self.is_first_page, is_last_page: !has_more }
            }
            // One of a job's files in cloud storage, which does not say how many others there are.
            (BatchContent::Object, _) => {
                Extent::Piece { is_first_page: false, is_last_page: false }
            }
            _ => Extent::Unknown,
        }
    }

    /// Hands the pipeline what has been read since the last report.
    fn report(&mut self, extent: Extent) {
        let found = &mut self.reader.found;
        // Most files that are downloaded have nothing to do with a batch.
        let may_be_of_a_batch = found.is_of_a_batch
            || (extent != Extent::Unknown && self.route.content != BatchContent::Object);
        if !may_be_of_a_batch {
            return;
        }
        let mut place = self.route.place.clone();
        if place.is_none() && found.outcomes > 0 {
            // The URL names no batch, so the results are of the one whose status came with them.
            place = found.statuses.first().and_then(|status| status.id.clone());
        }
        let is_first = !self.has_reported;
        self.has_reported = true;
        self.calls.tree.pipeline.take_batch_news(BatchNews {
            request: self.request.clone(),
            runs: self.runs.clone(),
            place,
            is_first,
            statuses: mem::take(&mut found.statuses),
            results: mem::take(&mut found.results),
            failures: found.failures,
            extent,
        });
    }

    /// Keeps a panic of ours from the application. The loss is counted, and an error status stops any
    /// further reading.
    fn catching_panics(&mut self, work: impl FnOnce(&mut Self)) {
        if catch_panic(|| work(self)).is_none() {
            self.status = StatusCode::INTERNAL_SERVER_ERROR;
            self.calls.tree.pipeline.lose_call();
        }
    }
}
