//! The back end of a fleet: PostgreSQL, on top of a ledger or of memory.
//!
//! ```text
//! lines ─ Queue ──┬─ sender ─▶ store ◀─ admitter ─ calls under a budget
//! ledger ─ Tail ──┘    ▲
//!                   the reader's questions, after all lines that came before them
//! ```
//!
//! Every line also goes to the local back end. While the store cannot be asked, that answers in its
//! place, together with the store's last reports.
//!
//! With no ledger, the store [judges](super::judging) fetches as it takes their lines. With one, the ledger
//! does: any process on it may send our lines, so the store could not tell us which sighting it had first.

mod admitter;
mod queue;
mod sender;
mod shared;

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Relaxed, SeqCst},
        },
        mpsc::{self, Sender},
    },
    task::{self, Poll},
    thread,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use jiff::Timestamp;
use queue::Queue;
use sender::Message;
use shared::Shared;

use super::{
    StoreSettings,
    contract::{
        Appended, Backend, Context, Judging, OthersWrites, Reply, Reservation, Sums, WarningId,
    },
    judging::MAX_UNDELIVERED,
    ledger::Ledger,
};
use crate::{
    account::{Amount, Budget, Drawn, InFlight, Tally},
    model::Record,
    pipeline::{
        Health, Loss, Submission, Topic,
        claim::Claim,
        meter::{Finding, Gate, Placement, Reach, Room},
    },
    plumbing::{lock, wait_for},
    store::{
        Lines,
        postgres::{AdmissionRequest, Fault, Replica, Session},
    },
};

pub(super) struct Postgres {
    shared: Arc<Shared>,
    local: Box<dyn Backend>,
    /// If not, `local` has no use for a copy of the lines.
    has_ledger: bool,
    sender: Sender<Message>,
    admitter: Sender<admitter::Question>,
}

impl Postgres {
    pub(super) fn start(
        settings: StoreSettings,
        local_ledger: Option<Ledger>,
        context: Context,
    ) -> io::Result<Self> {
        let has_ledger = local_ledger.is_some();
        // A ledger that may never open cannot be relied on to keep what the queue drops.
        let ledger = local_ledger.as_ref().and_then(Ledger::path_of_open_file);
        let local = super::local(local_ledger, &context);
        let shared = Arc::new(Shared {
            replica: Replica::new(context.writer, settings.service.clone(), ledger.clone()),
            settings,
            context,
            ledger,
            queue: Default::default(),
            undelivered: Arc::default(),
            is_behind: false.into(),
            is_slow: false.into(),
            has_reached_store: false.into(),
            cannot_admit: false.into(),
            is_hurried: false.into(),
            has_opening: false.into(),
            has_shut_down: false.into(),
        });
        let (sender, messages) = mpsc::channel();
        let for_sender = Arc::clone(&shared);
        let thread = thread::Builder::new().name("tracing-llm-store".to_owned());
        thread.spawn(move || sender::run(&for_sender, &messages))?;

        let (admitter, questions) = mpsc::channel();
        if shared.settings.has_budgets {
            let for_admitter = Arc::clone(&shared);
            let thread = thread::Builder::new().name("tracing-llm-budgets".to_owned());
            thread.spawn(move || admitter::run(&for_admitter, &questions))?;
        }
        Ok(Self { shared, local, has_ledger, sender, admitter })
    }

    /// The lines must not be in the ledger yet, or they could be marked as sent before they are.
    fn queue(&self, lines: Lines) {
        self.queue_and_then(lines, |_| {});
    }

    /// Runs `then` before the sender can see the lines.
    fn queue_and_then(&self, lines: Lines, then: impl FnOnce(&mut Queue)) {
        let records = lines.records;
        let mut queue = lock(&self.shared.queue);
        let is_queued = queue.push(lines);
        then(&mut queue);
        let has_a_batch = queue.has_a_batch();
        drop(queue);
        if has_a_batch || self.shared.has_shut_down.load(SeqCst) {
            self.wake_sender(&self.shared.is_hurried);
        }
        if !is_queued && self.shared.ledger.is_none() {
            let monitor = &self.shared.context.monitor;
            monitor.lose(Loss::StoreRecord, records);
            monitor.warn_later(Topic::Store, "dropped", || {
                "records are being dropped, as too many wait for the store, so the fleet's totals will \
                 be `partial`. With a ledger, none would be lost"
                    .to_owned()
            });
        }
    }

