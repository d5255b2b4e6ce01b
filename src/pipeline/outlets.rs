//! Where a call goes once it has been counted: to the sinks, and to its span.

use std::{iter, sync::Arc, time::Duration};

use super::{
    Loss, Monitor, Sink, Submission, background::Background, priced::PricedCall, verdict::Verdict,
};
use crate::{account::Increase, model::Sighting, plumbing::catch_panic};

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

    pub(super) fn has_record_hook(&self) -> bool {
        self.sinks.iter().any(|sink| sink.keeps_records())
    }

    /// Has the sinks do what they put off. Returns how soon to do so again.
    pub(super) fn work_off(&self) -> Option<Duration> {
        self.sinks.iter().filter_map(|sink| catch_panic(|| sink.work_off())?).min()
    }

    /// Shows the sinks what a call added, and releases its span.
    pub(super) fn deliver(&self, mut call: PricedCall, background: &Arc<Background>) {
        let Sighting { record, timing, .. } = &*call.submission.sighting;
        let timings = iter::once(record.duration_ms.map(|_| timing)).chain(iter::repeat(None));
        for ((record, increase), timing) in call.records().zip(&call.increases).zip(timings) {
            self.each_sink(|sink| sink.counted(record, increase, timing));
        }
        if self.sinks.iter().any(|sink| sink.works_in_background()) {
            background.tick_soon();
        }
        call.widen_range_for_span();
        self.conclude(call.submission, call.increases.into_iter().reduce(Increase::add));
    }

    /// For a call that cannot be told from a duplicate. Its span leaves with no usage.
    pub(super) fn drop_from_export(&self, call: PricedCall) {
        self.monitor.lose(Loss::MetricExport, 1);
        self.conclude(call.submission, None);
    }

    /// Releases a sighting's span. `increase` is `None` if it was no call of its own.
    pub(crate) fn conclude(&self, submission: Submission, increase: Option<Increase>) {
        let Submission { sighting, verdict: Some(pending), .. } = submission else { return };
        pending.give(Verdict { sighting, increase }, &self.monitor);
    }
}
