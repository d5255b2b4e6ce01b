//! Spend in bounded memory: of the scopes that were used last, in their latest day, week and month.

use std::{collections::HashMap, mem, sync::Arc};

use super::{
    Account, Change, Layout, MAX_USAGE_IDS, Spend,
    bloom::Bloom,
    scope::{CONVERSATION, Period, USAGE_ID},
};
use crate::model::QuickHash;

/// How many values of a tag are remembered, at least, or of anything that a budget is enforced on.
/// It is what a hash map holds just before it doubles.
const LARGE_CAPACITY: usize = 114_688;

/// The latest day of a scope that has had no call yet.
const NO_DAY: i32 = i32::MIN;

pub(crate) struct RecentSpending {
    layout: Arc<Layout>,
    /// By shape, so that a tag with a value for each request does not push out the tenants.
    shapes: HashMap<u64, Generations, QuickHash>,
    forgotten: Bloom,
}

/// When the newer is full, whatever is still in the older is forgotten.
#[derive(Default)]
struct Generations {
    newer: HashMap<u64, Periods, QuickHash>,
    older: HashMap<u64, Periods, QuickHash>,
}

#[derive(Clone, Copy, Default)]
struct Periods {
    /// The latest day with a call.
    day: i32,
    /// In the order of [`Period`].
    spends: [Spend; 4],
}

impl RecentSpending {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        Self { layout, shapes: HashMap::default(), forgotten: Bloom::default() }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        let Self { layout, shapes, forgotten } = self;
        for (origin, owner, spend) in Spend::changes(change) {
            let day = layout.day_of(origin);
            for scope in layout.scopes(origin, owner) {
                let is_few =
                    matches!(scope.shape, USAGE_ID | CONVERSATION) && !layout.enforces(scope.shape);
                let capacity = if is_few { MAX_USAGE_IDS } else { LARGE_CAPACITY };
                shapes
                    .entry(scope.shape)
                    .or_default()
                    .get_mut(scope.hash, capacity, forgotten)
                    .add(day, spend);
            }
        }
    }

    /// A period before the scope's latest is not known.
    pub(crate) fn get(&self, Account { scope, date }: Account) -> Spend {
        let held = self.shapes.get(&scope.shape);
        let held =
            held.and_then(|it| it.newer.get(&scope.hash).or_else(|| it.older.get(&scope.hash)));
        match held {
            Some(periods) if scope.on(periods.day).date == date => {
                periods.spends[scope.period as usize]
            }
            Some(periods) if scope.on(periods.day).date < date => Spend::default(),
            None if !self.forgotten.may_contain(scope.hash) => Spend::default(),
            _ => Spend::INCOMPLETE,
        }
    }
}

impl Generations {
    fn get_mut(&mut self, hash: u64, capacity: usize, forgotten: &mut Bloom) -> &mut Periods {
        let Self { newer, older } = self;
        if !newer.contains_key(&hash) {
            let remembered = older.remove(&hash);
            if newer.len() >= capacity {
                mem::swap(newer, older);
                for (oldest, _) in newer.drain() {
                    forgotten.insert(oldest);
                }
            }
            let periods = remembered.unwrap_or_else(|| {
                // A scope that was forgotten must not start again from nothing.
                let was_forgotten = forgotten.may_contain(hash);
                let spend = if was_forgotten { Spend::INCOMPLETE } else { Spend::default() };
                Periods { day: NO_DAY, spends: [spend; 4] }
            });
            newer.insert(hash, periods);
        }
        newer.entry(hash).or_default()
    }
}

impl Periods {
    fn add(&mut self, day: i32, spend: Spend) {
        if day == self.day {
            for sum in &mut self.spends {
                sum.add(1, spend);
            }
            return;
        }
        let latest = if self.day == NO_DAY { day } else { self.day };
        for (period, sum) in Period::ALL.into_iter().zip(&mut self.spends) {
            let period_of_call = period.date(day);
            let latest_period = period.date(latest);
            if period_of_call > latest_period {
                *sum = spend;
            } else if period_of_call == latest_period {
                sum.add(1, spend);
            }
        }
        self.day = latest.max(day);
    }
}
