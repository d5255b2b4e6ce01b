//! The thread that sends lines to the store, says that this process lives, and asks for the reader.

use std::{
    mem,
    sync::{
        atomic::Ordering::SeqCst,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    queue::Dropped,
    shared::{PAUSE, Shared},
};
use crate::{
    model::{Name, Note, NoteKind},
    pipeline::{Loss, Topic},
    plumbing::{catch_panic, lock},
    store::{
        Lines,
        postgres::{BATCH_LINES, Fault, Parcel, Session, Tail},
    },
};

/// How long lines are gathered.
const INTERVAL: Duration = Duration::from_millis(200);

/// The store takes a writer for gone after 15 seconds without one.
const BEAT_INTERVAL: Duration = Duration::from_secs(2);

/// How soon a budget's callback hears of other replicas' spend.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce(&Session) -> Result<(), Fault> + Send>;

pub(super) enum Message {
    /// Send what is queued now.
    Hurry,
    /// It is run once the store has all lines so far, and dropped if that fails.
    Job(Job),
}

struct Sender<'a> {
    shared: &'a Shared,
    inbox: &'a Receiver<Message>,
    is_dropped: bool,
    /// Those that wait for this round.
    jobs: Vec<Job>,
    /// A round has succeeded on this connection.
    has_worked: bool,
    /// The queue has dropped lines. Those may reach the ledger at any later time, so from then on
    /// ours are sent from there as well.
    resends_own: bool,
    /// The queue has dropped lines that nothing else has, the last at this time.
    abandons_until: Option<Timestamp>,
    notes: u64,
    watched_at: Instant,
}

/// Returns once the back end is dropped.
pub(super) fn run(shared: &Shared, inbox: &Receiver<Message>) {
    let mut sender = Sender {
        shared,
        inbox,
        is_dropped: false,
        jobs: Vec::new(),
        has_worked: false,
        resends_own: false,
        abandons_until: None,
        notes: 0,
        watched_at: Instant::now(),
    };
    while !sender.is_dropped {
        let result = catch_panic(|| sender.serve());
        // A connection that has merely gone stale is no outage.
        if mem::take(&mut sender.has_worked) {
            continue;
        }
        shared.is_behind.store(true, SeqCst);
        if let Some(Err(fault)) = result {
            shared.warn_of_outage(&fault);
        }
        catch_panic(|| sender.jobs.clear());
        let paused_at = Instant::now();
        while sender.jobs.is_empty() && !sender.is_dropped && paused_at.elapsed() < PAUSE {
            sender.receive(PAUSE.saturating_sub(paused_at.elapsed()));
        }
    }
}

