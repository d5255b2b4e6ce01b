//! What the application's threads and the store's two threads all use.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use super::queue::Queue;
use crate::{
    account::{Account, Spend},
    pipeline::{
        Topic,
        backend::{StoreSettings, contract::Context, judging},
        meter::{Inclusion, Moment, Report, Seq},
    },
    plumbing::lock,
    store::postgres::{Fault, Purpose, Replica, Session},
};

/// How long a store that has failed is left alone.
pub(super) const PAUSE: Duration = Duration::from_millis(500);

/// The store takes a replica to be behind after 5 seconds without a heartbeat, and for gone after 15.
pub(super) const BEAT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Shared {
    pub(super) settings: StoreSettings,
    pub(super) context: Context,
    /// The ledger, if there is one that can be read back. It keeps whatever the queue has to drop.
    pub(super) ledger: Option<PathBuf>,
    pub(super) replica: Replica,
    /// It is locked before the meter, never after.
    pub(super) queue: Mutex<Queue>,
    /// The calls that wait to be judged, and those that have been and are not yet delivered.
    pub(super) undelivered: Arc<AtomicUsize>,
    /// Sending has failed, and has not caught up since. So the store lacks some of our spend.
    pub(super) is_behind: AtomicBool,
    /// A question of the reader took too long, and the sender has not been through since.
    pub(super) is_slow: AtomicBool,
    /// The admitter has been connected at some time.
    pub(super) has_reached_store: AtomicBool,
    /// The latest admission failed, or took too long.
    pub(super) cannot_admit: AtomicBool,
    /// The sender has been told to hurry, and has yet to begin that round.
    pub(super) is_hurried: AtomicBool,
    /// The sender has been told of an opening, and has yet to announce it.
    pub(super) has_opening: AtomicBool,
    pub(super) has_shut_down: AtomicBool,
}

impl Shared {
    pub(super) fn connect(&self, purpose: Purpose) -> Result<Session, Fault> {
        let session = Session::open(&self.settings.store, purpose)?;
        self.replica.join(&session)?;
        Ok(session)
    }

    pub(super) fn can_admit(&self) -> bool {
        !self.cannot_admit.load(SeqCst) && !self.is_behind.load(SeqCst)
    }

    /// Has the waiting calls up to `last` exported. One that the store has not judged counts for what it added
    /// to this process's calls.
    pub(super) fn deliver_up_to(&self, last: Seq) {
        let calls = lock(&self.queue).unjudged.take_up_to(last);
        judging::deliver(calls, &self.context, &self.undelivered);
    }

    pub(super) fn deliver_all(&self) {
        self.deliver_up_to(self.context.meter.last_seq());
    }

    /// Tells the meter what the store has just said. `all_up_to` is as in [`Inclusion`].
    pub(super) fn report(
        &self,
        spends: impl IntoIterator<Item = (Account, Spend)>,
        all_up_to: Option<Seq>,
    ) {
        let meter = &self.context.meter;
        let inclusion = Inclusion { all_up_to, none_after: meter.last_seq() };
        meter.update_in_background(&self.context.background, |meter| {
            for (account, spend) in spends {
                let report = Report { spend, inclusion, begun: Moment::default(), others: None };
                meter.take_report(account, report);
            }
        });
    }

    pub(super) fn warn_of_outage(&self, fault: &Fault) {
        self.context.monitor.warn(Topic::Store, "outage", || {
            let waits = if self.ledger.is_some() { "the ledger" } else { "a bounded queue" };
            let error = self.settings.store.error(fault);
            format!("{error}. Calls carry on, and their records wait in {waits}")
        });
    }
}
