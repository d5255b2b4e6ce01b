//! What the reader asks.
//!
//! An answer has two parts: the back end's, and this process's calls in flight. They are asked in that
//! order, so a call that ends meanwhile never counts twice.

use std::{
    sync::Weak,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    Pipeline, RunHandle, Topic,
    background::TICK,
    callbacks::Callback,
    meter::{OpenSpans, Reach},
};
use crate::{
    account::{Balance, Budget, Digest, Summary, Tally, WatchId},
    model::Sighting,
};

/// How soon a budget's callback hears of usage in a span that is still open.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// Whatever knows of the calls that have begun, and have not been submitted.
pub(crate) trait Unfinished: Send + Sync {
    /// Each as it would be submitted now.
    fn calls(&self, which: Which<'_>) -> Vec<Sighting>;
}

#[derive(Clone, Copy)]
pub(crate) enum Which<'a> {
    All,
    /// Those of which some usage is known. Finding them is quick.
    WithUsage,
    Beneath(&'a RunHandle),
}

impl Pipeline {
    pub(crate) fn set_unfinished(&self, unfinished: Weak<dyn Unfinished>) {
        self.unfinished.get_or_init(|| unfinished);
    }

    pub(crate) async fn summary(&self) -> Summary {
        let tally = self.process().backend.tally().await;
        self.with_calls_in_flight(tally, Which::All)
    }

    pub(crate) fn summary_of(&self, run: &RunHandle) -> Summary {
        self.with_calls_in_flight(run.tally(), Which::Beneath(run))
    }

    /// In the period that `time` is in. Of our own calls in flight, it has only these.
    pub(crate) async fn balance(
        &self,
        budget: Budget,
        time: Timestamp,
        which: Which<'_>,
    ) -> Balance {
        let sums = self.process().backend.sums(budget, time).await;
        let account = budget.scope().on(self.layout.day(time));
        let own_calls = self.calls_in_flight(which);
        let in_flight =
            self.layout.including(&budget).in_flight(account, &own_calls, sums.in_flight);
        budget.balance(sums.spend, in_flight, sums.has_losses)
    }

    /// If the budget is exceeded already, the callback runs at once, unless a long history is unread.
    pub(crate) fn watch(&self, budget: Budget, callback: Callback) -> WatchId {
        let process = self.process();
        if !self.layout.keeps(&budget) && process.backend.reach() == Reach::Host {
            self.monitor.warn(Topic::Budgets, "unkept combination", || {
                "a watch on a budget with several conditions counts only this process's calls from now on, and \
                 not the rest of the ledger. Enforce a budget with the same dimensions to have all counted"
                    .to_owned()
            });
        }
        let (id, effects) =
            self.meter.update(|meter| meter.watch(budget, callback, Timestamp::now()));
        process.background.tick_soon();
        self.carry_out(effects).run();
        id
    }

    pub(crate) fn unwatch(&self, id: WatchId) {
        // Dropping a callback runs the application's code, so the lock goes first.
        let callback = self.meter.lock().unwatch(id);
        drop(callback);
    }

    /// Shows the meter the time and the open spans. Returns when to do so again.
    pub(super) fn tick_meter(&self) -> Option<Duration> {
        let meter = self.meter.lock();
        let has_crossings = meter.has_crossings();
        let is_idle = !meter.has_waiting_calls() && !meter.has_watches();
        drop(meter);
        if has_crossings {
            self.warn_of_crossings_soon();
        }
        if is_idle {
            return None;
        }
        let open_spans = self.open_spans();
        let (next, effects) = self.meter.update(|meter| {
            meter.see_open_spans(open_spans);
            meter.expire(Instant::now());
            if meter.has_waiting_calls() {
                return Some(TICK);
            }
            meter.has_watches().then_some(WATCH_INTERVAL)
        });
        self.carry_out(effects).run_elsewhere();
        next
    }

    /// The input and output of a response that this process has seen lately.
    pub(crate) fn tokens_of_response(&self, id: &str) -> Option<u64> {
        self.meter.lock().tokens_of_response(id)
    }

    pub(super) fn open_spans(&self) -> OpenSpans {
        let counted_before = self.meter.lock().counted_so_far();
        OpenSpans { calls: self.calls_in_flight(Which::WithUsage), counted_before }
    }

    fn with_calls_in_flight(&self, mut tally: Tally, which: Which<'_>) -> Summary {
        for call in self.calls_in_flight(which) {
            tally.add_in_flight(&call);
        }
        tally.summary()
    }

    fn calls_in_flight(&self, which: Which<'_>) -> Vec<Digest> {
        let unfinished = self.unfinished.get().and_then(Weak::upgrade);
        let mut calls = unfinished.map(|it| it.calls(which)).unwrap_or_default();
        if !calls.is_empty() {
            let meter = self.meter.lock();
            calls.retain(|call| !meter.knows_response_of(&call.record));
        }
        let priced = |Sighting { mut record, demand, .. }| {
            if record.counts().known().next().is_some() {
                record.set_cost(self.prices.quote(&record).cost);
            }
            if let Some(demand) = &demand {
                self.set_hold(&mut record, demand);
            }
            Digest::of_record(&record)
        };
        calls.into_iter().map(priced).collect()
    }
}
