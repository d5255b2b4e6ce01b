//! The thread that asks the store to admit calls. It has a connection of its own, and waits for no
//! writer, so that nothing is in its way.

use std::{
    sync::{
        atomic::Ordering::SeqCst,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Instant,
};

use futures_channel::oneshot;

use super::shared::{BEAT_INTERVAL, PAUSE, Shared};
use crate::{
    pipeline::meter::{Finding, Gate},
    plumbing::catch_panic,
    store::postgres::{AdmissionRequest, Fault, Purpose, Standing},
};

pub(super) struct Question {
    pub(super) request: AdmissionRequest,
    /// For each of the request's limits: the place of its budget among the call's, and its gate.
    pub(super) gates: Vec<(usize, Gate)>,
    pub(super) answer: oneshot::Sender<Finding>,
}

/// Returns once the back end is dropped.
pub(super) fn run(shared: &Shared, inbox: &Receiver<Question>) {
    let mut waiting = Vec::new();
    loop {
        let mut has_worked = false;
        let result = catch_panic(|| serve(shared, inbox, &mut waiting, &mut has_worked));
        if matches!(result, Some(Ok(()))) {
            return;
        }
        // A connection that has merely gone stale is no outage.
        if has_worked {
            continue;
        }
        shared.cannot_admit.store(true, SeqCst);
        if let Some(Err(fault)) = result {
            shared.warn_of_outage(&fault);
        }
        // Dropping a question tells its call to go on without the store.
        catch_panic(|| waiting.clear());
        loop {
            match inbox.recv_timeout(PAUSE) {
                Ok(question) => _ = catch_panic(|| drop(question)),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

/// Works until the connection fails, or the back end is dropped.
fn serve(
    shared: &Shared,
    inbox: &Receiver<Question>,
    waiting: &mut Vec<Question>,
    has_worked: &mut bool,
) -> Result<(), Fault> {
    let session = shared.connect(Purpose::Admitting)?;
    shared.has_reached_store.store(true, SeqCst);
    let mut beat_at = Instant::now();
    *has_worked = waiting.is_empty();
    loop {
        // The sender may be busy for long, and our calls must not be taken for interrupted meanwhile.
        if beat_at.elapsed() > BEAT_INTERVAL {
            shared.replica.show_life(&session)?;
            beat_at = Instant::now();
        }
        waiting.extend(inbox.try_iter());
        waiting.retain(|question| !question.answer.is_canceled());
        if waiting.is_empty() {
            shared.cannot_admit.store(false, SeqCst);
            match inbox.recv_timeout(PAUSE) {
                Ok(question) => waiting.push(question),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            continue;
        }
        let requests: Vec<_> = waiting.iter().map(|question| &question.request).collect();
        let answers = session.admit(&requests)?;
        for (question, standings) in waiting.drain(..).zip(answers) {
            answer(shared, question, &standings);
        }
        *has_worked = true;
    }
}

fn answer(shared: &Shared, question: Question, standings: &[Standing]) {
    let mut worst = Finding::default();
    let mut spends = Vec::new();
    for ((place, gate), standing) in question.gates.into_iter().zip(standings) {
        spends.push((gate.pool.account, standing.spend));
        worst = worst.or_worse(Finding::at(place, gate.limit, standing.drawn));
    }
    // Our latest lines may still be in the sender's queue.
    shared.report(spends, None);
    catch_panic(|| question.answer.send(worst));
}