    fn wake_sender(&self, reason: &AtomicBool) {
        // One message is enough, and a sender that is stuck must not have them pile up.
        if !reason.swap(true, SeqCst) {
            let _ = self.sender.send(Message::Wake);
        }
    }

    /// Has the lines sent with the next batch, and appends them to the local back end.
    fn write(&self, lines: Lines, count: &mut dyn FnMut(Appended) -> Option<Submission>) {
        if !self.has_ledger {
            return self.queue_and_then(lines, |queue| self.count_without_ledger(queue, count));
        }
        let seq = self.shared.context.meter.next_seq();
        self.queue(lines.clone());
        self.local.append(lines, &mut |appended| {
            count(Appended { placement: Placement { seq, ..appended.placement }, ..appended })
        });
    }

    fn count_without_ledger(
        &self,
        queue: &mut Queue,
        count: &mut dyn FnMut(Appended) -> Option<Submission>,
    ) {
        let shared = &*self.shared;
        let seq = shared.context.meter.next_seq();
        let can_judge = !queue.has_stopped_judging
            && !shared.is_behind.load(SeqCst)
            && shared.undelivered.load(SeqCst) < MAX_UNDELIVERED;
        let judging = if can_judge { Judging::OfferedForFetches } else { Judging::Unavailable };
        let placement = Placement { seq, is_in_history: false };
        if let Some(call) = count(Appended { placement, judging }) {
            queue.unjudged.add(seq, call);
            shared.undelivered.fetch_add(1, SeqCst);
        }
    }

    /// Has the sender run `job` once the store has all lines so far. If it fails, the answer is cancelled.
    fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Session) -> Result<T, Fault> + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, answer) = oneshot::channel();
        let _ = self.sender.send(Message::Job(Box::new(move |session| {
            if !sender.is_canceled() {
                let _ = sender.send(job(session)?);
            }
            Ok(())
        })));
        answer
    }

    /// `None` if the store does not answer in time, or is known to be away.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Session) -> Result<T, Fault> + Send + 'static,
    ) -> Option<T> {
        if self.shared.is_behind.load(SeqCst) || self.shared.is_slow.load(SeqCst) {
            return None;
        }
        let asked_at = Instant::now();
        let mut answer = self.submit(question);
        poll_fn(|task| match Pin::new(&mut answer).poll(task) {
            Poll::Ready(answer) => Poll::Ready(answer.ok()),
            Poll::Pending if asked_at.elapsed() >= self.shared.settings.timeout => {
                // Further questions do not wait, until the sender is through.
                self.shared.is_slow.store(true, SeqCst);
                Poll::Ready(None)
            }
            Poll::Pending => {
                self.shared.context.background.wake_soon(task.waker());
                Poll::Pending
            }
        })
        .await
    }

    fn request_admission(&self, claim: &Claim) -> oneshot::Receiver<Finding> {
        let mut request =
            AdmissionRequest { opening: claim.opening_line().bytes, limits: Vec::new() };
        let mut gates = Vec::new();
        for (place, gate) in claim.shared_gates() {
            let allowance = claim.allowance(place);
            let selection = allowance.selection(&self.shared.context.layout.zone);
            let limit = claim.rules[place].limit;
            request.limits.push((selection, limit, allowance.describe()));
            gates.push((place, Gate { limit, ..*gate }));
        }
        let (answer, receiver) = oneshot::channel();
        let _ = self.admitter.send(admitter::Question { request, gates, answer });
        receiver
    }

    /// `Ready(None)` if the store cannot be asked.
    fn poll_store(
        &self,
        claim: &Claim,
        reservation: &mut Reservation,
        task: &mut task::Context<'_>,
    ) -> Poll<Option<Finding>> {
        if reservation.question.is_none() && self.shared.can_admit() {
            reservation.question = Some((self.request_admission(claim), Instant::now()));
        }
        let Some((answer, asked_at)) = &mut reservation.question else { return Poll::Ready(None) };
        let answer = match Pin::new(answer).poll(task) {
            Poll::Ready(answer) => answer.ok(),
            Poll::Pending if asked_at.elapsed() < self.shared.settings.timeout => {
                return Poll::Pending;
            }
            Poll::Pending => {
                // The next calls do not wait, until the store has answered.
                self.shared.cannot_admit.store(true, SeqCst);
                None
            }
        };
        reservation.question = None;
        Poll::Ready(answer)
    }

    /// The gate, if any, that turns the call away while the store cannot be asked.
    fn refusal_offline(&self, claim: &Claim) -> Option<Finding> {
        if let Some(gate) = claim.gate_that_refuses_offline() {
            return Some(Finding::of(Room::Unreachable, gate));
        }
        let meter = self.shared.context.meter.lock();
        let mut findings = claim.shared_gates().map(|(place, gate)| {
            let last_known = Drawn { held: Amount::default(), ..meter.drawn(gate.pool) };
            Finding::at(place, gate.limit, last_known)
        });
        findings.find(|finding| finding.room == Room::Spent)
    }

    fn count_offline_call(&self) {
        let monitor = &self.shared.context.monitor;
        monitor.offline_calls.fetch_add(1, Relaxed);
        monitor.warn(Topic::Store, "offline", || {
            "the store cannot be asked, so budgets go on from its last known totals and this process's \
             own spend. Until it is back, the fleet together can pass them"
                .to_owned()
        });
    }
}

