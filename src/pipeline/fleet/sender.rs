//! The thread that sends lines to the store, says that this process lives, and asks for the reader.

use std::{
    mem,
    sync::atomic::Ordering::SeqCst,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Job, PAUSE, Shared, queue::Dropped};
use crate::{
    model::{Name, Note, NoteKind},
    pipeline::{Loss, Topic},
    plumbing::{contained, lock},
    store::{
        Lines,
        postgres::{BATCH_LINES, Fault, Parcel, Session, Tail},
    },
};

/// How long lines are gathered.
const INTERVAL: Duration = Duration::from_millis(200);

/// The store takes a writer for gone after 15 seconds without one.
const BEAT_INTERVAL: Duration = Duration::from_secs(2);

struct Sender<'a> {
    shared: &'a Shared,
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
}

pub(super) fn run(shared: &Shared) {
    let (jobs, has_worked, resends_own, abandons_until, notes) = Default::default();
    let mut sender = Sender { shared, jobs, has_worked, resends_own, abandons_until, notes };
    while !shared.is_dropped.load(SeqCst) {
        let fault = contained(|| sender.serve()).and_then(Result::err);
        // A connection that has merely gone stale is no outage.
        if mem::take(&mut sender.has_worked) {
            continue;
        }
        shared.is_behind.store(true, SeqCst);
        fault.inspect(|fault| shared.warn_of_outage(fault));
        sender.jobs.clear();
        let paused = Instant::now();
        while lock(&shared.jobs).is_empty()
            && let Some(rest) = PAUSE.checked_sub(paused.elapsed())
        {
            thread::park_timeout(rest);
        }
        sender.take_jobs();
    }
}

impl Sender<'_> {
    /// Works until the connection fails, or the layer is dropped.
    fn serve(&mut self) -> Result<(), Fault> {
        let Shared { settings, ledger, .. } = self.shared;
        self.take_jobs();
        let session = self.shared.connect()?;
        let mut tail = ledger.as_ref().map(|ledger| Tail::resume(&session, ledger)).transpose()?;
        let mut last_beat = None::<(Instant, bool)>;
        while !self.shared.is_dropped.load(SeqCst) {
            self.shared.is_hurried.store(false, SeqCst);
            self.take_jobs();
            // Read before the lines are, so that none can come between the last and the last word.
            let has_shut_down = self.shared.has_shut_down.load(SeqCst);
            let is_due = last_beat
                .is_none_or(|(time, had_ended)| !had_ended && time.elapsed() > BEAT_INTERVAL);
            if let Some(tail) =
                tail.as_mut().filter(|_| is_due || has_shut_down && !self.jobs.is_empty())
            {
                tail.look_for_dead_writers(&session)?;
            }
            let has_more = self.send_all(&session, tail.as_mut())?;
            let has_ended = has_shut_down && !has_more && lock(&self.shared.queue).is_all_sent();
            if is_due || last_beat.is_some_and(|(_, had_ended)| had_ended != has_ended) {
                session.beat(settings.writer, ledger.as_deref(), has_ended)?;
                last_beat = Some((Instant::now(), has_ended));
            }
            self.has_worked = true;
            if !has_more {
                self.shared.is_behind.store(false, SeqCst);
                mem::take(&mut self.jobs).into_iter().try_for_each(|job| job(&session))?;
                // Waiting for the server may have used up a wake-up.
                if !self.shared.is_hurried.load(SeqCst) {
                    thread::park_timeout(INTERVAL);
                }
            }
        }
        Ok(())
    }

    fn take_jobs(&mut self) {
        self.jobs.append(&mut lock(&self.shared.jobs));
    }

    /// Sends the queue as it is now, and a batch of the ledger. Says whether that has more.
    fn send_all(&mut self, session: &Session, mut tail: Option<&mut Tail>) -> Result<bool, Fault> {
        let own = self.shared.settings.writer;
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
        (self.abandons_until, self.notes) = (Some(last_at), self.notes + 1);
        let id =
            Name::format(format_args!("{}-unsent-{}", self.shared.settings.writer, self.notes));
        let mut lines = Lines::default();
        lines.note(&Note::new(id, last_at, NoteKind::Lost, records));
        lock(&self.shared.queue).push_first(lines);
    }

    fn add(&self, session: &Session, parcels: &[Parcel]) -> Result<(), Fault> {
        for cause in session.add(parcels)?.refusals {
            self.shared.monitor.lose(Loss::StoreRecord, 1);
            self.shared.monitor.warn(Topic::Store, "refused", || {
                format!("the store refused a record, so its totals are `partial`: {cause}")
            });
        }
        Ok(())
    }
}
