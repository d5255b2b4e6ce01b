//! Our own losses and warnings.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write as _},
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::Serialize;
use tracing::Level;

use crate::{
    model::{Code, Keyed},
    plumbing::{contained, lock},
};

/// Advice names hosts and models, of which there can be any number.
const MAX_ADVICE: usize = 256;

/// What this process has delivered, lost and warned of so far.
///
/// Spans and metric exports are counted only where this crate exports them itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Spans that the endpoint took.
    pub exported_spans: u64,
    /// Spans that were refused, could not be sent, or found the queue full.
    pub lost_spans: u64,
    /// Metric exports that the endpoint took.
    pub metric_exports: u64,
    /// Metric exports that failed. Metrics are cumulative, so the next good one makes up for them.
    pub failed_metric_exports: u64,
    /// Records that could not be written to the ledger. This process's totals still hold them.
    pub lost_records: u64,
    /// Calls that a fault in this crate kept from being recorded.
    pub lost_calls: u64,
    /// The warnings given, each with its cause and its mend.
    pub warnings: Vec<String>,
}

codes! {
    pub(crate) enum Loss {
        Span = "span",
        MetricExport = "metric_export",
        LedgerRecord = "ledger_record",
        Call = "call",
        Unattributed = "unattributed",
    }
}

type LossListener = Box<dyn Fn(Loss, u64) + Send + Sync>;

/// Keeps the counts and the warnings that [`Health`] shows.
#[derive(Default)]
pub(crate) struct Monitor {
    pub(crate) exported_spans: AtomicU64,
    pub(crate) metric_exports: AtomicU64,
    pub(crate) on_loss: OnceLock<LossListener>,
    losses: Keyed<Loss, AtomicU64, { Loss::ALL.len() }>,
    warnings: Mutex<(HashSet<u64>, Vec<String>)>,
}

impl Monitor {
    pub(crate) fn lose(&self, loss: Loss, count: u64) {
        self.losses[loss].fetch_add(count, Ordering::Relaxed);
        if let Some(listener) = self.on_loss.get().filter(|_| count > 0) {
            listener(loss, count);
        }
    }

    /// Gives the first warning on each of a fixed few topics.
    pub(crate) fn warn_once(&self, topic: impl Hash, message: impl FnOnce() -> String) {
        self.note_once(topic, message).iter().for_each(|warning| log(warning));
    }

    /// As [`Monitor::warn_once`], but leaves it to the caller to [`log`] the warning that it returns.
    pub(super) fn note_once(
        &self,
        topic: impl Hash,
        message: impl FnOnce() -> String,
    ) -> Option<String> {
        self.note_up_to(usize::MAX, topic, message)
    }

    /// Runs the application's sampler or span processors. If one panics, only its span is lost.
    pub(crate) fn run_span_processor<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        contained(work).or_else(|| {
            self.lose(Loss::Span, 1);
            self.warn_once("processor panicked", || {
                "a sampler or a span processor panicked, and its span is lost. Totals and metrics are unaffected".to_owned()
            });
            None
        })
    }

    /// As [`Monitor::warn_once`], for a topic that names a host or a model.
    pub(crate) fn advise_once<M: Into<Option<String>>>(
        &self,
        topic: impl Hash,
        message: impl FnOnce() -> M,
    ) {
        self.note_up_to(MAX_ADVICE, topic, message).iter().for_each(|warning| log(warning));
    }

    fn note_up_to<M: Into<Option<String>>>(
        &self,
        limit: usize,
        topic: impl Hash,
        message: impl FnOnce() -> M,
    ) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        topic.hash(&mut hasher);
        let mut warnings = lock(&self.warnings);
        let (topics, given) = &mut *warnings;
        if given.len() >= limit || topics.contains(&hasher.finish()) {
            return None;
        }
        let message = message().into()?;
        topics.insert(hasher.finish());
        given.push(message.clone());
        Some(message)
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
            warnings: lock(&self.warnings).1.clone(),
        }
    }
}

/// Logs a warning, or prints it if no layer would: it may be about the very filter that hides it.
pub(super) fn log(message: &str) {
    contained(|| {
        if tracing::event_enabled!(target: "tracing_llm", Level::WARN) {
            tracing::warn!(target: "tracing_llm", parent: None, "{message}");
        } else {
            let _ = writeln!(io::stderr(), "tracing-llm: {message}");
        }
    });
}
