//! Shuts down on the signals that end a process, for applications that do not handle them.

use std::{
    fs, process,
    sync::{Arc, Weak},
    thread,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

use super::{Telemetry, telemetry::Running};
use crate::{model::Error, plumbing::catch_panic};

impl Telemetry {
    /// On SIGTERM and Ctrl-C, [shuts down](Self::shutdown) and then lets the signal end the process.
    /// A second signal ends it at once.
    ///
    /// ```no_run
    /// let _telemetry = tracing_llm::init()?.flush_on_signal()?;
    /// # Ok::<(), tracing_llm::Error>(())
    /// ```
    ///
    /// Nothing else in this crate installs a handler. If your application has its own, leave this
    /// out: it would end the process under you. Drop the handle on your way out instead.
    ///
    /// # Errors
    ///
    /// If the system refuses the handler or its thread.
    pub fn flush_on_signal(self) -> Result<Self, Error> {
        let to_error = |error| Error::new("cannot handle signals").because(error);
        let fatal = [SIGTERM, SIGINT].into_iter().filter(|signal| !is_ignored(*signal));
        let mut signals = Signals::new(fatal).map_err(to_error)?;
        let running = Arc::downgrade(&self.0);
        let listen = move || {
            let mut signals = signals.forever();
            let Some(first) = signals.next() else { return };
            if spawn(move || flush_and_exit(&running, first)).is_ok() {
                // That thread ends the process once it has flushed. A second signal does not wait for it.
                if let Some(second) = signals.next() {
                    exit_by(second);
                }
            }
            exit_by(first);
        };
        spawn(listen).map_err(to_error)?;
        Ok(self)
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    thread::Builder::new().name("tracing-llm-signals".to_owned()).spawn(work).map(drop)
}

fn flush_and_exit(running: &Weak<Running>, signal: i32) {
    catch_panic(|| {
        if let Some(running) = running.upgrade() {
            running.shut_down();
        }
    });
    exit_by(signal);
}

/// Ends the process as `signal` would have without our handler.
fn exit_by(signal: i32) {
    // A container's first process cannot be killed by its own signal.
    if process::id() != 1 {
        let _ = emulate_default_handler(signal);
    }
    process::exit(128 + signal);
}

/// Whether the process was started with this signal ignored, as Ctrl-C is for a script's background
/// jobs. Without `unsafe`, this can be found out only on Linux.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| (mask >> (signal - 1)) & 1 == 1)
}
