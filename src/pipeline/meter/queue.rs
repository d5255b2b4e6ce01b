//! The calls that hold part of a budget, and those that wait to.
//!
//! A call arrives with its *gates*: the limits that it is under. If all have room, it takes its hold.
//! If one is spent, it is refused. Otherwise it joins the line at the gate that is in its way.
//!
//! Whoever makes room hands it out in the same step, to the calls in the order of their arrival. Room
//! does not depend on the size of the call that asks, so a call that arrives later finds the same gate
//! shut, and cannot overtake. Every wait has a deadline.
//!
//! A hold is only this process's consent. The back end then has its say, for the other processes.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound::{Excluded, Unbounded},
    task::Waker,
    time::{Duration, Instant},
};

pub(crate) use super::totals::Pool;
use super::{
    reports::Moment,
    totals::{Basis, Totals},
};
use crate::{
    account::{Amount, Drawn, Limit},
    model::{Name, QuickHash},
};

/// Even a call that is not to wait for other calls waits this long for its totals.
const MIN_WAIT_FOR_TOTALS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) struct Gate {
    pub(crate) pool: Pool,
    pub(crate) limit: Limit,
}

pub(crate) struct Request {
    pub(crate) id: Name,
    pub(crate) gates: Vec<Gate>,
    pub(crate) hold: Amount,
    pub(crate) patience: Patience,
}

/// How long a call may wait.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// For other calls' holds.
    pub(crate) wait: Duration,
    /// For anything, if its request has a timeout.
    pub(crate) timeout: Option<Duration>,
}

impl Patience {
    pub(crate) fn for_holds(self) -> Duration {
        self.within_timeout(self.wait)
    }

    fn for_totals(self) -> Duration {
        self.within_timeout(self.wait.max(MIN_WAIT_FOR_TOTALS))
    }

    fn within_timeout(self, wait: Duration) -> Duration {
        self.timeout.map_or(wait, |timeout| timeout.min(wait))
    }
}

/// What a call finds at the worst of its gates.
#[derive(Clone, Copy, Default)]
pub(crate) struct Finding {
    pub(crate) room: Room,
    /// That gate's index in [`Request::gates`].
    pub(crate) gate: usize,
    pub(crate) drawn: Drawn,
}

impl Finding {
    pub(crate) fn at(gate: usize, limit: Limit, drawn: Drawn) -> Self {
        Self { room: Room::at(limit, drawn), gate, drawn }
    }

    /// For a room that no amounts explain.
    pub(crate) fn of(room: Room, gate: usize) -> Self {
        Self { room, gate, drawn: Drawn::default() }
    }

    pub(crate) fn or_worse(self, other: Self) -> Self {
        if other.room > self.room { other } else { self }
    }
}

/// What a call finds at a gate. Greater is worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Room {
    #[default]
    Free,
    /// Only holds are in the way.
    Held,
    /// The totals are not known well enough yet.
    Unknown,
    /// The store cannot be asked, and the budget needs it.
    Unreachable,
    /// The ledger cannot be written, so other processes would not know of the call.
    Unwritable,
    /// What was spent has had to be forgotten.
    Forgotten,
    Spent,
}

impl Room {
    /// The one rule of admission. The store's function `admit` states it in SQL.
    pub(crate) fn at(limit: Limit, drawn: Drawn) -> Self {
        if limit.left_by(drawn.charged()) <= 0 {
            Self::Spent
        } else if limit.left_by(drawn.charged() + drawn.held) <= 0 {
            Self::Held
        } else {
            Self::Free
        }
    }

    /// Whether a call that finds this is refused once it has `waited` so long.
    pub(crate) fn is_final(self, patience: Patience, waited: Duration) -> bool {
        match self {
            Self::Free => false,
            Self::Held => waited >= patience.for_holds(),
            Self::Unknown => waited >= patience.for_totals(),
            Self::Unreachable | Self::Unwritable | Self::Forgotten | Self::Spent => true,
        }
    }
}

/// How far a call has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Progress {
    /// It is in the line of the gate with this index.
    Waiting {
        gate: usize,
        room: Room,
    },
    Holding,
    Refused {
        gate: usize,
        room: Room,
    },
    /// It has ended, as at shutdown.
    Gone,
}

#[derive(Default)]
pub(super) struct Queue {
    /// By the call's id.
    tickets: HashMap<Name, Ticket>,
    /// What is held of each pool, and by how many calls.
    holds: HashMap<Pool, (Amount, usize), QuickHash>,
    /// No line is empty.
    lines: HashMap<Pool, BTreeMap<Moment, Name>, QuickHash>,
    /// How many calls got their holds with the ledger yet to be asked.
    unsure_grants: u64,
}

