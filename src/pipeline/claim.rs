//! Opens calls, so that each counts even if this process does not live to end it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    CallId, Pipeline, RunBooks,
    fleet::{AtStore, Fleet},
    holds::{Holds, Purse, Released},
};
use crate::{
    account::{Account, Amount, Limit, Owned, Rule},
    model::{Cost, CostGap, Limits, Name, Record, State, Usage},
    plumbing::lock,
    price::Lack,
    store::Lines,
};

/// The budgets that stop calls.
pub(crate) struct Enforcement {
    pub(crate) rules: Vec<Rule>,
    /// How long a call waits for others' holds.
    pub(crate) patience: Duration,
}

/// A call that is about to begin.
pub(crate) struct Claim {
    pub(super) number: u64,
    /// The line that opens it.
    pub(super) opening: Record,
    pub(super) gates: Vec<Gate>,
    pub(super) hold: Amount,
    pub(super) unpriced: Option<Lack>,
    /// How often it was opened and had to step back.
    pub(super) retreats: u32,
    pub(super) waiting_since: Option<Instant>,
    pub(crate) patience: Duration,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
    pub(super) at_store: AtStore,
}

/// One allowance that a call draws on.
pub(super) struct Gate {
    pub(super) keeper: Keeper,
    pub(super) limit: Limit,
    pub(super) account: Account,
}

#[derive(Clone)]
pub(super) enum Keeper {
    /// The enforced rule in this place.
    Rule(usize),
    Run(Arc<RunBooks>),
}

impl Claim {
    pub(crate) fn is_under_a_budget(&self) -> bool {
        !self.gates.is_empty()
    }

    pub(super) fn take_hold(&self, holds: &mut Holds) {
        let mut purses: Vec<_> = self.gates.iter().map(Gate::purse).collect();
        // Two budgets may be about one account.
        purses.sort_unstable_by_key(|(account, run)| (account.scope, *run));
        purses.dedup();
        holds.take(self.opening.id.clone(), purses, self.hold, self.alias());
    }

    pub(super) fn write_opening(&self, lines: &mut Lines) {
        let renamed = self.alias().map(|id| Record { id, ..self.opening.clone() });
        lines.record(renamed.as_ref().unwrap_or(&self.opening));
    }

    /// An id can be opened only once, so after a retreat the call is open under another.
    fn alias(&self) -> Option<Name> {
        let Self { opening, retreats, .. } = self;
        (*retreats > 0).then(|| Name::format(format_args!("{}-{retreats}", opening.id)))
    }
}

impl Gate {
    pub(super) fn run(&self) -> Option<&RunBooks> {
        if let Keeper::Run(run) = &self.keeper { Some(run) } else { None }
    }

    pub(super) fn purse(&self) -> Purse {
        (self.account, self.run().map(|run| run.number))
    }
}

impl Pipeline {
    /// Whether the ledger, the store or an enforced budget needs to know that a call begins.
    pub(crate) fn opens_calls(&self) -> bool {
        self.keeps_lines() || !self.enforcement.rules.is_empty()
    }

    /// `record` is the call as its request describes it, and `bounds` are those of its tokens.
    pub(crate) fn claim(
        &self,
        id: CallId,
        mut record: Record,
        bounds: Option<Limits>,
        runs: &[Arc<RunBooks>],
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

        let enforced = self.enforcement.rules.iter().zip((0..).map(Keeper::Rule));
        let of_runs =
            runs.iter().filter_map(|run| Some((run.rule.as_ref()?, Keeper::Run(Arc::clone(run)))));
        let gates = enforced.chain(of_runs).filter(|_| is_request).filter_map(|(rule, keeper)| {
            let account = rule.scope_of(&record)?.on(self.layout.day(record.time));
            Some(Gate { keeper, limit: rule.limit, account })
        });
        let gates: Vec<_> = gates.collect();
        Claim {
            number: id.number,
            hold: if gates.is_empty() {
                Amount::default()
            } else {
                Amount::held_by(&Owned::of(&record))
            },
            opening: record,
            gates,
            unpriced: unpriced.flatten(),
            retreats: 0,
            waiting_since: None,
            patience: self.enforcement.patience,
            at_store: AtStore::default(),
        }
    }

    /// Records that the call begins, whatever its budgets say.
    pub(crate) fn open_call(&self, claim: &Claim) {
        if claim.is_under_a_budget() {
            claim.take_hold(&mut lock(&self.totals).holds);
        }
        self.write_opening(claim);
    }

    /// Records that what was opened under this id is no call of its own.
    pub(crate) fn withdraw_call(&self, id: &Name) {
        let released = lock(&self.totals).holds.release(id);
        self.write_closing(released.as_ref().and_then(|it| it.alias.as_ref()).unwrap_or(id));
        if released.is_some() {
            self.announce_room();
        }
    }

    /// Takes back an opening that a budget has no room for after all. The call will try again.
    pub(super) fn retreat(&self, claim: &mut Claim) {
        lock(&self.totals).holds.release(&claim.opening.id);
        self.write_closing(claim.alias().as_ref().unwrap_or(&claim.opening.id));
        claim.retreats += 1;
    }

    /// Follows the counting of a call, once no lock is held.
    pub(super) fn after_release(&self, released: Option<Released>) {
        if let Some(Released { alias }) = released {
            alias.iter().for_each(|alias| self.write_closing(alias));
            self.announce_room();
        }
    }

    pub(super) fn write_opening(&self, claim: &Claim) {
        self.write(|lines| claim.write_opening(lines));
    }

    fn announce_room(&self) {
        self.fleet.iter().for_each(Fleet::hurry);
        self.poller.wake_waiting_calls();
    }

    fn write_closing(&self, id: &Name) {
        self.write(|lines| lines.closing(id));
    }
}
