//! The sets of calls whose spend is kept up to date for budgets, each named by a hash.

use std::{borrow::Cow, ops::RangeInclusive};

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Budget, Dimension, Owner, entry::Origin, hash::Label};
use crate::model::Name;

/// A requirement that one dimension has one value, such as `tag.tenant=acme`, as hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Condition {
    pub(super) dimension: u64,
    pub(crate) hash: u64,
}

/// The calls that meet some conditions, within each day, week or month, or in all time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Scope {
    /// The sum of the conditions' hashes, and that of their dimensions. Both are 0 for all calls.
    pub(crate) hash: u64,
    pub(super) shape: u64,
    pub(crate) period: Period,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Period {
    #[default]
    AllTime,
    Month,
    Week,
    Day,
}

/// A scope in one of its periods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Account {
    pub(crate) scope: Scope,
    /// As `20261231` for a day, as its Monday for a week, `20261200` for a month and `0` for all time.
    pub(crate) date: i32,
}

/// Which accounts are kept: those of all calls, of each usage id, conversation and tag, and of each
/// combination that an enforced budget needs.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) zone: TimeZone,
    /// Each is the dimensions of a budget's conditions.
    pub(super) shapes: Vec<Vec<u64>>,
}

pub(super) const USAGE_ID: u64 = 1;
pub(super) const CONVERSATION: u64 = 2;

/// `None` for one that no budget can be about.
pub(super) fn number_of(dimension: &Dimension) -> Option<u64> {
    match dimension {
        Dimension::UsageId => Some(USAGE_ID),
        Dimension::Conversation => Some(CONVERSATION),
        Dimension::Tag(key) => Some(xxh3_64(key.as_str().as_bytes())),
        _ => None,
    }
}

/// The [shape](Scope::shape) of the scopes that have a condition on each of these dimensions.
pub(super) fn shape_of(dimensions: &[u64]) -> u64 {
    dimensions.iter().copied().fold(0, u64::wrapping_add)
}

impl Condition {
    /// The value is cut as a record cuts it, so that a long one still matches.
    pub(crate) fn new(dimension: &Dimension, value: &str) -> Option<Self> {
        Some(Self::of(number_of(dimension)?, Label::of(&Name::from(value))))
    }

    fn of(dimension: u64, value: Label) -> Self {
        Self { dimension, hash: xxh3_64_with_seed(&value.number().to_le_bytes(), dimension) }
    }

    pub(super) fn all_of<'a>(
        origin: &Origin,
        owner: &'a Owner,
    ) -> impl Iterator<Item = Self> + use<'a> {
        let conversation = origin.conversation.map(|id| Self::of(CONVERSATION, id));
        let tags = owner
            .tags
            .iter()
            .map(|(key, value)| Self::of(xxh3_64(key.as_bytes()), Label::of(value)));
        [Self::of(USAGE_ID, origin.usage_id)].into_iter().chain(conversation).chain(tags)
    }
}

impl Period {
    pub(super) const ALL: [Self; 4] = [Self::AllTime, Self::Month, Self::Week, Self::Day];

    /// The [date](Account::date) of the period that `day` is in.
    pub(super) fn date(self, day: i32) -> i32 {
        match self {
            Self::AllTime => 0,
            Self::Month => day / 100 * 100,
            Self::Week => number_of_day(monday_of(date_of(day))),
            Self::Day => day,
        }
    }

    /// When the one that `time` is in begins and ends. `None` for all time.
    pub(crate) fn bounds(self, time: Timestamp, zone: &TimeZone) -> Option<(Timestamp, Timestamp)> {
        let today = zone.to_datetime(time).date();
        let (first, length) = match self {
            Self::AllTime => return None,
            Self::Month => (today.first_of_month(), 1.month()),
            Self::Week => (monday_of(today), 1.week()),
            Self::Day => (today, 1.day()),
        };
        let start = |day: Date| zone.to_timestamp(day.into()).ok();
        start(first).zip(start(first.checked_add(length).ok()?))
    }
}

/// As `20261231`.
fn number_of_day(date: Date) -> i32 {
    i32::from(date.year()) * 10_000 + i32::from(date.month()) * 100 + i32::from(date.day())
}

fn date_of(day: i32) -> Date {
    let (year, month_and_day) = (day.div_euclid(10_000), day.rem_euclid(10_000));
    let date = Date::new(year as i16, (month_and_day / 100) as i8, (month_and_day % 100) as i8);
    date.unwrap_or(Date::MIN)
}

pub(super) fn monday_of(date: Date) -> Date {
    date.saturating_sub(date.weekday().to_monday_zero_offset().days())
}

