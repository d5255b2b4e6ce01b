//! Who serves a call: providers' hosts, and the names that they and their models go by.

mod hosts;
mod models;
mod names;

pub(crate) use hosts::{OLLAMA_PORT, accepts_include_usage, is_local, provider_of};
pub(crate) use models::{bare_model, is_date_suffix};
#[cfg(feature = "catalog")]
pub(crate) use names::all;
pub(crate) use names::{canonical_provider, family, known};
