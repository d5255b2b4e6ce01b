//! Waits for a future on this thread, inside a runtime or not.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A future with a deadline is polled this often, so that it needs no other thread to keep its time.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// `None` if it is not done after `timeout`. The future must need no runtime of its own.
pub(crate) fn wait_for<F: Future>(future: F, timeout: Duration) -> Option<F::Output> {
    let mut future = pin!(future);
    let started = Instant::now();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        let time_left = timeout.checked_sub(started.elapsed())?;
        thread::park_timeout(time_left.min(POLL_INTERVAL));
    }
}

/// The same, for as long as it takes.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Some(output) = wait_for(future.as_mut(), Duration::MAX) {
            return output;
        }
    }
}
