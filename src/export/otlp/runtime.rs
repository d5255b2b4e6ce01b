//! A runtime of our own, which works whether the application has one or not, and outlives it.
//!
//! reqwest's blocking client would do for HTTP, but it logs between polling and parking its thread.
//! A logger that parks then takes its wake-up, and the export never starts.

use std::time::Duration;

use tokio::runtime::{self, Handle};

use super::Destination;
use crate::model::Error;

pub(super) struct Runtime {
    pub(super) handle: Handle,
    runtime: Option<runtime::Runtime>,
}

impl Runtime {
    pub(super) fn start(destination: &Destination) -> Result<Self, Error> {
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).thread_name("tracing-llm-otlp").enable_all().build();
        let runtime = runtime.map_err(|error| destination.cannot_export().because(error))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// `None` if it took too long.
    pub(super) fn run<F: Future>(&self, export: F, timeout: Duration) -> Option<F::Output> {
        self.handle.block_on(async { tokio::time::timeout(timeout, export).await.ok() })
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // A plain drop panics inside the application's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
