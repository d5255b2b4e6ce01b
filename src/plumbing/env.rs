//! Reads environment variables. An empty one counts as unset.

use std::{env, path::PathBuf};

/// The variables that a set-up may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Env {
    /// Those of this process.
    Process,
    /// None: the application has asked us to ignore them.
    Ignored,
}

impl Env {
    pub(crate) fn path(self, variable: &str) -> Option<PathBuf> {
        match self {
            Self::Process => path(variable),
            Self::Ignored => None,
        }
    }

    pub(crate) fn text(self, variable: &str) -> Option<String> {
        match self {
            Self::Process => text(variable),
            Self::Ignored => None,
        }
    }
}

pub(crate) fn path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Without the white space that files of variables tend to leave around a value.
pub(crate) fn text(variable: &str) -> Option<String> {
    let value = env::var_os(variable)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}
