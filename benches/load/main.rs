//! Exact totals under load, memory over millions of calls, the cost of a history and export's delay.
//!
//! ```sh
//! cargo bench --bench load -- [totals] [memory] [history] [delay] [budgets]
//! cargo bench -p tracing-llm-benches --features postgres --bench load -- [sending] [admission] [store]
//! ```
//!
//! It is a benchmark only so that it is optimised. It fails on a wrong total, never on time.

mod budgets;
mod delay;
#[cfg(all(unix, feature = "postgres"))]
mod fleet;
mod history;
mod memory;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod totals;

fn main() {
    if let Some(case) = support::process::role() {
        return match case.split_once(' ') {
            Some(("history", case)) => history::run_case(case),
            Some(("budgets", case)) => budgets::run_case(case),
            _ => memory::run_case(&case),
        };
    }
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    for (name, run) in [
        ("totals", totals::run as fn()),
        ("memory", memory::run),
        ("history", history::run),
        ("delay", delay::run),
        ("budgets", budgets::run),
        #[cfg(all(unix, feature = "postgres"))]
        ("sending", fleet::sending),
        #[cfg(all(unix, feature = "postgres"))]
        ("admission", fleet::admission),
        #[cfg(all(unix, feature = "postgres"))]
        ("store", fleet::growth),
    ] {
        if named.is_empty() || named.iter().any(|named| named == name) {
            run();
        }
    }
}
