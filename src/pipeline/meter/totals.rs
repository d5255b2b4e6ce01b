//! All that the meter knows of spend: our own calls, the back end's reports, and open spans.

use std::{collections::HashMap, sync::Arc};

use super::reports::{Moment, Report, Reports, Seq};
use crate::{
    account::{
        Account, Allowances, Amount, Arrival, Books, Breakdown, Digest, Drawn, InFlight, Increase,
        Layout, Line, RecentSpending, Rule, Spend, Tally,
    },
    model::{Note, QuickHash, Record},
};

/// How many of its own responses a process remembers, at least: with no history, and with one.
const RESPONSES_ALONE: usize = 65_536;
const RESPONSES_WITH_HISTORY: usize = 8192;

/// How many accounts' reports are kept. Each is what a hash map holds just before it doubles.
const REPORTS_OF_A_LEDGER: usize = 28_672;
const REPORTS_OF_A_STORE: usize = 114_688;

/// Whose calls the back end knows of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// It keeps nothing that can be read back, and makes no reports.
    Process,
    /// Those of the processes on one ledger. Its reports are quick, so calls wait for them.
    Host,
    /// Those of many machines. Its reports are lower bounds, and it judges each admission itself.
    Fleet,
}

/// Where a call's lines went.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) seq: Seq,
    /// A ledger's history will count them. If not, the meter must, for good.
    pub(crate) is_in_history: bool,
}

/// One allowance: an account of all calls, or of those in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pool {
    pub(crate) account: Account,
    pub(crate) run: Option<u64>,
}

impl Pool {
    pub(crate) fn shared(account: Account) -> Self {
        Self { account, run: None }
    }
}

/// The calls whose spans have some usage already, and have not ended.
#[derive(Default)]
pub(crate) struct OpenSpans {
    pub(crate) calls: Vec<Digest>,
    /// [`Totals::counted`] before they were gathered.
    pub(crate) counted_before: Amount,
}

/// What is known to be charged to a pool.
pub(super) struct Estimate {
    pub(super) drawn: Drawn,
    /// What may be spent beyond that. A report, or the next look at the open spans, will tell.
    pub(super) unsure: Amount,
    pub(super) basis: Basis,
}

pub(super) enum Basis {
    /// Only this process draws on it.
    Own,
    /// The same, but its earlier calls have had to be forgotten.
    Forgotten,
    /// The ledger has yet to report on it.
    Unreported,
    Ledger {
        begun: Moment,
        others: Option<(Amount, u64)>,
    },
    /// `drawn` has only what our own calls that are in no ledger are known to have spent: the store may
    /// have released their charges. This is what the store last had, with our calls since.
    Store {
        last_known: Drawn,
    },
}

pub(super) struct Run {
    pub(super) books: Books,
    /// These two are present if it has a budget.
    pub(super) rule: Option<Arc<Rule>>,
    allowances: Option<Allowances>,
}

pub(super) struct Totals {
    pub(super) layout: Arc<Layout>,
    pub(super) reach: Reach,
    /// The books remember all our recent sightings, so that none is exported twice. Their tally,
    /// `recent` and `allowances` have only the calls that are in no history.
    pub(super) books: Books,
    pub(super) recent: RecentSpending,
    allowances: Allowances,
    /// Our own calls in watched combinations of conditions for which nothing keeps an account.
    pub(super) watch_only_spend: HashMap<Account, Spend, QuickHash>,
    pub(super) reports: Reports,
    /// The back end's last totals by usage id, with our calls since, if it has left any here.
    pub(super) reported_tally: Option<Tally>,
    pub(super) runs: HashMap<u64, Run, QuickHash>,
    open_spans: OpenSpans,
    /// The usage of all sightings so far, duplicates included.
    pub(super) counted: Amount,
}

