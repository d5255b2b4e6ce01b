//! What this process has spent, what its calls hold, who waits for a budget and who watches one.
//!
//! [`Meter`] is a state machine. Events and the time go in, and [`Effects`] come out. It does no I/O,
//! starts no thread, reads no clock and runs none of the application's code, so it is tested without
//! any of them. [`SharedMeter`](super::shared_meter::SharedMeter) puts it behind its one lock.
//!
//! A process counts its own calls. One rule joins them to everyone else's: an account's spend is the
//! back end's last [`Report`] on it, plus our own lines that the report does not include.

mod fullness;
mod queue;
mod reports;
#[cfg(test)]
mod tests;
mod totals;
mod watching;

use std::{mem, sync::Arc, task::Waker, time::Instant};

pub(crate) use fullness::Crossing;
use fullness::Fullness;
use jiff::Timestamp;
use queue::Queue;
pub(crate) use queue::{Finding, Gate, Patience, Pool, Progress, Request, Room};
pub(crate) use reports::{Inclusion, Moment, Report, Seq};
use totals::Totals;
pub(crate) use totals::{OpenSpans, Placement, Reach};
use watching::Watching;

use super::callbacks::{Callback, Callbacks};
use crate::{
    account::{
        Account, Allowance, Amount, Arrival, Budget, Drawn, Increase, Layout, Rule, Spend, Tally,
        WatchId,
    },
    model::{Name, Note, Record},
};

pub(crate) struct Meter {
    totals: Totals,
    queue: Queue,
    watching: Watching,
    fullness: Fullness,
    effects: Effects,
    /// How many threads wait for a report in order to run the callbacks that it sets off, and those
    /// callbacks.
    report_waiters: usize,
    kept_callbacks: Callbacks,
}

/// What is to be done once no lock is held.
#[derive(Default)]
#[must_use = "calls that wait are stuck until their wakers have run"]
pub(crate) struct Effects {
    pub(crate) wakers: Vec<Waker>,
    pub(crate) callbacks: Callbacks,
    /// The back end should see to something now: a report is wanted, or a hold has gone.
    pub(crate) is_urgent: bool,
    /// A watch may have been crossed, and only a report can tell. The meter
    /// [keeps](Meter::keep_callbacks) the callbacks for the caller.
    pub(crate) awaits_report: bool,
    /// There are [crossings](Meter::take_crossings) to warn of.
    pub(crate) has_crossings: bool,
    /// A further budget has had a call that it [could not place](Meter::unplaced).
    pub(crate) has_unplaced: bool,
}

/// The records of a call that has ended. The first is its own, and any others are of further models.
pub(crate) struct Ended<'a, R> {
    pub(crate) records: R,
    pub(crate) arrival: Arrival,
    pub(crate) runs: &'a [u64],
    pub(crate) placement: Placement,
}

impl Meter {
    /// Until [`Meter::connect`], it knows of no back end.
    pub(crate) fn new(layout: Arc<Layout>, rules: &[Rule]) -> Self {
        Self {
            totals: Totals::new(layout, rules),
            fullness: Fullness::new(rules),
            queue: Queue::default(),
            watching: Watching::default(),
            effects: Effects::default(),
            report_waiters: 0,
            kept_callbacks: Callbacks::default(),
        }
    }

    pub(crate) fn take_effects(&mut self) -> Effects {
        self.effects.is_urgent |= self.totals.reports.take_has_new_wants();
        self.effects.has_crossings = self.fullness.take_has_crossings();
        mem::take(&mut self.effects)
    }

