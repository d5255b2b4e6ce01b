//! The reader's questions, as the store answers them.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::Fleet;
use crate::{
    account::{Account, Budget, InFlight, Layout, Selection, Spend, Tally},
    model::Record,
    pipeline::{Callbacks, Pipeline},
    plumbing::{lock, wait_for},
    store::postgres::{Fault, Session},
};

/// How soon a budget's callback hears of other replicas' spend.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

impl Fleet {
    pub(in crate::pipeline) fn marker_like(&self, probe: &Record) -> Option<Record> {
        let probe = probe.clone();
        self.ask(move |session| session.marker_like(&probe))?
    }

    /// `None` if the store does not answer in time, or is known to be away.
    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Session) -> Result<T, Fault> + Send + 'static,
    ) -> Option<T> {
        if self.0.is_behind.load(Ordering::SeqCst) {
            return None;
        }
        let answer = wait_for(self.submit(question), self.0.settings.timeout);
        // Further questions do not wait, until the sender is through.
        self.0.is_behind.fetch_or(answer.is_none(), Ordering::SeqCst);
        answer?.ok()
    }
}

/// What [`Pipeline::balance`] works from: spend, other processes' calls in flight, and whether any is missing.
type Sums = (Spend, InFlight, bool);

impl Pipeline {
    /// `here` gives this process's own totals, for want of better.
    pub(in crate::pipeline) fn fleet_tally(&self, here: impl FnOnce() -> Tally) -> Tally {
        let Some(fleet) = &self.fleet else { return here() };
        let own = fleet.0.settings.writer;
        if let Some(tally) = fleet.ask(move |session| session.tally(own)) {
            return lock(&self.totals).fleet.tally.insert(tally).clone();
        }
        let known = lock(&self.totals).fleet.tally.clone();
        let mut tally = known.unwrap_or_else(here);
        // It stands for whatever the others have spent since.
        tally.lose_records(1);
        tally
    }

    pub(in crate::pipeline) fn fleet_sums(
        &self,
        account: Account,
        time: Timestamp,
        here: impl FnOnce() -> Sums,
    ) -> Sums {
        let selection = || account.scope.selection(time, &self.layout.zone);
        self.sums_at_store(account, selection, &self.layout, here)
    }

    /// The store makes an account of any conditions that it is asked about, enforced or not.
    pub(in crate::pipeline) fn fleet_sums_of_combination(
        &self,
        budget: &Budget,
        time: Timestamp,
        here: impl FnOnce() -> Sums,
    ) -> Sums {
        let account = budget.scope().on(self.layout.day(time));
        let selection = || budget.selection(time, &self.layout.zone);
        self.sums_at_store(account, selection, &self.layout.including(budget), here)
    }

    fn sums_at_store(
        &self,
        account: Account,
        selection: impl FnOnce() -> Selection,
        layout: &Layout,
        here: impl FnOnce() -> Sums,
    ) -> Sums {
        let Some(fleet) = &self.fleet else { return here() };
        let own = fleet.0.settings.writer;
        let selection = selection();
        if let Some(mut found) = fleet.ask(move |session| session.statement_of(&selection, own)) {
            lock(&self.totals).fleet.learn(account, found.spend);
            found.spend.add(1, layout.spend(account, &found.interrupted));
            return (
                found.spend,
                layout.in_flight(account, &found.in_flight, InFlight::default()),
                found.has_losses,
            );
        }
        let (spend, in_flight, _) = here();
        let known =
            lock(&self.totals).fleet.spend(account).filter(|known| known.least.covers(spend.least));
        (known.unwrap_or(spend), in_flight, true)
    }

    /// Has the store asked about the watched budgets, if that is due. It does not wait.
    pub(in crate::pipeline) fn watch_fleet(self: &Arc<Self>) {
        /// Lets the next question be asked, however this one ends.
        struct Asking(Arc<super::Shared>);

        impl Drop for Asking {
            fn drop(&mut self) {
                *lock(&self.0.watched_at) = Some(Instant::now());
            }
        }

        let Some(Fleet(shared)) = &self.fleet else { return };
        if shared.is_behind.load(Ordering::SeqCst)
            || lock(&shared.watched_at).take_if(|time| time.elapsed() > WATCH_INTERVAL).is_none()
        {
            return;
        }
        let (asking, pipeline, now) =
            (Asking(Arc::clone(shared)), Arc::downgrade(self), Timestamp::now());
        let (accounts, selections) = lock(&self.totals).watched_accounts(now);
        if accounts.is_empty() {
            return;
        }
        lock(&shared.jobs).push(Box::new(move |session| {
            let (spends, mut due, _asking) =
                (session.spends(&selections)?, Callbacks::default(), asking);
            if let Some(pipeline) = pipeline.upgrade() {
                let mut totals = lock(&pipeline.totals);
                for (account, spend) in accounts.into_iter().zip(spends) {
                    totals.watching.take_exceeded(account.scope, spend, &mut due);
                }
            }
            due.run_elsewhere();
            Ok(())
        }));
    }
}
