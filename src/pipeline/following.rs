//! The pipeline's side of the ledger: reading it, and acting on what that shows.

use std::sync::{MutexGuard, atomic::Ordering};

use super::{Callbacks, Increase, Ledger, Pipeline, Priced, Topic, ledger::may_be_a_duplicate};
use crate::{
    account::Line,
    model::{Name, Record},
    plumbing::lock,
    store::{Answers, Event, Fault, History},
};

/// A sighting that has been written, and is exported once the lines before it have been read.
///
/// Going by the order of the file means that, of several processes that fetch one response, exactly
/// one exports it.
pub(super) struct Waiting {
    priced: Priced,
    /// What each record added to this process's own calls, until the ledger says what it added to all.
    increases: Vec<(Increase, IsFromLedger)>,
}

type IsFromLedger = bool;

impl Waiting {
    pub(super) fn new(priced: Priced, increases: Vec<Increase>) -> Self {
        Self {
            priced,
            increases: increases.into_iter().map(|increase| (increase, false)).collect(),
        }
    }

    fn judge(&mut self, record: &Record, increase: impl FnOnce() -> Increase) {
        if let Some(known @ (_, false)) = self.increases.get_mut(record.part.unwrap_or(0) as usize)
        {
            *known = (increase(), true);
        }
    }

    fn unjudged(&self) -> impl Iterator<Item = &Record> {
        let records = self.priced.records().zip(&self.increases);
        records.filter_map(|(record, (_, is_judged))| (!is_judged).then_some(record))
    }
}

impl Pipeline {
    pub(super) fn has_history(&self) -> bool {
        self.ledger.as_ref().is_some_and(|ledger| ledger.history.is_some())
    }

    /// `None` if there is no history, or so much of it is unread that our own thread must read it.
    pub(super) fn history_if_quick(&self) -> Option<(&Ledger, MutexGuard<'_, History>)> {
        let ledger =
            self.ledger.as_ref().filter(|ledger| ledger.is_quick.load(Ordering::Acquire))?;
        let mut history = lock(ledger.history.as_ref()?);
        if history.is_nearly_read() {
            return Some((ledger, history));
        }
        ledger.is_quick.store(false, Ordering::Release);
        self.poller.wake();
        None
    }

    /// Reads to the end of the ledger, and asks its history. `None` if there is none.
    pub(super) fn ask<T>(
        &self,
        due: &mut Callbacks,
        question: impl FnMut(&Answers<'_>) -> Result<T, Fault>,
    ) -> Option<T> {
        let ledger = self.ledger.as_ref()?;
        Some(self.read(ledger, &mut lock(ledger.history.as_ref()?), due, question))
    }

    /// It runs none of the application's code. The callbacks of crossed budgets are added to `due`.
    pub(super) fn read<T>(
        &self,
        ledger: &Ledger,
        history: &mut History,
        due: &mut Callbacks,
        mut question: impl FnMut(&Answers<'_>) -> Result<T, Fault>,
    ) -> T {
        let written: Vec<_> = lock(&ledger.waiting).keys().cloned().collect();
        let mut totals = lock(&self.totals);
        let is_watched = totals.is_watching();
        totals.watching.begin_reading();
        drop(totals);
        let unwritten = lock(&ledger.outbox).unwritten();
        let mut accounts = Vec::new();
        let listen = |event: Event<'_>| self.hear(ledger, event, is_watched);
        let (answer, spends, damaged_lines) = history.ask(unwritten, listen, |answers| {
            judge_skipped(ledger, &written, answers)?;
            accounts.extend(lock(&self.totals).watching.take_unsure());
            let spends = accounts.iter().map(|account| Ok((*account, answers.spend(*account)?)));
            let spends = spends.collect::<Result<Vec<_>, Fault>>()?;
            Ok((question(answers)?, spends, answers.missing.damaged_lines))
        });
        ledger.is_quick.store(true, Ordering::Release);

        lock(&self.totals).learn(spends, due);
        self.release(ledger, written);
        if damaged_lines > 0 {
            let path = ledger.path.display();
            self.warn_of_lower_bound(&format_args!(
                "{path} has damaged lines, which `tracing-llm report` lists"
            ));
        }
        answer
    }

    /// Leaves the index up to date for the next process, if that is quick.
    pub(super) fn close_history(&self, ledger: &Ledger, due: &mut Callbacks) {
        let history = ledger.history.as_ref().filter(|_| ledger.is_quick.load(Ordering::Acquire));
        if let Some(mut history) = history.and_then(|history| history.try_lock().ok())
            && history.has_index()
            && history.is_nearly_read()
        {
            self.read(ledger, &mut history, due, |_| Ok(()));
            history.tidy(true);
        }
    }

    fn hear(&self, ledger: &Ledger, event: Event<'_>, is_watched: bool) {
        match event {
            Event::Line(line, books) => {
                if is_watched {
                    lock(&self.totals).watching.doubt(self.layout.accounts_in(books.last_change()));
                }
                if let Line::Record(record) = line
                    && self.ids.is_own(&record.id)
                    && may_be_a_duplicate(record)
                    && let Some(waiting) = lock(&ledger.waiting).get_mut(id_of_call(record))
                {
                    waiting.judge(record, || books.increase(record));
                }
            }
            Event::Skipped => lock(&self.totals).watching.doubt_all(),
            Event::Slow => ledger.is_quick.store(false, Ordering::Release),
            Event::Damaged(line) => self.warn_of_lower_bound(&line),
            Event::Unreadable(error) => self.warn_of_lower_bound(error),
        }
    }

    /// Sends on their way the sightings that were `written` before the reading began.
    fn release(&self, ledger: &Ledger, written: Vec<Name>) {
        for id in written {
            let Some(Waiting { priced, increases }) = lock(&ledger.waiting).remove(&id) else {
                continue;
            };
            self.errands.add(move |pipeline| {
                pipeline
                    .deliver(priced, increases.into_iter().map(|(increase, _)| increase).collect());
                let ledger = pipeline.ledger.iter();
                ledger.for_each(|ledger| _ = ledger.undelivered.fetch_sub(1, Ordering::SeqCst));
            });
        }
    }

    fn warn_of_lower_bound(&self, cause: &dyn std::fmt::Display) {
        let message = || format!("{cause}. Totals are a lower bound");
        if self.monitor.warn_later(Topic::Ledger, "damaged", message) {
            self.errands.add(|pipeline| pipeline.monitor.log_warnings());
        }
    }
}

/// Judges the records whose lines another process put in the index before this one had read them.
fn judge_skipped(ledger: &Ledger, written: &[Name], answers: &Answers<'_>) -> Result<(), Fault> {
    for id in written {
        let unjudged = |waiting: &Waiting| Vec::from_iter(waiting.unjudged().cloned());
        let records = lock(&ledger.waiting).get(id).map(unjudged).unwrap_or_default();
        for record in records {
            if let Some(increase) = answers.increase(&record)?
                && let Some(waiting) = lock(&ledger.waiting).get_mut(id)
            {
                waiting.judge(&record, || increase);
            }
        }
    }
    Ok(())
}

/// The records of further models have the call's id, a dot and their number.
fn id_of_call(record: &Record) -> &str {
    record.id.split('.').next().unwrap_or_default()
}
