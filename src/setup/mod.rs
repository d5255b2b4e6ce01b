//! Putting the parts together, and the handles that the application keeps.

mod builder;
mod child;
mod enforce;
mod env;
#[cfg(feature = "otel")]
mod export;
mod files;
mod log;
mod reader;
mod run;
#[cfg(all(feature = "signal", unix))]
mod signals;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;

pub use builder::Builder;
pub use child::child_env;
pub use reader::{Reader, Watch};
pub use run::Run;
pub use telemetry::Telemetry;

use crate::model::Error;

/// Installs a global subscriber that meters LLM calls, logs to standard error and exports over OTLP.
///
/// Everything is set from the environment, as listed at [`Builder`]. Keep the handle until the
/// program ends: dropping it flushes.
///
/// # Errors
///
/// As [`Builder::init`].
pub fn init() -> Result<Telemetry, Error> {
    builder().init()
}

/// Starts a set-up of your own, or one for a subscriber of your own.
pub fn builder() -> Builder {
    Builder::default()
}
