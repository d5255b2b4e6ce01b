//! Our compact form of LiteLLM's price table.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::civil::Date;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::lazy::Lazy;
use crate::price::{Rates, Unit, schedule::Schedule};

/// The tier under which a model's ordinary rates stand.
pub(super) const STANDARD: &str = "";

/// A table as it is saved. `R` is a set of rates, and `M` the models of one seller.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct TableFile<R = RateSet, M = SellersModels> {
    pub(super) credit: String,
    /// Its data is no older than this.
    pub(super) date: Date,
    /// Many models share their rates, so each set stands once.
    pub(super) rates: Vec<R>,
    /// By seller.
    pub(super) models: BTreeMap<String, M>,
}

/// A table as it is used: that file, with only the parts decoded that have been asked for.
#[derive(Debug, Default)]
pub(super) struct LiteLlmTable {
    json: Cow<'static, str>,
    pub(super) date: Date,
    rates: Vec<Lazy<Box<RateSet>>>,
    models: BTreeMap<String, Lazy<SellersModels>>,
}

/// By name in lower case. A name that a region prices starts `region/`.
pub(super) type SellersModels = BTreeMap<String, TableRow>;

/// The index of a model's set in [`TableFile::rates`], then the most input and the most output that it
/// takes. Those are 0 where they are not known.
pub(super) type TableRow = (usize, u64, u64);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RateSet {
    /// By tier, then by the length of input above which they apply.
    #[serde(rename = "t")]
    pub(super) tiers: BTreeMap<String, BTreeMap<u64, BTreeMap<Unit, f64>>>,
    /// By speed or region.
    #[serde(rename = "x", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) factors: BTreeMap<String, f64>,
}

#[derive(Clone, Copy)]
pub(super) struct TableModel<'a> {
    set: &'a RateSet,
    pub(super) window: Option<u64>,
    pub(super) max_output: Option<u64>,
}

impl LiteLlmTable {
    pub(super) fn parse(json: Cow<'static, str>) -> serde_json::Result<Self> {
        let file: TableFile<&RawValue, &RawValue> = serde_json::from_str(&json)?;
        let rates = file.rates.iter().map(|set| Lazy::new(&json, set.get())).collect();
        let mut models = BTreeMap::new();
        for (seller, its_models) in file.models {
            models.insert(seller, Lazy::new(&json, its_models.get()));
        }
        Ok(Self { date: file.date, rates, models, json })
    }

    pub(super) fn get(&self, seller: &str, name: &str) -> Option<TableModel<'_>> {
        let models = self.decoded(self.models.get(seller)?)?;
        let (rates_index, window, max_output) = *models.get(name)?;
        let set = self.decoded(self.rates.get(rates_index)?)?;
        let unless_zero = |tokens: u64| (tokens > 0).then_some(tokens);
        Some(TableModel { set, window: unless_zero(window), max_output: unless_zero(max_output) })
    }

    pub(super) fn has_seller(&self, seller: &str) -> bool {
        self.models.contains_key(seller)
    }

    pub(super) fn count_models(&self) -> usize {
        self.models.values().filter_map(|models| self.decoded(models)).map(BTreeMap::len).sum()
    }

    fn decoded<'a, T: DeserializeOwned>(&self, part: &'a Lazy<T>) -> Option<&'a T> {
        part.get_or_decode(&self.json, |text| serde_json::from_str(text).ok())
    }
}

impl TableFile {
    /// JSON with an entry a line, so that a newer table can be compared with the last.
    pub(super) fn to_json(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        json.replace("],\"", "],\n\"").replace(",{\"t\":", ",\n{\"t\":") + "\n"
    }
}

impl TableModel<'_> {
    pub(super) fn standard(self) -> Schedule {
        self.in_tier(STANDARD).unwrap_or_default()
    }

    /// A step lists only some units. The others rise in proportion with the kind of token that they
    /// are, and fees stay.
    pub(super) fn in_tier(self, tier: &str) -> Option<Schedule> {
        let steps = self.set.tiers.get(tier)?;
        let listed = |rates: &BTreeMap<Unit, f64>| {
            rates.iter().fold(Rates::default(), |all, (unit, rate)| all.with(*unit, *rate))
        };
        let base = Schedule::flat(listed(steps.get(&0)?));
        let mut schedule = base.clone();
        for (above, rates) in steps.range(1..) {
            let mut step = base.clone();
            step.scale_like(&Schedule::flat(listed(rates)), &base);
            rates.iter().for_each(|(unit, rate)| step.set(*unit, *rate));
            schedule.push(*above, *step.base());
        }
        Some(schedule)
    }

    pub(super) fn factor(self, name: &str) -> Option<f64> {
        self.set.factors.get(name).copied()
    }
}
