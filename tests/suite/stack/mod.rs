//! Agent processes against the real collector, Jaeger and Prometheus, configured as under `deploy/`.
//!
//! ```sh
//! tests/servers/build && cargo test --all-features --test suite stack:: -- --ignored
//! ```

mod agent;
mod backends;
mod dashboard;
mod figures;
mod outage;
mod program;
mod servers;
mod totals;
mod traces;
mod work;

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// For a machine that is very busy. Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Tries until `attempt` succeeds, and otherwise fails with its last error.
#[track_caller]
fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if started.elapsed() > PATIENCE => panic!("after {PATIENCE:?}: {error}"),
            Err(_) => thread::sleep(Duration::from_millis(200)),
        }
    }
}

/// `assert_eq!` for [`eventually`].
fn same<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Result<(), String> {
    let difference = || format!("{what}: found {found:#?}, expected {expected:#?}");
    if found == expected { Ok(()) } else { Err(difference()) }
}
