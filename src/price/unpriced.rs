//! Why a call has no cost, and what the user can do about it.

use std::fmt::Write;

use super::{host, pattern};
use crate::model::{Detail, Record};
use crate::provider;

/// Deliberately not TOML: a plan that is pasted but not filled in is refused, never believed.
const RATE: &str = "<dollars per million tokens>";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "catalog"), allow(dead_code, reason = "most come from the catalog"))]
pub(crate) enum Unpriced {
    /// There are no counts, or no input count.
    NoUsage,
    /// The counts contradict each other, or leave open which rate applies to them.
    BadCounts,
    /// Nothing says who served the call.
    UnknownHost,
    /// The catalog does not list the provider.
    UnknownProvider,
    /// The catalog does not list the model under its provider.
    UnknownModel,
    /// The catalog lists the model, but with no rate for what was counted.
    NoRate,
    /// The catalog has no rate for the speed of the response.
    NoRateForSpeed,
    /// The catalog has no rate for a service tier that costs more than the standard one.
    NoRateForTier,
    /// The catalog has no rate for the cache writes that this plan key prices.
    NoRateForLifetime(&'static str),
    /// The plan that covers the call lacks this key.
    PlanLacks(&'static str),
    /// The crate was built without the catalog.
    #[cfg(not(feature = "catalog"))]
    NoCatalog,
}

impl Unpriced {
    /// The text of a warning, ending in the plan to append to the file. `None` if no plan can help.
    pub(crate) fn advice(&self, record: &Record) -> Option<String> {
        let cause = match self {
            Self::NoUsage | Self::BadCounts => return None,
            Self::PlanLacks(key) => {
                let model = record.model().map_or("", |model| model);
                return Some(format!("a call to {model:?} is unpriced: add `{key}` to its plan"));
            }
            Self::UnknownHost => "the provider of this host is not known",
            Self::UnknownProvider => "the price catalog does not list this provider",
            Self::UnknownModel => "the price catalog does not list this model",
            Self::NoRate => "the price catalog has no rate for this model's counts",
            Self::NoRateForSpeed => "the price catalog has no rate for this speed",
            Self::NoRateForTier => "the price catalog has no rate for this service tier",
            Self::NoRateForLifetime(_) => "the price catalog has no rate for this cache lifetime",
            #[cfg(not(feature = "catalog"))]
            Self::NoCatalog => "the `catalog` feature is off",
        };
        Some(format!(
            "a call is unpriced: {cause}. Add this to the file that TRACING_LLM_PRICES names:\n\
             [[plan]]\n{}\n{}",
            channel(record)?,
            self.terms(record)?,
        ))
    }

    fn terms(self, record: &Record) -> Option<String> {
        let is_local = record.server_address.as_deref().is_some_and(host::is_loopback);
        let fixed = match self {
            #[cfg(not(feature = "catalog"))]
            Self::NoCatalog if is_local => "free = true",
            Self::UnknownHost | Self::UnknownProvider if is_local => {
                "free = true  # if it is a proxy, name who bills instead: provider = \"openai\""
            }
            Self::UnknownHost => {
                "provider = \"openai\"  # or whoever bills for it; or: free = true"
            }
            _ => return self.rates(record),
        };
        Some(fixed.to_owned())
    }

    fn rates(self, record: &Record) -> Option<String> {
        record.input_tokens?;
        let mut lines = Vec::new();
        let model = pattern::names(record, record.provider.as_deref()).next();
        lines.extend(model.map(|model| format!("model = {}", quoted(model))));
        let speed = record.speed.as_deref().filter(|_| self == Self::NoRateForSpeed);
        lines.extend(speed.map(|speed| format!("speed = {}", quoted(speed))));
        let tier = record.service_tier.as_deref().filter(|_| self == Self::NoRateForTier);
        lines.extend(tier.map(|tier| format!("service_tier = {}", quoted(tier))));
        for (key, count) in [
            ("input", Some(1)),
            ("cache_read", record.cache_read_tokens),
            ("cache_write", record.cache_write_tokens),
            ("output", record.output_tokens.map(|_| 1)),
        ] {
            lines.extend((count > Some(0)).then(|| format!("{key} = {RATE}")));
        }
        if let Self::NoRateForLifetime(key) = self {
            lines.push(format!("{key} = {RATE}"));
        }
        let searched = record.details.get(Detail::WebSearches).is_some();
        lines.extend(searched.then(|| "per_web_search = <dollars>".to_owned()));
        Some(lines.join("\n"))
    }
}

/// The line that says whom a plan covers: the host if one was seen, as it is the most specific.
fn channel(record: &Record) -> Option<String> {
    let Some(host) = record.server_address.as_deref().map(host::bare) else {
        let name = record.provider.as_deref()?;
        let key = if provider::known(name).is_some() { "provider" } else { "custom_provider" };
        return Some(format!("{key} = {}", quoted(name)));
    };
    let address = match record.server_port {
        None | Some(80 | 443) => host.to_owned(),
        Some(port) if host.contains(':') => format!("[{host}]:{port}"),
        Some(port) => format!("{host}:{port}"),
    };
    Some(format!("host = {}", quoted(&address)))
}

/// A TOML string in printable ASCII, so that a name from a response cannot drive the terminal.
fn quoted(text: &str) -> String {
    let mut toml = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => toml.extend(['\\', character]),
            ' '..='~' => toml.push(character),
            _ => _ = write!(toml, "\\U{:08X}", u32::from(character)),
        }
    }
    toml + "\""
}
