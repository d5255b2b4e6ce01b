//! The back end of the processes that share a file.
//!
//! The application's threads append, and take no lock between processes. One [worker](worker) reads.
//!
//! Calls are admitted in the order of the file. A call appends its opening, with its hold, and goes
//! ahead if the limit has room beside what is spent and what the openings before its own hold. So of
//! two that race, the later one always sees the earlier, and waits in its place. If no other process
//! has written since the meter's last report, the meter's own answer stands, and nothing is read.

mod shared;
mod worker;

use std::{
    future::{poll_fn, ready},
    io,
    path::Path,
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::Ordering,
        mpsc::{self, Sender},
    },
    task::{self, Poll},
    thread,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use jiff::Timestamp;
use shared::{Shared, Writing, is_only_slow};
use worker::{Message, Worker};

use super::{
    contract::{
        Appended, Backend, Context, Judging, OthersWrites, Reply, Reservation, Sums, WarningId,
    },
    judging::MAX_UNDELIVERED,
};
use crate::{
    account::{Budget, Drawn, Key, Tally},
    model::Record,
    pipeline::{
        Health, Submission, Topic,
        claim::Claim,
        meter::{Finding, Gate, Placement, Reach, Room},
    },
    plumbing::{block_on, catch_panic, wait_for},
    store::{Answers, History, IndexError, Lines, Outbox, warned},
};

/// With this many calls waiting to be judged, the worker is woken. Fewer wait for its next turn, since waking
/// it costs more than a call does.
const CONGESTED: usize = MAX_UNDELIVERED / 4;

pub(super) struct Ledger {
    shared: Arc<Shared>,
    worker: Sender<Message>,
}

impl Ledger {
    /// A file that cannot be opened is tried again later. Until then it is like one that cannot be written:
    /// its history is read as far as it can be, and our lines wait.
    pub(super) fn start(
        path: &Path,
        has_all_processes: bool,
        context: Context,
    ) -> io::Result<Self> {
        let outbox = Outbox::open(path, context.writer);
        warn_of_opening(&outbox, path, &context);
        let mut history = None;
        if !outbox.is_pipe() {
            history = Some(History::new(path.into(), context.writer, Arc::clone(&context.layout)));
        }
        let shared = Arc::new(Shared {
            path: path.to_owned(),
            context,
            has_history: history.is_some(),
            has_all_processes,
            writing: Mutex::new(Writing { outbox, arrivals: Vec::new(), is_judging: true }),
            undelivered: Arc::default(),
            may_have_arrivals: false.into(),
            is_quick: true.into(),
        });
        let (sender, inbox) = mpsc::channel();
        let worker = Worker::new(Arc::clone(&shared), history);
        let thread = thread::Builder::new().name("tracing-llm-ledger".to_owned());
        thread.spawn(move || worker.run(&inbox))?;
        Ok(Self { shared, worker: sender })
    }

    /// `None` for a pipe, and for a file that has not been opened.
    #[cfg(feature = "postgres")]
    pub(super) fn path_of_open_file(&self) -> Option<std::path::PathBuf> {
        let is_open_file = self.shared.has_history && !self.shared.is_unopened();
        is_open_file.then(|| self.shared.path.clone())
    }

    /// Has the worker answer once it has read to the end. The answer is cancelled if there is no history.
    fn ask<T: Send + 'static>(
        &self,
        question: impl Fn(&mut Answers<'_>) -> Result<T, IndexError> + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, answer) = oneshot::channel();
        if self.shared.has_history {
            let mut sender = Some(sender);
            let _ = self.worker.send(Message::Ask(Box::new(move |answers| {
                // It is an option because a question is asked again if the index fails.
                if sender.as_ref().is_some_and(|sender| !sender.is_canceled()) {
                    let answer = question(answers)?;
                    // Sending runs a waker, whose panic must not cost the other questions their answers.
                    catch_panic(|| sender.take().map(|sender| sender.send(answer)));
                }
                Ok(())
            })));
        }
        answer
    }

    /// Appends the call's opening. Says whether it may go ahead with no look at the ledger.
    fn open(&self, claim: &mut Claim) -> bool {
        claim.is_open = true;
        let version = self.write(claim.opening_line(), &mut |_| None);
        if !self.shared.has_history || !claim.is_under_a_shared_budget() {
            return true;
        }
        version.is_some()
            && version == self.shared.context.meter.lock().sure_version(&claim.opening.id)
    }

