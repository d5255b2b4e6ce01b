//! Delivers what the providers still hold, within one deadline.

use std::{
    sync::{Condvar, Mutex, mpsc},
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};

use crate::{
    pipeline::{Monitor, Topic},
    plumbing::lock,
};

/// The last thing to do with one provider.
pub(super) struct Finisher {
    /// Can block for any length of time.
    pub(super) deliver: Box<dyn FnOnce() -> OTelSdkResult + Send>,
    /// Counts what was lost, and says so, given whether `deliver` succeeded by the deadline.
    pub(super) report: Box<dyn FnOnce(bool) -> Option<String> + Send>,
}

impl Finisher {
    /// The application's own provider is not ours to shut down.
    pub(super) fn flush(
        kind: &'static str,
        flush: impl FnOnce() -> OTelSdkResult + Send + 'static,
    ) -> Self {
        let report =
            move |flushed: bool| (!flushed).then(|| format!("your {kind} provider did not flush"));
        let deliver = || match flush() {
            Err(OTelSdkError::AlreadyShutdown) => Ok(()),
            flushed => flushed,
        };
        Self { deliver: Box::new(deliver), report: Box::new(report) }
    }
}

pub(crate) struct Shutdown {
    stage: Mutex<Stage>,
    finished: Condvar,
    /// As the application set it, for the warning.
    deadline: Duration,
}

enum Stage {
    Exporting(Vec<Finisher>),
    Finishing(ThreadId),
    Finished,
}

impl Shutdown {
    pub(super) fn new(finishers: Vec<Finisher>, deadline: Duration) -> Self {
        Self { stage: Mutex::new(Stage::Exporting(finishers)), finished: Condvar::new(), deadline }
    }

    /// Whether there is any provider to wait for.
    pub(crate) fn has_work(&self) -> bool {
        !matches!(&*lock(&self.stage), Stage::Exporting(finishers) if finishers.is_empty())
    }

    /// The first caller does the work. Others wait for it, unless it is their own thread.
    pub(crate) fn run(&self, timeout: Duration, monitor: &Monitor) {
        let mut stage = lock(&self.stage);
        let this_thread = thread::current().id();
        let Stage::Exporting(finishers) = &mut *stage else {
            let is_elsewhere =
                |stage: &mut Stage| matches!(stage, Stage::Finishing(id) if *id != this_thread);
            drop(self.finished.wait_timeout_while(stage, timeout, is_elsewhere));
            return;
        };
        let finishers = std::mem::take(finishers);
        *stage = Stage::Finishing(this_thread);
        drop(stage);

        let losses = finish(finishers, timeout);
        if !losses.is_empty() {
            let deadline = self.deadline;
            let losses = losses.join("; ");
            monitor.warn(Topic::Shutdown, "losses", || {
                format!("export ended, within {deadline:?}, with losses: {losses}. The reader and the ledger are unaffected")
            });
        }
        *lock(&self.stage) = Stage::Finished;
        self.finished.notify_all();
    }
}

/// The SDK's own time limits add up, and some are ignored. So each provider is finished on a thread
/// that can be left behind.
fn finish(finishers: Vec<Finisher>, timeout: Duration) -> Vec<String> {
    let started = Instant::now();
    let mut running = Vec::new();
    for Finisher { deliver, report } in finishers {
        let (sender, delivered) = mpsc::channel();
        let thread = thread::Builder::new().name("tracing-llm-shutdown".to_owned());
        // Without a thread the sender is dropped, which counts as a failure to deliver.
        let _ = thread.spawn(move || {
            let _ = sender.send(deliver().is_ok());
        });
        running.push((delivered, report));
    }
    let mut losses = Vec::new();
    for (delivered, report) in running {
        let time_left = timeout.saturating_sub(started.elapsed());
        let is_delivered = delivered.recv_timeout(time_left) == Ok(true);
        losses.extend(report(is_delivered));
    }
    losses
}
