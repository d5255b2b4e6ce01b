//! Our time over a baseline's. The two take turns, so a busy machine slows both alike.
//!
//! ```sh
//! cargo bench --bench ratios -- [calls] [ledger] [requests] [scan] [serde]
//! cargo bench --features reqwest --bench ratios -- adapter
//! ```

#[cfg(feature = "reqwest")]
mod adapter;
mod calls;
#[path = "../common/mod.rs"]
mod common;
mod requests;
mod scan;

use std::time::{Duration, Instant};

/// One round of some work, which says how long it took.
type Round<'a> = (&'a str, &'a mut dyn FnMut() -> Duration);

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    for (name, run) in [
        ("calls", calls::alone as fn()),
        ("ledger", calls::with_a_ledger),
        ("requests", requests::beside_serialising),
        ("scan", scan::beside_memchr),
        ("serde", scan::beside_borrowed_structs),
        #[cfg(feature = "reqwest")]
        ("adapter", adapter::on_loopback),
    ] {
        if named.is_empty() || named.iter().any(|named| named == name) {
            run();
        }
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    std::hint::black_box(work());
    started.elapsed()
}

/// Prints each case's median time for one of its `pieces`, and the median of its ratios to the first case.
fn take_turns<const N: usize>(title: &str, rounds: usize, pieces: u32, mut cases: [Round<'_>; N]) {
    let mut round = || cases.each_mut().map(|(_, case)| case().as_secs_f64());
    round();
    let times: Vec<_> = (0..rounds).map(|_| round()).collect();
    let median = |figure: &dyn Fn(&[f64; N]) -> f64| {
        let mut figures: Vec<_> = times.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[rounds / 2]
    };
    println!("{title}");
    for (case, (name, _)) in cases.iter().enumerate() {
        let microseconds = median(&|times| times[case]) * 1e6 / f64::from(pieces);
        println!(
            "  {name:44}{microseconds:10.1} µs{:8.2}×",
            median(&|times| times[case] / times[0])
        );
    }
}
