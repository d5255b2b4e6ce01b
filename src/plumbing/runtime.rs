//! A runtime of our own, which works whether the application has one or not, and outlives it.
//!
//! Blocking clients would not do: reqwest's can lose its wake-up to a logger that parks, and
//! PostgreSQL's panics inside the application's runtime.

use std::io;

use tokio::runtime::{self, Builder};

/// It is `None` only while it is being dropped.
pub(crate) struct Runtime(Option<runtime::Runtime>);

impl Runtime {
    /// One with a thread that runs whatever is [spawned](Self::spawn).
    #[cfg(feature = "postgres")]
    pub(crate) fn with_thread(name: &str) -> io::Result<Self> {
        Self::build(Builder::new_multi_thread().worker_threads(1), name)
    }

    /// One that makes progress only inside [`block_on`](Self::block_on). `name` is that of the
    /// short-lived threads that look up hosts.
    pub(crate) fn without_thread(name: &str) -> io::Result<Self> {
        Self::build(&mut Builder::new_current_thread(), name)
    }

    fn build(builder: &mut Builder, thread_name: &str) -> io::Result<Self> {
        let runtime = builder.thread_name(thread_name).enable_all().build()?;
        Ok(Self(Some(runtime)))
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.inner().spawn(task);
    }

    /// For a thread that is in no other runtime.
    pub(crate) fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.inner().block_on(future)
    }

    fn inner(&self) -> &runtime::Runtime {
        self.0.as_ref().expect("only `drop` takes the runtime")
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // A plain drop panics inside the application's runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
