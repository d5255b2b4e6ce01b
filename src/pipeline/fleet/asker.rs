//! The thread that asks the store to admit calls. It has a connection of its own, so that no batch
//! of lines is in its way.

use std::{mem, sync::atomic::Ordering::SeqCst, thread};

use futures_channel::oneshot;

use super::{PAUSE, Shared};
use crate::{
    plumbing::{contained, lock},
    store::postgres::{Application, Fault, Standing},
};

pub(super) type Waiting = (Application, oneshot::Sender<Vec<Standing>>);

pub(super) fn run(shared: &Shared) {
    let mut waiting = Vec::new();
    while !shared.is_dropped.load(SeqCst) {
        let mut has_worked = false;
        let fault =
            contained(|| serve(shared, &mut waiting, &mut has_worked)).and_then(Result::err);
        // A connection that has merely gone stale is no outage.
        if !has_worked {
            shared.cannot_admit.store(true, SeqCst);
            fault.inspect(|fault| shared.warn_of_outage(fault));
            waiting.append(&mut lock(&shared.applications));
            // Dropping them runs the application's wakers.
            contained(|| waiting.clear());
            thread::sleep(PAUSE);
        }
    }
}

fn serve(shared: &Shared, waiting: &mut Vec<Waiting>, has_worked: &mut bool) -> Result<(), Fault> {
    let session = shared.connect()?;
    // If the server crashes and forgets an opening, the sender has the same line.
    session.run("SET synchronous_commit = off")?;
    *has_worked = waiting.is_empty();
    while !shared.is_dropped.load(SeqCst) {
        waiting.append(&mut lock(&shared.applications));
        waiting.retain(|(_, answer)| !answer.is_canceled());
        if waiting.is_empty() {
            shared.cannot_admit.store(false, SeqCst);
            thread::park_timeout(PAUSE);
            continue;
        }
        let answers =
            session.admit(&Vec::from_iter(waiting.iter().map(|(application, _)| application)))?;
        for ((_, answer), standings) in mem::take(waiting).into_iter().zip(answers) {
            contained(|| answer.send(standings));
        }
        *has_worked = true;
    }
    Ok(())
}
