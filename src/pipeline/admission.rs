//! Opens calls, and decides whether enforced budgets let them go ahead.
//!
//! Processes take no lock. Each writes that its call is open, with its hold, and only then looks
//! whether anyone else has written. Of two that race, at least one sees the other, and steps back.

use std::{
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{
    CallId, Callbacks, Pipeline, RunBooks, Which,
    holds::{Purse, Reading},
    totals::LiveTotals,
};
use crate::{
    account::{Account, Amount, InFlight, Limit, Owned, Rule},
    model::{Cost, CostGap, Limits, Name, Record, Refusal, State, Usage},
    plumbing::lock,
    price::Lack,
    store::Lines,
};

/// Calls that are waiting share a reading of the ledger that is no older than this.
const FRESH: Duration = Duration::from_millis(10);

/// The budgets that stop calls.
pub(crate) struct Enforcement {
    pub(crate) rules: Vec<Rule>,
    /// How long a call waits for others' holds.
    pub(crate) patience: Duration,
}

/// A call that is about to begin.
pub(crate) struct Claim {
    number: u64,
    /// The line that opens it.
    opening: Record,
    /// What was opened for spans around it, which it takes the place of.
    replaces: Vec<Name>,
    gates: Vec<Gate>,
    unpriced: Option<Lack>,
    /// How often it was opened and had to step back. An id can be opened only once.
    retreats: u32,
    waiting_since: Option<Instant>,
    patience: Duration,
}

/// One allowance that a call draws on.
struct Gate {
    /// The place of its rule among the enforced ones, unless it is a run's.
    source: Result<usize, Arc<RunBooks>>,
    limit: Limit,
    account: Account,
}

/// Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Room {
    Free,
    /// Only holds are in the way, at the gate in this place.
    Held(usize),
    Spent(usize),
}

impl Claim {
    pub(crate) fn is_under_a_budget(&self) -> bool {
        !self.gates.is_empty()
    }

    #[cfg(feature = "bedrock")]
    pub(crate) fn refuse_to_wait(&mut self) {
        self.patience = Duration::ZERO;
    }
}

impl Gate {
    fn purse(&self) -> Purse {
        (self.account, self.source.as_ref().err().map(|run| run.number))
    }
}

impl Pipeline {
    /// Whether anything needs to know that a call begins.
    pub(crate) fn opens_calls(&self, has_runs: bool) -> bool {
        self.ledger.is_some() || !self.enforcement.rules.is_empty() || has_runs
    }

    /// `record` is the call as its request describes it, and `bounds` are those of its tokens.
    pub(crate) fn claim(
        &self,
        id: CallId,
        (mut record, bounds): (Record, Option<Limits>),
        runs: &[Arc<RunBooks>],
        replaces: Vec<Name>,
    ) -> Claim {
        record.set_usage(State::Open, Usage::default());
        record.set_cost(Cost::default());
        (record.id, record.duration_ms) = (id.name(), None);
        let ceiling = self.prices.quote(&record).cost.upper_bound();
        record.set_cost(Cost { most: ceiling, ..Cost::unknown(CostGap::Usage) });
        // A span's request cannot be held back, and nothing is known of its size.
        let is_request = record.source.is_wire();
        let (hold, unpriced) = is_request.then(|| self.prices.hold(&record, bounds)).unzip();
        record.hold = hold;

        let enforced =
            self.enforcement.rules.iter().enumerate().map(|(place, rule)| (rule, Ok(place)));
        let of_runs =
            runs.iter().filter_map(|run| Some((run.rule.as_ref()?, Err(Arc::clone(run)))));
        let gates = enforced.chain(of_runs).filter(|_| is_request).filter_map(|(rule, source)| {
            let account = rule.scope_of(&record)?.on(self.layout.day(record.time));
            Some(Gate { source, limit: rule.limit, account })
        });
        let (gates, unpriced) = (gates.collect(), unpriced.flatten());
        Claim {
            number: id.number,
            opening: record,
            replaces,
            gates,
            unpriced,
            retreats: 0,
            waiting_since: None,
            patience: self.enforcement.patience,
        }
    }

    /// Records that the call begins, whatever the budgets say. It then counts even if this process
    /// does not live to end it.
    pub(crate) fn open_call(&self, mut claim: Claim) {
        if claim.is_under_a_budget() {
            self.withdraw_replaced(&mut claim);
            take_hold(&mut lock(&self.totals), &claim);
        }
        self.write_opening(&claim, &claim.replaces);
    }