impl Totals {
    pub(super) fn new(layout: Arc<Layout>, rules: &[Rule]) -> Self {
        Self {
            books: Books::bounded(Breakdown::by_usage_id(), RESPONSES_ALONE),
            recent: RecentSpending::new(Arc::clone(&layout)),
            allowances: Allowances::new(rules, layout.zone.clone()),
            layout,
            reach: Reach::Process,
            watch_only_spend: HashMap::default(),
            reports: Reports::default(),
            reported_tally: None,
            runs: HashMap::default(),
            open_spans: OpenSpans::default(),
            counted: Amount::default(),
        }
    }

    pub(super) fn connect(&mut self, reach: Reach) {
        if self.reach == Reach::Process && reach == Reach::Host {
            self.books.remember_only(RESPONSES_WITH_HISTORY);
        }
        self.reach = reach;
        self.reports.clear();
    }

    pub(super) fn enter(
        &mut self,
        record: &Record,
        arrival: Arrival,
        runs: &[u64],
        placement: Placement,
    ) -> Increase {
        let digest = Digest::of_record(record);
        self.counted = self.counted + Amount::used_by(record);
        self.books.admit(&digest, arrival);
        if !placement.is_in_history {
            self.books.count_last_change();
            self.recent.apply(self.books.last_change());
            self.allowances.apply(self.books.last_change());
        }
        let change = self.books.last_change();
        if let Some(tally) = &mut self.reported_tally {
            tally.breakdown.learn_names(&digest);
            tally.apply(change);
        }
        let will_be_reported = placement.is_in_history || self.reach == Reach::Fleet;
        if will_be_reported && !self.reports.is_empty() {
            let is_new_call = !(placement.is_in_history && digest.may_repeat_another());
            for (account, spend) in self.layout.changes(change) {
                self.reports.add_own(account, placement.seq, spend, is_new_call);
            }
        }

        let increase = self.books.increase(record);
        for number in runs {
            if let Some(run) = self.runs.get_mut(number) {
                run.enter(record, &digest, arrival, &increase);
            }
        }
        increase
    }

    pub(super) fn enter_note(&mut self, note: &Note, runs: &[u64], placement: Placement) {
        let line = Line::Note(note.clone());
        for number in runs {
            if let Some(run) = self.runs.get_mut(number) {
                run.books.enter(&line, Arrival::Own);
            }
        }
        if !placement.is_in_history {
            self.books.enter(&line, Arrival::Own);
            self.recent.apply(self.books.last_change());
        }
    }

    pub(super) fn start_run(&mut self, number: u64, rule: Option<Arc<Rule>>) {
        let books = Books::bounded(Breakdown::by_usage_id(), RESPONSES_ALONE);
        let zone = &self.layout.zone;
        let allowances =
            rule.as_deref().map(|rule| Allowances::new(std::slice::from_ref(rule), zone.clone()));
        self.runs.insert(number, Run { books, rule, allowances });
    }

    /// A store's reports are all that is left when it goes away, so more of them are kept.
    fn report_capacity(&self) -> usize {
        if self.reach == Reach::Fleet { REPORTS_OF_A_STORE } else { REPORTS_OF_A_LEDGER }
    }

    pub(super) fn want(&mut self, account: Account) {
        if self.reach != Reach::Process {
            self.reports.want(account, self.report_capacity());
        }
    }

    /// Whether a new report could tell a call that arrived then anything.
    pub(super) fn could_learn_more(&self, account: Account, arrival: Moment) -> bool {
        let reported = self.reports.get(account);
        reported.is_none_or(|it| it.begun < arrival || it.unsure != Spend::default())
    }

    pub(super) fn take_report(&mut self, account: Account, report: Report) {
        match self.reach {
            Reach::Fleet => self.reports.take_unasked(account, report, self.report_capacity()),
            Reach::Host | Reach::Process => self.reports.take(account, report),
        }
    }

    /// Says whether there are any, or were.
    pub(super) fn replace_open_spans(&mut self, spans: OpenSpans) -> bool {
        let earlier = std::mem::replace(&mut self.open_spans, spans);
        !(earlier.calls.is_empty() && self.open_spans.calls.is_empty())
    }

    pub(super) fn accounts_of_open_spans(&self) -> Vec<Account> {
        let calls = self.open_spans.calls.iter();
        calls.flat_map(|call| self.layout.accounts_of(call)).collect()
    }

