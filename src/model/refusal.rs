use std::{error::Error, fmt, iter, time::Duration};

/// The header of the response that stands in for a refused request, and the code in its body.
pub(crate) const REFUSAL_MARK: &str = "x-tracing-llm-refused";

/// An enforced [`Budget`](crate::Budget) kept a call from being sent. The message names the budget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    budget: String,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    /// With what is drawn on it, and whether it would have room but for presumed charges.
    Spent {
        drawn: String,
        release_would_help: bool,
    },
    Held {
        drawn: String,
        waited: Duration,
    },
    /// With the plan to add.
    Unpriced(String),
    Unreachable,
    /// The ledger was still being read.
    Unread,
    Unwritable,
    Forgotten,
    ShutDown,
}

/// Whether an error, or one that caused it, is an enforced budget's refusal.
///
/// It knows the errors of every client that has an adapter, and [`Refusal`] itself. A plain HTTP
/// client gets a response with status 402 and the header `x-tracing-llm-refused`; reqwest's
/// `error_for_status` makes that an error which this knows.
pub fn is_refusal(error: &(dyn Error + 'static)) -> bool {
    // Clients keep a response's body as text, each in a place of its own.
    iter::successors(Some(error), |error| (*error).source())
        .any(|error| error.is::<Refusal>() || format!("{error} {error:?}").contains(REFUSAL_MARK))
}

impl Refusal {
    /// The budget, such as `$50.00 a month for tag.tenant=acme`.
    pub fn budget(&self) -> &str {
        &self.budget
    }

    /// Whether only other calls in flight were in the way, or the totals could not be had or kept, so
    /// that a later try may succeed.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self.cause,
            Cause::Held { .. } | Cause::Unreachable | Cause::Unread | Cause::Unwritable
        )
    }

    pub(crate) fn spent(budget: String, drawn: String, release_would_help: bool) -> Self {
        Self { budget, cause: Cause::Spent { drawn, release_would_help } }
    }

    pub(crate) fn held(budget: String, drawn: String, waited: Duration) -> Self {
        Self { budget, cause: Cause::Held { drawn, waited } }
    }

    pub(crate) fn unwritable(budget: String) -> Self {
        Self { budget, cause: Cause::Unwritable }
    }

    pub(crate) fn unpriced(budget: String, advice: String) -> Self {
        Self { budget, cause: Cause::Unpriced(advice) }
    }

    pub(crate) fn unreachable(budget: String) -> Self {
        Self { budget, cause: Cause::Unreachable }
    }

    pub(crate) fn unread(budget: String) -> Self {
        Self { budget, cause: Cause::Unread }
    }

    pub(crate) fn forgotten(budget: String) -> Self {
        Self { budget, cause: Cause::Forgotten }
    }

    pub(crate) fn shut_down() -> Self {
        Self { budget: String::new(), cause: Cause::ShutDown }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let budget = &self.budget;
        f.write_str("the call was not sent: ")?;
        match &self.cause {
            Cause::Spent { drawn, release_would_help } => {
                write!(f, "the budget of {budget} is spent, with {drawn}")?;
                if *release_would_help {
                    f.write_str(". `tracing-llm budgets release` takes presumed charges back")?;
                }
                Ok(())
            }
            Cause::Held { drawn, waited } => write!(
                f,
                "calls in flight held the rest of the budget of {budget} for {waited:?}, with \
                 {drawn}. More go ahead at once with a lower `max_tokens`, or with \
                 `holds = \"presumed\"`"
            ),
            Cause::Unwritable => write!(
                f,
                "the ledger that keeps the budget of {budget} cannot be written, so its processes \
                 cannot know what the others spend. Check that its disk has room"
            ),
            Cause::Unpriced(advice) => write!(f, "under the budget of {budget}, {advice}"),
            Cause::Unreachable => {
                write!(f, "the store that keeps the budget of {budget} cannot be reached")
            }
            Cause::Unread => {
                write!(f, "the ledger that keeps the budget of {budget} is still being read")
            }
            Cause::Forgotten => write!(
                f,
                "what was spent of the budget of {budget} had to be forgotten, as there are more \
                 allowances than memory is kept for. A ledger keeps them all"
            ),
            Cause::ShutDown => f.write_str("metering was shut down while it waited for a budget"),
        }
    }
}

impl Error for Refusal {}
