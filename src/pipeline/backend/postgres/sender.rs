//! The thread that sends lines to the store, says that this process lives, and asks for the reader.

use std::{
    collections::HashSet,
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
    shared::{BEAT_INTERVAL, PAUSE, Shared},
};
use crate::{
    account::Key,
    model::{Name, Note, NoteKind, WriterId},
    pipeline::{Loss, Topic},
    plumbing::{catch_panic, lock},
    store::{
        Lines,
        postgres::{BATCH_LINES, Fault, Parcel, Purpose, Receipt, Session, Setback, Tail},
    },
};

/// How long lines are gathered.
const INTERVAL: Duration = Duration::from_millis(200);

/// How soon a budget's callback hears of other replicas' spend.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce(&Session) -> Result<(), Fault> + Send>;

pub(super) enum Message {
    /// One of the flags in [`Shared`] has been raised.
    Wake,
    /// It is run once the store has all lines so far, and dropped if that fails.
    Job(Job),
}

struct Sender<'a> {
    shared: &'a Shared,
    inbox: &'a Receiver<Message>,
    /// The back end has been dropped, so this thread is to end.
    is_dropped: bool,
    /// Those that wait for this round.
    jobs: Vec<Job>,
    /// A round has succeeded on this connection.
    has_worked: bool,
    receipt: Receipt,
    /// The queue has dropped lines, or the store has lost some. Dropped ones may reach the ledger at any
    /// later time, so from then on ours are sent from there as well.
    resends_own: bool,
    /// Lines are lost that nothing else has, the last at this time.
    abandons_until: Option<Timestamp>,
    /// How many notes of loss have been made. It numbers their ids.
    notes: u64,
    watched_at: Instant,
}

/// What lasts as long as one connection.
struct Link {
    session: Session,
    tail: Option<Tail>,
    /// Lines that were read from the ledger, and still wait for a turn.
    from_ledger: Option<Vec<(Option<WriterId>, Parcel)>>,
    /// How many of the queue's oldest have been announced.
    announced: usize,
    /// All that this process wrote before then is in the store. `None` until that is known of any time.
    sent_until: Option<Instant>,
    last_beat: Option<Beat>,
}

/// A heartbeat that the store has been sent.
#[derive(Clone, Copy)]
struct Beat {
    time: Instant,
    /// It said that this process has shut down, with nothing left to send.
    has_ended: bool,
}

/// How far a round has got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    /// All that was waiting when it began has been sent.
    Through,
    LedgerHasMore,
    /// Another writer has kept the turn, as during a rebuild.
    Blocked,
}

