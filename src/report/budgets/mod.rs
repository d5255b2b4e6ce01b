//! A file of enforced budgets, and how full each is.

#[cfg(feature = "toml")]
mod file;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{Reading, Report};
use crate::{
    account::{Dimension, GroupKey, Limit, Rule, Totals},
    model::Name,
    store::LedgerError,
};

/// The budgets in a TOML file, as `TRACING_LLM_BUDGETS` names one.
///
/// ```toml
/// time_zone = "Europe/Berlin"   # UTC unless set
/// wait = "30s"                  # how long a call waits for others' holds
///
/// [[budget]]
/// usd = 50                      # or tokens
/// each = "tag.tenant"           # an allowance for each value; also usage_id, conversation
/// period = "month"              # or day. Leave out for all time
/// where = { "tag.plan" = "free" }
/// offline = "refuse"            # while the store is unreachable. Calls go on unless set
/// ```
#[derive(Clone, Debug, Default)]
pub struct Budgets {
    pub(crate) zone: Option<TimeZone>,
    pub(crate) wait: Option<Duration>,
    /// Each with what its conditions were made of.
    pub(crate) rules: Vec<(Rule, BTreeMap<Dimension, Name>)>,
}

/// How full one allowance of a budget is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Standing {
    /// Such as `$50.00 a month for tag.tenant=acme`.
    pub budget: String,
    /// Whose allowance it is. It is empty for a budget without `each`.
    pub key: GroupKey,
    /// The share of the limit that is known to be spent: 1 is all of it.
    pub used: f64,
    /// The calls of the current period.
    #[serde(flatten)]
    pub totals: Totals,
}

impl Budgets {
    /// Where their days and months begin.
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

    /// For each budget, its allowances in the period that `time` is in, the fullest first, and the
    /// reading that they come from. It reads the ledgers once for each budget.
    ///
    /// # Errors
    ///
    /// As [`Report::read`].
    pub fn standings(
        &self,
        ledgers: &[PathBuf],
        time: Timestamp,
    ) -> Result<Vec<(Vec<Standing>, Reading)>, LedgerError> {
        let zone = self.time_zone();
        let read = |(rule, conditions): &(Rule, BTreeMap<Dimension, Name>)| {
            let mut report = Report::new(ledgers).by(rule.each);
            if let Some((start, end)) = rule.period.bounds(time, &zone) {
                report = report.since(start).until(end);
            }
            let reading = conditions
                .iter()
                .fold(report, |report, (by, value)| report.only(*by, value))
                .read()?;
            let groups = reading
                .summary
                .groups
                .iter()
                .map(|group| (group.key.clone(), group.totals.clone()));
            let mut groups: Vec<_> =
                groups.filter(|(key, _)| key.iter().all(|(_, it)| it.is_some())).collect();
            if groups.is_empty() && rule.each.is_none() {
                groups.push((GroupKey(Vec::new()), reading.summary.total.clone()));
            }
            let standing = |(key, totals): (GroupKey, Totals)| {
                let own = key.iter().filter_map(|(by, value)| Some((by, value?)));
                let facts: BTreeMap<_, _> =
                    conditions.iter().map(|(by, value)| (*by, value)).chain(own).collect();
                Standing {
                    budget: rule.describe_for(facts.into_iter()),
                    used: share(rule.limit, &totals),
                    key,
                    totals,
                }
            };
            let mut standings: Vec<_> = groups.into_iter().map(standing).collect();
            standings.sort_by(|a, b| b.used.total_cmp(&a.used));
            Ok((standings, reading))
        };
        self.rules.iter().map(read).collect()
    }
}

fn share(limit: Limit, totals: &Totals) -> f64 {
    let (spent, limit) = match limit {
        Limit::Cost(limit) => {
            (totals.cost_usd.unwrap_or_default().to_dollars(), limit.to_dollars())
        }
        Limit::Tokens(limit) => (totals.counts().total() as f64, limit as f64),
    };
    if limit > 0.0 { spent / limit } else { 1.0 }
}
