//! What every back end does, and what it is given to do it with.

use std::{
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use jiff::Timestamp;

use crate::{
    account::{Account, Budget, InFlight, Layout, Spend, Tally},
    model::{Record, Source, WriterId},
    pipeline::{
        Health, Monitor, Submission,
        background::Background,
        claim::Claim,
        meter::{Finding, Placement, Reach},
        outlets::Outlets,
        shared_meter::SharedMeter,
    },
    store::Lines,
};

/// An answer that may need the disk or the network. It works on any runtime, or none.
pub(in crate::pipeline) type Reply<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub(in crate::pipeline) trait Backend: Send + Sync {
    fn reach(&self) -> Reach;

    /// Takes lines without waiting for the network or another process, and then runs `count`, which enters them
    /// in the meter. If the back end offers [`Judging`], `count` may hand it the call, which it exports later.
    fn append(&self, lines: Lines, count: &mut dyn FnMut(Appended) -> Option<Submission>);

    /// Opens a call that has its hold in this process, and says what room other processes leave it.
    /// If holds are in the way, it is asked again later.
    fn poll_reserve(
        &self,
        claim: &mut Claim,
        reservation: &mut Reservation,
        task: &mut task::Context<'_>,
    ) -> Poll<Finding>;

    /// By usage id, without this process's calls in flight.
    fn tally(&self) -> Reply<'_, Tally>;

    /// In the period that `time` is in.
    fn sums(&self, budget: Budget, time: Timestamp) -> Reply<'_, Sums>;

    /// The earliest marker of a batch with the response id of `probe`.
    fn marker_like(&self, probe: Record) -> Reply<'_, Option<Record>>;

    /// Notes that a budget's warning is given. Says whether no process is known to have given it before.
    fn is_first_to_warn(&self, warning: WarningId) -> Reply<'_, bool>;

    /// Resolves once the meter has the reports that it wants, as far as this machine can give them.
    fn catch_up(&self) -> Reply<'_, ()>;

    /// Whether [`Backend::catch_up`] takes a few milliseconds at most.
    fn is_nearly_caught_up(&self) -> bool;

    /// Whether every question is answered that quickly.
    fn is_quick(&self) -> bool {
        self.reach() != Reach::Fleet && self.is_nearly_caught_up()
    }

    /// Whether so many calls wait to be judged that a caller with more should help to deliver them.
    fn is_congested(&self) -> bool;

    /// The meter wants a report, or a hold has gone that other processes may be waiting for.
    fn hurry(&self);

    /// Has the totals say that a record is missing.
    fn note_missing(&self);

    fn others_writes(&self) -> OthersWrites;

    fn add_health(&self, health: &mut Health);

    /// Judges the calls that wait, however long that takes. Later ones are not offered judging.
    fn stop_judging(&self);

    /// Makes the last attempts at writing. Afterwards it still takes lines and answers questions.
    fn close(&self, timeout: Duration);
}

/// What a back end is given.
#[derive(Clone)]
pub(in crate::pipeline) struct Context {
    pub(in crate::pipeline) writer: WriterId,
    pub(in crate::pipeline) layout: Arc<Layout>,
    pub(in crate::pipeline) meter: Arc<SharedMeter>,
    pub(in crate::pipeline) monitor: Arc<Monitor>,
    pub(in crate::pipeline) outlets: Arc<Outlets>,
    pub(in crate::pipeline) background: Arc<Background>,
}

#[derive(Clone, Copy)]
pub(in crate::pipeline) struct Appended {
    pub(in crate::pipeline) placement: Placement,
    pub(in crate::pipeline) judging: Judging,
}

/// Whether the back end can find out what a sighting adds to calls that this process has not seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pipeline) enum Judging {
    Offered,
    /// It takes a round trip to the store, so it is only for a fetch or a replay that is news to this process.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
    OfferedForFetches,
    /// It could, but too many are waiting already.
    Full,
    Unavailable,
}

impl Judging {
    /// Whether the back end is to have a call that may repeat another, once this process has counted it.
    pub(in crate::pipeline) fn takes(self, call: &Submission) -> bool {
        match self {
            Self::Offered => true,
            Self::OfferedForFetches => {
                matches!(call.sighting.record.source, Source::Fetch | Source::Replay)
                    && call.increases.iter().any(|it| it.is_new_call || it.has_first_counts)
            }
            Self::Full | Self::Unavailable => false,
        }
    }
}

/// One threshold of one allowance in one period. It is the same in every process.
#[derive(Clone, Copy)]
pub(in crate::pipeline) struct WarningId {
    pub(in crate::pipeline) hash: u64,
    /// The end of the period, if it has one.
    pub(in crate::pipeline) until: Option<Timestamp>,
}

/// How far a claim has got with the back end.
#[derive(Default)]
pub(in crate::pipeline) struct Reservation {
    /// The store could not be asked, so the back end beneath it decides.
    #[cfg(feature = "postgres")]
    pub(in crate::pipeline) is_offline: bool,
    /// The question that is under way, and when it was asked.
    pub(in crate::pipeline) question: Option<(oneshot::Receiver<Finding>, Instant)>,
}

/// How a budget's finished calls add up, with other processes' calls in flight.
#[derive(Clone, Copy, Default)]
pub(in crate::pipeline) struct Sums {
    pub(in crate::pipeline) spend: Spend,
    pub(in crate::pipeline) in_flight: InFlight,
    /// Records are missing that could be anyone's.
    pub(in crate::pipeline) has_losses: bool,
}

impl Sums {
    /// The accounts that [`Sums::of`] needs. A combination that has none is bounded by several.
    pub(super) fn accounts_for(budget: &Budget, time: Timestamp, layout: &Layout) -> Vec<Account> {
        let day = layout.day(time);
        if layout.keeps(budget) {
            return vec![budget.scope().on(day)];
        }
        let scopes = budget.single_scopes().chain([budget.widest_scope()]);
        scopes.map(|scope| scope.on(day)).collect()
    }

    /// From the sums of those accounts, in their order.
    pub(super) fn of(budget: &Budget, accounts: &[Self]) -> Self {
        match accounts {
            [] => Self::default(),
            [only] => *only,
            [parts @ .., all] => {
                let parts: Vec<_> = parts.iter().map(|part| (part.spend, part.in_flight)).collect();
                let (spend, in_flight) = budget.overlap(&parts, all.spend);
                Self { spend, in_flight, has_losses: all.has_losses }
            }
        }
    }

    /// Adds the calls that are in no history to the sums of each account.
    pub(super) fn add_local(all: &mut [Self], accounts: &[Account], meter: &SharedMeter) {
        let meter = meter.lock();
        for (sums, account) in all.iter_mut().zip(accounts) {
            let (spend, has_losses) = meter.local_spend(*account);
            sums.spend.add(1, spend);
            sums.has_losses |= has_losses;
        }
    }
}

/// Changes when another process writes, and not when this one does.
#[derive(Clone, Copy)]
pub(crate) enum OthersWrites {
    /// No other process's lines can be seen.
    Invisible,
    Bytes(u64),
    /// Others may write at any time.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
    Unknown,
}

impl OthersWrites {
    pub(crate) fn is_the_same_as(self, later: Self) -> bool {
        match (self, later) {
            (Self::Invisible, Self::Invisible) => true,
            (Self::Bytes(before), Self::Bytes(after)) => before == after,
            _ => false,
        }
    }
}