    /// Returns the ledger's version, which changes when another process writes. `None` if lines of ours
    /// are missing.
    fn write(
        &self,
        lines: Lines,
        count: &mut dyn FnMut(Appended) -> Option<Submission>,
    ) -> Option<u64> {
        let shared = &*self.shared;
        // It is held across the counting too, so the file and the meter have our lines in one order,
        // and the worker cannot read a line before its call waits here.
        let mut writing = shared.writing();
        let seq = shared.context.meter.next_seq();
        let undelivered = shared.undelivered.load(Ordering::SeqCst);
        if undelivered < MAX_UNDELIVERED {
            shared.may_have_arrivals.store(true, Ordering::SeqCst);
        }
        let failure = writing.outbox.send(lines).err();
        let is_in_history = shared.has_history && !failure.as_ref().is_some_and(|it| it.is_dropped);
        let judging = if !is_in_history || !writing.is_judging {
            Judging::Unavailable
        } else if undelivered >= MAX_UNDELIVERED {
            Judging::Full
        } else {
            Judging::Offered
        };
        if let Some(call) = count(Appended { placement: Placement { seq, is_in_history }, judging })
        {
            debug_assert!(judging == Judging::Offered);
            writing.arrivals.push((seq, call));
            shared.undelivered.fetch_add(1, Ordering::SeqCst);
            if undelivered > 0 && undelivered.is_multiple_of(CONGESTED) {
                self.hurry();
            }
        }
        let version = writing.outbox.others_at_last_write();
        let lost = writing.outbox.take_lost();
        drop(writing);
        shared.note_failure(lost, failure.map(|it| it.error).as_ref());
        version
    }

    /// Asks what the ledger leaves the call under each shared budget, and answers with the worst.
    fn ask_for_room(&self, claim: &Claim) -> oneshot::Receiver<Finding> {
        let id = Key::of_id(&claim.opening.id);
        let gates: Vec<_> = claim.shared_gates().map(|(place, gate)| (place, *gate)).collect();
        let meter = Arc::clone(&self.shared.context.meter);
        // With fresh reports, the next call may not have to ask.
        for (_, gate) in &gates {
            meter.lock().want(gate.pool.account);
        }
        let is_unwritten = self.is_unwritten();
        self.ask(move |answers| {
            let mut worst = Finding::default();
            for (place, Gate { pool, limit }) in &gates {
                let drawn = Drawn::of(answers.spend(pool.account)?)
                    + Drawn::holding(answers.held_before(id, pool.account))
                    + meter.lock().outside_history(*pool);
                worst = worst.or_worse(Finding::at(*place, *limit, drawn));
                // A process that is alone keeps the limit by itself.
                if is_unwritten && !answers.is_alone() {
                    worst = worst.or_worse(Finding::of(Room::Unwritable, *place));
                }
            }
            Ok(worst)
        })
    }

    /// Whether other processes lack lines of ours.
    fn is_unwritten(&self) -> bool {
        self.shared.writing().outbox.is_stuck()
    }
}

impl Backend for Ledger {
    fn reach(&self) -> Reach {
        if self.shared.has_history { Reach::Host } else { Reach::Process }
    }

    fn append(&self, lines: Lines, count: &mut dyn FnMut(Appended) -> Option<Submission>) {
        self.write(lines, count);
    }

    fn poll_reserve(
        &self,
        claim: &mut Claim,
        reservation: &mut Reservation,
        task: &mut task::Context<'_>,
    ) -> Poll<Finding> {
        let is_sure = !claim.is_open && self.open(claim);
        if let Some(gate) = claim.gate_that_refuses_offline()
            && self.is_unwritten()
        {
            return Poll::Ready(Finding::of(Room::Unwritable, gate));
        }
        if is_sure {
            return Poll::Ready(Finding::default());
        }
        let first_gate = claim.shared_gates().next().map_or(0, |(place, _)| place);
        let (answer, _) =
            reservation.question.get_or_insert_with(|| (self.ask_for_room(claim), Instant::now()));
        match Pin::new(answer).poll(task) {
            Poll::Ready(answer) => {
                reservation.question = None;
                // A fault of ours must not stop the call.
                Poll::Ready(answer.unwrap_or_default())
            }
            Poll::Pending => Poll::Ready(Finding::of(Room::Unknown, first_gate)),
        }
    }