impl Backend for Postgres {
    fn reach(&self) -> Reach {
        Reach::Fleet
    }

    fn append(&self, lines: Lines, count: &mut dyn FnMut(Appended) -> Option<Submission>) {
        let is_opening = lines.records == 0;
        self.write(lines, count);
        // At once, so that the call is known of even if this process dies the next moment.
        if is_opening {
            self.wake_sender(&self.shared.has_opening);
        }
    }

    fn poll_reserve(
        &self,
        claim: &mut Claim,
        reservation: &mut Reservation,
        task: &mut task::Context<'_>,
    ) -> Poll<Finding> {
        if !reservation.is_offline {
            if !claim.is_under_a_shared_budget() {
                claim.is_open = true;
                self.append(claim.opening_line(), &mut |_| None);
                return Poll::Ready(Finding::default());
            }
            if let Some(answer) = task::ready!(self.poll_store(claim, reservation, task)) {
                if answer.room == Room::Free {
                    claim.is_open = true;
                    // The sender need not be woken: the store knows of the call from admitting it.
                    self.write(claim.opening_line(), &mut |_| None);
                }
                return Poll::Ready(answer);
            }
            if let Some(refusal) = self.refusal_offline(claim) {
                return Poll::Ready(refusal);
            }
            if !self.shared.has_reached_store.load(SeqCst) && !claim.is_kept_to_a_tenth {
                claim.keep_to_a_tenth();
                task.waker().wake_by_ref();
                return Poll::Pending;
            }
            reservation.is_offline = true;
            self.queue(claim.opening_line());
        }
        let answer = task::ready!(self.local.poll_reserve(claim, reservation, task));
        if answer.room == Room::Free {
            self.count_offline_call();
        }
        Poll::Ready(answer)
    }

