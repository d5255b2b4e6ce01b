//! How the allowances of a file's budgets stand, by what ledgers or a store hold.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::{SignedDuration, Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::Serialize;

use super::Budgets;
use crate::{
    account::{Amount, Dimension, Drawn, Group, GroupKey, Limit, Rule, Totals},
    model::{Name, Usd},
    report::{Reading, Report},
    store::LedgerError,
};

/// The present rate of spending is averaged over this many days, today included.
const RATE_DAYS: i32 = 7;

/// A rate is averaged over at least this long, since the first minutes of a period would exaggerate it.
const MIN_RATE_TIME: SignedDuration = SignedDuration::from_hours(1);

/// How one budget stands in one period.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Standings {
    /// Such as `$50.00 a month for each tag.tenant`.
    pub budget: String,
    /// Those that have calls, the fullest first.
    pub allowances: Vec<Standing>,
    /// The calls that meet its conditions and are under no allowance, for lack of its `each`.
    pub unplaced: Option<Totals>,
    /// The tags that it names and that no call of any time has, though there are calls. They may be misspelt.
    pub unknown_tags: Vec<Dimension>,
    /// What they come from.
    pub reading: Reading,
}

/// How full one allowance of a budget is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Standing {
    /// Such as `$50.00 a month for tag.tenant=acme`.
    pub budget: String,
    /// Whose allowance it is. It is empty for a budget without `each`.
    pub key: GroupKey,
    /// What its next call would meet with.
    pub status: AllowanceStatus,
    /// The share of the limit that is charged: 1 is all of it.
    pub used: f64,
    /// What it is charged in dollars: what is known to be spent, and what is presumed.
    pub charged_usd: Usd,
    /// The part of that which is presumed, of calls whose cost is not known.
    pub presumed_usd: Usd,
    /// What calls in flight hold beside that.
    pub held_usd: Usd,
    /// As `charged_usd`, in input and output tokens.
    pub charged_tokens: u64,
    /// As `presumed_usd`.
    pub presumed_tokens: u64,
    /// As `held_usd`.
    pub held_tokens: u64,
    /// When it will be full at the rate of the last seven days, if that is still to come in its period.
    pub full_at: Option<Timestamp>,
    /// The calls of the period.
    #[serde(flatten)]
    pub totals: Totals,
    /// Whether the limit is in tokens, and not in dollars.
    #[serde(skip)]
    pub is_in_tokens: bool,
}

codes! {
    /// How an allowance stands with its thresholds and its limit.
    #[non_exhaustive]
    pub enum AllowanceStatus {
        /// It has reached none of them.
        Ok = "ok",
        /// It has reached a threshold.
        Warning = "warning",
        /// It has reached the limit of a budget that only warns.
        Over = "over",
        /// It has reached the limit of a budget that is enforced.
        Refusing = "refusing",
    }
}

/// One budget of the file, at the time that is asked about.
struct BudgetAtTime<'a> {
    rule: &'a Rule,
    conditions: &'a BTreeMap<Dimension, Name>,
    time: Timestamp,
    zone: TimeZone,
}

/// One allowance's calls.
#[derive(Default)]
struct Calls {
    totals: Totals,
    /// What is charged on each day.
    days: BTreeMap<Date, Amount>,
}

impl Budgets {
    /// How each budget stands in the period that `time` is in. It reads the ledgers once for each.
    ///
    /// # Errors
    ///
    /// As [`Report::read`].
    pub fn standings(
        &self,
        ledgers: &[PathBuf],
        time: Timestamp,
    ) -> Result<Vec<Standings>, LedgerError> {
        let mut all = Vec::new();
        for (rule, conditions) in &self.rules {
            let budget = BudgetAtTime { rule, conditions, time, zone: self.time_zone() };
            let reading = budget.report(ledgers).read()?;
            let mut standings = budget.standings(reading);
            if !standings.unknown_tags.is_empty()
                && !budget.has_calls(ledgers, &standings.reading)?
            {
                standings.unknown_tags.clear();
            }
            all.push(standings);
        }
        Ok(all)
    }
}

