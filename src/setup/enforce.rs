//! The builder's methods for budgets.

use std::{sync::Arc, time::Duration};

use jiff::tz::TimeZone;

use super::Builder;
use crate::{
    account::{Budget, Dimension, Layout, Rule},
    model::Error,
    pipeline::{BudgetWarning, Enforcement, Sink, WarningHook},
    report::Budgets,
};

/// What the application has asked for.
#[derive(Default)]
pub(super) struct BudgetSettings {
    pub(super) file: Option<Budgets>,
    rules: Vec<Rule>,
    zone: Option<TimeZone>,
    wait: Option<Duration>,
    holds_presumed: bool,
    pub(super) on_warning: Option<Box<dyn Sink>>,
}

impl Builder {
    /// How long a call waits for calls in flight to release a budget, unless
    /// [told](Self::budget_wait): 60 seconds.
    pub const DEFAULT_BUDGET_WAIT: Duration = Duration::from_secs(60);

    /// Refuses calls once `budget` is spent. As long as calls report their usage, spending exceeds it by
    /// at most one call. A budget that is to [warn only](Budget::warn_only) is given here too.
    ///
    /// It applies to every adapter, and to a call that is [admitted](crate::CallBuilder::admit) by
    /// hand. With a ledger it holds across processes and restarts, and with a store across machines.
    pub fn enforce(mut self, budget: Budget) -> Self {
        self.budgets.rules.push(Rule::new(budget, None));
        self
    }

    /// As [`enforce`](Self::enforce), with an allowance for each value of a tag, for each usage id or
    /// for each conversation. A call that has no such value is not under it.
    ///
    /// ```
    /// use tracing_llm::{Budget, Dimension, Usd};
    ///
    /// let free_plan = Budget::cost(Usd::from_cents(5000)).per_month().for_tag("plan", "free");
    /// let builder = tracing_llm::builder().enforce_each(Dimension::tag("tenant"), free_plan);
    /// ```
    pub fn enforce_each(mut self, dimension: Dimension, budget: Budget) -> Self {
        self.budgets.rules.push(Rule::new(budget, Some(dimension)));
        self
    }

    /// Enforces the budgets of a file too, in the place of the one that `TRACING_LLM_BUDGETS` names.
    /// If the file sets the time zone, the wait or what calls hold, that overrides the builder's setting.
    pub fn budgets(mut self, budgets: Budgets) -> Self {
        self.budgets.file = Some(budgets);
        self
    }

    /// Sets where budgets' days, weeks and months begin. It is UTC by default.
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.budgets.zone = Some(zone);
        self
    }

    /// Sets how long a call waits before it is refused, when a budget has room for it only once calls in
    /// flight release what they hold.
    pub fn budget_wait(mut self, wait: Duration) -> Self {
        self.budgets.wait = Some(wait);
        self
    }

    /// Has a call in flight hold what it would be charged if it were interrupted, and not the most that
    /// it can cost. More calls then go ahead at once, and together they can exceed a limit by more than
    /// one call.
    pub fn hold_presumed(mut self) -> Self {
        self.budgets.holds_presumed = true;
        self
    }

    /// Calls `hook` when an allowance reaches one of its budget's [thresholds](Budget::warn_at).
    ///
    /// That is once for each threshold, allowance and period, among all processes that share a ledger
    /// or a store. With either it runs on a thread of ours, and else on the one that finished the call.
    pub fn on_budget_warning(
        mut self,
        hook: impl Fn(&BudgetWarning) + Send + Sync + 'static,
    ) -> Self {
        self.budgets.on_warning = Some(Box::new(WarningHook(hook)));
        self
    }
}

impl BudgetSettings {
    /// Joins the file's settings with those made in code. Where both give one, the file's is used.
    pub(super) fn resolve(mut self) -> Result<(Arc<Layout>, Enforcement), Error> {
        for rule in &self.rules {
            if let Some(each) = rule.each
                && !Rule::can_use(&each)
            {
                let cause = format!(
                    "a budget can be for each tag, usage id or conversation, and not for each {each}"
                );
                return Err(Error::in_budgets(cause));
            }
        }
        let file = self.file.unwrap_or_default();
        self.rules.extend(file.rules.into_iter().map(|(rule, _)| rule));
        let layout = Rule::layout(&self.rules, file.zone.or(self.zone).unwrap_or(TimeZone::UTC));
        let wait = file.wait.or(self.wait).unwrap_or(Builder::DEFAULT_BUDGET_WAIT);
        let holds_presumed = file.holds_presumed.unwrap_or(self.holds_presumed);
        Ok((Arc::new(layout), Enforcement { rules: self.rules, wait, holds_presumed }))
    }
}
