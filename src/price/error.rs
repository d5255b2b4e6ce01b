use std::{
    error, fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::model::{Error, Setting};

/// Why a plan, a plan file or a catalog file was refused.
#[derive(Clone, Debug)]
pub struct PricesError {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
    source: Option<Arc<dyn error::Error + Send + Sync>>,
}

impl PricesError {
    /// The file at fault, unless the plan was given in code.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { path: None, line: None, cause: cause.to_string(), source: None }
    }

    #[cfg(feature = "toml")]
    pub(super) fn in_file(path: &Path, line: Option<usize>, cause: impl fmt::Display) -> Self {
        Self { path: Some(path.to_owned()), line, ..Self::new(cause) }
    }

    /// For a file that could not be read or parsed at all.
    #[cfg(feature = "toml")]
    pub(super) fn unreadable(
        path: &Path,
        source: impl error::Error + Send + Sync + 'static,
    ) -> Self {
        let causes =
            std::iter::successors(Some(&source as &dyn error::Error), |error| (*error).source());
        let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        Self { source: Some(Arc::new(source)), ..Self::in_file(path, None, cause) }
    }
}

impl fmt::Display for PricesError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}, line {line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, _) => {}
        }
        f.write_str(&self.cause)
    }
}

impl error::Error for PricesError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<PricesError> for Error {
    fn from(error: PricesError) -> Self {
        Self::of(Setting::Prices, error)
    }
}

/// What is wrong with a plan, and the key whose line a file should point at.
pub(super) struct Fault {
    #[cfg_attr(not(feature = "toml"), expect(dead_code, reason = "there are no files"))]
    pub(super) key: &'static str,
    pub(super) cause: String,
}

impl Fault {
    pub(super) fn at(key: &'static str, cause: impl Into<String>) -> Self {
        Self { key, cause: cause.into() }
    }

    pub(super) fn of_plan(cause: &str) -> Self {
        Self::at("", cause)
    }
}
