//! Makes a plain `cargo test` run the suite, which Cargo would pass over for want of its feature.

use std::{env, process::Command};

fn main() {
    if cfg!(feature = "suite") {
        return;
    }
    eprintln!("The suite needs every feature: running `cargo test --all-features --test suite`.");
    let status = Command::new(env!("CARGO"))
        .args(["test", "--workspace", "--all-features", "--test", "suite", "--"])
        .args(env::args_os().skip(1))
        .status();
    assert!(status.expect("Cargo starts").success(), "the suite failed");
}
