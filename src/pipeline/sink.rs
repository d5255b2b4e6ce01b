//! What the pipeline tells the outside world through.

use std::time::Duration;

use super::{BudgetWarning, Submission};
use crate::model::{Name, Record};

/// Hears of this process's calls. History and other processes' calls never reach a sink.
pub(crate) trait Sink: Send + Sync {
    /// A record as the ledger gets it: priced, and not yet deduplicated.
    fn sighted(&self, _record: &Record) {}

    /// Whether [`Sink::sighted`] passes records on, so that their trace ids are worth looking up.
    fn keeps_records(&self) -> bool {
        false
    }

    /// A call, with what each of its records added to the totals.
    fn counted(&self, _call: &Submission) {}

    /// Whether [`Sink::counted`] leaves work for [`Sink::do_deferred_work`].
    fn defers_work(&self) -> bool {
        false
    }

    /// Runs on the background thread soon after a call, and at shutdown. Returns how soon it is to run
    /// again if no call comes.
    fn do_deferred_work(&self) -> Option<Duration> {
        None
    }

    /// The wait for a further chunk of a call that is still open.
    fn chunk_gap(&self, _call: &Record, _gap: Duration) {}

    fn step_ended(&self, _step: &Step<'_>) {}

    fn budget_warned(&self, _warning: &BudgetWarning) {}
}

/// The run of an agent or a tool.
#[cfg_attr(not(feature = "otel"), expect(dead_code, reason = "only export reads it"))]
pub(crate) struct Step<'a> {
    pub(crate) is_tool: bool,
    pub(crate) name: Option<&'a Name>,
    pub(crate) record: &'a Record,
    pub(crate) duration: Duration,
}

/// The application's `on_record` hook.
pub(crate) struct RecordHook<F>(pub(crate) F);

impl<F: Fn(&Record) + Send + Sync> Sink for RecordHook<F> {
    fn sighted(&self, record: &Record) {
        self.0(record);
    }

    fn keeps_records(&self) -> bool {
        true
    }
}

/// The application's `on_budget_warning` hook.
pub(crate) struct WarningHook<F>(pub(crate) F);

impl<F: Fn(&BudgetWarning) + Send + Sync> Sink for WarningHook<F> {
    fn budget_warned(&self, warning: &BudgetWarning) {
        self.0(warning);
    }
}
