use serde::Serialize;

use super::{
    Amount, Dimension, Spend,
    conditions::Conditions,
    scope::{Condition, Period, Scope},
};
use crate::model::Usd;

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
    pub(super) needs_store: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// How many calls are going on.
    pub in_flight: u64,
    /// The most that those can cost. `None` if one has no bound.
    pub in_flight_usd: Option<Usd>,
    /// What finished calls leave of a limit in dollars. One without final usage is charged its hold.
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
    /// The most that they can use.
    pub(crate) held: Amount,
    /// One is known only from a span, which does not say how large it is.
    pub(super) has_unknown: bool,
}

impl Budget {
    /// Limits the cost of all calls.
    pub fn cost(limit: Usd) -> Self {
        Self {
            limit: Limit::Cost(limit),
            conditions: Conditions::default(),
            period: Period::AllTime,
            needs_store: false,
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

    /// Starts afresh each month, in the [builder's zone](crate::Builder::time_zone).
    pub fn per_month(self) -> Self {
        Self { period: Period::Month, ..self }
    }

    /// Has it refuse calls while the store is unreachable, if it is enforced. Otherwise each process
    /// goes on from the last totals that it knew.
    pub fn refuse_offline(self) -> Self {
        Self { needs_store: true, ..self }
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
        } else if is_past(Amount { pico: spend.most_pico, ..spend.charged })
            || !has_bound
            || !is_whole
        {
            BudgetStatus::CannotTell
        } else {
            BudgetStatus::Within
        };
        let dollars = |pico: i128| Usd::from_pico(pico.max(0).cast_unsigned());
        let left = self.limit.left_by(spend.charged).max(0);
        let is_cost = matches!(self.limit, Limit::Cost(_));
        Balance {
            status,
            spent_usd: dollars(spend.least.pico),
            spent_max_usd: (spend.unbounded == 0 && is_whole).then(|| dollars(spend.most_pico)),
            spent_tokens: spend.least.tokens.max(0).cast_unsigned(),
            in_flight: in_flight.calls,
            in_flight_usd: Some(in_flight.held.pico)
                .filter(|pico| *pico < Amount::ALL.pico && !in_flight.has_unknown)
                .map(dollars),
            remaining_usd: is_cost.then(|| dollars(left)),
            remaining_tokens: (!is_cost).then(|| left.try_into().unwrap_or(u64::MAX)),
        }
    }
}
