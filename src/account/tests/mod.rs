//! The fold and the nesting rules, on plain values.

mod budgets;
mod identity;
mod nesting;

use jiff::Timestamp;

use super::*;
use crate::model::{Cost, CostSource, Name, Record, Source, State, Usage, Usd};

const BY: [Dimension; 3] = [Dimension::UsageId, Dimension::Model, Dimension::Conversation];

fn long_id(number: usize) -> Option<Name> {
    Some(format!("resp_{number:024}").into())
}

/// A sighting that is measured at a cent a token if it has counts, and else unreported.
fn sighting(id: &str, source: Source, counts: Option<(u64, u64)>) -> Record {
    let mut record = Record::new(id.into(), Timestamp::UNIX_EPOCH, source);
    record.operation = Some("chat".into());
    if let Some((input, output)) = counts {
        record.set_usage(State::Measured, Usage::new(input, output));
        record.set_cost(Cost::exact(Usd::from_cents(input + output), CostSource::Plan));
    }
    record
}

fn fold<'a>(records: impl IntoIterator<Item = &'a Record>, arrival: Arrival) -> Summary {
    let mut books = Books::new(Breakdown::new(&BY, Filter::default()));
    records.into_iter().for_each(|record| books.enter(&Line::Record(record.clone()), arrival));
    books.tally.summary()
}
