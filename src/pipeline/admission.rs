//! Decides whether enforced budgets let a call go ahead.
//!
//! Processes take no lock. Each writes that its call is open, with its hold, and only then looks
//! whether anyone else has written. Of two that race, at least one sees the other, and steps back.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{
    Callbacks, Claim, Pipeline, Topic, Which,
    claim::{Gate, Keeper},
    holds::Reading,
    totals::LiveTotals,
};
use crate::{
    account::{Account, Amount, InFlight, Limit, Owned, Rule},
    model::{Record, Refusal},
    plumbing::lock,
};

/// Calls that are waiting share a reading of the ledger that is no older than this.
const FRESH: Duration = Duration::from_millis(10);

/// Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Room {
    Free,
    /// Only holds are in the way, at the gate in this place.
    Held(usize),
    Spent(usize),
    /// A long history has to be read first, or the store has yet to answer.
    Unknown,
    /// The store cannot be asked, and the gate in this place needs it.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
    Unreachable(usize),
}

/// How what other replicas have spent counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Others {
    /// There is no store, or it is asked next.
    LeftOut,
    /// The store cannot be asked.
    AsLastKnown,
}

/// Which of a claim's two looks at its budgets this is.
#[derive(Clone, Copy)]
enum Look {
    BeforeOpening,
    /// With what the ledger then said of others' writes.
    AfterOpening(Option<u64>),
}

impl Look {
    /// Whether an earlier reading that shows this `room` will do, given our own calls `since`.
    fn trusts(self, reading: &Reading, since: Amount, room: Room) -> bool {
        match self {
            // To go ahead on, any will: the second look checks it.
            Self::BeforeOpening => {
                room == Room::Free || (since == Amount::default() && reading.time.elapsed() < FRESH)
            }
            Self::AfterOpening(now) => {
                room == Room::Free && now.is_some() && reading.others_writes == now
            }
        }
    }
}

