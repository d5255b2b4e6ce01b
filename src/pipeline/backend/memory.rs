//! The back end of a process with no ledger and no store. The meter has all that there is.

use std::{
    future::ready,
    task::{self, Poll},
    time::Duration,
};

use jiff::Timestamp;

use super::contract::{
    Appended, Backend, Context, Judging, OthersWrites, Reply, Reservation, Sums, WarningId,
};
use crate::{
    account::{Budget, Tally},
    model::Record,
    pipeline::{
        Health, Submission,
        claim::Claim,
        meter::{Finding, Placement, Reach, Seq},
    },
    store::Lines,
};

pub(super) struct Memory(pub(super) Context);

impl Backend for Memory {
    fn reach(&self) -> Reach {
        Reach::Process
    }

    fn append(&self, _: Lines, count: &mut dyn FnMut(Appended) -> Option<Submission>) {
        let placement = Placement { seq: Seq::default(), is_in_history: false };
        count(Appended { placement, judging: Judging::Unavailable });
    }

    fn poll_reserve(
        &self,
        _: &mut Claim,
        _: &mut Reservation,
        _: &mut task::Context<'_>,
    ) -> Poll<Finding> {
        Poll::Ready(Finding::default())
    }

    fn tally(&self) -> Reply<'_, Tally> {
        Box::pin(ready(self.0.meter.lock().local_tally()))
    }

    fn sums(&self, budget: Budget, time: Timestamp) -> Reply<'_, Sums> {
        let accounts = Sums::accounts_for(&budget, time, &self.0.layout);
        let mut sums = vec![Sums::default(); accounts.len()];
        Sums::add_local(&mut sums, &accounts, &self.0.meter);
        Box::pin(ready(Sums::of(&budget, &sums)))
    }

    fn marker_like(&self, _: Record) -> Reply<'_, Option<Record>> {
        Box::pin(ready(None))
    }

    fn is_first_to_warn(&self, _: WarningId) -> Reply<'_, bool> {
        Box::pin(ready(true))
    }

    fn catch_up(&self) -> Reply<'_, ()> {
        Box::pin(ready(()))
    }

    fn is_nearly_caught_up(&self) -> bool {
        true
    }

    fn is_congested(&self) -> bool {
        false
    }

    fn hurry(&self) {
        self.0.meter.lock().forget_wants();
    }

    fn note_missing(&self) {
        self.0.meter.lock().lose_records(1);
    }

    fn others_writes(&self) -> OthersWrites {
        OthersWrites::Invisible
    }

    fn add_health(&self, _: &mut Health) {}

    fn stop_judging(&self) {}

    fn close(&self, _: Duration) {}
}
