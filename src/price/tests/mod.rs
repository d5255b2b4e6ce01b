#[cfg(feature = "catalog")]
mod catalog;
#[cfg(feature = "catalog")]
mod corpus;
mod files;
mod plans;

use super::*;
use crate::model::{Code, Detail, Source, Usage};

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

fn load(toml: impl AsRef<[u8]>) -> Result<Prices, PricesError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    Prices::from_file(&file)
}

fn dollars(prices: &Prices, record: &Record) -> Result<f64, Unpriced> {
    prices.price(record, None).map(|(cost, _)| cost.to_dollars())
}
