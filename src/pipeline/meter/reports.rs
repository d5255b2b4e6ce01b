//! What the back end last said of each account, with our own lines since.

use std::{collections::HashMap, mem};

use crate::{
    account::{Account, Amount, Spend},
    model::QuickHash,
};

/// An account keeps this many of our lines apart. Older ones are added up.
const MAX_LATER_LINES: usize = 8;

/// Numbers this process's writes, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seq(pub(crate) u64);

/// Orders the meter's events, so that it can tell whether a report was begun after a call arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

/// What a back end says of one account.
#[derive(Clone, Copy)]
pub(crate) struct Report {
    pub(crate) spend: Spend,
    pub(crate) inclusion: Inclusion,
    /// When the back end began to work it out.
    pub(crate) begun: Moment,
    /// What other processes' calls in flight hold, with the ledger's *version*: a value that stays the
    /// same for as long as no other process writes to it. `None` if it has none.
    pub(crate) others: Option<(Amount, u64)>,
}

/// Which of our own lines a report includes.
#[derive(Clone, Copy)]
pub(crate) struct Inclusion {
    /// All up to this one. `None` if that is not known, or the report is of only some processes. It
    /// is then a lower bound, and counts only if it is more than we knew.
    pub(crate) all_up_to: Option<Seq>,
    /// None after this one. Those in between were written while the back end was reading.
    pub(crate) none_after: Seq,
}

/// An account by its last report and our own lines since.
#[derive(Clone, Copy)]
pub(super) struct Reported {
    pub(super) least: Spend,
    /// What our lines add if neither the report nor an earlier line has their calls already.
    pub(super) unsure: Spend,
    pub(super) begun: Moment,
    pub(super) others: Option<(Amount, u64)>,
}

#[derive(Default)]
pub(super) struct Reports {
    accounts: HashMap<Account, Followed, QuickHash>,
    wanted: Vec<Account>,
    has_new_wants: bool,
    moment: Moment,
}

struct Followed {
    /// Our lines from before this are not in `later`, so a report that was begun before is useless.
    since: Moment,
    report: Option<Report>,
    later: Vec<OwnLines>,
    is_wanted: bool,
    is_watched: bool,
}

/// One line, or several that were added up.
struct OwnLines {
    first: Seq,
    last: Seq,
    spend: Spend,
    /// They are calls of their own, whatever the history holds.
    are_new_calls: bool,
}

impl Reports {
    pub(super) fn next_moment(&mut self) -> Moment {
        self.moment.0 += 1;
        self.moment
    }

    pub(super) fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.accounts.clear();
        self.wanted.clear();
    }

    /// `None` until a report has come.
    pub(super) fn get(&self, account: Account) -> Option<Reported> {
        self.accounts.get(&account)?.reported()
    }

    /// Past `capacity`, accounts that nothing waits for are forgotten, and asked for again when needed.
    fn follow(&mut self, account: Account, capacity: usize) -> &mut Followed {
        let is_full = self.accounts.len() >= capacity.max(self.accounts.capacity());
        if is_full && !self.accounts.contains_key(&account) {
            self.accounts.retain(|_, followed| followed.is_wanted || followed.is_watched);
        }
        self.accounts.entry(account).or_insert_with(|| Followed {
            since: self.moment,
            report: None,
            later: Vec::new(),
            is_wanted: false,
            is_watched: false,
        })
    }

    pub(super) fn want(&mut self, account: Account, capacity: usize) {
        let followed = self.follow(account, capacity);
        if !followed.is_wanted {
            followed.is_wanted = true;
            self.wanted.push(account);
            self.has_new_wants = true;
        }
    }

    pub(super) fn set_watched(&mut self, account: Account, is_watched: bool) {
        if let Some(followed) = self.accounts.get_mut(&account) {
            followed.is_watched = is_watched;
        }
    }

    pub(super) fn take_has_new_wants(&mut self) -> bool {
        mem::take(&mut self.has_new_wants)
    }

    pub(super) fn take_wanted(&mut self) -> Vec<Account> {
        for account in &self.wanted {
            if let Some(followed) = self.accounts.get_mut(account) {
                followed.is_wanted = false;
            }
        }
        self.has_new_wants = false;
        mem::take(&mut self.wanted)
    }

    pub(super) fn add_own(&mut self, account: Account, seq: Seq, spend: Spend, is_new_call: bool) {
        let Some(followed) = self.accounts.get_mut(&account) else { return };
        if followed.report.is_some_and(|report| report.inclusion.all_up_to >= Some(seq)) {
            return;
        }
        if followed.later.len() == MAX_LATER_LINES {
            let second = followed.later.remove(1);
            let oldest = &mut followed.later[0];
            oldest.first = oldest.first.min(second.first);
            oldest.last = oldest.last.max(second.last);
            oldest.spend.add(1, second.spend);
            oldest.are_new_calls &= second.are_new_calls;
        }
        followed.later.reserve_exact(1);
        followed.later.push(OwnLines { first: seq, last: seq, spend, are_new_calls: is_new_call });
    }

    /// Takes a report on an account that is followed.
    pub(super) fn take(&mut self, account: Account, report: Report) {
        let Some(followed) = self.accounts.get_mut(&account) else { return };
        let is_outdated = followed.report.is_some_and(|last| last.begun > report.begun);
        if report.begun <= followed.since || is_outdated {
            return;
        }
        followed.replace(report);
    }

    /// The same, and begins to follow the account if need be. Lines that are written meanwhile may be
    /// missed, which is allowed only where reports are lower bounds anyway.
    pub(super) fn take_unasked(&mut self, account: Account, report: Report, capacity: usize) {
        self.follow(account, capacity).replace(report);
    }
}

impl Followed {
    fn reported(&self) -> Option<Reported> {
        let report = self.report?;
        let mut least = report.spend;
        let mut unsure = Spend::default();
        for lines in &self.later {
            if lines.are_new_calls && lines.first > report.inclusion.none_after {
                least.add(1, lines.spend);
            } else {
                unsure.add(1, lines.spend);
            }
        }
        Some(Reported { least, unsure, begun: report.begun, others: report.others })
    }

    fn replace(&mut self, report: Report) {
        let Inclusion { all_up_to, none_after } = report.inclusion;
        let is_less_than_known =
            self.reported().is_some_and(|known| !report.spend.least.covers(known.least.least));
        if all_up_to.is_none() && is_less_than_known {
            return;
        }
        match all_up_to {
            Some(included) => self.later.retain(|lines| lines.last > included),
            None => self.later.retain(|lines| lines.first > none_after),
        }
        self.later.shrink_to_fit();
        self.report = Some(report);
    }
}
