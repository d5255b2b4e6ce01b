use std::fmt;

use serde::Serialize;

use super::{
    Amount, Dimension, Drawn, Spend, Thresholds,
    conditions::Conditions,
    scope::{Condition, Period, Scope},
};
use crate::model::{Usd, text::digits};

/// A limit on what calls may add up to, restored history and child processes included.
///
/// A [`Reader`](crate::Reader) checks or watches it. It stops calls only if it is
/// [enforced](crate::Builder::enforce), or is that of a [`Run`](crate::Run).
///
/// Conditions add up: a call must have the usage id, the conversation and every tag that the budget
/// names. A second value for one of them replaces the first. With several conditions, the reader's
/// amounts are exact if there is a store, or an enforced budget has the same dimensions. Otherwise
/// they are a range, and a watch may miss calls from before it began, or of other processes.
///
/// ```
/// use tracing_llm::{Budget, BudgetStatus, Usd};
/// # let (_layer, telemetry) =
/// #     tracing_llm::builder().ignore_env().build::<tracing_subscriber::Registry>()?;
///
/// let budget = Budget::cost(Usd::from_cents(500)).for_tag("tenant", "acme").per_month();
/// assert_eq!(telemetry.reader().check(&budget), BudgetStatus::Within);
/// # Ok::<(), tracing_llm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a budget does nothing until it is checked, watched or enforced"]
pub struct Budget {
    pub(super) limit: Limit,
    pub(super) conditions: Conditions,
    pub(super) period: Period,
    pub(super) refuses_offline: bool,
    pub(super) is_enforced: bool,
    pub(super) thresholds: Thresholds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Limit {
    Cost(Usd),
    Tokens(u64),
}

impl Limit {
    /// One in each unit.
    pub(super) const ZERO: [Self; 2] = [Self::Cost(Usd::ZERO), Self::Tokens(0)];

    /// What `amount` leaves of it, in its own unit. It is negative past the limit.
    pub(crate) fn left_by(self, amount: Amount) -> i128 {
        match self {
            Self::Cost(limit) => {
                limit.pico().try_into().unwrap_or(i128::MAX).saturating_sub(amount.pico)
            }
            Self::Tokens(limit) => i128::from(limit).saturating_sub(amount.tokens.into()),
        }
    }

    /// How much of it `amount` is: 1 for all. A limit of nothing is always full.
    pub(crate) fn share_of(self, amount: Amount) -> f64 {
        let whole = self.left_by(Amount::default());
        if whole == 0 { 1.0 } else { (whole - self.left_by(amount)) as f64 / whole as f64 }
    }

    /// The dollars of `amount` or its tokens, whichever this limits.
    pub(crate) fn in_its_unit(self, amount: Amount) -> Self {
        match self {
            Self::Cost(_) => Self::Cost(amount.dollars()),
            Self::Tokens(_) => Self::Tokens(amount.whole_tokens()),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cost(limit) => limit.fmt(f),
            Self::Tokens(limit) => write!(f, "{} tokens", digits(*limit)),
        }
    }
}

/// The answer to whether a [`Budget`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[must_use]
pub enum BudgetStatus {
    /// The most that can have been spent is at or below the limit.
    Within,
    /// What is known is above the limit already.
    Exceeded,
    /// What is known is not above the limit, but a gap or a lost record could be hiding more.
    CannotTell,
}

/// How a [`Budget`] stands, in amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Balance {
    /// As [`Reader::check`](crate::Reader::check) gives it.
    pub status: BudgetStatus,
    /// The least that finished calls can have cost.
    pub spent_usd: Usd,
    /// The most: the same if all is exact, and `None` if anything has no bound.
    pub spent_max_usd: Option<Usd>,
    /// The input and output tokens that finished calls are known to have used.
    pub spent_tokens: u64,
    /// What an enforced budget charges those calls beyond `spent_usd`, where their cost is not known.
    pub presumed_usd: Usd,
    /// The same beyond `spent_tokens`.
    pub presumed_tokens: u64,
    /// How many calls are going on.
    pub in_flight: u64,
    /// The most that those can cost. `None` if one has no bound.
    pub in_flight_usd: Option<Usd>,
    /// What they hold of an enforced budget in dollars.
    pub held_usd: Usd,
    /// The same for one in tokens.
    pub held_tokens: u64,
    /// What is left of a limit in dollars, after what is spent and presumed.
    pub remaining_usd: Option<Usd>,
    /// The same for a limit in tokens.
    pub remaining_tokens: Option<u64>,
}

/// The calls in flight in one account.
#[derive(Clone, Copy, Default)]
pub(crate) struct InFlight {
    pub(crate) calls: u64,
    /// What they are known to have used already.
    pub(crate) used: Amount,
    /// What they take up of a budget.
    pub(crate) held: Amount,
    /// One has no ceiling in dollars, as one that is known only from a span.
    pub(super) has_unknown: bool,
}

impl Budget {
    /// Limits the cost of all calls.
    pub fn cost(limit: Usd) -> Self {
        Self {
            limit: Limit::Cost(limit),
            conditions: Conditions::default(),
            period: Period::AllTime,
            refuses_offline: false,
            is_enforced: true,
            thresholds: Thresholds::default(),
        }
    }

