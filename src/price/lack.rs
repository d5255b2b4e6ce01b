//! What keeps a cost from being exact, and what the user can do about it.

use std::fmt::Write;

use super::{Unit, host, pattern};
use crate::model::{CostGap, Record};
use crate::provider;

/// Deliberately not TOML: a plan that is pasted but not filled in is refused, never believed.
const RATE: &str = "<dollars per million tokens>";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "catalog"), expect(dead_code, reason = "most come from the lists"))]
pub(crate) enum Lack {
    /// Nothing says who runs the call's host.
    UnknownHost,
    /// The call names neither a provider nor a host.
    NoProvider,
    /// No list has the provider.
    UnknownProvider,
    /// No list has rates for the model under its provider.
    UnknownModel,
    /// The crate was built without the lists.
    #[cfg(not(feature = "catalog"))]
    NoLists,
    /// The lists have only another seller's rates for the model, or those of its base.
    OwnRates,
    Rate(Unit),
    Tier,
    Speed,
    Region,
    /// What a batch will cost is in its requests, which were not seen.
    Batch,
}

impl Lack {
    pub(super) fn of_gap(gap: CostGap) -> Option<Self> {
        match gap {
            CostGap::Rate => Some(Self::OwnRates),
            CostGap::Tier | CostGap::Prepaid => Some(Self::Tier),
            CostGap::Speed => Some(Self::Speed),
            CostGap::Region => Some(Self::Region),
            _ => None,
        }
    }

    /// Whether the model has no rates at all.
    pub(super) fn is_of_model(self) -> bool {
        !matches!(self, Self::OwnRates | Self::Rate(_) | Self::Tier | Self::Speed | Self::Region)
    }

    /// The text of a warning, ending in the plan to append to the file. `None` if no plan can help.
    pub(crate) fn advice(&self, record: &Record) -> Option<String> {
        let cause = match self {
            Self::UnknownHost => "the provider of this host is not known",
            Self::NoProvider => "it names no provider or host",
            Self::UnknownProvider => "no price list has this provider",
            Self::UnknownModel => "no price list has this model",
            #[cfg(not(feature = "catalog"))]
            Self::NoLists => "the `catalog` feature is off",
            Self::OwnRates => "no price list has this seller's own rates for this model",
            Self::Rate(unit) => &format!("there is no rate for `{unit}`"),
            Self::Tier => "there is no rate for this service tier",
            Self::Speed => "there is no rate for this speed",
            Self::Region => "the rates of its region are not known",
            Self::Batch => {
                let advice = "nothing bounds what a batch will cost, as its requests were not seen. \
                              Upload its file through an adapter, in this process";
                return Some(advice.to_owned());
            }
        };
        let what =
            if self.is_of_model() { "a call is unpriced" } else { "a call's cost is not exact" };
        let alternative = match self {
            Self::Rate(_) => ", or its last line to the plan that covers the call",
            _ => "",
        };
        let channel = channel(record)?;
        let terms = self.terms(record)?;
        Some(format!(
            "{what}: {cause}. Add this to the file that TRACING_LLM_PRICES names{alternative}:\n\
             [[plan]]\n{channel}\n{terms}"
        ))
    }

    fn terms(self, record: &Record) -> Option<String> {
        let is_local = record.server_address.as_deref().is_some_and(host::is_loopback);
        let fixed = match self {
            #[cfg(not(feature = "catalog"))]
            Self::NoLists if is_local => "free = true",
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

    /// The lines of a plan that narrow it to this call's model, and give the rates that are lacking.
    fn rates(self, record: &Record) -> Option<String> {
        let units = match self {
            Self::Rate(unit) if !matches!(unit, Unit::Input | Unit::Output) => vec![unit],
            _ => used_units(record),
        };
        if units.is_empty() {
            return None;
        }
        let mut lines = Vec::new();
        // Where the plan covers a model alone, its first line has named that model.
        if has_host_or_provider(record)
            && let Some(model) = priced_model(record)
        {
            lines.push(format!("model = {}", quoted(model)));
        }
        if self == Self::Speed
            && let Some(speed) = &record.speed
        {
            lines.push(format!("speed = {}", quoted(speed)));
        }
        if self == Self::Tier
            && let Some(tier) = &record.service_tier
        {
            lines.push(format!("service_tier = {}", quoted(tier)));
        }
        for unit in units {
            let placeholder = if unit.is_tokens() { RATE } else { "<dollars>" };
            lines.push(format!("{unit} = {placeholder}"));
        }
        Some(lines.join("\n"))
    }
}

fn used_units(record: &Record) -> Vec<Unit> {
    let tokens = [
        (Unit::Input, record.input_tokens.is_some()),
        (Unit::CacheRead, record.cache_read_tokens > Some(0)),
        (Unit::CacheWrite, record.cache_write_tokens > Some(0)),
        (Unit::Output, record.input_tokens.is_some() && record.output_tokens.is_some()),
    ];
    let pieces = record.details.iter().filter_map(|(detail, _)| Unit::of_pieces(detail));
    tokens.into_iter().filter_map(|(unit, is_used)| is_used.then_some(unit)).chain(pieces).collect()
}

fn has_host_or_provider(record: &Record) -> bool {
    record.server_address.is_some() || record.provider.is_some()
}

fn priced_model(record: &Record) -> Option<&str> {
    pattern::names(record, record.provider.as_deref()).next()
}

/// The line that says whom a plan covers: the host if one was seen, as it is the most specific.
fn channel(record: &Record) -> Option<String> {
    if !has_host_or_provider(record) {
        return Some(format!("model = {}", quoted(priced_model(record)?)));
    }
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