impl Scope {
    pub(super) fn of(conditions: impl IntoIterator<Item = Condition>, period: Period) -> Self {
        conditions.into_iter().fold(Self { period, ..Self::default() }, |scope, condition| Self {
            hash: scope.hash.wrapping_add(condition.hash),
            shape: scope.shape.wrapping_add(condition.dimension),
            period,
        })
    }

    /// Its account for a day that is written as [`Layout::day`] gives it.
    pub(crate) fn on(self, day: i32) -> Account {
        Account { scope: self, date: self.period.date(day) }
    }
}

impl Account {
    /// The days in it, as [`Layout::day`] gives them.
    pub(crate) fn days(self) -> RangeInclusive<i32> {
        match self.scope.period {
            Period::AllTime => i32::MIN..=i32::MAX,
            Period::Month => self.date..=self.date + 31,
            Period::Week => self.date..=number_of_day(date_of(self.date).saturating_add(6.days())),
            Period::Day => self.date..=self.date,
        }
    }

    /// Whether that day is in its period.
    pub(crate) fn is_of(self, day: i32) -> bool {
        self.scope.on(day) == self
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self { zone: TimeZone::UTC, shapes: Vec::new() }
    }
}

impl Layout {
    /// As `20261231`.
    pub(crate) fn day(&self, time: Timestamp) -> i32 {
        number_of_day(self.zone.to_datetime(time).date())
    }

    pub(super) fn day_of(&self, origin: &Origin) -> i32 {
        self.day(origin.timestamp())
    }

    /// The scopes that a call is in, for all time.
    pub(super) fn scopes<'a>(
        &'a self,
        origin: &'a Origin,
        owner: &'a Owner,
    ) -> impl Iterator<Item = Scope> {
        let scope =
            |conditions: &[Condition]| Scope::of(conditions.iter().copied(), Period::AllTime);
        let combinations = self.shapes.iter().filter(|shape| shape.len() > 1);
        let combined = combinations.filter_map(move |dimensions| {
            let met: Vec<_> = Condition::all_of(origin, owner)
                .filter(|condition| dimensions.contains(&condition.dimension))
                .collect();
            (met.len() == dimensions.len()).then(|| scope(&met))
        });
        let single = Condition::all_of(origin, owner).map(move |condition| scope(&[condition]));
        [Scope::default()].into_iter().chain(single).chain(combined)
    }

    /// All the accounts that a call is in.
    pub(crate) fn accounts<'a>(
        &'a self,
        origin: &'a Origin,
        owner: &'a Owner,
    ) -> impl Iterator<Item = Account> {
        let day = self.day_of(origin);
        self.scopes(origin, owner)
            .flat_map(move |scope| Period::ALL.map(|period| Scope { period, ..scope }.on(day)))
    }

    pub(crate) fn covers(&self, account: Account, origin: &Origin, owner: &Owner) -> bool {
        (account.date == 0 || account.is_of(self.day_of(origin)))
            && self.scopes(origin, owner).any(|scope| scope.hash == account.scope.hash)
    }

    /// Whether any of these microseconds is in the account's period.
    pub(crate) fn overlaps(&self, account: Account, times: &RangeInclusive<i64>) -> bool {
        let day = |time: &i64| self.day(Timestamp::from_microsecond(*time).unwrap_or_default());
        let days = account.days();
        day(times.start()) <= *days.end() && day(times.end()) >= *days.start()
    }

    /// Whether an enforced budget is about scopes of this shape.
    pub(super) fn enforces(&self, shape: u64) -> bool {
        self.shapes.iter().any(|dimensions| shape_of(dimensions) == shape)
    }

    /// Whether it has the accounts of `budget`. One that it lacks would read as empty.
    pub(crate) fn keeps(&self, budget: &Budget) -> bool {
        !budget.is_combination() || self.enforces(budget.scope().shape)
    }

    /// This layout with the accounts of `budget` too, for picking its calls out of a list.
    pub(crate) fn including(&self, budget: &Budget) -> Cow<'_, Self> {
        let mut layout = Cow::Borrowed(self);
        if !self.keeps(budget) {
            let dimensions = budget.conditions.as_slice().iter().map(|it| it.dimension);
            layout.to_mut().shapes.push(dimensions.collect());
        }
        layout
    }

    /// The same for two layouts that keep the same accounts.
    #[cfg(feature = "index")]
    pub(crate) fn fingerprint(&self) -> u64 {
        let zone = self.zone.iana_name().map_or_else(|| format!("{:?}", self.zone), str::to_owned);
        let combined: Vec<_> = self.shapes.iter().filter(|shape| shape.len() > 1).collect();
        xxh3_64(format!("{zone} {combined:?}").as_bytes())
    }
}
