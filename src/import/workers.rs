//! Reads several logs at once, and hands over what they hold in a fixed order.

use std::{
    num::NonZero,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use super::{ImportError, Log, error::Cause};

const MAX_THREADS: usize = 8;

/// How many files a thread may be ahead of the ledger.
const FILES_AHEAD: usize = 4;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// `read` is given the place of a log.
pub(super) fn read_in_order<T: Send>(
    logs: &[Log],
    read: impl Fn(usize) -> T + Sync,
    mut progress: impl FnMut(u64, u64),
    mut take: impl FnMut(&Log, T) -> Result<(), ImportError>,
) -> Result<(), ImportError> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.min(MAX_THREADS).min(logs.len());
    let (total, mut done) = (logs.iter().map(|log| log.length).sum(), 0);
    thread::scope(|scope| {
        let start = |first: usize| {
            let ((sender, receiver), read) = (mpsc::sync_channel(FILES_AHEAD), &read);
            let share = (first..logs.len()).step_by(threads);
            let work = move || _ = share.map(read).try_for_each(|found| sender.send(found).ok());
            let thread = thread::Builder::new().name("tracing-llm-import".to_owned());
            thread.spawn_scoped(scope, work).map(|_| receiver)
        };
        let receivers: Result<Vec<_>, _> = (0..threads).map(start).collect();
        let receivers = receivers.map_err(|error| ImportError(Cause::Thread(error)))?;

        for (log, receiver) in logs.iter().zip(receivers.iter().cycle()) {
            loop {
                match receiver.recv_timeout(PROGRESS_INTERVAL) {
                    Ok(found) => break take(log, found)?,
                    Err(RecvTimeoutError::Timeout) => progress(done + log.bytes_read(), total),
                    // The thread has panicked, and the scope passes that on.
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                }
            }
            done += log.length;
            progress(done, total);
        }
        Ok(())
    })
}