    /// Limits the input plus output tokens of all calls.
    pub fn tokens(limit: u64) -> Self {
        Self { limit: Limit::Tokens(limit), ..Self::cost(Usd::ZERO) }
    }

    /// Narrows it to one usage id.
    pub fn for_usage_id(self, usage_id: &str) -> Self {
        self.narrowed(&Dimension::UsageId, usage_id)
    }

    /// Narrows it to one conversation.
    pub fn for_conversation(self, conversation_id: &str) -> Self {
        self.narrowed(&Dimension::Conversation, conversation_id)
    }

    /// Narrows it to the calls that have this tag. `key` is without `tag.`.
    pub fn for_tag(self, key: &str, value: &str) -> Self {
        self.narrowed(&Dimension::tag(key), value)
    }

    fn narrowed(mut self, dimension: &Dimension, value: &str) -> Self {
        if let Some(condition) = Condition::new(dimension, value) {
            self.conditions.set(condition);
        }
        self
    }

    /// Starts afresh each day, in the [builder's zone](crate::Builder::time_zone).
    pub fn per_day(self) -> Self {
        Self { period: Period::Day, ..self }
    }

    /// Starts afresh each Monday, in the [builder's zone](crate::Builder::time_zone).
    pub fn per_week(self) -> Self {
        Self { period: Period::Week, ..self }
    }

    /// Starts afresh each month, in the [builder's zone](crate::Builder::time_zone).
    pub fn per_month(self) -> Self {
        Self { period: Period::Month, ..self }
    }

    /// Has it refuse calls while the store is unreachable or the ledger cannot be written, if it is
    /// enforced. Otherwise each process goes on from the last totals that it knew.
    pub fn refuse_offline(self) -> Self {
        Self { refuses_offline: true, ..self }
    }

    /// Has it [warn](crate::Builder::on_budget_warning) when so many percent of an allowance are
    /// charged, if it is [given to the builder](crate::Builder::enforce) or to a run. Call it again
    /// for further thresholds.
    ///
    /// ```
    /// use tracing_llm::{Budget, Dimension, Usd};
    ///
    /// let trial = Budget::cost(Usd::from_cents(5000)).per_week().warn_at(50).warn_at(80).warn_only();
    /// let builder = tracing_llm::builder()
    ///     .enforce_each(Dimension::tag("tenant"), trial)
    ///     .on_budget_warning(|warning| eprintln!("{warning}"));
    /// ```
    pub fn warn_at(self, percent: u8) -> Self {
        Self { thresholds: self.thresholds.with(percent), ..self }
    }

    /// Has it warn at its limit, and never refuse or delay a call.
    pub fn warn_only(self) -> Self {
        Self { is_enforced: false, ..self.warn_at(100) }
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope::of(self.conditions.as_slice().iter().copied(), self.period)
    }

    /// Whether it has several conditions.
    pub(crate) fn is_combination(&self) -> bool {
        self.conditions.as_slice().len() > 1
    }

    /// The scope of each of its conditions alone.
    pub(crate) fn single_scopes(&self) -> impl Iterator<Item = Scope> {
        self.conditions.as_slice().iter().map(|condition| Scope::of([*condition], self.period))
    }

    /// The scope of all calls in its period.
    pub(crate) fn widest_scope(&self) -> Scope {
        Scope::of([], self.period)
    }

    /// `has_losses` says whether records are missing that could be anyone's.
    pub(crate) fn balance(&self, spend: Spend, in_flight: InFlight, has_losses: bool) -> Balance {
        let is_whole = spend.incomplete <= 0 && !has_losses;
        let has_bound = match self.limit {
            Limit::Cost(_) => spend.unbounded == 0,
            Limit::Tokens(_) => spend.unmeasured == 0,
        };
        let is_past = |amount: Amount| self.limit.left_by(amount + in_flight.used) < 0;
        let status = if is_past(spend.least) {
            BudgetStatus::Exceeded
        } else if is_past(spend.most) || !has_bound || !is_whole {
            BudgetStatus::CannotTell
        } else {
            BudgetStatus::Within
        };
        let left = self.limit.left_by(spend.charged).max(0).cast_unsigned();
        let is_cost = matches!(self.limit, Limit::Cost(_));
        let Drawn { spent, presumed, .. } = Drawn::of(spend);
        Balance {
            status,
            spent_usd: spent.dollars(),
            spent_max_usd: (spend.unbounded == 0 && is_whole).then(|| spend.most.dollars()),
            spent_tokens: spent.whole_tokens(),
            presumed_usd: presumed.dollars(),
            presumed_tokens: presumed.whole_tokens(),
            in_flight: in_flight.calls,
            in_flight_usd: (!in_flight.has_unknown).then(|| in_flight.held.dollars()),
            held_usd: in_flight.held.dollars(),
            held_tokens: in_flight.held.whole_tokens(),
            remaining_usd: is_cost.then(|| Usd::from_pico(left)),
            remaining_tokens: (!is_cost).then(|| left.try_into().unwrap_or(u64::MAX)),
        }
    }
}
