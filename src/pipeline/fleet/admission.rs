//! Lets the store decide whether a call goes ahead, once this process's own totals have room for it.

use std::{
    pin::Pin,
    sync::atomic::Ordering,
    task::{Context, Poll},
    thread::Thread,
    time::Instant,
};

use futures_channel::oneshot;

use super::Fleet;
use crate::{
    account::Rule,
    pipeline::{
        Claim, Pipeline, Topic,
        admission::{Others, Room},
        claim::{Gate, Keeper},
    },
    plumbing::lock,
    store::{
        Lines,
        postgres::{Application, Standing},
    },
};

/// How far a claim has got with the store.
#[derive(Default)]
pub(in crate::pipeline) struct AtStore {
    /// It has its hold in this process, and keeps it while others' are in the way.
    is_holding: bool,
    question: Option<(oneshot::Receiver<Vec<Standing>>, Instant)>,
}

impl Pipeline {
    /// `None` if the store has no say in this call.
    pub(in crate::pipeline) fn try_admit_at_store(
        &self,
        claim: &mut Claim,
        context: &mut Context<'_>,
    ) -> Option<Room> {
        let fleet = self.fleet.as_ref().filter(|_| self.shared_gates(claim).next().is_some())?;
        if claim.at_store.question.is_none() && fleet.can_admit() {
            if !claim.at_store.is_holding {
                match self.take_room_here(claim) {
                    Room::Free => claim.at_store.is_holding = true,
                    no_room => return Some(no_room),
                }
            }
            claim.at_store.question = Some((fleet.apply(self.application(claim)), Instant::now()));
        }
        let Some((mut answer, asked)) = claim.at_store.question.take() else {
            return Some(self.admit_offline(claim));
        };
        Some(match Pin::new(&mut answer).poll(context) {
            Poll::Ready(Ok(standings)) => self.take_answer(claim, &standings),
            Poll::Pending if asked.elapsed() < fleet.0.settings.timeout => {
                claim.at_store.question = Some((answer, asked));
                Room::Unknown
            }
            // The next calls do not wait, until the store has answered.
            Poll::Pending => {
                fleet.0.cannot_admit.store(true, Ordering::SeqCst);
                self.admit_offline(claim)
            }
            Poll::Ready(Err(_)) => self.admit_offline(claim),
        })
    }

    /// Each with its place among the claim's. A run's budget is this process's alone.
    fn shared_gates<'a>(
        &'a self,
        claim: &'a Claim,
    ) -> impl Iterator<Item = (usize, &'a Gate, &'a Rule)> {
        claim.gates.iter().enumerate().filter_map(|(place, gate)| match gate.keeper {
            Keeper::Rule(rule) => Some((place, gate, &self.enforcement.rules[rule])),
            Keeper::Run(_) => None,
        })
    }

    fn application(&self, claim: &Claim) -> Application {
        let (call, mut lines) = (&claim.opening, Lines::default());
        claim.write_opening(&mut lines);
        let limit = |(_, _, rule): (_, _, &Rule)| {
            (rule.selection(call, &self.layout.zone), rule.limit, rule.describe(call))
        };
        Application { opening: lines.bytes, limits: self.shared_gates(claim).map(limit).collect() }
    }

    fn take_answer(&self, claim: &Claim, standings: &[Standing]) -> Room {
        let (mut room, mut totals) = (Room::Free, lock(&self.totals));
        for ((place, gate, _), standing) in self.shared_gates(claim).zip(standings) {
            totals.fleet.learn_at_least(gate.account, standing.spend);
            room = room.max(match standing {
                Standing { is_spent: true, .. } => Room::Spent(place),
                Standing { is_held: true, .. } => Room::Held(place),
                _ => Room::Free,
            });
        }
        drop(totals);
        if room == Room::Free {
            self.write_opening(claim);
        }
        room
    }

    fn admit_offline(&self, claim: &mut Claim) -> Room {
        if std::mem::take(&mut claim.at_store.is_holding) {
            lock(&self.totals).holds.release(&claim.opening.id);
        }
        if let Some((place, ..)) = self.shared_gates(claim).find(|(_, _, rule)| rule.needs_store) {
            return Room::Unreachable(place);
        }
        let room = self.try_admit(claim, Others::AsLastKnown);
        if room == Room::Free {
            self.monitor.offline_calls.fetch_add(1, Ordering::Relaxed);
            self.monitor.warn(Topic::Store, "offline", || {
                "the store cannot be asked, so budgets go on from its last known totals and this process's \
                 own spend. Until it is back, the fleet together can pass them"
                    .to_owned()
            });
        }
        room
    }
}

impl Fleet {
    fn can_admit(&self) -> bool {
        !self.0.cannot_admit.load(Ordering::SeqCst) && !self.0.is_behind.load(Ordering::SeqCst)
    }

    fn apply(&self, application: Application) -> oneshot::Receiver<Vec<Standing>> {
        let (sender, answer) = oneshot::channel();
        lock(&self.0.applications).push((application, sender));
        self.0.asker.get().map(Thread::unpark);
        answer
    }
}
