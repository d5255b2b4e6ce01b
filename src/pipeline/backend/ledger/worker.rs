//! The thread that owns a ledger's history. The application's threads never read or index the files.
//!
//! A *reading* goes to the end of the ledger. It then gives the meter its reports, sends the calls that
//! it has judged on their way, and answers every question that was asked before it began. There is
//! one for each batch of questions, and one at each turn of routine work.
//!
//! The worker runs none of the application's code but wakers and a counter of losses, so anything may wait for it.

use std::{
    cell::RefCell,
    collections::HashSet,
    fmt::Display,
    io::ErrorKind,
    mem,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use jiff::Timestamp;

use super::shared::Shared;
use crate::{
    account::{Account, Key},
    pipeline::{
        Topic,
        backend::judging::{self, Unjudged},
        meter::{Inclusion, Moment, Report, Seq},
    },
    plumbing::catch_panic,
    store::{Answers, Event, History, IndexError, Occasion},
};

/// How soon a budget's callback hears of another process's spend, and a failed write is tried again.
const ROUTINE_INTERVAL: Duration = Duration::from_millis(200);

/// A power cut loses the lines of about this long.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Once a reading has touched this many accounts, all that are watched are reported on.
const MAX_TOUCHED: usize = 4096;

/// It is asked again if the index fails, and sends its answer itself.
pub(super) type Question = Box<dyn FnMut(&mut Answers<'_>) -> Result<(), IndexError> + Send>;

pub(super) enum Message {
    Read,
    Ask(Question),
    /// Ends routine work, and leaves the index ready for the next process. The sender is then dropped.
    Close(oneshot::Sender<()>),
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    history: Option<History>,
    unjudged: RefCell<Unjudged>,
    /// `None` after shutdown.
    next_routine: Option<Instant>,
    synced_at: Instant,
    /// The accounts whose reports a reading that panicked still owes.
    wanted: Vec<Account>,
    /// The meter asked for further reports during the last reading, so the next starts at once.
    has_more_to_report: bool,
}

/// How things stood when a reading began.
#[derive(Clone, Copy)]
struct Start {
    last_seq: Seq,
    moment: Moment,
    /// Changes when another process writes. `None` while lines of ours are missing.
    version: Option<u64>,
}

/// The accounts that a reading has changed, if any is watched.
enum Touched {
    Unwatched,
    Some(HashSet<Account>),
    All,
}

impl Worker {
    pub(super) fn new(shared: Arc<Shared>, history: Option<History>) -> Self {
        Self {
            shared,
            history,
            unjudged: RefCell::default(),
            next_routine: Some(Instant::now()),
            synced_at: Instant::now(),
            wanted: Vec::new(),
            has_more_to_report: false,
        }
    }

    /// Returns once the back end is dropped.
    pub(super) fn run(mut self, inbox: &Receiver<Message>) {
        loop {
            let due =
                if self.has_more_to_report { Some(Instant::now()) } else { self.next_routine };
            let first = match due {
                Some(time) => inbox.recv_timeout(time - Instant::now()),
                None => inbox.recv().map_err(RecvTimeoutError::from),
            };
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let messages: Vec<_> = first.into_iter().chain(inbox.try_iter()).collect();
            // After a panic the questions are dropped, and those who asked make do without.
            catch_panic(|| self.handle(messages));
        }
    }

    fn handle(&mut self, messages: Vec<Message>) {
        let mut questions = Vec::new();
        let mut closers = Vec::new();
        for message in messages {
            match message {
                Message::Read => {}
                Message::Ask(question) => questions.push(question),
                Message::Close(closer) => closers.push(closer),
            }
        }
        let mut occasion = None;
        if !closers.is_empty() {
            self.next_routine = None;
            occasion = Some(Occasion::Shutdown);
        } else if self.next_routine.is_some_and(|time| time <= Instant::now()) {
            self.next_routine = Some(Instant::now() + ROUTINE_INTERVAL);
            occasion = Some(self.retry_writes());
        }
        self.has_more_to_report = false;
        self.read(questions);
        if let Some(occasion) = occasion {
            self.maintain(occasion);
        }
    }

    /// Returns what the history's upkeep is to allow for.
    fn retry_writes(&self) -> Occasion {
        let error = self.shared.retry_writes();
        let lost = self.shared.writing().outbox.take_lost();
        if lost > 0 {
            self.shared.note_failure(lost, None);
            self.have_warnings_logged();
        }
        match error.map(|error| error.kind()) {
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Occasion::DiskFull,
            _ => Occasion::Routine,
        }
    }

    fn maintain(&mut self, occasion: Occasion) {
        let Some(history) = &mut self.history else { return };
        let has_more =
            history.maintain(occasion, |note| self.shared.writing().outbox.pass_on(note));
        if has_more && self.next_routine.is_some() {
            self.next_routine = Some(Instant::now());
        }
        // An exit need not wait for the disk. The system writes the lines out by itself.
        if occasion != Occasion::Shutdown && self.synced_at.elapsed() >= SYNC_INTERVAL {
            self.synced_at = Instant::now();
            let file = self.shared.writing().outbox.take_unsynced_file();
            if let Some(file) = file {
                let _ = file.sync_data();
            }
        }
    }

    fn read(&mut self, mut questions: Vec<Question>) {
        let Some(mut history) = self.history.take() else {
            return self.shared.context.meter.lock().forget_wants();
        };
        // Whatever happens, the history is put back.
        catch_panic(|| self.read_history(&mut history, &mut questions));
        self.history = Some(history);
        self.shared.is_quick.store(true, Ordering::Release);
    }

    fn read_history(&mut self, history: &mut History, questions: &mut Vec<Question>) {
        let meter = &self.shared.context.meter;
        // With the writing locked, every line up to the last has been both written and counted.
        let mut writing = self.shared.writing();
        let unwritten = writing.outbox.unwritten();
        let mut locked_meter = meter.lock();
        let (moment, wanted) = locked_meter.begin_reports(Timestamp::now());
        let has_watches = locked_meter.has_watches();
        drop(locked_meter);
        let version = writing.outbox.others_at_last_write();
        let start = Start { last_seq: meter.last_seq(), moment, version };
        drop(writing);

        self.wanted.extend(wanted);
        let touched = if has_watches { Touched::Some(HashSet::new()) } else { Touched::Unwatched };
        let touched = RefCell::new(touched);
        let listen = |event: Event<'_>| self.handle_event(event, &mut touched.borrow_mut());
        let mut is_urgent = false;
        history.ask(&unwritten, listen, |answers| {
            self.shared.is_quick.store(true, Ordering::Release);
            is_urgent |= self.report(answers, start, &touched.borrow())?;
            self.deliver_judged_calls(answers, start.last_seq)?;
            self.warn_of_gaps(answers);
            while let Some(question) = questions.last_mut() {
                question(answers)?;
                questions.pop();
            }
            Ok(())
        });
        self.wanted.clear();
        self.has_more_to_report = is_urgent;
    }

    fn handle_event(&self, event: Event<'_>, touched: &mut Touched) {
        match event {
            Event::Line(digest, books) => {
                if let Touched::Some(accounts) = touched {
                    accounts.extend(self.shared.context.layout.accounts_in(books.last_change()));
                    if accounts.len() > MAX_TOUCHED {
                        *touched = Touched::All;
                    }
                }
                if digest.may_repeat_another() {
                    let id = digest.id;
                    if !self.unjudged.borrow().is_waiting(id) {
                        self.take_arrivals();
                    }
                    self.unjudged.borrow_mut().judge(id, |record| books.increase(record));
                }
            }
            Event::Skipped if matches!(touched, Touched::Unwatched) => {}
            Event::Skipped => *touched = Touched::All,
            Event::Slow => self.shared.is_quick.store(false, Ordering::Release),
            Event::Damaged(line) => self.warn_of_lower_bound(&line),
            Event::Unreadable(error) => self.warn_of_lower_bound(error),
        }
    }

    /// Says whether the meter wants more.
    fn report(
        &self,
        answers: &mut Answers<'_>,
        start: Start,
        touched: &Touched,
    ) -> Result<bool, IndexError> {
        let meter = &self.shared.context.meter;
        let mut accounts: HashSet<_> = self.wanted.iter().copied().collect();
        match touched {
            Touched::Unwatched => {}
            Touched::Some(touched) => {
                let meter = meter.lock();
                accounts.extend(touched.iter().filter(|account| meter.is_watched(**account)));
            }
            Touched::All => {
                let watched = meter.lock().watched_accounts(Timestamp::now());
                accounts.extend(watched.into_iter().map(|(account, _)| account));
            }
        }

        let all_up_to = self.shared.has_all_processes.then_some(start.last_seq);
        let inclusion = Inclusion { all_up_to, none_after: meter.last_seq() };
        let mut reports = Vec::new();
        for account in accounts {
            let others = start.version.map(|version| (answers.in_flight(account).held, version));
            let spend = answers.spend(account)?;
            reports.push((account, Report { spend, inclusion, begun: start.moment, others }));
        }
        Ok(meter.update_in_background(&self.shared.context.background, |meter| {
            for (account, report) in reports {
                meter.take_report(account, report);
            }
        }))
    }

    fn take_arrivals(&self) {
        if !self.shared.may_have_arrivals.load(Ordering::SeqCst) {
            return;
        }
        let mut writing = self.shared.writing();
        self.shared.may_have_arrivals.store(false, Ordering::SeqCst);
        let arrivals = mem::take(&mut writing.arrivals);
        drop(writing);
        let mut unjudged = self.unjudged.borrow_mut();
        for (seq, call) in arrivals {
            unjudged.add(seq, call);
        }
    }

    fn deliver_judged_calls(&self, answers: &mut Answers<'_>, last: Seq) -> Result<(), IndexError> {
        self.take_arrivals();
        let mut unjudged = self.unjudged.borrow_mut();
        // Another process has put these in the index before we had read them.
        for record in unjudged.records_up_to(last) {
            if let Some(increase) = answers.increase(&record)? {
                unjudged.judge(Key::of_id(&record.id), |_| increase);
            }
        }
        judging::deliver(unjudged.take_up_to(last), &self.shared.context, &self.shared.undelivered);
        Ok(())
    }

    fn warn_of_gaps(&self, answers: &Answers<'_>) {
        if answers.missing.damaged_lines > 0 {
            let path = self.shared.path.display();
            self.warn_of_lower_bound(&format_args!(
                "{path} has damaged lines, which `tracing-llm report` lists"
            ));
        }
    }

    fn warn_of_lower_bound(&self, cause: &dyn Display) {
        // The warning that the ledger cannot be opened has said so already.
        if self.shared.is_unopened() {
            return;
        }
        let message = || format!("{cause}. Totals are a lower bound");
        if self.shared.context.monitor.warn_later(Topic::Ledger, "damaged", message) {
            self.have_warnings_logged();
        }
    }

    fn have_warnings_logged(&self) {
        let monitor = Arc::clone(&self.shared.context.monitor);
        self.shared.context.background.add(move |_| monitor.log_warnings());
    }
}
