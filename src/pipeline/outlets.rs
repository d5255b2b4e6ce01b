//! Where a call goes once it has been counted: to the sinks, and to its span.

use std::{sync::Arc, time::Duration};

use super::{Loss, Monitor, Sink, Submission, background::Background};
use crate::{model::Record, plumbing::catch_panic};

/// All of it runs the application's code, so no lock may be held.
pub(crate) struct Outlets {
    pub(super) sinks: Vec<Box<dyn Sink>>,
    pub(super) monitor: Arc<Monitor>,
}

impl Outlets {
    /// A sink that panics affects neither the call nor the other sinks.
    pub(crate) fn each_sink(&self, show: impl Fn(&dyn Sink)) {
        for sink in &self.sinks {
            catch_panic(|| show(&**sink));
        }
    }

    pub(super) fn show_records<'a>(&self, records: impl IntoIterator<Item = &'a Record>) {
        for record in records {
            self.each_sink(|sink| sink.sighted(record));
        }
    }

    /// Has the sinks do what they put off. Returns how soon to do so again.
    pub(super) fn do_deferred_work(&self) -> Option<Duration> {
        self.sinks.iter().filter_map(|sink| catch_panic(|| sink.do_deferred_work())?).min()
    }

    /// Shows the sinks what a call added, and releases its span.
    pub(super) fn deliver(&self, mut call: Submission, background: &Arc<Background>) {
        self.each_sink(|sink| sink.counted(&call));
        if self.sinks.iter().any(|sink| sink.defers_work()) {
            background.tick_soon();
        }
        if let Some(verdict) = call.verdict.take() {
            verdict.give(call, &self.monitor);
        }
    }

    /// For a call that cannot be told from a duplicate. Its span leaves with no usage.
    pub(super) fn drop_from_export(&self, call: Submission) {
        self.monitor.lose(Loss::MetricExport, 1);
        self.dismiss(call);
    }

    /// Releases the span of a sighting that is no call of its own.
    pub(crate) fn dismiss(&self, mut submission: Submission) {
        if let Some(verdict) = submission.verdict.take() {
            submission.increases.clear();
            verdict.give(submission, &self.monitor);
        }
    }
}