    fn tally(&self) -> Reply<'_, Tally> {
        Box::pin(async {
            let is_unopened = self.shared.is_unopened();
            let history = self.ask(|answers| answers.tally()).await;
            let mut local = self.shared.context.meter.lock().local_tally();
            if is_unopened {
                // It stands for whatever calls the ledger may hold.
                local.lose_records(1);
            }
            match history {
                Ok(mut tally) => {
                    tally.add_by_usage_id(&local);
                    tally
                }
                Err(oneshot::Canceled) => {
                    local.lose_records(self.shared.has_history.into());
                    local
                }
            }
        })
    }

    fn sums(&self, budget: Budget, time: Timestamp) -> Reply<'_, Sums> {
        Box::pin(async move {
            let accounts = Sums::accounts_for(&budget, time, &self.shared.context.layout);
            let asked = accounts.clone();
            let is_unopened = self.shared.is_unopened();
            let history = self.ask(move |answers| {
                let mut all = Vec::new();
                for account in &asked {
                    all.push(Sums {
                        spend: answers.spend(*account)?,
                        in_flight: answers.in_flight(*account),
                        has_losses: is_unopened || answers.missing.any(),
                    });
                }
                Ok(all)
            });
            let unanswered = Sums { has_losses: self.shared.has_history, ..Sums::default() };
            let mut sums = history.await.unwrap_or_else(|_| vec![unanswered; accounts.len()]);
            Sums::add_local(&mut sums, &accounts, &self.shared.context.meter);
            Sums::of(&budget, &sums)
        })
    }

    fn marker_like(&self, probe: Record) -> Reply<'_, Option<Record>> {
        Box::pin(async {
            self.ask(move |answers| answers.marker_like(&probe)).await.ok().flatten()
        })
    }

    fn is_first_to_warn(&self, WarningId { hash, until }: WarningId) -> Reply<'_, bool> {
        // A warning too many is better than none.
        let is_first = !self.shared.has_history
            || warned::note(&self.shared.path, hash, until).unwrap_or(true);
        Box::pin(ready(is_first))
    }

    fn catch_up(&self) -> Reply<'_, ()> {
        Box::pin(async { _ = self.ask(|_| Ok(())).await })
    }

    fn is_nearly_caught_up(&self) -> bool {
        self.shared.is_quick.load(Ordering::Acquire)
    }

    fn is_congested(&self) -> bool {
        self.shared.undelivered.load(Ordering::SeqCst) >= CONGESTED
    }

    fn hurry(&self) {
        let _ = self.worker.send(Message::Read);
    }

    fn note_missing(&self) {
        self.shared.writing().outbox.note_missing(1);
        if !self.shared.has_history {
            self.shared.context.meter.lock().lose_records(1);
        }
    }

    fn others_writes(&self) -> OthersWrites {
        let bytes = self.shared.writing().outbox.bytes_of_others();
        bytes.map_or(OthersWrites::Invisible, OthersWrites::Bytes)
    }

    fn add_health(&self, health: &mut Health) {
        health.lost_records += self.shared.writing().outbox.queued_records();
    }

    fn stop_judging(&self) {
        self.shared.writing().is_judging = false;
        if self.shared.undelivered.load(Ordering::SeqCst) > 0 {
            block_on(self.catch_up());
        }
    }

    fn close(&self, timeout: Duration) {
        let started = Instant::now();
        let mut error = self.shared.retry_writes();
        while error.as_ref().is_some_and(is_only_slow) && started.elapsed() < timeout {
            thread::sleep(Duration::from_millis(1));
            error = self.shared.retry_writes();
        }
        // The worker's last reading also takes in the lines that the ledger will never have, so
        // that this process's totals keep them.
        let (closer, mut closed) = oneshot::channel();
        let _ = self.worker.send(Message::Close(closer));
        let is_closed_or_slow = poll_fn(|task| match self.is_nearly_caught_up() {
            true => Pin::new(&mut closed).poll(task).map(drop),
            false => Poll::Ready(()),
        });
        wait_for(is_closed_or_slow, timeout.saturating_sub(started.elapsed()));
        let mut writing = self.shared.writing();
        writing.outbox.give_up();
        let lost = writing.outbox.take_lost();
        drop(writing);
        self.shared.note_failure(lost, error.as_ref());
    }
}

fn warn_of_opening(outbox: &Outbox, path: &Path, context: &Context) {
    if let Some(cause) = outbox.why_unopened() {
        context.monitor.warn_later(Topic::Ledger, "unwritten", || {
            format!(
                "{cause}. Calls carry on, and their records wait for it. Until it opens, totals and \
                 budgets may lack its earlier calls"
            )
        });
    } else if !outbox.is_visible() {
        context.monitor.warn_later(Topic::Ledger, "presence", || {
            format!(
                "cannot write in the hidden folder beside the ledger {}. Other processes may not \
                 learn of records that this one loses",
                path.display()
            )
        });
    }
}
