//! Any bytes are refused as a ledger or read as one, and then a copy of them adds nothing.

#![no_main]

use std::{fs, ops::ControlFlow};

use libfuzzer_sys::fuzz_target;
use tempfile::NamedTempFile;
use tracing_llm::{Dimension, Report};

fuzz_target!(|bytes: &[u8]| {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let by = [Dimension::Day, Dimension::UsageId, Dimension::Model, Dimension::Conversation];

    let mut listed = 0;
    let count = |_| {
        listed += 1;
        ControlFlow::Continue(())
    };
    let Ok(once) = Report::new([file.path()]).by(by).read_calls(count) else { return };
    assert_eq!(listed, once.summary.total.calls);
    assert!(!once.summary.to_string().contains('\u{1b}'));
    serde_json::to_string(&once.summary).unwrap();

    let (once, twice) =
        (once.summary.total, Report::new([file.path(); 2]).read().unwrap().summary.total);
    assert_eq!(
        (once.calls, once.input_tokens, once.output_tokens, once.cost_usd, once.coverage),
        (twice.calls, twice.input_tokens, twice.output_tokens, twice.cost_usd, twice.coverage),
    );
});
