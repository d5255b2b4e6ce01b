//! Our own losses and warnings.

use std::{
    hash::Hash,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use serde::Serialize;

use super::warnings::{Topic, Warnings};
use crate::{
    model::{Code, Keyed},
    plumbing::catch_panic,
};

/// What this process has delivered, lost and warned of so far.
///
/// Spans and metric exports are counted only where this crate exports them itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Spans that the endpoint took.
    pub exported_spans: u64,
    /// Spans that were refused, could not be sent, found the queue full, or ended too late for shutdown.
    pub lost_spans: u64,
    /// Metric exports that the endpoint took.
    pub metric_exports: u64,
    /// Metric exports that failed, if only for a while. The next good one makes up for them.
    pub failed_metric_exports: u64,
    /// Records that are not in the ledger, with those that wait for another try. This process's
    /// totals still hold them.
    pub lost_records: u64,
    /// Calls that a fault in this crate kept from being recorded.
    pub lost_calls: u64,
    /// Calls that ended too late to be exported: after shutdown, or past its deadline. They still
    /// reach the reader and the ledger.
    pub late_calls: u64,
    /// Calls that had more tags than are kept, or one that was cut.
    pub cut_tags: u64,
    /// Calls that an enforced budget kept from being sent.
    pub refused_calls: u64,
    /// Calls that a budget did not apply to, only because they had no value for its `each`.
    pub unplaced_calls: u64,
    /// The [thresholds](crate::Budget::warn_at) that this process has warned of.
    pub budget_warnings: u64,
    /// Records that wait for the store.
    pub unsent_records: u64,
    /// Records that will never reach it: they found the queue full, or the server refused them.
    pub dropped_records: u64,
    /// Calls that budgets let go ahead while the store could not be asked.
    pub offline_calls: u64,
    /// The warnings given, each one line with its cause, its remedy and where to read more.
    pub warnings: Vec<String>,
}

codes! {
    pub(crate) enum Loss {
        Span = "span",
        MetricExport = "metric_export",
        LedgerRecord = "ledger_record",
        StoreRecord = "store_record",
        Call = "call",
        Unattributed = "unattributed",
        Tag = "tag",
    }
}

type LossListener = Box<dyn Fn(Loss, u64) + Send + Sync>;

/// Given a number N, returns each budget's name with the share used of each of its N fullest allowances.
type FullestAllowances = Box<dyn Fn(usize) -> Vec<(String, Vec<f64>)> + Send + Sync>;

/// Keeps the counts and the warnings that [`Health`] shows.
#[derive(Default)]
pub(crate) struct Monitor {
    pub(crate) exported_spans: AtomicU64,
    pub(crate) metric_exports: AtomicU64,
    pub(crate) refused_calls: AtomicU64,
    pub(crate) offline_calls: AtomicU64,
    pub(crate) budget_warnings: AtomicU64,
    pub(crate) on_loss: OnceLock<LossListener>,
    pub(crate) fullest: OnceLock<FullestAllowances>,
    /// Our own export has shut down, or the application has dropped its handle.
    pub(crate) is_closed: AtomicBool,
    /// The same for our own export of spans alone.
    pub(crate) takes_no_spans: AtomicBool,
    late_calls: AtomicU64,
    /// Spans that were counted as lost while their calls were still being recorded.
    spans_lost_in_advance: AtomicU64,
    losses: Keyed<Loss, AtomicU64, { Loss::ALL.len() }>,
    warnings: Warnings,
}

impl Monitor {
    pub(crate) fn lose(&self, loss: Loss, count: u64) {
        self.losses[loss].fetch_add(count, Ordering::Relaxed);
        if count > 0
            && let Some(listener) = self.on_loss.get()
        {
            listener(loss, count);
        }
    }