impl Pipeline {
    /// Opens the call once its budgets have room for it.
    pub(crate) fn poll_admission(
        self: &Arc<Self>,
        claim: &mut Claim,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Refusal>> {
        let in_dollars = claim.gates.iter().position(|gate| matches!(gate.limit, Limit::Cost(_)));
        if let Some((lack, gate)) = claim.unpriced.zip(in_dollars) {
            let counted =
                Record { input_tokens: Some(1), output_tokens: Some(1), ..claim.opening.clone() };
            let advice = lack
                .advice(&counted)
                .unwrap_or_else(|| "no plan or price list covers the call".into());
            return Poll::Ready(Err(Refusal::unpriced(self.describe(claim, gate), advice)));
        }
        match self
            .try_admit_at_store(claim, context)
            .unwrap_or_else(|| self.try_admit(claim, Others::LeftOut))
        {
            Room::Free => return Poll::Ready(Ok(())),
            Room::Spent(gate) => {
                return Poll::Ready(Err(Refusal::spent(self.describe(claim, gate))));
            }
            Room::Held(gate) => {
                if claim.waiting_since.get_or_insert_with(Instant::now).elapsed() >= claim.patience
                {
                    return Poll::Ready(Err(Refusal::held(
                        self.describe(claim, gate),
                        claim.patience,
                    )));
                }
            }
            Room::Unreachable(gate) => {
                return Poll::Ready(Err(Refusal::unreachable(self.describe(claim, gate))));
            }
            Room::Unknown => {}
        }
        self.wake_later(claim.number, context.waker());
        Poll::Pending
    }

    /// Takes the call's hold, if this process's own totals have room for it.
    #[cfg(feature = "postgres")]
    pub(super) fn take_room_here(&self, claim: &Claim) -> Room {
        self.look(
            claim,
            &self.owned_in_flight(Which::WithUsage),
            Others::LeftOut,
            Look::BeforeOpening,
        )
    }

    pub(super) fn try_admit(&self, claim: &mut Claim, others: Others) -> Room {
        let in_spans = self.owned_in_flight(Which::WithUsage);
        let mut room = self.look(claim, &in_spans, others, Look::BeforeOpening);
        if room != Room::Free {
            return room;
        }
        self.write_opening(claim);
        if self.has_history() {
            room = self.look(
                claim,
                &in_spans,
                others,
                Look::AfterOpening(self.others_at_last_write()),
            );
        }
        match room {
            Room::Free => self.warn_if_forgotten(claim),
            _ => self.retreat(claim),
        }
        room
    }

    /// The least room at any gate. The first look takes the call's hold, if there is room.
    fn look(&self, claim: &Claim, in_spans: &[Owned], others: Others, look: Look) -> Room {
        let mut has_read = false;
        loop {
            let mut totals = lock(&self.totals);
            let least =
                claim.gates.iter().enumerate().try_fold(Room::Free, |least, (place, gate)| {
                    let (mut spent, mut held) = self.in_memory(&totals, gate, in_spans);
                    if matches!(look, Look::AfterOpening(_)) {
                        held = held + claim.hold.times(-1);
                    }
                    let mut history = None;
                    if gate.run().is_none() && self.has_history() {
                        let (reading, since) = *history.insert(totals.holds.reading(gate.account)?);
                        (spent, held) = (spent + reading.charged, held + reading.held + since);
                    }
                    if others == Others::AsLastKnown && gate.run().is_none() {
                        spent =
                            spent.max(totals.fleet.spend(gate.account).unwrap_or_default().charged);
                    }
                    let room = match (gate.limit.left_by(spent), gate.limit.left_by(spent + held)) {
                        (..=0, _) => Room::Spent(place),
                        (_, ..=0) => Room::Held(place),
                        _ => Room::Free,
                    };
                    let is_sure =
                        has_read || history.is_none_or(|(it, since)| look.trusts(&it, since, room));
                    is_sure.then(|| least.max(room))
                });
            if let Some(room) = least {
                if room == Room::Free && matches!(look, Look::BeforeOpening) {
                    claim.take_hold(&mut totals.holds);
                }
                return room;
            }
            drop(totals);
            has_read = self.read_accounts(claim);
            if !has_read {
                return Room::Unknown;
            }
        }
    }

    /// What is spent and what is held at a gate, but for what only the history has.
    fn in_memory(&self, totals: &LiveTotals, gate: &Gate, in_spans: &[Owned]) -> (Amount, Amount) {
        let spent = gate.run().map(|run| run.spend(gate.account).charged).unwrap_or_else(|| {
            let in_spans = self.layout.in_flight(gate.account, in_spans, InFlight::default());
            totals.spending.get(gate.account).charged + in_spans.used
        });
        (spent, totals.holds.held(gate.purse()))
    }

    /// Says whether it could, without blocking for long.
    fn read_accounts(&self, claim: &Claim) -> bool {
        let Some((ledger, mut history)) = self.history_if_quick() else { return false };
        let gates = claim.gates.iter().filter(|gate| gate.run().is_none());
        let accounts: Vec<_> = gates.map(|gate| gate.account).collect();
        let (others_writes, time) = (self.others_at_last_write(), Instant::now());
        let (starts, mut due) = (lock(&self.totals).holds.follow(&accounts), Callbacks::default());
        let found = self.read(ledger, &mut history, &mut due, |answers| {
            let find = |account: &Account| {
                Ok((answers.spend(*account)?.charged, answers.in_flight(*account).held))
            };
            accounts.iter().map(find).collect::<Result<Vec<_>, _>>()
        });
        // With the history still locked, so that no older reading can take the place of this one.
        let mut totals = lock(&self.totals);
        for ((account, own_before), (charged, held)) in accounts.into_iter().zip(starts).zip(found)
        {
            totals.holds.learn(account, Reading { charged, held, own_before, others_writes, time });
        }
        drop((totals, history));
        due.run_elsewhere();
        true
    }

    fn others_at_last_write(&self) -> Option<u64> {
        lock(&self.ledger.as_ref()?.outbox).others_at_last_write()
    }

    fn describe(&self, claim: &Claim, gate: usize) -> String {
        let describe = |rule: &Rule| rule.describe(&claim.opening);
        match &claim.gates[gate].keeper {
            Keeper::Rule(place) => describe(&self.enforcement.rules[*place]),
            Keeper::Run(run) => {
                format!("{} for this run", run.rule.as_ref().map(describe).unwrap_or_default())
            }
        }
    }

    fn warn_if_forgotten(&self, claim: &Claim) {
        let totals = lock(&self.totals);
        let mut gates = claim.gates.iter().filter(|gate| gate.run().is_none());
        if gates.any(|gate| totals.spending.has_forgotten(gate.account.scope)) {
            drop(totals);
            self.monitor.warn(Topic::Budgets, "forgotten", || {
                "an enforced budget has more allowances than can be kept in memory, and the longest \
                 unused have started afresh. Give the process a ledger, which keeps them all"
                    .to_owned()
            });
        }
    }
}