impl BudgetAtTime<'_> {
    /// Of all calls in the budget's period.
    fn report_on_period(&self, ledgers: &[PathBuf]) -> Report<'static> {
        let report = Report::new(ledgers).time_zone(self.zone.clone());
        match self.rule.period.bounds(self.time, &self.zone) {
            Some((start, end)) => report.since(start).until(end),
            None => report,
        }
    }

    /// Of the calls that are under the budget.
    fn report(&self, ledgers: &[PathBuf]) -> Report<'static> {
        let by = self.rule.each.into_iter().chain([Dimension::Day]);
        let mut report = self.report_on_period(ledgers).by(by);
        report.is_for_budgets = true;
        for (dimension, value) in self.conditions {
            report = report.only(*dimension, value);
        }
        report
    }

    /// Whether there are calls that could have had its tags. Before the first, no tag is misspelt.
    fn has_calls(&self, ledgers: &[PathBuf], under_budget: &Reading) -> Result<bool, LedgerError> {
        if !under_budget.tag_keys.is_empty() || under_budget.summary.total.calls > 0 {
            return Ok(true);
        }
        Ok(self.report_on_period(ledgers).by([]).read()?.summary.total.calls > 0)
    }

    fn standings(&self, mut reading: Reading) -> Standings {
        let each = self.rule.each.as_slice();
        let mut by_allowance = BTreeMap::<GroupKey, Calls>::new();
        for Group { key, totals } in &reading.summary.groups {
            if let Some(day) = key.get(Dimension::Day).and_then(|day| day.parse().ok()) {
                let calls = by_allowance.entry(key.narrowed(each)).or_default();
                calls.days.insert(day, totals.drawn.charged());
            }
        }
        reading.summary = reading.summary.regroup(each);
        for Group { key, totals } in &reading.summary.groups {
            by_allowance.entry(key.clone()).or_default().totals = totals.clone();
        }
        // A budget without `each` has its one allowance even before any call.
        if by_allowance.is_empty() && each.is_empty() {
            by_allowance.entry(GroupKey(Vec::new())).or_default().totals =
                reading.summary.total.clone();
        }

        let mut allowances = Vec::new();
        let mut unplaced = None;
        for (key, calls) in by_allowance {
            if key.iter().all(|(_, value)| value.is_some()) {
                allowances.push(self.standing(key, calls));
            } else {
                unplaced = Some(calls.totals);
            }
        }
        allowances.sort_by(|a, b| b.used.total_cmp(&a.used));
        Standings {
            budget: self.rule.describe(self.conditions.iter().map(|(by, value)| (*by, value))),
            unknown_tags: self.unknown_tags(&reading),
            allowances,
            unplaced,
            reading,
        }
    }

    fn unknown_tags(&self, reading: &Reading) -> Vec<Dimension> {
        let keys = &reading.tag_keys;
        // The list of keys was cut off, so a tag that it lacks may still be in use.
        if keys.len() >= Reading::MAX_TAG_KEYS {
            return Vec::new();
        }
        let is_unknown = |named: &Dimension| matches!(named, Dimension::Tag(key) if !keys.contains(key.as_str()));
        self.conditions.keys().copied().chain(self.rule.each).filter(is_unknown).collect()
    }

    fn standing(&self, key: GroupKey, calls: Calls) -> Standing {
        // An allowance is described by the budget's conditions, and by its own value of `each`.
        let mut values: BTreeMap<_, _> =
            self.conditions.iter().map(|(by, value)| (*by, value)).collect();
        for (by, value) in key.iter() {
            if let Some(value) = value {
                values.insert(by, value);
            }
        }
        let Drawn { presumed, held, .. } = calls.totals.drawn;
        let charged = calls.totals.drawn.charged();
        Standing {
            budget: self.rule.describe(values.into_iter()),
            status: self.status(charged),
            used: self.rule.limit.share_of(charged),
            charged_usd: charged.dollars(),
            presumed_usd: presumed.dollars(),
            held_usd: held.dollars(),
            charged_tokens: charged.whole_tokens(),
            presumed_tokens: presumed.whole_tokens(),
            held_tokens: held.whole_tokens(),
            full_at: self.full_at(&calls),
            is_in_tokens: matches!(self.rule.limit, Limit::Tokens(_)),
            key,
            totals: calls.totals,
        }
    }

    fn status(&self, charged: Amount) -> AllowanceStatus {
        let Rule { limit, thresholds, is_enforced, .. } = self.rule;
        if limit.left_by(charged) <= 0 {
            if *is_enforced { AllowanceStatus::Refusing } else { AllowanceStatus::Over }
        } else if thresholds.reached_by(limit.share_of(charged)).next().is_some() {
            AllowanceStatus::Warning
        } else {
            AllowanceStatus::Ok
        }
    }

    fn full_at(&self, Calls { totals, days }: &Calls) -> Option<Timestamp> {
        let today = self.zone.to_datetime(self.time).date();
        let first_day = days.keys().next()?;
        let last_day = days.keys().next_back()?;
        // A forecast makes sense only from the present, and not for a time that was asked about.
        let is_now = Timestamp::now().duration_since(self.time).abs() < MIN_RATE_TIME;
        if !is_now || *last_day > today {
            return None;
        }
        let since = today.checked_sub((RATE_DAYS - 1).days()).ok()?.max(*first_day);
        let lately = days.range(since..).fold(Amount::default(), |sum, (_, day)| sum + *day);
        let elapsed = self.time.duration_since(self.zone.to_timestamp(since.into()).ok()?);

        let limit = self.rule.limit;
        let share_left = 1.0 - limit.share_of(totals.drawn.charged());
        let seconds =
            elapsed.max(MIN_RATE_TIME).as_secs_f64() * share_left / limit.share_of(lately);
        let time_left = SignedDuration::try_from_secs_f64(seconds.ceil()).ok()?;
        let full_at = self.time.checked_add(time_left).ok()?;
        let end = self.rule.period.bounds(self.time, &self.zone).map(|(_, end)| end);
        (share_left > 0.0 && end.is_none_or(|end| full_at < end)).then_some(full_at)
    }
}
