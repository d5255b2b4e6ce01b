//! The ways in which work is timed.

use std::{
    hint::black_box,
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::resource::{UsageWho, getrusage},
    time::ClockId,
};

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    black_box(work());
    started.elapsed()
}

/// Whose processor time counts.
#[derive(Clone, Copy)]
pub enum Threads {
    All,
    OnlyThis,
}

impl Threads {
    /// `aftermath` is how long other threads may take to deal with what `work` has left them.
    pub fn processor_time(self, aftermath: Duration, work: impl FnOnce()) -> Duration {
        let clock = match self {
            Self::All => ClockId::CLOCK_PROCESS_CPUTIME_ID,
            Self::OnlyThis => ClockId::CLOCK_THREAD_CPUTIME_ID,
        };
        let now = || Duration::from(clock.now().unwrap());
        let before = now();
        work();
        thread::sleep(aftermath);
        now() - before
    }
}

/// That of the child processes which `work` waits for.
pub fn processor_time_of_children(work: impl FnOnce()) -> Duration {
    let so_far = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        let time = usage.user_time() + usage.system_time();
        Duration::from_secs(time.tv_sec() as u64) + Duration::from_micros(time.tv_usec() as u64)
    };
    let before = so_far();
    work();
    so_far() - before
}
