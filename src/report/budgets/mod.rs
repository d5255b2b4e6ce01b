//! A file of budgets, and how full each is.

#[cfg(feature = "toml")]
mod file;
mod standing;

use std::{collections::BTreeMap, time::Duration};

use jiff::tz::TimeZone;
pub use standing::{AllowanceStatus, Standing, Standings};

use crate::{
    account::{Dimension, Rule},
    model::Name,
};

/// The budgets in a TOML file, as `TRACING_LLM_BUDGETS` names one.
///
/// ```toml
/// time_zone = "Europe/Berlin"   # UTC unless set
/// wait = "30s"                  # how long a call waits for others' holds
/// holds = "presumed"            # more calls at once, and a looser limit. "ceiling" unless set
///
/// [[budget]]
/// usd = 50                      # or tokens
/// each = "tag.tenant"           # an allowance for each value; also usage_id, conversation
/// period = "month"              # or week, day. Leave out for all time
/// where = { "tag.plan" = "free" }
/// warn_at = ["50%", "80%"]
/// enforce = false               # only warn
/// offline = "refuse"            # while the store is unreachable. Calls go on unless set
/// ```
#[derive(Clone, Debug, Default)]
pub struct Budgets {
    pub(crate) zone: Option<TimeZone>,
    pub(crate) wait: Option<Duration>,
    /// Whether a call in flight holds its presumed cost, and not the most that it can cost.
    pub(crate) holds_presumed: Option<bool>,
    /// Each rule with the values of its `where` table, which a report needs as text.
    pub(crate) rules: Vec<(Rule, BTreeMap<Dimension, Name>)>,
}

impl Budgets {
    /// Where their days, weeks and months begin.
    pub fn time_zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// How many budgets there are.
    pub fn len(&self) -> usize {
        self.rules.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }
}