    /// Counts a span as lost if it has ended after export shut down. Says whether it has.
    pub(crate) fn lose_span_if_late(&self) -> bool {
        if !self.takes_no_spans.load(Ordering::SeqCst) {
            return false;
        }
        let take_one = |spans: u64| spans.checked_sub(1);
        let is_counted_already = self
            .spans_lost_in_advance
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, take_one)
            .is_ok();
        if !is_counted_already {
            self.lose(Loss::Span, 1);
        }
        true
    }

    pub(super) fn notice_late_call(&self) {
        if self.is_closed.load(Ordering::Relaxed) {
            self.late_calls.fetch_add(1, Ordering::Relaxed);
            self.warn(Topic::Shutdown, "late", || {
                "a call ended after shutdown, so nothing exports it. Dropping the `Telemetry` handle \
                 shuts down: keep it with `let _telemetry = tracing_llm::init()?`, and not with `let _`"
                    .to_owned()
            });
        }
    }

    /// Counts calls that shutdown can wait for no longer. The process may exit before they are done.
    pub(super) fn give_up_on(&self, calls: u64) {
        if calls == 0 {
            return;
        }
        self.late_calls.fetch_add(calls, Ordering::Relaxed);
        if self.takes_no_spans.load(Ordering::SeqCst) {
            self.spans_lost_in_advance.fetch_add(calls, Ordering::SeqCst);
            self.lose(Loss::Span, calls);
        }
        self.warn(Topic::Shutdown, "unfinished", || {
            "shutdown did not wait any longer for calls that other threads were recording. A slow \
             `on_record` hook or span processor may be holding them up"
                .to_owned()
        });
    }

    /// Gives a warning, unless one was given on this subject. `message` may decline with `None`.
    ///
    /// It runs the application's log layers, so no lock may be held.
    pub(crate) fn warn<M: Into<Option<String>>>(
        &self,
        topic: Topic,
        subject: impl Hash,
        message: impl FnOnce() -> M,
    ) {
        self.warn_later(topic, subject, message);
        self.log_warnings();
    }

    /// As [`Monitor::warn`], but leaves the logging to the next [`Monitor::log_warnings`]. Says
    /// whether the warning is new.
    pub(crate) fn warn_later<M: Into<Option<String>>>(
        &self,
        topic: Topic,
        subject: impl Hash,
        message: impl FnOnce() -> M,
    ) -> bool {
        self.warnings.add(topic, subject, || message().into())
    }

    /// Gives a warning without checking for an earlier one on its subject. No lock may be held.
    pub(super) fn announce(&self, topic: Topic, message: &str) {
        self.warnings.announce(topic, message);
        self.log_warnings();
    }

    /// Logs the warnings that have not been, if this thread has a subscriber.
    pub(crate) fn log_warnings(&self) {
        self.warnings.log_new();
    }

    /// Runs the application's sampler or span processors. If one panics, only its span is lost.
    pub(crate) fn run_span_processor<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        catch_panic(work).or_else(|| {
            self.lose(Loss::Span, 1);
            self.warn(Topic::SpanProcessor, "panicked", || {
                "a sampler or a span processor panicked, and its span is lost. Totals and metrics are unaffected".to_owned()
            });
            None
        })
    }

    pub(crate) fn health(&self) -> Health {
        let lost = |loss: Loss| self.losses[loss].load(Ordering::Relaxed);
        Health {
            exported_spans: self.exported_spans.load(Ordering::Relaxed),
            lost_spans: lost(Loss::Span),
            metric_exports: self.metric_exports.load(Ordering::Relaxed),
            failed_metric_exports: lost(Loss::MetricExport),
            lost_records: lost(Loss::LedgerRecord),
            lost_calls: lost(Loss::Call),
            late_calls: self.late_calls.load(Ordering::Relaxed),
            cut_tags: lost(Loss::Tag),
            refused_calls: self.refused_calls.load(Ordering::Relaxed),
            unplaced_calls: 0,
            budget_warnings: self.budget_warnings.load(Ordering::Relaxed),
            unsent_records: 0,
            dropped_records: lost(Loss::StoreRecord),
            offline_calls: self.offline_calls.load(Ordering::Relaxed),
            warnings: self.warnings.all(),
        }
    }
}
