//! Opens calls, so that each counts even if this process does not live to end it, and holds back those
//! that an enforced budget has no room for.
//!
//! Admission has two steps. The meter gives the call its hold, in the order of arrival. Then the back
//! end says whether other processes leave room too.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use super::{
    CallId, Pipeline, RunHandle,
    backend::Reservation,
    claim::Claim,
    meter::{Finding, Gate, Patience, Pool, Progress, Room},
};
use crate::{
    account::{Amount, Digest, Limit, Rule},
    model::{Cost, CostGap, Demand, Name, Record, Refusal, State, Usage},
    price::{Lack, Outlook},
    store::Lines,
};

/// The budgets that stop calls, or warn.
pub(crate) struct Enforcement {
    pub(crate) rules: Vec<Rule>,
    /// How long a call waits for others' holds.
    pub(crate) wait: Duration,
    /// A call holds its presumed charge, and not its ceiling.
    pub(crate) holds_presumed: bool,
}

/// A claim on its way through admission.
pub(crate) struct Admission {
    pub(crate) claim: Claim,
    reservation: Reservation,
    /// Present once the back end has found holds in the way.
    held: Option<Finding>,
}

impl Admission {
    pub(crate) fn new(claim: Claim) -> Self {
        Self { claim, reservation: Reservation::default(), held: None }
    }
}

impl Pipeline {
    /// Whether the back end or an enforced budget needs to know that a call begins.
    pub(crate) fn opens_calls(&self) -> bool {
        self.keeps_lines || !self.rules.is_empty()
    }

    /// `record` is the call as its request describes it. A span has no `demand`.
    pub(crate) fn claim(
        &self,
        id: CallId,
        mut record: Record,
        demand: Option<&Demand>,
        runs: &[Arc<RunHandle>],
    ) -> Claim {
        record.id = id.name();
        record.duration_ms = None;
        record.hold = None;
        record.charge = None;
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
            patience: Patience { wait: self.budget_wait, timeout: None },
            arrived_at: None,
            is_open: false,
            is_kept_to_a_tenth: false,
        };
        // A span's request cannot be held back, and nothing is known of its size.
        if let Some(demand) = demand {
            claim.unpriced = self.set_hold(&mut claim.opening, demand);
            self.add_gates(&mut claim, runs);
        }
        claim
    }

    /// Gives a call in flight its hold and its charge. Says what is lacking if it cannot be priced.
    pub(super) fn set_hold(&self, call: &mut Record, demand: &Demand) -> Option<Lack> {
        let Outlook { ceiling, charge, lack } = self.prices.outlook(call, demand);
        call.hold = if self.holds_presumed { None } else { ceiling };
        call.charge = charge;
        lack
    }

    fn add_gates(&self, claim: &mut Claim, runs: &[Arc<RunHandle>]) {
        let shared_rules = self.rules.iter().map(|rule| (rule, None));
        let run_rules = runs.iter().filter_map(|run| Some((run.rule.as_ref()?, Some(run.number))));
        for (rule, run) in shared_rules.chain(run_rules) {
            if rule.is_enforced
                && let Some(scope) = rule.scope_of(&claim.opening)
            {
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
        if let Some(refusal) = refusal_for_lack_of_a_price(&admission.claim) {
            return Poll::Ready(Err(refusal));
        }
        let finding = match self.poll_meter(&mut admission.claim, task) {
            Progress::Waiting { .. } => {
                if !self.process().background.tick_soon() {
                    task.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
            Progress::Gone => return Poll::Ready(Err(Refusal::shut_down())),
            Progress::Refused { gate, room } => {
                let drawn = self.meter.lock().drawn(admission.claim.gates[gate].pool);
                Finding { room, gate, drawn }
            }
            Progress::Holding => ready!(self.poll_backend(admission, task)),
        };
        if finding.room == Room::Free {
            return Poll::Ready(Ok(()));
        }
        let claim = &admission.claim;
        // The refusal's own record may have to wait for a span around it. The hold must not.
        if claim.is_open {
            self.withdraw_call(&claim.opening.id);
        } else {
            self.release(&claim.opening.id);
        }
        Poll::Ready(Err(refusal(claim, finding, self.keeps_lines)))
    }

    /// Ready once the back end has room for the call, or the call has waited for it long enough.
    fn poll_backend(&self, admission: &mut Admission, task: &mut Context<'_>) -> Poll<Finding> {
        let Admission { claim, reservation, held } = admission;
        let process = self.process();
        let answer = process.backend.poll_reserve(claim, reservation, task);
        self.monitor.log_warnings();
        let waited = claim.arrived_at.map(|time| time.elapsed()).unwrap_or_default();
        let has_timed_out = claim.patience.timeout.is_some_and(|timeout| waited >= timeout);
        // While the back end is being asked again, its last answer stands.
        let finding = match answer {
            Poll::Ready(finding) if finding.room == Room::Held => Some(*held.insert(finding)),
            Poll::Ready(finding) if finding.room == Room::Unknown => held.or(Some(finding)),
            Poll::Ready(finding) => Some(finding),
            Poll::Pending if has_timed_out => held.or(Some(Finding::of(Room::Unreachable, 0))),
            Poll::Pending => None,
        };
        match finding {
            Some(finding)
                if finding.room == Room::Free || finding.room.is_final(claim.patience, waited) =>
            {
                Poll::Ready(finding)
            }
            _ => {
                process.background.wake_soon(task.waker());
                Poll::Pending
            }
        }
    }

    fn poll_meter(&self, claim: &mut Claim, task: &Context<'_>) -> Progress {
        let now = Instant::now();
        let is_new = claim.arrived_at.is_none();
        // Its limits have been lowered since it first arrived, so it gives that hold back and asks anew.
        if is_new && claim.is_kept_to_a_tenth {
            self.release(&claim.opening.id);
        }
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
    // Of a batch that was not seen, not even the tokens are known.
    let needs_it = |gate: &Gate| matches!(gate.limit, Limit::Cost(_)) || lack == Lack::Batch;
    let gate = claim.gates.iter().position(needs_it)?;
    // The advice names the rates that a record's counts need, and an opening has no counts yet.
    let counted = Record { input_tokens: Some(1), output_tokens: Some(1), ..claim.opening.clone() };
    let advice =
        lack.advice(&counted).unwrap_or_else(|| "no plan or price list covers the call".into());
    Some(Refusal::unpriced(claim.describe(gate), advice))
}

fn refusal(claim: &Claim, Finding { room, gate, drawn }: Finding, keeps_lines: bool) -> Refusal {
    debug_assert_ne!(room, Room::Free);
    let budget = claim.describe(gate);
    let limit = claim.gates[gate].limit;
    match room {
        Room::Spent => {
            // `budgets release` reaches only a ledger or a store, and a run's budget is in neither.
            let is_within_reach = keeps_lines && claim.gates[gate].pool.run.is_none();
            let release_would_help = is_within_reach && limit.left_by(drawn.spent) > 0;
            Refusal::spent(budget, drawn.describe(limit), release_would_help)
        }
        Room::Free | Room::Held => {
            Refusal::held(budget, drawn.describe(limit), claim.patience.for_holds())
        }
        Room::Unknown => Refusal::unread(budget),
        Room::Unreachable => Refusal::unreachable(budget),
        Room::Unwritable => Refusal::unwritable(budget),
        Room::Forgotten => Refusal::forgotten(budget),
    }
}