    /// What open spans surely hold of an account, and what more they may. Any call that has been counted
    /// since they were gathered may be one of them, and must not count twice.
    fn in_open_spans(&self, account: Account) -> (Amount, Amount) {
        let OpenSpans { calls, counted_before } = &self.open_spans;
        let used = self.layout.in_flight(account, calls, InFlight::default()).used;
        let sure = (used - (self.counted - *counted_before)).max(Amount::default());
        (sure, used - sure)
    }

    /// The least that an account's finished calls add up to.
    pub(super) fn spend(&self, account: Account) -> Spend {
        let mut own = self.recent.get(account);
        if let Some(watch_only_spend) = self.watch_only_spend.get(&account) {
            own.add(1, *watch_only_spend);
        }
        let Some(reported) = self.reports.get(account) else { return own };
        match self.reach {
            // A store has our own calls too.
            Reach::Fleet if own.least.covers(reported.least.least) => own,
            Reach::Fleet => reported.least,
            Reach::Host | Reach::Process => {
                own.add(1, reported.least);
                own
            }
        }
    }

    /// The same, with what its open spans are sure to hold.
    pub(super) fn spend_with_open_spans(&self, account: Account) -> Spend {
        let mut spend = self.spend(account);
        spend.least = spend.least + self.in_open_spans(account).0;
        spend
    }

    /// What is charged to a shared pool, and is in no history.
    pub(super) fn outside_history(&self, pool: Pool) -> Drawn {
        let in_spans = Drawn { spent: self.in_open_spans(pool.account).0, ..Drawn::default() };
        self.allowances.get(pool.account).unwrap_or_default() + in_spans
    }

    /// The most that is known to be charged to a pool.
    pub(super) fn drawn(&self, pool: Pool) -> Drawn {
        match self.estimate(pool) {
            Estimate { basis: Basis::Store { last_known }, .. } => last_known,
            Estimate { drawn, .. } => drawn,
        }
    }

    pub(super) fn estimate(&self, pool: Pool) -> Estimate {
        if let Some(number) = pool.run {
            let allowances = self.runs.get(&number).and_then(|run| run.allowances.as_ref());
            let drawn = allowances.and_then(|it| it.get(pool.account)).unwrap_or_default();
            return Estimate { drawn, unsure: Amount::default(), basis: Basis::Own };
        }
        let own = self.allowances.get(pool.account);
        let (in_spans, mut unsure) = self.in_open_spans(pool.account);
        let mut drawn = own.unwrap_or_default() + Drawn { spent: in_spans, ..Drawn::default() };
        let basis = match (self.reach, self.reports.get(pool.account)) {
            (Reach::Process, _) if own.is_none() => Basis::Forgotten,
            (Reach::Process, _) => Basis::Own,
            (Reach::Host, None) => Basis::Unreported,
            (Reach::Host, Some(reported)) => {
                drawn = drawn + Drawn::of(reported.least);
                unsure = unsure + reported.unsure.charged.max(Amount::default());
                Basis::Ledger { begun: reported.begun, others: reported.others }
            }
            (Reach::Fleet, reported) => {
                let reported = reported.map(|it| Drawn::of(it.least)).unwrap_or_default();
                let last_known = reported.larger_of(drawn);
                drawn.presumed = Amount::default();
                Basis::Store { last_known }
            }
        };
        Estimate { drawn, unsure, basis }
    }
}

impl Run {
    /// `increase` is what the record added to all of this process's calls.
    fn enter(&mut self, record: &Record, digest: &Digest, arrival: Arrival, increase: &Increase) {
        // Fetching a response that was paid for elsewhere costs this run nothing.
        let is_anothers = !increase.is_new_call
            && !increase.has_first_counts
            && record.identity().is_some()
            && !self.books.knows_response_of(record);
        if is_anothers {
            return;
        }
        self.books.enter_digest(digest, arrival);
        if let Some(allowances) = &mut self.allowances {
            allowances.apply(self.books.last_change());
        }
    }
}
