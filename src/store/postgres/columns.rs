//! Rows as text, in a form that both `COPY` and a cast to a table's type read. Money never passes
//! through floating point.

use std::fmt::{Display, Write as _};

use jiff::{Timestamp, tz::Offset};

use super::{Parcel, parcel::Kinship};
use crate::{
    account::{Amount, Digest, Entry, Line, Spend},
    model::{Code, Count, Usd, WriterId},
};

pub(super) const COPY_SIGHTINGS: &str =
    r"COPY tracing_llm.sightings FROM STDIN (FORMAT csv, ESCAPE E'\\')";

/// How many columns `sightings` has.
const WIDTH: usize = 44;

/// Values are added in the order of the table's columns.
#[derive(Default)]
pub(super) struct RowText {
    text: String,
    count: usize,
}

impl RowText {
    /// A number, a flag or a code, which needs no quotes.
    pub(super) fn plain(&mut self, value: Option<impl Display>) -> &mut Self {
        if self.count > 0 {
            self.text.push(',');
        }
        self.count += 1;
        if let Some(value) = value {
            let _ = write!(self.text, "{value}");
        }
        self
    }

    pub(super) fn value(&mut self, value: impl Display) -> &mut Self {
        self.plain(Some(value))
    }

    pub(super) fn nulls(&mut self, count: usize) -> &mut Self {
        for _ in 0..count {
            self.plain(None::<u8>);
        }
        self
    }

    pub(super) fn text(&mut self, text: Option<&str>) -> &mut Self {
        let Some(text) = text.map(storable) else { return self.nulls(1) };
        self.value('"').text.reserve(text.len() * 2);
        for character in text.chars() {
            if matches!(character, '"' | '\\') {
                self.text.push('\\');
            }
            self.text.push(character);
        }
        self.text.push('"');
        self
    }

    pub(super) fn list(
        &mut self,
        items: Option<impl IntoIterator<Item = impl ToString>>,
    ) -> &mut Self {
        let items = items.map(|items| Vec::from_iter(items.into_iter().map(|it| it.to_string())));
        self.plain(items.map(|items| format!("\"{{{}}}\"", items.join(","))))
    }

    pub(super) fn time(&mut self, time: Timestamp) -> &mut Self {
        self.value(storable_time(time))
    }

    pub(super) fn dollars(&mut self, pico: i128) -> &mut Self {
        const PICO: u128 = 1_000_000_000_000;
        let sign = if pico < 0 { "-" } else { "" };
        let pico = pico.unsigned_abs();
        self.value(format_args!("{sign}{}.{:012}", pico / PICO, pico % PICO))
    }

    fn cost(&mut self, cost: Option<Usd>) -> &mut Self {
        match cost {
            Some(cost) => self.dollars(cost.pico().cast_signed()),
            None => self.nulls(1),
        }
    }

    pub(super) fn amount(&mut self, Amount { pico, tokens }: Amount) -> &mut Self {
        self.dollars(pico).value(tokens)
    }

    /// For a cast to the table's type.
    pub(super) fn record(&self) -> String {
        format!("({})", self.text)
    }

    /// Adds it to the input of a `COPY`.
    pub(super) fn copy_to(&self, rows: &mut String) {
        rows.extend([&self.text, "\n"]);
    }
}

/// The row of a line that no other bears on.
pub(super) fn row_alone(parcel: &Parcel) -> RowText {
    row_of(parcel, Kinship { family: None, twins: Some(0) }, None)
}

