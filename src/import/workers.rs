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

/// `read` gets the index of a log. The threads take the logs in turns, so taking one result from each
/// thread in turn gives the order of `logs`.
pub(super) fn read_in_order<T: Send>(
    logs: &[Log],
    read: impl Fn(usize) -> T + Sync,
    mut progress: impl FnMut(u64, u64),
    mut take: impl FnMut(&Log, T) -> Result<(), ImportError>,
) -> Result<(), ImportError> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.min(MAX_THREADS).min(logs.len());
    let total = logs.iter().map(|log| log.length).sum();
    let mut done = 0;
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(FILES_AHEAD);
            let read = &read;
            let work = move || {
                for index in (first..logs.len()).step_by(threads) {
                    if sender.send(read(index)).is_err() {
                        // The import has failed, and takes no more.
                        break;
                    }
                }
            };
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
