//! The layer beside what one would write instead, with allocations. `docs/performance.md` has the results.

mod call;
#[path = "../common/mod.rs"]
mod common;
mod embeddings;
mod report;
mod stream;

#[global_allocator]
static ALLOCATOR: divan::AllocProfiler = divan::AllocProfiler::system();

fn main() {
    divan::main();
}
