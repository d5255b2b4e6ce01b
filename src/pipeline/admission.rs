//! Opens calls, so that each counts even if this process does not live to end it, and holds back those
//! that an enforced budget has no room for.
//!
//! Admission has two steps. The meter gives the call its hold, in the order of arrival. Then the back
//! end says whether other processes leave room too.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{
    CallId, Pipeline, RunHandle,
    backend::Reservation,
    claim::Claim,
    meter::{Gate, Pool, Progress, Room},
};
use crate::{
    account::{Amount, Digest, Limit, Rule},
    model::{Cost, CostGap, Limits, Name, Record, Refusal, State, Usage},
    store::Lines,
};

/// The budgets that stop calls.
pub(crate) struct Enforcement {
    pub(crate) rules: Vec<Rule>,
    /// How long a call waits for others' holds.
    pub(crate) wait: Duration,
}

/// A claim on its way through admission.
pub(crate) struct Admission {
    pub(crate) claim: Claim,
    reservation: Reservation,
    /// The gate at which the back end has found holds in the way.
    held_at: Option<usize>,
}

impl Admission {
    pub(crate) fn new(claim: Claim) -> Self {
        Self { claim, reservation: Reservation::default(), held_at: None }
    }
}

impl Pipeline {
    /// Whether the back end or an enforced budget needs to know that a call begins.
    pub(crate) fn opens_calls(&self) -> bool {
        self.keeps_lines || !self.rules.is_empty()
    }

    /// `record` is the call as its request describes it, and `bounds` are those of its tokens.
    pub(crate) fn claim(
        &self,
        id: CallId,
        mut record: Record,
        bounds: Option<Limits>,
        runs: &[Arc<RunHandle>],
    ) -> Claim {
        record.id = id.name();
        record.duration_ms = None;
        record.hold = None;
        record.set_usage(State::Open, Usage::default());
        record.set_cost(Cost::default());
        let ceiling = self.prices.quote(&record).cost.upper_bound();
        record.set_cost(Cost { most: ceiling, ..Cost::unknown(CostGap::Usage) });
        let mut claim = Claim {
            opening: record,
            gates: Vec::new(),
            rules: Vec::new(),
            hold: Amount::default(),
            unpriced: None,
            wait: self.budget_wait,
            arrived_at: None,
            is_open: false,
        };
        // A span's request cannot be held back, and nothing is known of its size.
        if claim.opening.source.is_wire() {
            let (hold, unpriced) = self.prices.hold(&claim.opening, bounds);
            claim.opening.hold = Some(hold);
            claim.unpriced = unpriced;
            self.add_gates(&mut claim, runs);
        }
        claim
    }

    fn add_gates(&self, claim: &mut Claim, runs: &[Arc<RunHandle>]) {
        let shared_rules = self.rules.iter().map(|rule| (rule, None));
        let of_runs = runs.iter().filter_map(|run| Some((run.rule.as_ref()?, Some(run.number))));
        for (rule, run) in shared_rules.chain(of_runs) {
            if let Some(scope) = rule.scope_of(&claim.opening) {
                let account = scope.on(self.layout.day(claim.opening.time));
                claim.gates.push(Gate { pool: Pool { account, run }, limit: rule.limit });
                claim.rules.push(Arc::clone(rule));
            }
        }
        if claim.is_under_a_budget() {
            claim.hold = Amount::held_by(&Digest::of_record(&claim.opening));
        }
    }

    /// Records that the call begins, whatever its budgets say.
    pub(crate) fn open_call(&self, claim: &Claim) {
        if claim.is_under_a_budget() {
            let ((), effects) =
                self.meter.update(|meter| meter.force(claim.request(), Instant::now()));
            self.carry_out(effects).run_elsewhere();
        }
        if self.keeps_lines && !claim.is_open {
            self.process().backend.append(claim.opening_line(), &mut |_| None);
            self.monitor.log_warnings();
        }
    }