    /// Counts a call and lets go of its hold, in one step, so that it is never missing from both.
    /// Returns what each record added to this process's calls.
    pub(crate) fn count<'a>(
        &mut self,
        call: Ended<'_, impl Iterator<Item = &'a Record>>,
        now: impl FnOnce() -> Timestamp,
    ) -> Vec<Increase> {
        if self.has_watches() {
            self.watching.turn_to_day_of(now(), &mut self.totals);
        }
        let mut increases = Vec::new();
        let mut id = None;
        for record in call.records {
            id.get_or_insert(&record.id);
            increases.push(self.totals.enter(record, call.arrival, call.runs, call.placement));
            for account in self.watching.take_last_change(record, &mut self.totals) {
                self.check_watches(account);
            }
            let unplaced = self.fullness.unplaced.len();
            self.fullness.see_call(record, call.runs, &self.totals);
            self.effects.has_unplaced |= self.fullness.unplaced.len() > unplaced;
        }
        if let Some(id) = id {
            self.release(id);
        }
        increases
    }

    /// Counts usage that a span claims, and that no call accounts for.
    pub(crate) fn count_note(&mut self, note: &Note, runs: &[u64], placement: Placement) {
        self.totals.enter_note(note, runs, placement);
    }

    /// Lowers coverage for records that no history will tell of.
    pub(crate) fn lose_records(&mut self, count: u64) {
        self.totals.books.tally.lose_records(count);
    }

    /// Takes a snapshot of the usage that open spans hold.
    pub(crate) fn see_open_spans(&mut self, spans: OpenSpans) {
        if self.totals.replace_open_spans(spans) {
            self.queue.review_all(&mut self.totals, &mut self.effects.wakers);
            if !self.watching.is_empty() {
                for account in self.totals.accounts_of_open_spans() {
                    self.fire_watches(account);
                }
            }
        }
    }

    /// A snapshot of the open spans must begin with this.
    pub(crate) fn counted_so_far(&self) -> Amount {
        self.totals.counted
    }

    pub(crate) fn tokens_of_response(&self, id: &str) -> Option<u64> {
        self.totals.books.tokens_of_response(id)
    }

    pub(crate) fn knows_response_of(&self, record: &Record) -> bool {
        self.totals.books.knows_response_of(record)
    }
}

/// Admission. See [`queue`] for the protocol.
impl Meter {
    pub(crate) fn arrive(&mut self, request: Request, now: Instant) {
        let arrival = self.totals.reports.next_moment();
        self.queue.arrive(request, arrival, now, &mut self.totals);
    }

    /// Gives a call its hold, whatever the room.
    pub(crate) fn force(&mut self, request: Request, now: Instant) {
        self.release(&request.id);
        self.queue.force(request, self.totals.reports.next_moment(), now);
    }

    pub(crate) fn poll(&mut self, id: &Name, waker: &mut Option<Waker>, now: Instant) -> Progress {
        self.queue.poll(id, waker, now)
    }

    /// See [`Queue::sure_version`].
    pub(crate) fn sure_version(&self, id: &Name) -> Option<u64> {
        self.queue.sure_version(id)
    }

    /// Ends a call's hold, or its wait.
    pub(crate) fn release(&mut self, id: &Name) {
        if self.queue.release(id, &mut self.totals, &mut self.effects.wakers) {
            self.effects.is_urgent |= self.totals.reach == Reach::Fleet;
        }
    }

    /// Wakes the calls that have waited their time.
    pub(crate) fn expire(&mut self, now: Instant) {
        self.queue.expire(now, &mut self.effects.wakers);
    }

    pub(crate) fn has_waiting_calls(&self) -> bool {
        self.queue.has_waiting_calls()
    }

    /// All that this process knows to be drawn on a pool.
    pub(crate) fn drawn(&self, pool: Pool) -> Drawn {
        self.totals.drawn(pool) + Drawn::holding(self.queue.held(pool))
    }

    /// What is charged to a pool that a ledger's own figures lack.
    pub(crate) fn outside_history(&self, pool: Pool) -> Drawn {
        self.totals.outside_history(pool)
    }
}

/// How full allowances are.
impl Meter {
    pub(crate) fn has_crossings(&self) -> bool {
        self.fullness.has_crossings()
    }

    pub(crate) fn take_crossings(&mut self) -> Vec<Crossing> {
        self.fullness.take_crossings()
    }

    /// One allowance, without its holder, of each budget that has had a call with no value for its `each`.
    pub(crate) fn unplaced(&self) -> &[Allowance] {
        &self.fullness.unplaced
    }

    pub(crate) fn unplaced_calls(&self) -> u64 {
        self.fullness.unplaced_calls
    }

    /// See [`Fullness::take_unreported`].
    #[cfg(feature = "postgres")]
    pub(crate) fn take_unreported(&mut self) -> Vec<(Account, Allowance)> {
        self.fullness.take_unreported()
    }

    /// See [`Fullness::fullest`].
    pub(crate) fn fullest(&self, count: usize, now: Timestamp) -> Vec<(String, Vec<f64>)> {
        self.fullness.fullest(count, now, &self.totals)
    }
}

/// Reports from the back end.
impl Meter {
    /// To be called before the back end looks at its data. Returns the accounts that are wanted.
    pub(crate) fn begin_reports(&mut self, now: Timestamp) -> (Moment, Vec<Account>) {
        self.watching.turn_to_day_of(now, &mut self.totals);
        // Beneath a store, a ledger has only a part of each account.
        if self.totals.reach == Reach::Host {
            for (account, _) in self.fullness.take_unreported() {
                self.totals.want(account);
            }
        }
        (self.totals.reports.next_moment(), self.totals.reports.take_wanted())
    }

