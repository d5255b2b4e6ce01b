//! One row of a bill by its columns' names. JSON is flattened into the same, so one reader serves both.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use crate::reconcile::money::{self, Money, Unit};

/// No error quotes a value, since in a row with shifted cells any value may be a person's name.
#[derive(Clone, Default)]
pub struct Fields(HashMap<String, Option<String>>);

const RESAVED: &str = "If a spreadsheet saved the file again, download it anew";

impl Fields {
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        let value = value.map(str::trim).filter(|value| !matches!(*value, "" | "--"));
        self.0.insert(name.trim().to_lowercase().replace(' ', "_"), value.map(str::to_owned));
    }

    /// Whether it has this column, with or without a value.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_deref()
    }

    pub fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.text(name))
    }

    pub fn money(&self, name: &str, unit: Unit) -> Result<Option<Money>> {
        let parse = |text| {
            Money::parse(text, unit)
                .ok_or_else(|| anyhow!("`{name}` is not a plain number. {RESAVED}"))
        };
        self.text(name).map(parse).transpose()
    }

    pub fn count(&self, name: &str) -> Result<Option<i64>> {
        self.count_in(name, 0)
    }

    /// The count times ten to the power of `zeros`, which is 3 for a column that counts in thousands.
    pub fn count_in(&self, name: &str, zeros: i64) -> Result<Option<i64>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        // Three more decimals are read, to tell a fraction from a whole number.
        let thousandths = money::scaled(text, zeros + 3)
            .filter(|number| number % 1000 == 0 && number.abs() < 10_i128.pow(18));
        // A spreadsheet shows a long number as `1.23E+11`, and saves no more digits than it shows.
        ensure!(!text.contains("E+"), "`{name}` has lost digits to scientific notation. {RESAVED}");
        let count =
            thousandths.ok_or_else(|| anyhow!("`{name}` is not a whole number. {RESAVED}"))?;
        Ok(Some((count / 1000) as i64))
    }

    /// Unix seconds, or ISO 8601 in UTC unless it has an offset.
    pub fn time(&self, name: &str) -> Result<Timestamp> {
        let text = self.text(name).ok_or_else(|| anyhow!("`{name}` is empty"))?;
        let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let time = match money::scaled(text, 0) {
            Some(_) => self.count(name)?.and_then(|seconds| Timestamp::from_second(seconds).ok()),
            None => text.parse().ok().or_else(in_utc),
        };
        // Only 2015 to 2100 is accepted. That catches a spreadsheet's number for a date, which counts
        // days, and so falls in 1970 if it is read as seconds.
        let time = time.filter(|time| (1_420_070_400..4_102_444_800).contains(&time.as_second()));
        time.ok_or_else(|| {
            anyhow!("`{name}` is not a time such as 2026-12-31 or 1798675200. {RESAVED}")
        })
    }

    pub fn require_dollars(&self, name: &str) -> Result<()> {
        let is_other =
            self.text(name).is_some_and(|currency| !currency.eq_ignore_ascii_case("usd"));
        ensure!(!is_other, "`{name}` is not USD, and our costs are in no other currency");
        Ok(())
    }
}