/// The row of a line. `call` is the call that it is the best sighting of.
pub(super) fn row_of(parcel: &Parcel, kinship: Kinship, call: Option<&Digest>) -> RowText {
    let kind = match &parcel.line {
        Line::Record(record) if record.is_opening() => "open",
        Line::Record(_) if call.is_some() => "call",
        Line::Record(_) => "repeat",
        Line::Note(_) => "unattributed",
        _ => "closing",
    };
    let writer = if parcel.is_opening() { WriterId::of(&parcel.id) } else { None };
    let mut row = RowText::default();
    row.text(Some(&parcel.id)).value(parcel.hash).text(Some(&parcel.text)).value(kind);
    // A twin is stored without its response, so that later sightings of that do not load it.
    let response = if kinship.twins.is_some() { parcel.response() } else { None };
    row.plain(response).value(parcel.is_request());
    row.plain(kinship.family).plain(kinship.twins).plain(writer.map(|it| it.0.cast_signed()));
    match (&parcel.line, call) {
        (Line::Record(record), Some(call)) => add_call(&mut row, call, record.trace_id.as_deref()),
        (Line::Record(record), None) if record.is_opening() => {
            add_call(&mut row, &Digest::of_record(record), record.trace_id.as_deref());
        }
        (Line::Record(record), None) => _ = row.time(record.time),
        (line, _) => match Digest::of(line) {
            Some(note) if note.time().is_some() => add_origin(&mut row, &note),
            _ => _ = row.time(Timestamp::now()),
        },
    }
    row.nulls(WIDTH - row.count);
    row
}

fn add_origin(row: &mut RowText, digest: &Digest) {
    let time = time_of(digest);
    let owner = &digest.owner;
    let mut tags = serde_json::Map::new();
    for (key, value) in owner.tags.iter() {
        tags.insert(storable(key).into_owned(), storable(value).into());
    }
    let keys = digest.keys().into_iter().map(u64::cast_signed).chain([month(time)]);
    row.time(time).list(Some(keys));
    row.text(digest.usage_id.as_deref()).text(digest.conversation_id.as_deref());
    row.text(Some(&serde_json::Value::Object(tags).to_string()));
    row.text(owner.service.as_deref()).text(owner.agent.as_deref());
}

fn add_call(row: &mut RowText, call: &Digest, trace_id: Option<&str>) {
    add_origin(row, call);
    let Some(entry) = call.entry() else { return };
    row.value(entry.measure.state);
    row.text(call.provider.as_deref()).text(call.model.as_deref()).text(trace_id);
    for count in Count::ALL {
        row.plain(entry.counts()[*count]);
    }
    add_cost(row, entry);
    row.value(!entry.is_uncovered()).value(entry.duplicates());
    let spend = Spend::of(call);
    row.value(spend.unbounded > 0).value(spend.unmeasured > 0);
    row.value(spend.least.tokens).amount(spend.charged);
    if call.is_opening() {
        row.amount(Amount::held_by(call));
    } else {
        row.nulls(2);
    }
    row.value(spend.most.tokens);
}

fn add_cost(row: &mut RowText, entry: &Entry) {
    let cost = entry.cost();
    row.cost(cost.least).cost(cost.upper_bound()).list(Some(cost.gaps.iter()));
    match cost.parts {
        Some(parts) => {
            for (_, part) in parts.iter() {
                row.cost(Some(part));
            }
        }
        None => _ = row.nulls(5),
    }
    row.cost(cost.uncached);
}

pub(super) fn time_of(digest: &Digest) -> Timestamp {
    storable_time(Timestamp::from_microsecond(digest.time().unwrap_or(0)).unwrap_or_default())
}

/// PostgreSQL's text cannot hold a NUL. The line itself keeps it, escaped.
pub(super) fn storable(text: &str) -> std::borrow::Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// To the microsecond, as calls are dated, and no earlier than the year 1.
pub(super) fn storable_time(time: Timestamp) -> Timestamp {
    const YEAR_1: i64 = -62_135_596_800_000_000;
    Timestamp::from_microsecond(time.as_microsecond().max(YEAR_1)).unwrap_or(time)
}

/// As `202612`, in UTC. With a tenant's key, it finds that tenant's month among any number of calls.
fn month(time: Timestamp) -> i64 {
    let date = Offset::UTC.to_datetime(storable_time(time));
    i64::from(date.year()) * 100 + i64::from(date.month())
}

/// The keys of the months from one time to another. `None` if they are too many to be of use.
pub(super) fn months(since: Timestamp, until: Timestamp) -> Option<Vec<i64>> {
    let last = until.checked_sub(jiff::SignedDuration::from_micros(1)).unwrap_or(until);
    let months = month(since)..=month(last);
    (months.end() - months.start() < 1000)
        .then(|| months.filter(|it| (1..=12).contains(&(it % 100))).collect())
}