struct Ticket {
    request: Request,
    arrival: Moment,
    arrived_at: Instant,
    progress: Progress,
    /// Present if the ledger's last report left room for the call beside other processes' holds too.
    sure_at: Option<SureGrant>,
    waker: Option<Waker>,
}

/// What must still be the same for a hold to need no further check against the ledger.
#[derive(Clone, Copy)]
struct SureGrant {
    ledger_version: u64,
    /// [`Queue::unsure_grants`] when the hold was given.
    unsure_grants: u64,
}

impl Ticket {
    fn holding(request: Request, arrival: Moment, arrived_at: Instant) -> Self {
        Self {
            request,
            arrival,
            arrived_at,
            progress: Progress::Holding,
            sure_at: None,
            waker: None,
        }
    }

    /// Two budgets may be about one pool, and the call holds it once.
    fn pools(&self) -> Vec<Pool> {
        let mut pools = Vec::new();
        for gate in &self.request.gates {
            if !pools.contains(&gate.pool) {
                pools.push(gate.pool);
            }
        }
        pools
    }

    fn line(&self) -> Option<Pool> {
        match self.progress {
            Progress::Waiting { gate, .. } => Some(self.request.gates[gate].pool),
            _ => None,
        }
    }

    fn is_overdue(&self, now: Instant) -> bool {
        let Progress::Waiting { room, .. } = self.progress else { return false };
        room.is_final(self.request.patience, now.saturating_duration_since(self.arrived_at))
    }
}

impl Queue {
    pub(super) fn has_waiting_calls(&self) -> bool {
        !self.lines.is_empty()
    }

    pub(super) fn held(&self, pool: Pool) -> Amount {
        self.holds.get(&pool).map(|(held, _)| *held).unwrap_or_default()
    }

    pub(super) fn arrive(
        &mut self,
        request: Request,
        arrival: Moment,
        now: Instant,
        totals: &mut Totals,
    ) {
        let mut ticket = Ticket::holding(request, arrival, now);
        self.decide(&mut ticket, totals);
        self.insert(ticket);
    }

    pub(super) fn force(&mut self, request: Request, arrival: Moment, now: Instant) {
        self.insert(Ticket::holding(request, arrival, now));
    }

    /// The version of the ledger at which other processes are known to leave room for this call too.
    ///
    /// It is to be asked after the call's opening is written. A later call that was not so sure goes by
    /// the order of the file, where it may stand first and so not count this one. Then there is none.
    pub(super) fn sure_version(&self, id: &Name) -> Option<u64> {
        let grant = self.tickets.get(id)?.sure_at?;
        (grant.unsure_grants == self.unsure_grants).then_some(grant.ledger_version)
    }

    /// If the call is to wait, `waker` is swapped with its earlier one. The caller drops that, because
    /// dropping a waker runs the application's code.
    pub(super) fn poll(&mut self, id: &Name, waker: &mut Option<Waker>, now: Instant) -> Progress {
        let Some(ticket) = self.tickets.get_mut(id) else { return Progress::Gone };
        match ticket.progress {
            Progress::Waiting { gate, room } if ticket.is_overdue(now) => {
                Progress::Refused { gate, room }
            }
            Progress::Waiting { .. } => {
                std::mem::swap(&mut ticket.waker, waker);
                ticket.progress
            }
            progress => progress,
        }
    }

    pub(super) fn expire(&mut self, now: Instant, wakers: &mut Vec<Waker>) {
        for id in self.lines.values().flat_map(BTreeMap::values) {
            if let Some(ticket) = self.tickets.get_mut(id)
                && ticket.is_overdue(now)
            {
                wakers.extend(ticket.waker.take());
            }
        }
    }

    /// Says whether the call had a hold.
    pub(super) fn release(
        &mut self,
        id: &Name,
        totals: &mut Totals,
        wakers: &mut Vec<Waker>,
    ) -> bool {
        if self.tickets.is_empty() {
            return false;
        }
        let Some(mut ticket) = self.remove(id) else { return false };
        wakers.extend(ticket.waker.take());
        self.review(&ticket.pools(), totals, wakers);
        matches!(ticket.progress, Progress::Holding)
    }

    pub(super) fn review_all(&mut self, totals: &mut Totals, wakers: &mut Vec<Waker>) {
        let pools: Vec<_> = self.lines.keys().copied().collect();
        self.review(&pools, totals, wakers);
    }

    /// Decides again on the calls in these pools' lines, the earliest first. A line is left alone from
    /// the first call for which nothing has changed.
    pub(super) fn review(&mut self, pools: &[Pool], totals: &mut Totals, wakers: &mut Vec<Waker>) {
        if self.lines.is_empty() {
            return;
        }
        let mut next_calls = BTreeMap::new();
        for pool in pools {
            next_calls.extend(self.next_in_line(*pool, Moment::default()));
        }
        while let Some((arrival, (pool, id))) = next_calls.pop_first() {
            let Some(mut ticket) = self.remove(&id) else { continue };
            debug_assert_eq!(ticket.line(), Some(pool));
            let before = ticket.progress;
            self.decide(&mut ticket, totals);
            if ticket.line().is_none() {
                wakers.extend(ticket.waker.take());
            }
            if ticket.progress != before {
                next_calls.extend(self.next_in_line(pool, arrival));
            }
            self.insert(ticket);
        }
    }

