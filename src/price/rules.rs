//! Our own billing rules and corrections, from `data/rules.toml`, which explains each key.

use std::{collections::BTreeMap, sync::LazyLock};

use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::Deserialize;

use super::{PriceList, Unit};
use crate::model::CostGap;

/// A test reads the file, so it cannot fail to parse.
pub(super) static RULES: LazyLock<RuleFile> =
    LazyLock::new(|| toml::from_str(include_str!("data/rules.toml")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleFile {
    pub(super) rule: Vec<Rule>,
}

/// A day in UTC.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Day(pub(super) Date);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    sellers: Vec<String>,
    #[serde(default)]
    models: Vec<String>,
    #[serde(default)]
    urls: Vec<String>,
    since: Option<Day>,
    before: Option<Day>,
    pub(super) source: String,
    pub(super) checked: Day,
    #[serde(default)]
    pub(super) rates: BTreeMap<Unit, f64>,
    #[serde(default)]
    pub(super) fallback_rates: BTreeMap<Unit, f64>,
    #[serde(default)]
    pub(super) ranges: BTreeMap<Unit, (f64, f64)>,
    #[serde(default)]
    pub(super) factors: BTreeMap<String, Multiple>,
    #[serde(default)]
    pub(super) as_text: Vec<Unit>,
    #[serde(default)]
    pub(super) after_allowance: Vec<Unit>,
    #[serde(default)]
    pub(super) once_per_call: Vec<Unit>,
    #[serde(default)]
    pub(super) min_audio_seconds: u64,
    #[serde(default)]
    pub(super) input_per_search: u64,
    #[serde(default)]
    pub(super) search_results_are_free: bool,
    #[serde(default)]
    pub(super) at_makers_price: bool,
    pub(super) prefer: Option<PriceList>,
    pub(super) billed_as: Option<String>,
    pub(super) up_to_list_price: Option<CostGap>,
    #[serde(default)]
    pub(super) free: bool,
    pub(super) peak: Option<Peak>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
pub(super) enum Multiple {
    Exactly(f64),
    Between(f64, f64),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Peak {
    pub(super) factor: f64,
    /// In UTC, each from its first hour up to its second.
    pub(super) hours: Vec<(i8, i8)>,
    pub(super) since: Day,
    pub(super) weekdays_only_since: Day,
    /// Each from its first day to its last. They have no peak hours.
    pub(super) holidays: Vec<(Date, Date)>,
    /// The same for days that have not been announced yet.
    pub(super) possible_holidays: Vec<(Date, Date)>,
}

impl Day {
    pub(super) fn start(self) -> Timestamp {
        Offset::UTC.to_timestamp(self.0.into()).unwrap_or(Timestamp::MIN)
    }
}

impl Rule {
    /// `model` is in lower case, and `url` is a host and a path.
    pub(super) fn covers(&self, seller: &str, model: &str, url: &str, time: Timestamp) -> bool {
        self.sellers.iter().any(|listed| listed == seller || listed == "*")
            && (self.models.is_empty() || self.models.iter().any(|pattern| matches(pattern, model)))
            && (self.urls.is_empty() || self.urls.iter().any(|pattern| matches(pattern, url)))
            && self.since.is_none_or(|since| time >= since.start())
            && self.before.is_none_or(|before| time < before.start())
    }

    /// Whether it has anything to say about this unit's rate.
    pub(super) fn sets(&self, unit: Unit) -> bool {
        self.rates.contains_key(&unit)
            || self.fallback_rates.contains_key(&unit)
            || self.ranges.contains_key(&unit)
            || self.as_text.contains(&unit)
            || (unit.is_tokens() && (self.free || self.peak.is_some()))
    }
}

/// A pattern may have a `*` at either end.
fn matches(pattern: &str, model: &str) -> bool {
    let text = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => model.contains(text),
        (true, false) => model.ends_with(text),
        (false, true) => model.starts_with(text),
        (false, false) => model == text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_parses_and_every_rule_has_a_known_seller_and_a_source() {
        let file: RuleFile = toml::from_str(include_str!("data/rules.toml")).unwrap();
        for rule in file.rule {
            assert!(
                rule.sellers
                    .iter()
                    .all(|seller| seller == "*" || crate::provider::known(seller) == Some(seller))
            );
            assert!(!rule.source.is_empty());
        }
    }
}
