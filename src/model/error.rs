use std::{error, fmt};

/// The layer could not be set up. The message names the setting and the cause.
pub struct Error {
    setting: Setting,
    message: String,
    source: Option<Box<dyn error::Error + Send + Sync>>,
}

/// What was wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    Ledger,
    Prices,
    Budgets,
    Store,
    Other,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { setting: Setting::Other, message: message.into(), source: None }
    }

    pub(crate) fn in_budgets(message: String) -> Self {
        Self { setting: Setting::Budgets, ..Self::new(message) }
    }

    pub(crate) fn in_store(message: String) -> Self {
        Self { setting: Setting::Store, ..Self::new(message) }
    }

    /// For a `source` whose own message says it all.
    pub(crate) fn of(setting: Setting, source: impl error::Error + Send + Sync + 'static) -> Self {
        Self { setting, message: source.to_string(), source: Some(source.into()) }
    }

    /// Adds the error that caused this one, to the message too.
    pub(crate) fn because(self, source: impl error::Error + Send + Sync + 'static) -> Self {
        Self { message: format!("{self}: {source}"), source: Some(source.into()), ..self }
    }

    /// Whether the ledger was refused, as a URL in its place is.
    pub fn is_ledger(&self) -> bool {
        self.setting == Setting::Ledger
    }

    /// Whether the store's URL was refused, or the store could not be used.
    pub fn is_store(&self) -> bool {
        self.setting == Setting::Store
    }

    /// Whether the file of plans was refused.
    pub fn is_prices(&self) -> bool {
        self.setting == Setting::Prices
    }

    /// Whether the file of budgets was refused.
    pub fn is_budgets(&self) -> bool {
        self.setting == Setting::Budgets
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same as `Display`, since this is what `fn main() -> Result` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
