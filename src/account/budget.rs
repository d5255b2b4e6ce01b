use super::{Entry, Spend, entry::Origin, hash::Label};
use crate::model::{Name, Usd};

/// A limit on what finished calls may add up to, restored history and child processes included.
///
/// ```
/// use tracing_llm::{Budget, BudgetStatus, Usd};
/// # let (_layer, telemetry) =
/// #     tracing_llm::builder().ignore_env().build::<tracing_subscriber::Registry>()?;
///
/// let budget = Budget::cost(Usd::from_cents(500)).for_usage_id("condenser");
/// assert_eq!(telemetry.reader().check(&budget), BudgetStatus::Within);
/// # Ok::<(), tracing_llm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a budget does nothing until a reader checks or watches it"]
pub struct Budget {
    pub(super) limit: Limit,
    pub(crate) scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Limit {
    Cost(Usd),
    Tokens(u64),
}

impl Limit {
    /// One in each unit.
    pub(super) const ZERO: [Self; 2] = [Self::Cost(Usd::ZERO), Self::Tokens(0)];
}

/// The calls that a budget covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    Overall,
    UsageId(Label),
    Conversation(Label),
}

impl Scope {
    pub(super) fn all_of(origin: &Origin) -> impl Iterator<Item = Self> + use<> {
        let conversation = origin.conversation.map(Self::Conversation);
        [Self::Overall, Self::UsageId(origin.usage_id)].into_iter().chain(conversation)
    }

    pub(crate) fn all_of_call(call: &Entry) -> impl Iterator<Item = Self> + use<> {
        Self::all_of(&call.origin)
    }

    /// The same in every process.
    #[cfg(feature = "index")]
    pub(crate) fn number(self) -> u64 {
        match self {
            Self::Overall => 0,
            Self::UsageId(label) => label.number(),
            Self::Conversation(label) => !label.number(),
        }
    }
}

/// The answer to whether a [`Budget`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum BudgetStatus {
    /// The most that can have been spent is at or below the limit.
    Within,
    /// What is known is above the limit already.
    Exceeded,
    /// What is known is not above the limit, but a gap or a lost record could be hiding more.
    CannotTell,
}

impl Budget {
    /// Limits the cost of all calls.
    pub fn cost(limit: Usd) -> Self {
        Self { limit: Limit::Cost(limit), scope: Scope::Overall }
    }

    /// Limits the input plus output tokens of all calls.
    pub fn tokens(limit: u64) -> Self {
        Self { limit: Limit::Tokens(limit), scope: Scope::Overall }
    }

    /// Applies the limit to one usage id instead.
    pub fn for_usage_id(self, usage_id: &str) -> Self {
        Self { scope: Scope::UsageId(label(usage_id)), ..self }
    }

    /// Applies the limit to one conversation instead.
    pub fn for_conversation(self, conversation_id: &str) -> Self {
        Self { scope: Scope::Conversation(label(conversation_id)), ..self }
    }

    /// `has_losses` says whether records are missing that could be anyone's.
    pub(crate) fn status(&self, spend: Spend, has_losses: bool) -> BudgetStatus {
        let (exceeded, may_be_exceeded) = match self.limit {
            Limit::Cost(limit) => {
                let limit = limit.pico().try_into().unwrap_or(i128::MAX);
                (spend.pico > limit, spend.most_pico > limit || spend.unbounded > 0)
            }
            Limit::Tokens(limit) => (spend.tokens > i128::from(limit), spend.unmeasured > 0),
        };
        if exceeded {
            BudgetStatus::Exceeded
        } else if may_be_exceeded || spend.incomplete > 0 || has_losses {
            BudgetStatus::CannotTell
        } else {
            BudgetStatus::Within
        }
    }
}

/// Cut as a record cuts it, so that a long name still matches.
fn label(name: &str) -> Label {
    Label::of(&Name::from(name))
}
