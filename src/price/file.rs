//! Reads a plan file, keeping the line of every key for its errors.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Plan, Prices, PricesError, Unit};
use crate::model::Code;

const MAX_MIB: u64 = 1;

/// A cause, and the byte offset that it points at.
type Located = (usize, String);

pub(super) fn load(path: &Path) -> Result<Prices, PricesError> {
    let text = read(path, MAX_MIB).map_err(|error| PricesError::unreadable(path, error))?;
    parse(&text, path.parent().unwrap_or(path)).map_err(|(offset, cause)| {
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        PricesError::in_file(path, Some(line), cause)
    })
}

/// The text of a file, without the byte order mark that some editors write.
pub(crate) fn read(path: &Path, max_mib: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    let max_bytes = max_mib << 20;
    // One byte more shows that the file goes on.
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!("the file is larger than {max_mib} MiB")));
    }
    let text = str::from_utf8(&bytes).map_err(|_| io::Error::other("the file is not UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn parse(text: &str, folder: &Path) -> Result<Prices, Located> {
    let document = DeTable::parse(text)
        .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
    let mut prices = Prices::default();
    let mut plans = Vec::new();
    for entry in entries(document.get_ref()) {
        match (entry.key.as_str(), entry.value) {
            ("catalog", _) => {
                prices = prices
                    .with_pinned_catalog(&folder.join(entry.text()?))
                    .map_err(|error| (entry.offset, error.to_string()))?;
            }
            ("plan", DeValue::Array(tables)) => plans.extend(tables.iter()),
            ("plan", _) => return Err(entry.must_be("written `[[plan]]`")),
            _ => return Err(entry.unknown("`catalog` or `[[plan]]`")),
        }
    }
    for table in plans {
        add_plan(&mut prices, table)?;
    }
    Ok(prices)
}

fn add_plan(prices: &mut Prices, table: &Spanned<DeValue<'_>>) -> Result<(), Located> {
    let start = table.span().start;
    let table = table.get_ref().as_table().ok_or((start, "a plan must be a table".to_owned()))?;
    let entries = entries(table);
    let mut plan = Plan::BLANK;
    for (index, entry) in entries.iter().enumerate() {
        if entries.iter().take(index).any(|earlier| earlier.key == entry.key) {
            return Err(entry.must_be("given only once"));
        }
        set(&mut plan, entry)?;
    }
    let lists = prices.lists();
    prices.plans.add(plan, &lists).map_err(|fault| {
        let entry = entries.iter().find(|entry| entry.key == fault.key);
        (entry.map_or(start, |entry| entry.offset), fault.cause)
    })
}

fn set(plan: &mut Plan, entry: &KeyValue<'_>) -> Result<(), Located> {
    match entry.key.as_str() {
        "provider" | "custom_provider" if plan.provider.is_some() => {
            return Err(entry.must_be("the plan's only provider"));
        }
        key @ ("provider" | "custom_provider") => {
            plan.provider = Some(entry.text()?);
            plan.provider_is_custom = key == "custom_provider";
        }
        "host" => plan.host = Some(entry.text()?),
        "model" => plan.model = Some(entry.text()?),
        "service_tier" => plan.service_tier = Some(entry.text()?),
        "speed" => plan.speed = Some(entry.text()?),
        "include_usage" => plan.include_usage = Some(entry.flag()?),
        "free" => plan.free = entry.flag()?,
        "discount" => plan.discount_percent = Some(entry.percent()?),
        "allowance_spent" => plan.allowance_spent = Some(entry.flag()?),
        "above_input_tokens" => plan.above_input_tokens = Some(entry.tokens()?),
        "catalog" => return Err(entry.must_be("above the first `[[plan]]`")),
        key => {
            let unit = Unit::from_code(key).ok_or_else(|| {
                entry.unknown(
                    "provider, custom_provider, host, model, service_tier, speed, above_input_tokens, \
                     include_usage, free, discount, allowance_spent, or a rate such as input, output, \
                     cache_read, cache_write, input_audio or per_web_search",
                )
            })?;
            plan.rates = Some(plan.rates.unwrap_or_default().with(unit, entry.dollars()?));
        }
    }
    Ok(())
}

/// One `key = value`, with the key in lower case.
struct KeyValue<'a> {
    key: String,
    offset: usize,
    value: &'a DeValue<'a>,
}

/// A table's entries in the file's order, so that the first fault is the one reported.
fn entries<'a>(table: &'a DeTable<'a>) -> Vec<KeyValue<'a>> {
    let mut entries: Vec<_> = table
        .iter()
        .map(|(key, value)| KeyValue {
            key: key.get_ref().to_ascii_lowercase(),
            offset: key.span().start,
            value: value.get_ref(),
        })
        .collect();
    entries.sort_by_key(|entry| entry.offset);
    entries
}

impl KeyValue<'_> {
    fn text(&self) -> Result<String, Located> {
        let text = self.value.as_str().map(str::trim).filter(|text| !text.is_empty());
        text.map(str::to_owned).ok_or_else(|| self.must_be("some text in quotes"))
    }

    fn flag(&self) -> Result<bool, Located> {
        self.value.as_bool().ok_or_else(|| self.must_be("true or false, without quotes"))
    }

    fn dollars(&self) -> Result<f64, Located> {
        self.number()
            .ok_or_else(|| self.must_be("a number of dollars, such as 2.5, without quotes"))
    }

    fn tokens(&self) -> Result<u64, Located> {
        let whole = self.number().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        whole
            .map(|tokens| tokens as u64)
            .ok_or_else(|| self.must_be("a whole number, such as 272000, without quotes"))
    }

    fn percent(&self) -> Result<f64, Located> {
        match self.number() {
            Some(number) if number > 0.0 && number <= 1.0 => Err(self.must_be(&format!(
                "written with a percent sign: {number} could mean \"{}%\" or \"{number}%\"",
                (number * 1e6).round() / 1e4,
            ))),
            Some(percent) => Ok(percent),
            None => (self.value.as_str())
                .and_then(|text| text.trim().strip_suffix('%')?.trim_end().parse().ok())
                .ok_or_else(|| self.must_be("a percentage, such as \"20%\"")),
        }
    }

    fn number(&self) -> Option<f64> {
        match self.value {
            DeValue::Integer(whole) if whole.radix() == 10 => whole.as_str().parse().ok(),
            DeValue::Float(float) => float.as_str().parse().ok(),
            _ => None,
        }
    }

    fn must_be(&self, what: &str) -> Located {
        (self.offset, format!("`{}` must be {what}", self.key))
    }

    fn unknown(&self, expected: &str) -> Located {
        (self.offset, format!("unknown key {:?}: expected {expected}", self.key))
    }
}
