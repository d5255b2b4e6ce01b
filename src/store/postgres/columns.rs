//! Rows as text, in a form that both `COPY` and a cast to a table's type read. Money never passes
//! through floating point.

use std::fmt::{Display, Write as _};

use jiff::{Timestamp, tz::Offset};

use super::{family::Kinship, parcel::Sighting};
use crate::{
    account::{Amount, Line, Merged, Owned, Spend},
    model::{Code, Count, Name, Record, State, Tags, Usd, WriterId},
};

pub(super) const COPY_SIGHTINGS: &str =
    r"COPY tracing_llm.sightings FROM STDIN (FORMAT csv, ESCAPE E'\\')";

/// How many columns `sightings` has.
const WIDTH: usize = 43;

/// Values are added in the order of the table's columns.
#[derive(Default)]
pub(super) struct Columns {
    text: String,
    count: usize,
}

impl Columns {
    /// A number, a flag or a code, which needs no quotes.
    pub(super) fn plain(&mut self, value: Option<impl Display>) -> &mut Self {
        if self.count > 0 {
            self.text.push(',');
        }
        self.count += 1;
        value.inspect(|value| _ = write!(self.text, "{value}"));
        self
    }

    pub(super) fn value(&mut self, value: impl Display) -> &mut Self {
        self.plain(Some(value))
    }

    pub(super) fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |columns, _| columns.plain(None::<u8>))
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

    /// The row of a line that no other bears on.
    pub(super) fn alone(sighting: &Sighting) -> Self {
        Self::of(sighting, Kinship { family: None, twins: Some(0) }, None)
    }

    /// The row of a line. `call` is the call that it is the best sighting of.
    pub(super) fn of(
        sighting: &Sighting,
        Kinship { family, twins }: Kinship,
        call: Option<&Merged>,
    ) -> Self {
        let kind = match (&sighting.line, call) {
            (Line::Record(record), _) if record.is_opening() => "open",
            (Line::Record(_), Some(_)) => "call",
            (Line::Record(_), None) => "repeat",
            (Line::Note(_), _) => "unattributed",
            _ => "closing",
        };
        let writer =
            WriterId::of(&sighting.id).filter(|_| kind == "open").map(|it| it.0.cast_signed());
        let mut row = Self::default();
        row.text(Some(&sighting.id)).value(sighting.hash).text(Some(&sighting.text)).value(kind);
        row.plain(twins.and(sighting.response())).value(sighting.is_request());
        row.plain(family).plain(twins).plain(writer);
        match (&sighting.line, call) {
            (_, Some(Merged { record, call, .. })) => row.call(record, call),
            (Line::Record(record), _) if record.is_opening() => {
                row.call(record, &Owned::interrupted(record))
            }
            (Line::Record(record), _) => row.time(record.time),
            (Line::Note(note), _) => {
                let names = [
                    Some(note.usage_id()),
                    note.conversation_id.as_ref(),
                    note.service.as_ref(),
                    note.agent.as_ref(),
                ];
                row.origin(note.time, &note.keys(), names, &note.tags)
            }
            _ => row.time(Timestamp::now()),
        };
        row.nulls(WIDTH - row.count);
        row
    }

    fn origin(
        &mut self,
        time: Timestamp,
        keys: &[u64],
        names: [Option<&Name>; 4],
        tags: &Tags,
    ) -> &mut Self {
        let [usage_id, conversation, service, agent] = names.map(|name| name.map(Name::as_str));
        let tags =
            tags.iter().map(|(key, value)| (storable(key).into_owned(), storable(value).into()));
        let tags = serde_json::Value::Object(tags.collect()).to_string();
        let keys = keys.iter().map(|key| key.cast_signed()).chain([month(time)]);
        self.time(time).list(Some(keys)).text(usage_id).text(conversation);
        self.text(Some(&tags)).text(service).text(agent)
    }

    fn call(&mut self, record: &Record, call: &Owned) -> &mut Self {
        let entry = &call.entry;
        let cost = call.entry.cost();
        let spend = Spend::of(&call.entry, &call.owner);
        let names = [
            Some(&record.usage_id),
            record.conversation_id.as_ref(),
            record.service.as_ref(),
            record.agent.as_ref(),
        ];
        let state = entry.measure.state;
        self.origin(record.time, &call.keys(), names, &record.tags).value(state);
        self.text(record.provider.as_deref())
            .text(record.model().map(Name::as_str))
            .text(record.trace_id.as_deref());
        Count::ALL.iter().for_each(|count| _ = self.plain(entry.counts()[*count]));
        self.cost(cost.least).cost(cost.upper_bound()).list(Some(cost.gaps.iter()));
        match cost.parts {
            Some(parts) => parts.iter().for_each(|(_, part)| _ = self.cost(Some(part))),
            None => _ = self.nulls(5),
        }
        self.cost(cost.uncached).value(!entry.is_uncovered()).value(entry.duplicates());
        self.value(spend.unbounded > 0)
            .value(spend.unmeasured > 0)
            .value(spend.least.tokens)
            .amount(spend.charged);
        if state == State::Interrupted { self.amount(Amount::held_by(call)) } else { self }
    }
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
