use std::{error, fmt};

use crate::{ledger::LedgerError, price::PricesError};

/// The layer could not be set up. The message names the setting and the cause.
pub struct Error(Kind);

enum Kind {
    Ledger(LedgerError),
    Prices(PricesError),
    Other(String),
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Kind::Other(message.into()))
    }

    /// Whether the ledger could not be opened.
    pub fn is_ledger(&self) -> bool {
        matches!(self.0, Kind::Ledger(_))
    }

    /// Whether the file of plans was refused.
    pub fn is_prices(&self) -> bool {
        matches!(self.0, Kind::Prices(_))
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        Self(Kind::Ledger(error))
    }
}

impl From<PricesError> for Error {
    fn from(error: PricesError) -> Self {
        Self(Kind::Prices(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Ledger(error) => write!(f, "{error}"),
            Kind::Prices(error) => write!(f, "{error}"),
            Kind::Other(message) => f.write_str(message),
        }
    }
}

/// The same as `Display`, since this is what `fn main() -> Result` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Error {}