    /// For a back end that has no reports to give.
    pub(crate) fn forget_wants(&mut self) {
        self.totals.reports.take_wanted();
    }

    /// Asks for a report on the account, to come with the next.
    pub(crate) fn want(&mut self, account: Account) {
        self.totals.want(account);
    }

    pub(crate) fn take_report(&mut self, account: Account, report: Report) {
        self.totals.take_report(account, report);
        self.fullness.review(account, &self.totals);
        self.queue.review(&[Pool::shared(account)], &mut self.totals, &mut self.effects.wakers);
        let due = if self.report_waiters > 0 {
            &mut self.kept_callbacks
        } else {
            &mut self.effects.callbacks
        };
        self.watching.take_exceeded(account, &mut self.totals, due);
    }

    /// Begins with a new back end: at the start, and again in a process that was forked.
    pub(crate) fn connect(&mut self, reach: Reach) {
        self.totals.connect(reach);
        for (account, _) in self.watching.accounts() {
            watching::follow(account, &mut self.totals);
        }
    }
}

/// Watches.
impl Meter {
    pub(crate) fn watch(&mut self, budget: Budget, callback: Callback, now: Timestamp) -> WatchId {
        let (id, account) = self.watching.add(budget, callback, now, &mut self.totals);
        self.fire_watches(account);
        if self.totals.reach != Reach::Process {
            self.await_report(account);
        }
        id
    }

    /// The caller drops the callback, since that runs the application's code.
    pub(crate) fn unwatch(&mut self, id: WatchId) -> Option<Callback> {
        self.watching.remove(id, &mut self.totals)
    }

    pub(crate) fn has_watches(&self) -> bool {
        !self.watching.is_empty()
    }

    pub(crate) fn is_watched(&self, account: Account) -> bool {
        self.watching.has(account)
    }

    /// Each with one of the budgets that are watched on it.
    pub(crate) fn watched_accounts(&mut self, now: Timestamp) -> Vec<(Account, Budget)> {
        self.watching.turn_to_day_of(now, &mut self.totals);
        self.watching.accounts()
    }

    /// From here to [`Meter::take_kept_callbacks`], the callbacks that come due are kept for the
    /// caller. So a call that crosses a budget runs its callback, even if only a report can show that.
    pub(crate) fn keep_callbacks(&mut self) {
        self.report_waiters += 1;
    }

    pub(crate) fn take_kept_callbacks(&mut self) -> Callbacks {
        debug_assert!(self.report_waiters > 0);
        self.report_waiters -= 1;
        mem::take(&mut self.kept_callbacks)
    }

    fn check_watches(&mut self, account: Account) {
        self.fire_watches(account);
        if self.watching.may_be_exceeded(account, &self.totals) {
            self.await_report(account);
        }
    }

    fn await_report(&mut self, account: Account) {
        self.totals.want(account);
        if !self.effects.awaits_report {
            self.effects.awaits_report = true;
            self.keep_callbacks();
        }
    }

    fn fire_watches(&mut self, account: Account) {
        self.watching.take_exceeded(account, &mut self.totals, &mut self.effects.callbacks);
    }
}

/// What only this process knows.
impl Meter {
    /// Of the calls that are in no history.
    pub(crate) fn local_tally(&self) -> Tally {
        self.totals.books.tally.clone()
    }

    /// The same for one account, and whether any record is missing from it.
    pub(crate) fn local_spend(&self, account: Account) -> (Spend, bool) {
        (self.totals.recent.get(account), self.totals.books.tally.missing.any())
    }

    /// The last report with our own calls since, for when the back end cannot be asked.
    #[cfg(feature = "postgres")]
    pub(crate) fn last_known_spend(&self, account: Account) -> Option<Spend> {
        Some(self.totals.reports.get(account)?.least)
    }

    /// The same for the totals by usage id.
    #[cfg(feature = "postgres")]
    pub(crate) fn last_known_tally(&mut self) -> &mut Option<Tally> {
        &mut self.totals.reported_tally
    }

    pub(crate) fn start_run(&mut self, number: u64, rule: Option<Arc<Rule>>) {
        self.totals.start_run(number, rule);
    }

    pub(crate) fn end_run(&mut self, number: u64) {
        self.totals.runs.remove(&number);
    }

    pub(crate) fn tally_of_run(&mut self, number: u64) -> Option<&mut Tally> {
        Some(&mut self.totals.runs.get_mut(&number)?.books.tally)
    }
}