    fn next_in_line(&self, pool: Pool, after: Moment) -> Option<(Moment, (Pool, Name))> {
        let (arrival, id) = self.lines.get(&pool)?.range((Excluded(after), Unbounded)).next()?;
        Some((*arrival, (pool, id.clone())))
    }

    /// Goes by the worst of the call's gates, and asks for the reports that could tell more.
    fn decide(&mut self, ticket: &mut Ticket, totals: &mut Totals) {
        let mut worst = (Room::Free, 0);
        let mut versions = Vec::new();
        for (place, gate) in ticket.request.gates.iter().enumerate() {
            let (room, version) = self.room_at(gate, ticket.arrival, totals);
            if room == Room::Unknown && totals.could_learn_more(gate.pool.account, ticket.arrival) {
                totals.want(gate.pool.account);
            }
            if gate.pool.run.is_none() {
                versions.push(version);
            }
            if room > worst.0 {
                worst = (room, place);
            }
        }
        ticket.progress = match worst {
            (Room::Free, _) => Progress::Holding,
            (room @ (Room::Held | Room::Unknown), gate) => Progress::Waiting { gate, room },
            (room, gate) => Progress::Refused { gate, room },
        };
        if ticket.progress == Progress::Holding {
            // The reports on all gates must be of one version of the ledger.
            versions.dedup();
            match versions[..] {
                [] => {}
                [Some(ledger_version)] => {
                    ticket.sure_at =
                        Some(SureGrant { ledger_version, unsure_grants: self.unsure_grants });
                }
                _ => self.unsure_grants += 1,
            }
        }
    }

    /// Also gives the ledger's version, if its report leaves room beside other processes' holds too.
    fn room_at(&self, gate: &Gate, arrival: Moment, totals: &Totals) -> (Room, Option<u64>) {
        let estimate = totals.estimate(gate.pool);
        let held = Drawn::holding(self.held(gate.pool));
        let room_with = |more| Room::at(gate.limit, estimate.drawn + held + Drawn::holding(more));
        let room = match room_with(Amount::default()) {
            Room::Free if room_with(estimate.unsure) != Room::Free => Room::Unknown,
            room => room,
        };
        match estimate.basis {
            Basis::Own => (room, None),
            Basis::Forgotten => (Room::Forgotten, None),
            Basis::Unreported => (Room::Unknown, None),
            // Spend can go down, as when another process fetches the usage of a call that had none.
            Basis::Ledger { begun, .. } if room == Room::Spent && begun < arrival => {
                (Room::Unknown, None)
            }
            Basis::Ledger { others: Some((held_by_others, version)), .. }
                if room_with(estimate.unsure + held_by_others) == Room::Free =>
            {
                (room, Some(version))
            }
            Basis::Ledger { .. } => (room, None),
            // This keeps to the limit while the store is away. Only the store may call it spent.
            Basis::Store { last_known }
                if Room::at(gate.limit, last_known + held) == Room::Held =>
            {
                (room.max(Room::Held), None)
            }
            Basis::Store { .. } => (room, None),
        }
    }

    fn insert(&mut self, ticket: Ticket) {
        if let Some(pool) = ticket.line() {
            self.lines.entry(pool).or_default().insert(ticket.arrival, ticket.request.id.clone());
        }
        if matches!(ticket.progress, Progress::Holding) {
            for pool in ticket.pools() {
                let (held, calls) = self.holds.entry(pool).or_default();
                *held = *held + ticket.request.hold;
                *calls += 1;
            }
        }
        let earlier = self.tickets.insert(ticket.request.id.clone(), ticket);
        debug_assert!(earlier.is_none(), "a call arrives once");
    }

    fn remove(&mut self, id: &Name) -> Option<Ticket> {
        let ticket = self.tickets.remove(id)?;
        if let Some(pool) = ticket.line()
            && let Some(line) = self.lines.get_mut(&pool)
        {
            line.remove(&ticket.arrival);
            if line.is_empty() {
                self.lines.remove(&pool);
            }
        }
        if matches!(ticket.progress, Progress::Holding) {
            for pool in ticket.pools() {
                match self.holds.get_mut(&pool) {
                    Some((held, calls @ 2..)) => {
                        *held = *held - ticket.request.hold;
                        *calls -= 1;
                    }
                    _ => _ = self.holds.remove(&pool),
                }
            }
        }
        Some(ticket)
    }
}
