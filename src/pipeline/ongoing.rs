//! Lets shutdown wait for the calls that other threads are in the middle of recording.

use std::{
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

thread_local! {
    /// This thread's own work in each round. A hook that shuts down must not wait for itself.
    static OWN_WORK: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

/// Counts work in two rounds that take turns, so that a wait is not prolonged by later work.
#[derive(Default)]
pub(crate) struct Ongoing {
    round: AtomicUsize,
    in_progress: [AtomicUsize; 2],
}

/// Work is in progress until this is dropped.
pub(crate) struct InProgress<'a> {
    ongoing: &'a Ongoing,
    round: usize,
}

impl Ongoing {
    pub(crate) fn begin(&self) -> InProgress<'_> {
        let round = self.round.load(SeqCst) % 2;
        self.in_progress[round].fetch_add(1, SeqCst);
        change_own_work(round, 1);
        InProgress { ongoing: self, round }
    }

    /// Waits for the work that other threads have begun. Returns how much of it is not done in time.
    pub(super) fn wait(&self, timeout: Duration) -> usize {
        let started = Instant::now();
        let own = OWN_WORK.try_with(Cell::get).unwrap_or_default();
        let mut unfinished = 0;
        // Both rounds, as another thread may be waiting too, and have turned the round.
        for _ in 0..2 {
            // Work that begins from now on counts in the other round.
            let round = self.round.fetch_add(1, SeqCst) % 2;
            let of_others = || self.in_progress[round].load(SeqCst).saturating_sub(own[round]);
            while of_others() > 0 && started.elapsed() < timeout {
                thread::sleep(Duration::from_millis(1));
            }
            unfinished += of_others();
        }
        unfinished
    }
}

impl Drop for InProgress<'_> {
    fn drop(&mut self) {
        change_own_work(self.round, -1);
        self.ongoing.in_progress[self.round].fetch_sub(1, SeqCst);
    }
}

fn change_own_work(round: usize, by: isize) {
    let _ = OWN_WORK.try_with(|own| {
        let mut counts = own.get();
        counts[round] = counts[round].saturating_add_signed(by);
        own.set(counts);
    });
}
