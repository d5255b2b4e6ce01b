//! Sends metrics soon after a call, so that an idle process can keep to a long interval.

use std::{
    io,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use opentelemetry_sdk::metrics::SdkMeterProvider;

use crate::{
    model::{Record, Timing},
    pipeline::{Increase, Monitor, Sink},
};

/// How long calls are gathered before they are sent. With the sending, that is under a second.
pub(super) const GATHERING: Duration = Duration::from_millis(500);

pub(super) struct Prompter(SyncSender<()>);

impl Prompter {
    pub(super) fn start(provider: SdkMeterProvider, monitor: Arc<Monitor>) -> io::Result<Self> {
        let (sender, calls) = mpsc::sync_channel(1);
        thread::Builder::new().name("tracing-llm-metrics".to_owned()).spawn(move || {
            while calls.recv().is_ok() {
                thread::sleep(GATHERING);
                if monitor.is_closed.load(Ordering::SeqCst) {
                    return;
                }
                // The exporter counts its own failures.
                let _ = (calls.try_recv(), provider.force_flush());
            }
        })?;
        Ok(Self(sender))
    }
}

impl Sink for Prompter {
    fn counted(&self, _: &Record, _: &Increase, _: Option<&Timing>) {
        // If it is full, a sending is due already.
        let _ = self.0.try_send(());
    }
}
