//! Exact totals under load, and memory over millions of calls: `cargo bench --bench load`.
//!
//! It is a benchmark only so that it is optimised. It fails on a wrong total, never on time.

mod memory;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod totals;

fn main() {
    if let Some(case) = support::process::role() {
        return memory::run_case(&case);
    }
    totals::run();
    memory::run();
}