impl Sender<'_> {
    /// Works until the connection fails, or the back end is dropped.
    fn serve(&mut self) -> Result<(), Fault> {
        let Shared { context, ledger, .. } = self.shared;
        self.receive(Duration::ZERO);
        let session = self.shared.connect()?;
        let mut tail = ledger.as_ref().map(|ledger| Tail::resume(&session, ledger)).transpose()?;
        // When it was, and whether it said that this process has ended.
        let mut last_beat = None::<(Instant, bool)>;
        let mut pause = Duration::ZERO;
        loop {
            self.receive(pause);
            if self.is_dropped {
                return Ok(());
            }
            self.shared.is_hurried.store(false, SeqCst);
            // The flag is read first, so that we never say that we have ended with lines unsent.
            let has_shut_down = self.shared.has_shut_down.load(SeqCst);
            let is_beat_due = last_beat
                .is_none_or(|(time, had_ended)| !had_ended && time.elapsed() > BEAT_INTERVAL);
            if let Some(tail) = &mut tail
                && (is_beat_due || (has_shut_down && !self.jobs.is_empty()))
            {
                tail.look_for_dead_writers(&session)?;
            }
            let has_more = self.send_all(&session, tail.as_mut())?;
            let has_ended = has_shut_down && !has_more && lock(&self.shared.queue).is_all_sent();
            if is_beat_due || last_beat.is_some_and(|(_, had_ended)| had_ended != has_ended) {
                session.beat(context.writer, ledger.as_deref(), has_ended)?;
                last_beat = Some((Instant::now(), has_ended));
            }
            self.has_worked = true;
            pause = if has_more { Duration::ZERO } else { INTERVAL };
            if !has_more {
                self.shared.is_behind.store(false, SeqCst);
                let is_time = self.watched_at.elapsed() > WATCH_INTERVAL;
                if is_time || has_shut_down {
                    self.report_on_thresholds(&session)?;
                }
                mem::take(&mut self.jobs).into_iter().try_for_each(|job| job(&session))?;
                if is_time && !has_shut_down {
                    self.report_on_watches(&session)?;
                }
            }
        }
    }

    /// Waits for a message for `timeout` at most, and takes all that there are.
    fn receive(&mut self, timeout: Duration) {
        let first = self.inbox.recv_timeout(timeout);
        self.is_dropped = matches!(first, Err(RecvTimeoutError::Disconnected));
        for message in first.into_iter().chain(self.inbox.try_iter()) {
            if let Message::Job(job) = message {
                self.jobs.push(job);
            }
        }
    }

    fn report_on_thresholds(&self, session: &Session) -> Result<(), Fault> {
        let context = &self.shared.context;
        let unreported = context.meter.lock().take_unreported();
        if !unreported.is_empty() {
            let zone = &context.layout.zone;
            let selections = unreported.iter().map(|(_, allowance)| allowance.selection(zone));
            let spends = session.spends(&selections.collect::<Vec<_>>())?;
            self.shared.report(unreported.iter().map(|(account, _)| *account).zip(spends), None);
        }
        Ok(())
    }

    fn report_on_watches(&mut self, session: &Session) -> Result<(), Fault> {
        self.watched_at = Instant::now();
        let context = &self.shared.context;
        let now = Timestamp::now();
        let watched = context.meter.lock().watched_accounts(now);
        if !watched.is_empty() {
            let zone = &context.layout.zone;
            let selections = watched.iter().map(|(_, budget)| budget.selection(now, zone));
            let spends = session.spends(&selections.collect::<Vec<_>>())?;
            self.shared.report(watched.iter().map(|(account, _)| *account).zip(spends), None);
        }
        Ok(())
    }

    /// Sends the queue as it is now, and a batch of the ledger. Says whether that has more.
    fn send_all(&mut self, session: &Session, mut tail: Option<&mut Tail>) -> Result<bool, Fault> {
        let own = self.shared.context.writer;
        let from_ledger = tail.as_mut().map(|tail| tail.next_batch()).unwrap_or_default();
        // After the ledger was read: each of our lines in it has by now been queued, or dropped.
        let dropped = lock(&self.shared.queue).take_dropped();
        dropped.into_iter().for_each(|dropped| self.make_up_for(dropped));

        let mut waiting = lock(&self.shared.queue).len();
        while waiting > 0 {
            let count = waiting.min(BATCH_LINES);
            let lines = lock(&self.shared.queue).oldest(count);
            self.add(session, &Parcel::all_in(&lines))?;
            lock(&self.shared.queue).remove(count);
            waiting -= count;
        }
        if let Some(time) = self.abandons_until {
            session.abandon(own, time)?;
            self.abandons_until = None;
        }

        let Some(tail) = tail else { return Ok(false) };
        let unsent =
            from_ledger.into_iter().filter(|(writer, _)| self.resends_own || *writer != Some(own));
        self.add(session, &Vec::from_iter(unsent.map(|(_, parcel)| parcel)))?;
        tail.mark_as_sent(session)?;
        Ok(tail.has_more())
    }

    fn make_up_for(&mut self, Dropped { records, last_at }: Dropped) {
        if self.shared.ledger.is_some() {
            self.resends_own = true;
            return;
        }
        self.abandons_until = Some(last_at);
        self.notes += 1;
        let id = Name::format(format_args!("{}-unsent-{}", self.shared.context.writer, self.notes));
        let mut lines = Lines::default();
        lines.note(&Note::new(id, last_at, NoteKind::Lost, records));
        lock(&self.shared.queue).push_first(lines);
    }

    fn add(&self, session: &Session, parcels: &[Parcel]) -> Result<(), Fault> {
        for cause in session.add(parcels)?.refusals {
            self.shared.context.monitor.lose(Loss::StoreRecord, 1);
            self.shared.context.monitor.warn(Topic::Store, "refused", || {
                format!("the store refused a record, so its totals are `partial`: {cause}")
            });
        }
        Ok(())
    }
}