/// Returns once the back end is dropped.
pub(super) fn run(shared: &Shared, inbox: &Receiver<Message>) {
    let mut sender = Sender {
        shared,
        inbox,
        is_dropped: false,
        jobs: Vec::new(),
        has_worked: false,
        receipt: shared.replica.empty_receipt(),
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
        shared.deliver_all();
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

impl Link {
    fn is_beat_due(&self) -> bool {
        self.last_beat.is_none_or(|beat| !beat.has_ended && beat.time.elapsed() > BEAT_INTERVAL)
    }
}

impl Sender<'_> {
    /// Works until the connection fails, or the back end is dropped.
    fn serve(&mut self) -> Result<(), Fault> {
        self.receive(Duration::ZERO);
        let mut link = self.connect()?;
        let mut next_round = Instant::now();
        loop {
            self.receive(next_round.saturating_duration_since(Instant::now()));
            if self.is_dropped {
                return Ok(());
            }
            self.shared.has_opening.store(false, SeqCst);
            let is_hurried = self.shared.is_hurried.swap(false, SeqCst);
            if !is_hurried && self.jobs.is_empty() && Instant::now() < next_round {
                self.announce(&mut link)?;
                continue;
            }
            next_round = match self.round(&mut link)? {
                Round::Through => Instant::now() + INTERVAL,
                Round::LedgerHasMore | Round::Blocked => Instant::now(),
            };
        }
    }

    fn connect(&mut self) -> Result<Link, Fault> {
        let Shared { replica, ledger, .. } = self.shared;
        let session = self.shared.connect(Purpose::Sending)?;
        if let Some(setback) = replica.resume(&session, &mut self.receipt)? {
            self.make_up_for_setback(setback);
        }
        let tail = ledger.as_ref().map(|ledger| Tail::resume(&session, ledger)).transpose()?;
        Ok(Link {
            session,
            tail,
            from_ledger: None,
            announced: 0,
            sent_until: None,
            last_beat: None,
        })
    }

    fn round(&mut self, link: &mut Link) -> Result<Round, Fault> {
        let began = Instant::now();
        // The flag is read first, so that we never say that we have ended with lines unsent.
        let has_shut_down = self.shared.has_shut_down.load(SeqCst);
        let is_closing = has_shut_down && !self.jobs.is_empty();
        if (link.is_beat_due() || is_closing)
            && link.from_ledger.is_none()
            && let Some(tail) = &mut link.tail
        {
            tail.look_for_dead_writers(&link.session)?;
        }
        let round = match self.send_all(link) {
            Err(fault) if fault.is_busy() => {
                self.shared.deliver_all();
                self.announce(link)?;
                Round::Blocked
            }
            sent => sent?,
        };

        let is_all_sent = round == Round::Through && lock(&self.shared.queue).is_all_sent();
        if round == Round::Through {
            link.sent_until = Some(if is_all_sent { Instant::now() } else { began });
        }
        let has_ended = has_shut_down && is_all_sent;
        if link.is_beat_due() || link.last_beat.is_some_and(|beat| beat.has_ended != has_ended) {
            self.shared.replica.beat(&link.session, &self.receipt, link.sent_until, has_ended)?;
            link.last_beat = Some(Beat { time: Instant::now(), has_ended });
        }
        self.has_worked = true;
        if round != Round::LedgerHasMore {
            self.shared.is_behind.store(false, SeqCst);
        }
        if round == Round::Through {
            self.ask(&link.session, has_shut_down)?;
        }
        Ok(round)
    }

    /// Asks what has had to wait until the store has all our lines.
    fn ask(&mut self, session: &Session, has_shut_down: bool) -> Result<(), Fault> {
        self.shared.is_slow.store(false, SeqCst);
        let is_time = self.watched_at.elapsed() > WATCH_INTERVAL;
        if is_time || has_shut_down {
            self.report_on_thresholds(session)?;
        }
        mem::take(&mut self.jobs).into_iter().try_for_each(|job| job(session))?;
        if is_time && !has_shut_down {
            self.report_on_watches(session)?;
        }
        Ok(())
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

    /// Tells the store of the calls in the queue that have begun or ended, ahead of their batch.
    fn announce(&self, link: &mut Link) -> Result<(), Fault> {
        let waiting = lock(&self.shared.queue).len();
        while link.announced < waiting {
            let end = waiting.min(link.announced + BATCH_LINES);
            let lines = lock(&self.shared.queue).copy(link.announced..end);
            if !link.session.announce(&Parcel::all_in(&lines))? {
                break;
            }
            link.announced = end;
        }
        Ok(())
    }

    /// Sends the queue as it is now, and a batch of the ledger.
    fn send_all(&mut self, link: &mut Link) -> Result<Round, Fault> {
        if link.from_ledger.is_none() {
            link.from_ledger = link.tail.as_mut().map(Tail::next_batch);
        }
        // After the ledger was read: each of our lines in it has by now been queued, or dropped.
        let dropped = lock(&self.shared.queue).take_dropped();
        if let Some(dropped) = dropped {
            self.make_up_for_dropped(dropped);
        }

        let queue = lock(&self.shared.queue);
        let mut waiting = queue.len();
        let last_seq = self.shared.context.meter.last_seq();
        drop(queue);
        while waiting > 0 {
            let count = waiting.min(BATCH_LINES);
            let lines = lock(&self.shared.queue).copy(0..count);
            self.add(&link.session, &Parcel::all_in(&lines))?;
            lock(&self.shared.queue).remove(count);
            link.announced = link.announced.saturating_sub(count);
            waiting -= count;
        }
        self.shared.deliver_up_to(last_seq);
        if let Some(time) = self.abandons_until {
            self.shared.replica.abandon(&link.session, time)?;
            self.abandons_until = None;
        }

        let Some(tail) = &mut link.tail else { return Ok(Round::Through) };
        let own = Some(self.shared.context.writer);
        let read = link.from_ledger.iter().flatten();
        let unsent = read.filter(|(writer, _)| self.resends_own || *writer != own);
        let unsent: Vec<_> = unsent.map(|(_, parcel)| parcel.clone()).collect();
        self.add(&link.session, &unsent)?;
        link.from_ledger = None;
        tail.mark_as_sent(&link.session, &self.receipt)?;
        Ok(if tail.has_more() { Round::LedgerHasMore } else { Round::Through })
    }

    fn make_up_for_setback(&mut self, Setback { lines, is_in_ledger }: Setback) {
        let monitor = &self.shared.context.monitor;
        self.resends_own = true;
        let fate = if is_in_ledger {
            "They are being sent again from the ledger"
        } else {
            monitor.lose(Loss::StoreRecord, lines);
            self.note_loss(lines, Timestamp::now());
            "No ledger has them all, so the fleet's totals are `partial`"
        };
        monitor.warn(Topic::Store, "setback", || {
            format!("the store has gone back in time, and lacks {lines} records that it had taken. {fate}")
        });
    }

    fn make_up_for_dropped(&mut self, Dropped { records, last_at }: Dropped) {
        match self.shared.ledger {
            Some(_) => self.resends_own = true,
            None => self.note_loss(records, last_at),
        }
    }

    fn note_loss(&mut self, records: u64, last_at: Timestamp) {
        self.abandons_until = Some(last_at);
        self.notes += 1;
        let id = Name::format(format_args!("{}-unsent-{}", self.shared.context.writer, self.notes));
        let mut lines = Lines::default();
        lines.note(&Note::new(id, last_at, NoteKind::Lost, records));
        lock(&self.shared.queue).push_first(lines);
    }

    fn unjudged_among(&self, parcels: &[Parcel]) -> HashSet<Key> {
        let queue = lock(&self.shared.queue);
        if queue.unjudged.is_empty() {
            return HashSet::new();
        }
        let ids = parcels.iter().filter_map(Parcel::record_id);
        ids.filter(|id| queue.unjudged.is_waiting(*id)).collect()
    }

    fn add(&mut self, session: &Session, parcels: &[Parcel]) -> Result<(), Fault> {
        let unjudged = self.unjudged_among(parcels);
        let added = session.add_and_judge(parcels, &unjudged, Some(&mut self.receipt))?;
        for (id, increase) in added.increases {
            lock(&self.shared.queue).unjudged.judge(id, |_| increase);
        }
        for cause in added.refusals {
            self.shared.context.monitor.lose(Loss::StoreRecord, 1);
            self.shared.context.monitor.warn(Topic::Store, "refused", || {
                format!("the store refused a record, so its totals are `partial`: {cause}")
            });
        }
        Ok(())
    }
}
