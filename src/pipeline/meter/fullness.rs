//! How full the allowances are that this process has drawn on, and which thresholds they have reached.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
    mem,
    sync::Arc,
};

use jiff::Timestamp;

use super::totals::{Pool, Reach, Totals};
use crate::{
    account::{Account, Allowance, Drawn, Placing, Rule},
    model::{QuickHash, Record},
};

/// Past so many accounts, the emptier half is forgotten until its next call.
const MAX_ACCOUNTS: usize = 14_336;

/// How many of the thresholds that were reached are remembered, at least.
const MAX_REACHED: usize = 114_688;

/// A threshold that an allowance has reached, and that this process has yet to announce.
pub(crate) struct Crossing {
    pub(crate) allowance: Allowance,
    pub(crate) is_of_a_run: bool,
    pub(crate) percent: u8,
    pub(crate) drawn: Drawn,
}

#[derive(Default)]
pub(super) struct Fullness {
    rules: Vec<Arc<Rule>>,
    uses: HashMap<Account, Vec<AllowanceUse>, QuickHash>,
    /// The accounts with thresholds that we have drawn on since their last report. Others may have too.
    unreported: HashSet<Account, QuickHash>,
    thresholds: ReachedThresholds,
    /// The rules that a call could not be placed under, each once, with that call's facts.
    pub(super) unplaced: Vec<Allowance>,
    pub(super) unplaced_calls: u64,
}

struct AllowanceUse {
    allowance: Allowance,
    /// The share of the limit that is charged.
    used: f64,
}

#[derive(Default)]
struct ReachedThresholds {
    /// When the newer is full, whatever is still in the older is forgotten.
    newer: HashSet<u64, QuickHash>,
    older: HashSet<u64, QuickHash>,
    crossings: Vec<Crossing>,
    has_new_crossings: bool,
}

impl Fullness {
    pub(super) fn new(rules: &[Rule]) -> Self {
        Self { rules: rules.iter().cloned().map(Arc::new).collect(), ..Self::default() }
    }

    /// `call` has been counted in `totals`.
    pub(super) fn see_call(&mut self, call: &Record, runs: &[u64], totals: &Totals) {
        let mut is_unplaced = false;
        for place in 0..self.rules.len() {
            let rule = &self.rules[place];
            match rule.placing_of(call) {
                Placing::Under(scope) => {
                    let account = scope.on(totals.layout.day(call.time));
                    self.follow(Arc::clone(rule), account, call, totals);
                    self.review(account, totals);
                }
                Placing::Unplaced if call.may_have_been_billed() && call.is_own_spend() => {
                    is_unplaced = true;
                    if !self.unplaced.iter().any(|known| Arc::ptr_eq(&known.rule, rule)) {
                        self.unplaced.push(Allowance::of(rule, call));
                    }
                }
                Placing::Unplaced | Placing::Outside => {}
            }
        }
        self.unplaced_calls += u64::from(is_unplaced);

        for run in runs {
            if let Some(rule) = totals.runs.get(run).and_then(|run| run.rule.as_ref())
                && !rule.thresholds.is_empty()
                && let Some(scope) = rule.scope_of(call)
            {
                let pool =
                    Pool { account: scope.on(totals.layout.day(call.time)), run: Some(*run) };
                self.thresholds.check(&Allowance::of(rule, call), pool, totals.drawn(pool));
            }
        }
    }

    fn follow(&mut self, rule: Arc<Rule>, account: Account, call: &Record, totals: &Totals) {
        if self.uses.len() >= MAX_ACCOUNTS && !self.uses.contains_key(&account) {
            self.forget_the_emptier_half(totals.layout.day(call.time));
        }
        if !rule.thresholds.is_empty() && totals.reach != Reach::Process {
            self.unreported.insert(account);
        }
        let uses = self.uses.entry(account).or_default();
        if !uses.iter().any(|usage| Arc::ptr_eq(&usage.allowance.rule, &rule)) {
            uses.reserve_exact(1);
            uses.push(AllowanceUse { allowance: Allowance::of(&rule, call), used: 0.0 });
        }
    }

    fn forget_the_emptier_half(&mut self, today: i32) {
        let mut accounts = Vec::new();
        for (account, uses) in &self.uses {
            let fullest = uses.iter().map(|usage| usage.used).fold(0.0, f64::max);
            accounts.push((if account.is_of(today) { fullest } else { -1.0 }, *account));
        }
        let half = accounts.len() / 2;
        accounts.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
        for (_, account) in &accounts[..half] {
            self.uses.remove(account);
            self.unreported.remove(account);
        }
    }

    /// Takes up what `totals` now have of an account.
    pub(super) fn review(&mut self, account: Account, totals: &Totals) {
        let Some(uses) = self.uses.get_mut(&account) else { return };
        let pool = Pool::shared(account);
        let drawn = totals.drawn(pool);
        for AllowanceUse { allowance, used } in uses {
            *used = allowance.rule.limit.share_of(drawn.charged());
            self.thresholds.check(allowance, pool, drawn);
        }
    }

    /// The accounts that a report is due on, each with one of its allowances.
    pub(super) fn take_unreported(&mut self) -> Vec<(Account, Allowance)> {
        let with_allowance = |account| {
            let usage: &AllowanceUse = self.uses.get(&account)?.first()?;
            Some((account, usage.allowance.clone()))
        };
        self.unreported.drain().filter_map(with_allowance).collect()
    }

    /// Whether any have come since the last call.
    pub(super) fn take_has_crossings(&mut self) -> bool {
        mem::take(&mut self.thresholds.has_new_crossings)
    }

    pub(super) fn has_crossings(&self) -> bool {
        !self.thresholds.crossings.is_empty()
    }

    pub(super) fn take_crossings(&mut self) -> Vec<Crossing> {
        mem::take(&mut self.thresholds.crossings)
    }

    /// Each budget's name, with the shares that its fullest allowances have used, in the present period.
    pub(super) fn fullest(
        &self,
        count: usize,
        now: Timestamp,
        totals: &Totals,
    ) -> Vec<(String, Vec<f64>)> {
        let today = totals.layout.day(now);
        let mut budgets = Vec::new();
        for rule in &self.rules {
            let current = self.uses.iter().filter(|(account, _)| account.is_of(today));
            let uses = current.flat_map(|(_, uses)| uses);
            let mut uses: Vec<_> =
                uses.filter(|it| Arc::ptr_eq(&it.allowance.rule, rule)).collect();
            uses.sort_unstable_by(|a, b| b.used.total_cmp(&a.used));
            if let Some(first) = uses.first() {
                let shares = uses.iter().take(count).map(|usage| usage.used).collect();
                budgets.push((first.allowance.describe_budget(), shares));
            }
        }
        budgets
    }
}

impl ReachedThresholds {
    fn check(&mut self, allowance: &Allowance, pool: Pool, drawn: Drawn) {
        let rule = &allowance.rule;
        if rule.thresholds.is_empty() {
            return;
        }
        for percent in rule.thresholds.reached_by(rule.limit.share_of(drawn.charged())) {
            let hash = QuickHash::default().hash_one((pool, rule.limit, percent));
            if self.newer.len() >= MAX_REACHED {
                self.older = mem::take(&mut self.newer);
            }
            if self.newer.insert(hash) && !self.older.contains(&hash) {
                self.crossings.push(Crossing {
                    allowance: allowance.clone(),
                    is_of_a_run: pool.run.is_some(),
                    percent,
                    drawn,
                });
                self.has_new_crossings = true;
            }
        }
    }
}
