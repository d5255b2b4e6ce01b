//! A runtime of our own, which works whether the application has one or not, and outlives it.
//!
//! Blocking clients would not do: reqwest's can lose its wake-up to a logger that parks, and
//! PostgreSQL's panics inside the application's runtime.

use std::io;

use tokio::runtime::{self, Handle};

pub(crate) struct Runtime {
    pub(crate) handle: Handle,
    runtime: Option<runtime::Runtime>,
}

impl Runtime {
    pub(crate) fn start(thread_name: &str) -> io::Result<Self> {
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name(thread_name).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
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