    /// Records that what was opened under this id is no call of its own.
    pub(crate) fn withdraw_call(&self, id: &Name) {
        if self.keeps_lines {
            let mut lines = Lines::default();
            lines.closing(id);
            self.process().backend.append(lines, &mut |_| None);
        }
        self.release(id);
    }

    fn release(&self, id: &Name) {
        let ((), effects) = self.meter.update(|meter| meter.release(id));
        self.carry_out(effects).run_elsewhere();
    }

    /// Opens the call once its budgets have room for it.
    pub(crate) fn poll_admission(
        &self,
        admission: &mut Admission,
        task: &mut Context<'_>,
    ) -> Poll<Result<(), Refusal>> {
        let Admission { claim, reservation, held_at } = admission;
        if let Some(refusal) = refusal_for_lack_of_a_price(claim) {
            return Poll::Ready(Err(refusal));
        }
        let process = self.process();
        let (room, gate) = match self.poll_meter(claim, task) {
            Progress::Waiting { .. } => {
                if !process.background.tick_soon() {
                    task.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
            Progress::Gone => return Poll::Ready(Err(Refusal::shut_down())),
            Progress::Refused { gate, room } => (room, gate),
            Progress::Holding => {
                let mut answer = process.backend.poll_reserve(claim, reservation, task);
                // While the back end is being asked again, its last answer stands.
                match answer {
                    Poll::Ready((Room::Held, gate)) => *held_at = Some(gate),
                    Poll::Ready((Room::Unknown, _)) => {
                        answer = held_at.map_or(answer, |gate| Poll::Ready((Room::Held, gate)));
                    }
                    _ => {}
                }
                self.monitor.log_warnings();
                let waited = claim.arrived_at.map(|time| time.elapsed()).unwrap_or_default();
                match answer {
                    Poll::Ready((Room::Free, _)) => return Poll::Ready(Ok(())),
                    Poll::Ready((room, gate)) if room.is_final(claim.wait, waited) => (room, gate),
                    _ => {
                        process.background.wake_soon(task.waker());
                        return Poll::Pending;
                    }
                }
            }
        };
        // The refusal's own record may have to wait for a span around it. The hold must not.
        if claim.is_open {
            self.withdraw_call(&claim.opening.id);
        } else {
            self.release(&claim.opening.id);
        }
        Poll::Ready(Err(refusal(claim, room, gate)))
    }

    fn poll_meter(&self, claim: &mut Claim, task: &Context<'_>) -> Progress {
        let now = Instant::now();
        let is_new = claim.arrived_at.is_none();
        let open_spans = is_new.then(|| self.open_spans());
        claim.arrived_at.get_or_insert(now);
        let mut waker = Some(task.waker().clone());
        let (progress, effects) = self.meter.update(|meter| {
            if let Some(open_spans) = open_spans {
                meter.see_open_spans(open_spans);
                meter.arrive(claim.request(), now);
            }
            meter.poll(&claim.opening.id, &mut waker, now)
        });
        self.carry_out(effects).run_elsewhere();
        progress
    }
}

fn refusal_for_lack_of_a_price(claim: &Claim) -> Option<Refusal> {
    let lack = claim.unpriced?;
    let gate = claim.gates.iter().position(|gate| matches!(gate.limit, Limit::Cost(_)))?;
    let counted = Record { input_tokens: Some(1), output_tokens: Some(1), ..claim.opening.clone() };
    let advice =
        lack.advice(&counted).unwrap_or_else(|| "no plan or price list covers the call".into());
    Some(Refusal::unpriced(claim.describe(gate), advice))
}

fn refusal(claim: &Claim, room: Room, gate: usize) -> Refusal {
    debug_assert_ne!(room, Room::Free);
    let budget = claim.describe(gate);
    match room {
        Room::Spent => Refusal::spent(budget),
        Room::Free | Room::Held => Refusal::held(budget, claim.wait),
        Room::Unknown => Refusal::unread(budget),
        Room::Unreachable => Refusal::unreachable(budget),
        Room::Forgotten => Refusal::forgotten(budget),
    }
}
