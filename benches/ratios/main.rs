//! Our time over a baseline's. The two take turns, so a busy machine slows both alike.
//!
//! ```sh
//! cargo bench --bench ratios -- [calls] [ledger] [process] [steady] [requests] [scan] [serde] [sockets] [batches]
//! cargo bench -p tracing-llm-benches --features reqwest --bench ratios -- turn
//! cargo bench -p tracing-llm-benches --features clients --bench ratios -- adapters
//! ```

#[cfg(feature = "clients")]
mod adapters;
mod batches;
mod calls;
mod clocks;
#[path = "../common/mod.rs"]
mod common;
mod process;
mod requests;
mod scan;
mod server;
mod sockets;
#[cfg(feature = "reqwest")]
mod turn;

use std::{env, time::Duration};

/// The variable that tells a child process what it is for.
const ROLE: &str = "RATIOS_ROLE";

/// One round of some work, which says how long it took.
type Round<'a> = (&'a str, &'a mut dyn FnMut() -> Duration);

fn main() {
    match env::var(ROLE).as_deref() {
        Ok(process::IDLE) => return,
        Ok(process::ONE_CALL) => return process::make_one_call(),
        Ok(process::INDEXER) => return process::index_the_ledger(),
        Ok(server::SERVER) => return server::run(),
        _ => {}
    }
    let named: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    for (name, run) in [
        ("calls", calls::alone as fn()),
        ("ledger", calls::with_a_ledger),
        ("process", process::beside_an_idle_one),
        ("steady", process::at_one_call_a_second),
        ("requests", requests::beside_serialising),
        ("scan", scan::beside_memchr),
        ("serde", scan::beside_borrowed_structs),
        ("sockets", sockets::beside_parsing),
        ("batches", batches::beside_parsing),
        #[cfg(feature = "reqwest")]
        ("turn", turn::beside_an_unmetered_one),
        #[cfg(feature = "clients")]
        ("adapters", adapters::beside_their_clients),
    ] {
        if named.is_empty() || named.iter().any(|named| named == name) {
            run();
        }
    }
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
