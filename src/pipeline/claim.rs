//! A call that is about to begin, with all that budgets and back ends need to know of it.

use std::{sync::Arc, time::Instant};

use super::meter::{Gate, Patience, Request};
use crate::{
    account::{Allowance, Amount, Rule},
    model::Record,
    price::Lack,
    store::Lines,
};

pub(crate) struct Claim {
    /// The line that opens it.
    pub(super) opening: Record,
    /// One for each enforced budget that applies to the call.
    pub(super) gates: Vec<Gate>,
    /// The budget behind each gate.
    pub(super) rules: Vec<Arc<Rule>>,
    pub(super) hold: Amount,
    /// What is lacking, if the call cannot be priced.
    pub(super) unpriced: Option<Lack>,
    pub(crate) patience: Patience,
    /// `None` until it has asked for admission.
    pub(super) arrived_at: Option<Instant>,
    /// Its opening has been appended.
    pub(super) is_open: bool,
    /// The shared limits have been cut to a tenth, because the store has never been reached.
    pub(super) is_kept_to_a_tenth: bool,
}

impl Claim {
    pub(crate) fn is_under_a_budget(&self) -> bool {
        !self.gates.is_empty()
    }

    pub(super) fn request(&self) -> Request {
        let id = self.opening.id.clone();
        Request { id, gates: self.gates.clone(), hold: self.hold, patience: self.patience }
    }

    /// Each with its place among the gates. A run's budget is this process's alone.
    pub(super) fn shared_gates(&self) -> impl Iterator<Item = (usize, &Gate)> {
        self.gates.iter().enumerate().filter(|(_, gate)| gate.pool.run.is_none())
    }

    pub(super) fn is_under_a_shared_budget(&self) -> bool {
        self.shared_gates().next().is_some()
    }

    pub(super) fn opening_line(&self) -> Lines {
        let mut lines = Lines::default();
        lines.record(&self.opening);
        lines
    }

    /// The place of a shared gate whose budget refuses calls while its totals cannot be kept.
    pub(super) fn gate_that_refuses_offline(&self) -> Option<usize> {
        self.shared_gates().map(|(place, _)| place).find(|place| self.rules[*place].refuses_offline)
    }

    /// Lowers the shared limits, for a replica that knows nothing of what the others have spent. The
    /// call then has to ask for admission anew.
    #[cfg(feature = "postgres")]
    pub(super) fn keep_to_a_tenth(&mut self) {
        use crate::{account::Limit, model::Usd};

        for gate in self.gates.iter_mut().filter(|gate| gate.pool.run.is_none()) {
            gate.limit = match gate.limit {
                Limit::Cost(limit) => Limit::Cost(Usd::from_pico(limit.pico() / 10)),
                Limit::Tokens(limit) => Limit::Tokens(limit / 10),
            };
        }
        self.is_kept_to_a_tenth = true;
        self.arrived_at = None;
    }

    pub(super) fn allowance(&self, gate: usize) -> Allowance {
        Allowance::of(&self.rules[gate], &self.opening)
    }

    /// The allowance behind a gate, for people.
    pub(super) fn describe(&self, gate: usize) -> String {
        let budget = self.allowance(gate).describe();
        match self.gates[gate].pool.run {
            Some(_) => format!("{budget} for this run"),
            None if self.is_kept_to_a_tenth => {
                format!("{budget}, of which a replica has a tenth until it has reached its store,")
            }
            None => budget,
        }
    }
}