    fn tally(&self) -> Reply<'_, Tally> {
        Box::pin(async {
            let Context { meter, writer, .. } = &self.shared.context;
            let own = *writer;
            if let Some(tally) = self.ask(move |session| session.tally(own)).await {
                *meter.lock().last_known_tally() = Some(tally.clone());
                return tally;
            }
            let last_known = meter.lock().last_known_tally().clone();
            let mut tally = match last_known {
                Some(tally) => tally,
                None => self.local.tally().await,
            };
            // It stands for whatever the others have spent since.
            tally.lose_records(1);
            tally
        })
    }

    fn sums(&self, budget: Budget, time: Timestamp) -> Reply<'_, Sums> {
        Box::pin(async move {
            let Context { meter, layout, writer, .. } = &self.shared.context;
            let account = budget.scope().on(layout.day(time));
            let selection = budget.selection(time, &layout.zone);
            let own = *writer;
            let last_seq = meter.last_seq();
            let shared = Arc::clone(&self.shared);
            let statement = self.ask(move |session| {
                let statement = session.statement_of(&selection, own)?;
                shared.report([(account, statement.spend)], Some(last_seq));
                Ok(statement)
            });
            if let Some(found) = statement.await {
                // The store makes an account of any conditions that it is asked about.
                let layout = layout.including(&budget);
                let mut spend = found.spend;
                spend.add(1, layout.spend(account, &found.interrupted));
                let in_flight = layout.in_flight(account, &found.in_flight, InFlight::default());
                return Sums { spend, in_flight, has_losses: found.has_losses };
            }
            let mut sums = self.local.sums(budget, time).await;
            if let Some(known) = meter.lock().last_known_spend(account)
                && known.least.covers(sums.spend.least)
            {
                sums.spend = known;
            }
            Sums { has_losses: true, ..sums }
        })
    }

    fn marker_like(&self, probe: Record) -> Reply<'_, Option<Record>> {
        Box::pin(async {
            match self.local.marker_like(probe.clone()).await {
                Some(marker) => Some(marker),
                None => self.ask(move |session| session.marker_like(&probe)).await?,
            }
        })
    }

    fn is_first_to_warn(&self, warning: WarningId) -> Reply<'_, bool> {
        Box::pin(async move {
            match self.ask(move |session| session.note_warning(warning.hash, warning.until)).await {
                Some(is_first) => is_first,
                None => self.local.is_first_to_warn(warning).await,
            }
        })
    }

    fn catch_up(&self) -> Reply<'_, ()> {
        self.local.catch_up()
    }

    fn is_nearly_caught_up(&self) -> bool {
        self.local.is_nearly_caught_up()
    }

    fn is_congested(&self) -> bool {
        self.local.is_congested()
    }

    fn hurry(&self) {
        self.wake_sender(&self.shared.is_hurried);
        self.local.hurry();
    }

    fn note_missing(&self) {
        // A ledger's own note reaches the store with its other lines.
        if self.shared.ledger.is_none() {
            lock(&self.shared.queue).note_dropped(1);
        }
        self.local.note_missing();
    }

    fn others_writes(&self) -> OthersWrites {
        OthersWrites::Unknown
    }

    fn add_health(&self, health: &mut Health) {
        self.local.add_health(health);
        health.unsent_records = lock(&self.shared.queue).records();
    }

    fn stop_judging(&self) {
        self.local.stop_judging();
        lock(&self.shared.queue).has_stopped_judging = true;
        // This also counts the calls that the sender has taken out of the queue, and not yet handed on.
        if self.shared.undelivered.load(SeqCst) > 0 {
            wait_for(self.submit(|_| Ok(())), self.shared.settings.timeout);
            self.shared.deliver_all();
        }
    }

    fn close(&self, timeout: Duration) {
        let started = Instant::now();
        self.local.close(timeout);
        self.shared.has_shut_down.store(true, SeqCst);
        let time_left = timeout.saturating_sub(started.elapsed());
        let is_done = wait_for(self.submit(|_| Ok(())), time_left) == Some(Ok(()));
        let unsent = lock(&self.shared.queue).records();
        if is_done || unsent == 0 {
            return;
        }
        let fate = match self.shared.ledger {
            Some(_) => "They are in the ledger, and the next start sends them",
            None => {
                "They are lost if the process ends now. With a ledger, the next start would send them"
            }
        };
        let store = &self.shared.settings.store;
        self.shared.context.monitor.warn(Topic::Store, "unsent", || {
            format!("{unsent} records had not reached the store {store} at shutdown. {fate}")
        });
    }
}
