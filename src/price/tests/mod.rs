#[cfg(feature = "catalog")]
mod catalog;
mod files;
mod plans;
#[cfg(feature = "catalog")]
mod properties;

use super::*;
use crate::model::{CostGaps, Detail, Source, Usage};

/// A measured call of a million tokens each way, so that its cost is the sum of two rates.
fn call(provider: &str, model: &str) -> Record {
    let time = "2026-12-01T00:00:00Z".parse().unwrap();
    let mut record = Record::new("id".into(), time, Source::Request);
    record.provider = Name::non_empty(provider);
    record.response_model = Name::non_empty(model);
    record.set_usage(State::Measured, Usage::new(1_000_000, 1_000_000));
    record
}

fn at(host: &str, port: u16, record: Record) -> Record {
    Record { server_address: Some(host.into()), server_port: Some(port), ..record }
}

fn using(usage: Usage, details: &[(Detail, u64)], mut record: Record) -> Record {
    record.set_usage(State::Measured, usage);
    details.iter().for_each(|(detail, count)| record.details.set(*detail, *count));
    record
}

fn transcript(seconds: u64, record: Record) -> Record {
    let record = using(Usage::default(), &[(Detail::InputAudioSeconds, seconds)], record);
    Record { state: State::Unreported, operation: Some("generate_content".into()), ..record }
}

fn load(toml: impl AsRef<[u8]>) -> Result<Prices, PricesError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    Prices::from_file(&file)
}

/// An exact cost, or the least, the most and the gaps of one that is not.
type Dollars = Result<f64, (Option<f64>, Option<f64>, CostGaps)>;

fn dollars(prices: &Prices, record: &Record) -> Dollars {
    let cost = prices.quote(record).cost;
    let (least, most) = (cost.least.map(Usd::to_dollars), cost.most.map(Usd::to_dollars));
    least.filter(|_| cost.gaps.is_empty()).ok_or((least, most, cost.gaps))
}

fn between(least: f64, most: f64, gap: CostGap) -> Dollars {
    Err((Some(least), Some(most), gap.into()))
}

fn at_least(least: f64, gap: CostGap) -> Dollars {
    Err((Some(least), None, gap.into()))
}

fn unknown(gap: CostGap) -> Dollars {
    Err((None, None, gap.into()))
}

fn stored(prices: &Prices, record: &Record) -> Option<(Usd, CostSource)> {
    let cost = prices.quote(record).cost;
    cost.least.zip(cost.source)
}
