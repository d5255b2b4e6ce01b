//! What a report says beyond its totals: what a run usually costs, and where the month will end.

use std::fmt;

use jiff::{SignedDuration, Timestamp, ToSpan, civil::Date};
use serde::Serialize;
use tracing_llm::{Coverage, Dimension, Group, Summary, Usd};

use crate::filters::Filters;

/// The present rate of spending is averaged over this many days, today included.
const RATE_DAYS: i64 = 7;

/// With less history than this, the rate would mean little, so no forecast is made.
const MIN_ELAPSED: SignedDuration = SignedDuration::from_hours(1);

/// What one conversation or one trace typically costs.
#[derive(Serialize)]
pub(super) struct Spread {
    median_usd: Usd,
    p95_usd: Usd,
    #[serde(skip)]
    noun: &'static str,
    #[serde(skip)]
    is_lower_bound: bool,
}

impl Spread {
    /// `None` unless the summary is grouped by conversation or by trace, and some group has a cost.
    pub(super) fn of(summary: &Summary, by: &[Dimension]) -> Option<Self> {
        let nouns = [(Dimension::Conversation, "conversation"), (Dimension::Trace, "trace")];
        let (dimension, noun) = nouns.into_iter().find(|(dimension, _)| by.contains(dimension))?;
        let summary = if by == [dimension] { summary } else { &summary.regroup(&[dimension]) };
        let mut groups = Vec::from_iter(&summary.groups);
        groups.retain(|group| group.key.get(dimension).is_some() && group.totals.calls > 0);
        if groups.iter().all(|group| group.totals.cost_usd.is_none()) {
            return None;
        }

        let mut costs: Vec<_> =
            groups.iter().map(|group| group.totals.cost_usd.unwrap_or_default()).collect();
        costs.sort();
        let sum_of_middle_two = costs[(costs.len() - 1) / 2] + costs[costs.len() / 2];
        Some(Self {
            median_usd: Usd::from_dollars(sum_of_middle_two.to_dollars() / 2.0)?,
            p95_usd: costs[(costs.len() * 95).div_ceil(100) - 1],
            noun,
            is_lower_bound: groups.iter().any(|group| group.totals.coverage == Coverage::Partial),
        })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median_usd, p95_usd, noun, .. } = self;
        let bound = if self.is_lower_bound { "≥ " } else { "" };
        write!(
            f,
            "Cost of one {noun}: median {bound}{median_usd}, 95th percentile {bound}{p95_usd}."
        )
    }
}

/// What the running month will have cost at its end, if spending goes on at the present rate.
#[derive(Serialize)]
pub(super) struct MonthEnd {
    month_end_usd: Usd,
    #[serde(skip)]
    daily_usd: Usd,
    #[serde(skip)]
    today: Date,
    #[serde(skip)]
    is_lower_bound: bool,
}

/// Whether a report is of the running month alone, or has a row for the whole of it so far.
pub(super) fn is_on_running_month(filters: &Filters, by: &[Dimension], now: Timestamp) -> bool {
    let start = start_of(filters.zone.to_datetime(now).date().first_of_month(), filters);
    let has_its_start =
        filters.since == start || (by.contains(&Dimension::Month) && filters.since <= start);
    has_its_start && filters.until.is_none_or(|until| until >= now)
}

impl MonthEnd {
    /// `summary` is grouped by day, among other things. `None` if this month has no known cost yet.
    pub(super) fn of(summary: &Summary, filters: &Filters, now: Timestamp) -> Option<Self> {
        let today = filters.zone.to_datetime(now).date();
        let groups = summary.regroup(&[Dimension::Day]).groups;
        let groups_since = |first: Date| {
            groups.iter().filter(move |group| {
                day_of(group).is_some_and(|day| (first..=today).contains(&day))
            })
        };
        let cost_since = |first| {
            let costs = groups_since(first).filter_map(|group| group.totals.cost_usd);
            costs.reduce(|sum, cost| sum + cost)
        };
        let so_far = cost_since(today.first_of_month())?;

        let first_day_with_calls = day_of(groups.first()?)?;
        let rate_start = today.saturating_sub((RATE_DAYS - 1).days()).max(first_day_with_calls);
        let elapsed = now.duration_since(start_of(rate_start, filters)?);
        if elapsed < MIN_ELAPSED {
            return None;
        }
        let dollars_per_second =
            cost_since(rate_start).unwrap_or_default().to_dollars() / elapsed.as_secs_f64();

        let next_month = today.last_of_month().tomorrow().ok()?;
        let left = start_of(next_month, filters)?.duration_since(now);
        Some(Self {
            month_end_usd: so_far + Usd::from_dollars(dollars_per_second * left.as_secs_f64())?,
            daily_usd: Usd::from_dollars(dollars_per_second * 86_400.0)?,
            today,
            is_lower_bound: groups_since(today.first_of_month())
                .any(|group| group.totals.coverage == Coverage::Partial),
        })
    }
}

impl fmt::Display for MonthEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { month_end_usd, daily_usd, today, is_lower_bound } = self;
        let more = if *is_lower_bound { " or more" } else { "" };
        let month = today.strftime("%B");
        write!(
            f,
            "At the present rate of {daily_usd} a day, {month} will end at about {month_end_usd}{more}."
        )
    }
}

fn day_of(group: &Group) -> Option<Date> {
    group.key.get(Dimension::Day)?.parse().ok()
}

fn start_of(day: Date, filters: &Filters) -> Option<Timestamp> {
    filters.zone.to_timestamp(day.into()).ok()
}
