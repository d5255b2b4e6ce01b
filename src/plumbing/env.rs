//! Reads environment variables. An empty one counts as unset.

use std::{env, path::PathBuf};

pub(crate) fn path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Without the white space that files of variables tend to leave around a value.
pub(crate) fn text(variable: &str) -> Option<String> {
    let value = env::var_os(variable)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}
