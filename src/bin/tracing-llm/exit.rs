//! How a command ends, and the exit status that says so.

use std::{error::Error, fmt, process::ExitCode};

use crate::output;

/// A command that ran to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    /// Exit 0.
    Fully = 0,
    /// Exit 1: it found a fault, and has described it.
    WithFaults = 1,
    /// Exit 3: some input could not be read.
    Partly = 3,
}

impl Done {
    pub fn partly_if(some_input_was_unreadable: bool) -> Self {
        if some_input_was_unreadable { Self::Partly } else { Self::Fully }
    }
}

/// An error in the arguments that the parser cannot see: exit 2. Any other error is exit 1.
#[derive(Debug)]
pub struct BadUsage(pub String);

impl fmt::Display for BadUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for BadUsage {}

pub fn code(result: anyhow::Result<Done>) -> ExitCode {
    match result {
        Ok(done) => ExitCode::from(done as u8),
        Err(error) => {
            output::tell("error", with_causes(&error));
            ExitCode::from(if error.is::<BadUsage>() { 2 } else { 1 })
        }
    }
}

/// The library's errors name their causes themselves, and those are not said again.
fn with_causes(error: &anyhow::Error) -> String {
    let add = |text: String, cause: String| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    };
    error.chain().map(ToString::to_string).reduce(add).unwrap_or_default()
}
