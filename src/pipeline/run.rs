//! The totals of everything beneath one span.

use std::sync::{Arc, Mutex};

use super::{Increase, Pipeline, Which, totals::RESPONSES_ALONE};
use crate::{
    account::{
        Account, Arrival, Books, Breakdown, Budget, Item, Line, RecentSpending, Rule, Spend,
        Summary,
    },
    model::{Note, Record},
    plumbing::lock,
};

/// Shared by a run's handle, its span and the calls beneath that.
pub(crate) struct RunBooks {
    pub(crate) number: u64,
    pub(super) rule: Option<Rule>,
    totals: Mutex<(Books, RecentSpending)>,
}

impl RunBooks {
    /// `increase` is what the record added to all of this process's calls.
    pub(super) fn enter(&self, record: &Record, arrival: Arrival, increase: &Increase) {
        let (books, spending) = &mut *lock(&self.totals);
        // Fetching a response that was paid for elsewhere costs this run nothing.
        let is_anothers = !increase.is_new_call
            && !increase.has_first_counts
            && record.identity().is_some()
            && !books.knows_response_of(record);
        if !is_anothers {
            books.tally.breakdown.learn_names_of(record);
            books.admit(&Item::of_record(record), arrival);
            books.count_last_change();
            self.rule.iter().for_each(|_| spending.apply(books.last_change()));
        }
    }

    pub(super) fn enter_note(&self, note: &Note) {
        lock(&self.totals).0.enter(&Line::Note(note.clone()), Arrival::Own);
    }

    /// Lowers coverage for calls that may be this run's, and that it cannot see.
    pub(crate) fn miss_calls(&self) {
        lock(&self.totals).0.tally.lose_records(1);
    }

    pub(super) fn spend(&self, account: Account) -> Spend {
        lock(&self.totals).1.get(account)
    }
}

impl Pipeline {
    pub(crate) fn start_run(&self, budget: Option<Budget>) -> Arc<RunBooks> {
        let books = Books::bounded(Breakdown::by_usage_id(), RESPONSES_ALONE);
        let rule = budget.map(|budget| Rule::new(budget, None));
        // Only the run's own budget reads these accounts, and it may need a combination of its own.
        let layout = Rule::layout(rule.as_slice(), self.layout.zone.clone());
        Arc::new(RunBooks {
            number: self.ids.next().number,
            rule,
            totals: Mutex::new((books, RecentSpending::new(Arc::new(layout)))),
        })
    }

    pub(crate) fn summary_of(&self, run: &RunBooks) -> Summary {
        let tally = lock(&run.totals).0.tally.clone();
        self.with_calls_in_flight(tally, Which::Beneath(run))
    }
}
