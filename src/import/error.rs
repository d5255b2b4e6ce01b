use std::{error, fmt, io, path::PathBuf};

use crate::store::LedgerError;

/// An import could not be done. The message names the path and the cause.
#[derive(Debug)]
pub struct ImportError(pub(super) Cause);

#[derive(Debug)]
pub(super) enum Cause {
    Logs(PathBuf, io::Error),
    NoHome,
    /// With what has to be named.
    Unnamed(&'static str),
    Ledger(LedgerError),
    Thread(io::Error),
}

impl From<LedgerError> for ImportError {
    fn from(error: LedgerError) -> Self {
        Self(Cause::Ledger(error))
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Logs(path, error) => {
                write!(f, "cannot read logs at {}: {error}", path.display())
            }
            Cause::NoHome => f.write_str("there is no home folder to look in; name the logs' path"),
            Cause::Unnamed(what) => write!(f, "name {what}"),
            Cause::Ledger(error) => error.fmt(f),
            Cause::Thread(error) => write!(f, "cannot start a thread to read logs: {error}"),
        }
    }
}

impl error::Error for ImportError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        match &self.0 {
            Cause::Logs(_, error) | Cause::Thread(error) => Some(error),
            Cause::Ledger(error) => Some(error),
            Cause::NoHome | Cause::Unnamed(_) => None,
        }
    }
}
