//! Watches a response that may hold a batch's status or results. It is no call itself, and has no span.

use std::{mem, sync::Arc};

use http::{HeaderMap, StatusCode};

use super::Calls;
use crate::{
    model::{Ending, Record},
    pipeline::{BatchNews, Extent, RunHandle},
    plumbing::catch_panic,
    wire::{self, BatchReader, BatchRoute, Holds},
};

/// Lines are recorded so many at a time.
const LINES_AT_ONCE: usize = 256;

pub(super) struct Download {
    calls: Arc<Calls>,
    request: Record,
    runs: Vec<Arc<RunHandle>>,
    route: BatchRoute,
    is_first_page: bool,
    status: StatusCode,
    reader: BatchReader,
    has_reported: bool,
}

impl Download {
    /// `request` is a marker with the request's host and names.
    pub(super) fn new(
        calls: &Arc<Calls>,
        (request, runs): (Record, Vec<Arc<RunHandle>>),
        route: BatchRoute,
        is_first_page: bool,
    ) -> Box<Self> {
        let (calls, reader) = (Arc::clone(calls), BatchReader::new(request.provider.clone()));
        Box::new(Self {
            calls,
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
        // One chunk may be a whole file.
        for piece in bytes.chunks(64 << 10) {
            if !self.status.is_success() {
                return;
            }
            self.guarded(|this| {
                this.reader.feed(piece);
                let reader = &this.reader;
                if reader.found.results.len() >= LINES_AT_ONCE && !reader.holds_results_back() {
                    let can_be_whole =
                        this.route.holds != Holds::Object && !reader.is_in_document();
                    this.report(if can_be_whole { Extent::Short } else { Extent::Unknown });
                }
            });
        }
    }

    pub(super) fn end(mut self: Box<Self>, ending: Ending) {
        if self.status.is_success() {
            self.guarded(|this| {
                this.reader.finish();
                this.report(this.extent(ending));
            });
        }
    }

    fn extent(&self, ending: Ending) -> Extent {
        let found = &self.reader.found;
        let holds = self.route.holds;
        let is_first_page = self.is_first_page;
        let is_whole = ending == Ending::Complete
            && found.unreadable == 0
            && self.status != StatusCode::PARTIAL_CONTENT;
        let has_results =
            found.outcomes > 0 || (holds == Holds::Results && !is_whole && found.unreadable > 0);
        match (holds, found.has_more_pages) {
            _ if !is_whole => {
                if has_results {
                    Extent::Short
                } else {
                    Extent::Unknown
                }
            }
            (Holds::Status, Some(false)) | (Holds::Results, None) => Extent::All,
            (Holds::AnyFile, None) if found.statuses.is_empty() => Extent::All,
            (Holds::Results, Some(has_more)) => {
                Extent::Piece { is_first_page, is_last_page: !has_more }
            }
            (Holds::Object, _) => Extent::Piece { is_first_page: false, is_last_page: false },
            _ => Extent::Unknown,
        }
    }

    fn report(&mut self, extent: Extent) {
        let found = &mut self.reader.found;
        // Most files that are downloaded have nothing to do with a batch.
        if found.is_of_a_batch || (extent != Extent::Unknown && self.route.holds != Holds::Object) {
            self.calls.tree.pipeline.take_batch_news(BatchNews {
                request: self.request.clone(),
                runs: self.runs.clone(),
                place: self
                    .route
                    .place
                    .clone()
                    .or_else(|| found.statuses.first().filter(|_| found.outcomes > 0)?.id.clone()),
                is_first: !mem::replace(&mut self.has_reported, true),
                statuses: mem::take(&mut found.statuses),
                results: mem::take(&mut found.results),
                failures: found.failures,
                extent,
            });
        }
    }

    /// A fault of ours must not reach the application.
    fn guarded(&mut self, work: impl FnOnce(&mut Self)) {
        if catch_panic(|| work(self)).is_none() {
            self.status = StatusCode::INTERNAL_SERVER_ERROR;
            self.calls.tree.pipeline.lose_call();
        }
    }
}