    /// Opens the call once its budgets have room for it.
    pub(crate) fn poll_admission(
        self: &Arc<Self>,
        claim: &mut Claim,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Refusal>> {
        self.withdraw_replaced(claim);
        let in_dollars = claim.gates.iter().position(|gate| matches!(gate.limit, Limit::Cost(_)));
        if let Some((lack, gate)) = claim.unpriced.zip(in_dollars) {
            let counted =
                Record { input_tokens: Some(1), output_tokens: Some(1), ..claim.opening.clone() };
            let advice = lack
                .advice(&counted)
                .unwrap_or_else(|| "no plan or price list covers the call".into());
            return Poll::Ready(Err(Refusal::unpriced(self.describe(claim, gate), advice)));
        }
        let asks_history = claim.gates.iter().any(|gate| gate.source.is_ok());
        let ledger = self.ledger.as_ref().filter(|ledger| asks_history && ledger.history.is_some());
        // While a long history is being read, the wait has no end.
        if ledger.is_none_or(|ledger| ledger.is_quick.load(Ordering::Acquire)) {
            match self.try_admit(claim, ledger.is_some()) {
                Room::Free => return Poll::Ready(Ok(())),
                Room::Spent(gate) => {
                    return Poll::Ready(Err(Refusal::spent(self.describe(claim, gate))));
                }
                Room::Held(gate) => {
                    let (since, patience) =
                        (claim.waiting_since.get_or_insert_with(Instant::now), claim.patience);
                    if since.elapsed() >= patience {
                        return Poll::Ready(Err(Refusal::held(
                            self.describe(claim, gate),
                            patience,
                        )));
                    }
                }
            }
        }
        self.wake_later(claim.number, context.waker());
        Poll::Pending
    }

    /// Records that what was opened under this id is no call of its own.
    pub(crate) fn withdraw_call(&self, id: &Name) {
        let released = lock(&self.totals).holds.release(id);
        self.write_closing(released.as_ref().and_then(Option::as_ref).unwrap_or(id));
        if released.is_some() {
            self.poller.wake_waiting_calls();
        }
    }

    /// Follows the counting of a call that held part of a budget.
    pub(super) fn after_release(&self, alias: Option<Name>) {
        alias.iter().for_each(|alias| self.write_closing(alias));
        self.poller.wake_waiting_calls();
    }

    fn try_admit(&self, claim: &mut Claim, has_history: bool) -> Room {
        let others_writes = || lock(&self.ledger.as_ref()?.outbox).others_at_last_write();
        let in_spans = self.owned_in_flight(Which::WithUsage);
        let look = |is_held: bool, is_good: &dyn Fn(&Reading, Amount, Room) -> bool| {
            let mut has_read = !has_history;
            loop {
                let mut totals = lock(&self.totals);
                let is_good =
                    |reading: &Reading, since, room| has_read || is_good(reading, since, room);
                if let Some(room) =
                    self.room(&totals, claim, &in_spans, has_history, is_held, &is_good)
                {
                    if room == Room::Free && !is_held {
                        take_hold(&mut totals, claim);
                    }
                    return room;
                }
                drop(totals);
                self.read_accounts(claim, others_writes());
                has_read = true;
            }
        };

        // An old reading will do to go ahead on, since it is checked below.
        let room = look(false, &|reading, since, room| {
            room == Room::Free || (since == Amount::default() && reading.time.elapsed() < FRESH)
        });
        if room != Room::Free {
            return room;
        }
        let id = self.write_opening(claim, &[]);
        let now = others_writes();
        let room = match has_history {
            true => look(true, &|reading, _, room| {
                room == Room::Free && now.is_some() && reading.others_writes == now
            }),
            false => Room::Free,
        };
        if room != Room::Free {
            lock(&self.totals).holds.release(&claim.opening.id);
            self.write_closing(&id);
            claim.retreats += 1;
        }
        self.warn_if_forgotten(claim);
        room
    }

    /// The least room at any gate. `None` if the history must be read first: `is_good` says whether a
    /// reading will do, given our own calls since and the room that it shows.
    fn room(
        &self,
        totals: &LiveTotals,
        claim: &Claim,
        in_spans: &[Owned],
        has_history: bool,
        is_held: bool,
        is_good: &dyn Fn(&Reading, Amount, Room) -> bool,
    ) -> Option<Room> {
        let own_hold =
            if is_held { Amount::held_by(&Owned::of(&claim.opening)) } else { Amount::default() };
        claim.gates.iter().enumerate().try_fold(Room::Free, |least, (place, gate)| {
            let (mut held, mut reading) =
                (totals.holds.held(gate.purse()) + own_hold.times(-1), None);
            let mut spent;
            if let Err(run) = &gate.source {
                spent = run.spend(gate.account).charged;
            } else {
                let in_spans =
                    self.layout.in_flight(gate.account, in_spans, InFlight::default()).used;
                spent = totals.spending.get(gate.account).charged + in_spans;
                if has_history {
                    let (read, since) = *reading.insert(totals.holds.reading(gate.account)?);
                    (spent, held) = (spent + read.charged, held + read.held + since);
                }
            }
            let room = match (gate.limit.left_by(spent), gate.limit.left_by(spent + held)) {
                (..=0, _) => Room::Spent(place),
                (_, ..=0) => Room::Held(place),
                _ => Room::Free,
            };
            reading.is_none_or(|(read, since)| is_good(&read, since, room)).then(|| least.max(room))
        })
    }

    fn read_accounts(&self, claim: &Claim, others_writes: Option<u64>) {
        let gates = claim.gates.iter().filter(|gate| gate.source.is_ok());
        let accounts: Vec<_> = gates.map(|gate| gate.account).collect();
        let (starts, time) = (lock(&self.totals).holds.follow(&accounts), Instant::now());
        let mut due = Callbacks::default();
        let found = self.ask(&mut due, |answers| {
            let find = |account: &Account| {
                Ok((answers.spend(*account)?.charged, answers.in_flight(*account).held))
            };
            accounts.iter().map(find).collect::<Result<Vec<_>, _>>()
        });
        let mut totals = lock(&self.totals);
        for ((account, start), (charged, held)) in
            accounts.into_iter().zip(starts).zip(found.unwrap_or_default())
        {
            totals.holds.learn(account, Reading { charged, held, start, others_writes, time });
        }
        drop(totals);
        due.run_elsewhere();
    }

    /// They go first, as the call must not wait for a hold that is its own.
    fn withdraw_replaced(&self, claim: &mut Claim) {
        claim.replaces.drain(..).for_each(|id| self.withdraw_call(&id));
    }

    /// Returns the id that it is open under.
    fn write_opening(&self, claim: &Claim, replaces: &[Name]) -> Name {
        let renamed = alias(claim).map(|id| Record { id, ..claim.opening.clone() });
        let opening = renamed.as_ref().unwrap_or(&claim.opening);
        if self.ledger.is_some() {
            let mut lines = Lines::default();
            lines.record(opening);
            replaces.iter().for_each(|id| lines.closing(id));
            self.write(lines);
        }
        opening.id.clone()
    }

    fn write_closing(&self, id: &Name) {
        if self.ledger.is_some() {
            let mut lines = Lines::default();
            lines.closing(id);
            self.write(lines);
        }
    }

    fn describe(&self, claim: &Claim, gate: usize) -> String {
        let describe = |rule: &Rule| rule.describe(&claim.opening);
        match &claim.gates[gate].source {
            Ok(place) => describe(&self.enforcement.rules[*place]),
            Err(run) => {
                format!("{} for this run", run.rule.as_ref().map(describe).unwrap_or_default())
            }
        }
    }

    fn warn_if_forgotten(&self, claim: &Claim) {
        let totals = lock(&self.totals);
        if claim
            .gates
            .iter()
            .any(|gate| gate.source.is_ok() && totals.spending.has_forgotten(gate.account.scope))
        {
            drop(totals);
            self.monitor.warn_once("forgotten", || {
                "an enforced budget has more allowances than can be kept in memory, and the longest \
                 unused have started afresh. Give the process a ledger, which keeps them all"
                    .to_owned()
            });
        }
    }
}

fn take_hold(totals: &mut LiveTotals, claim: &Claim) {
    let mut purses: Vec<_> = claim.gates.iter().map(Gate::purse).collect();
    // Two budgets may be about one account.
    purses.sort_unstable_by_key(|(account, run)| (account.scope, *run));
    purses.dedup();
    let amount = Amount::held_by(&Owned::of(&claim.opening));
    totals.holds.take(claim.opening.id.clone(), purses, amount, alias(claim));
}

fn alias(claim: &Claim) -> Option<Name> {
    let Claim { opening, retreats, .. } = claim;
    (*retreats > 0).then(|| Name::format(format_args!("{}-{retreats}", opening.id)))
}
