//! Reads the store's calls for a report, a few at a time.
//!
//! The derived columns only narrow the search. Each call is made anew from its lines, as a report on
//! files would make it.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use tokio_postgres::Row;

use super::{
    Fault, Parcel, Purpose, Session, Store,
    columns::{months, storable_time},
    family,
    parcel::stored_line,
    schema,
    value::Value,
};
use crate::{
    account::{Arrival, Condition, Digest, Filter, Key, Line, Selection, Tally, calls_among},
    model::{Error, Name, Record, WriterId},
    store::DamagedLine,
};

pub(crate) struct Question<'a> {
    pub(crate) filter: &'a Filter,
    /// Whether calls that have ended are to come in the order of time.
    pub(crate) is_ordered: bool,
    /// May price a sighting, and says how it then counts.
    pub(crate) prepare: &'a dyn Fn(&mut Record) -> Arrival,
    pub(crate) max_damaged_lines: usize,
    pub(crate) max_tag_keys: usize,
}

/// What a store says of itself, whatever the calls.
pub(crate) struct Remarks {
    pub(crate) damaged_lines: Vec<DamagedLine>,
    pub(crate) tag_keys: BTreeSet<Name>,
}

impl Store {
    /// Counts its calls in `tally`. For each that passes the tally's filter, `visit` gets its best sighting, the
    /// call, and whether it is still in flight.
    /// It needs only the right to read.
    pub(crate) fn read(
        &self,
        question: &Question<'_>,
        tally: &mut Tally,
        mut visit: impl FnMut(Record, &Digest, bool),
    ) -> Result<Remarks, Error> {
        let mut read = |session: Session| {
            // Any version will do, since a reader may lack the right to migrate it.
            let version = schema::version(&session)?;
            if version == 0 {
                return Err(Fault::new(
                    "nothing has been sent to it yet, so it has no schema `tracing_llm`",
                ));
            }
            session.in_snapshot(|| {
                let mut take = |tally: &mut Tally, line: Line, digest: Digest, is_in_flight| {
                    if is_in_flight {
                        tally.add_in_flight(&digest);
                    } else {
                        tally.count(1, &digest);
                    }
                    if let Line::Record(record) = line
                        && tally.breakdown.includes(&digest)
                    {
                        visit(record, &digest, is_in_flight);
                    }
                };
                session.ended_calls(question, &mut |line, call| take(tally, line, call, false))?;
                session.open_calls(None, |line, call, writer| {
                    take(tally, line, call, writer.is_some())
                })?;
                let Filter { since, until, .. } = *question.filter;
                tally.missing = session.missing(since, until)?;
                if version > 1 {
                    tally.missing.accepted_losses = session.accepted(since, until)?;
                }
                session.remarks(question)
            })
        };
        Session::open(self, Purpose::Reading)
            .and_then(&mut read)
            .map_err(|fault| self.error(&fault))
    }
}

impl Session {
    /// Gives `take` each call with its best sighting, and each note.
    fn ended_calls(
        &self,
        question: &Question<'_>,
        take: &mut impl FnMut(Line, Digest),
    ) -> Result<(), Fault> {
        let (sql, values) = self.search(question)?;
        let values: Vec<_> = values.iter().map(|value| &**value).collect();
        // A family of several calls has a row for each, and must be taken once. Few do, so this stays small.
        let mut shown = HashSet::new();
        self.stream(&sql, &values, |rows| {
            let family_of = |row: &Row| row.try_get::<_, Option<i64>>(1);
            let families = rows.iter().filter_map(|row| family_of(row).ok()?);
            let wanted: Vec<_> = families.filter(|family| !shown.contains(family)).collect();
            let mut families = HashMap::<_, Vec<_>>::new();
            for member in family::load(self, wanted)?.into_values() {
                if let Some((record, twins)) = member.record().zip(member.twins) {
                    families.entry(member.family()).or_default().push((record.clone(), twins));
                }
            }
            for row in &rows {
                if let Some(family) = family_of(row)? {
                    let members = families.remove(&Some(family)).unwrap_or_default();
                    if take_calls(members, question, take) > 1 {
                        shown.insert(family);
                    }
                    continue;
                }
                match stored_line(row.try_get(0)?)? {
                    Line::Record(record) => _ = take_calls(vec![(record, 0)], question, take),
                    line => {
                        if let Some(note) = Digest::of(&line) {
                            take(line, note);
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// The query for the rows that may pass the filter, and its values.
    fn search(&self, question: &Question<'_>) -> Result<(String, Vec<Box<dyn Value>>), Fault> {
        let Filter { since, until, only } = question.filter;
        let mut sql =
            "SELECT line, family FROM tracing_llm.sightings WHERE kind IN ('call', 'unattributed')"
                .to_owned();
        let mut values = Vec::<Box<dyn Value>>::new();
        let mut require = |condition: &str, value| {
            values.push(value);
            sql += &format!(" AND {condition} ${}", values.len());
        };
        if let Some(since) = since {
            require("time >=", Box::new(storable_time(*since)));
        }
        if let Some(until) = until {
            require("time <=", Box::new(storable_time(*until)));
        }
        // A dimension narrows the search only if each of its wanted values has a key.
        let keys = only.iter().filter_map(|(dimension, wanted)| {
            wanted
                .iter()
                .map(|value| Some(Condition::new(dimension, value)?.hash.cast_signed()))
                .collect()
        });
        let mut keys: Vec<Vec<_>> = keys.collect();
        if !keys.is_empty()
            && let Some(since) = *since
        {
            const AFTER_LAST: &str =
                "SELECT max(time) + interval '1 second' FROM tracing_llm.sightings";
            let after_last =
                self.one_row(AFTER_LAST, &[])?.try_get::<_, Option<Timestamp>>(0).ok().flatten();
            keys.extend(until.or(after_last).and_then(|until| months(since, until)));
        }
        for any_of in keys {
            require("keys &&", Box::new(any_of));
        }
        if question.is_ordered {
            sql += " ORDER BY time";
        }
        Ok((sql, values))
    }

    /// The earliest marker with the response id of `probe`.
    pub(crate) fn marker_like(&self, probe: &Record) -> Result<Option<Record>, Fault> {
        const WITH_RESPONSE: &str =
            "SELECT line FROM tracing_llm.sightings WHERE response = $1 ORDER BY time LIMIT 1";

        let response = Key::of_response(probe).map(|key| key.short().cast_signed());
        let Some(row) = self.query(WITH_RESPONSE, &[&response])?.pop() else { return Ok(None) };
        Ok(Parcel::from_store(row.try_get(0)?)?.record().filter(|it| it.is_batch()).cloned())
    }

    /// Those of one account, or all, each with its writer if that is alive. It needs a transaction.
    pub(super) fn open_calls(
        &self,
        account: Option<&Selection>,
        mut visit: impl FnMut(Line, Digest, Option<WriterId>),
    ) -> Result<(), Fault> {
        const OPEN: &str = "SELECT line, w.id FROM tracing_llm.open_calls c LEFT JOIN tracing_llm.live_writers w ON w.id = c.writer
            WHERE keys @> $1 AND time >= coalesce($2::timestamptz, '-infinity') AND time < coalesce($3::timestamptz, 'infinity')";

        let keys: Vec<_> =
            account.iter().flat_map(|it| &it.keys).map(|key| key.cast_signed()).collect();
        let (since, until) = account.and_then(|account| account.period).unzip();
        self.stream(OPEN, &[&keys, &since, &until], |rows| {
            for row in rows {
                let writer =
                    row.try_get::<_, Option<i64>>(1)?.map(|id| WriterId(id.cast_unsigned()));
                let line = stored_line(row.try_get(0)?)?;
                if let Some(call) = Digest::of(&line) {
                    visit(line, call, writer);
                }
            }
            Ok(())
        })
    }

    fn remarks(&self, question: &Question<'_>) -> Result<Remarks, Fault> {
        const DAMAGED: &str = "SELECT file, line, cause FROM (
            SELECT DISTINCT ON (hash) * FROM tracing_llm.losses WHERE kind = 'damaged' ORDER BY hash, time) each_once
            ORDER BY time, line LIMIT $1";
        const TAG_KEYS: &str = "SELECT key FROM tracing_llm.tag_keys ORDER BY key LIMIT $1";

        let damaged = |row: &Row| {
            let path = row.try_get::<_, Option<&str>>(0)?.unwrap_or_default().into();
            Ok(DamagedLine {
                path,
                line: row.try_get::<_, i64>(1)?.unsigned_abs(),
                cause: row.try_get(2)?,
            })
        };
        let key = |row: &Row| Ok(row.try_get::<_, &str>(0)?.into());
        let first = |sql, count: usize| self.query(sql, &[&(count as i64)]);
        Ok(Remarks {
            damaged_lines: first(DAMAGED, question.max_damaged_lines)?
                .iter()
                .map(damaged)
                .collect::<Result<_, Fault>>()?,
            tag_keys: first(TAG_KEYS, question.max_tag_keys)?
                .iter()
                .map(key)
                .collect::<Result<_, Fault>>()?,
        })
    }
}

/// Gives `take` the calls that some records make, each of which stands for so many twins. Returns
/// their number.
fn take_calls(
    mut records: Vec<(Record, u32)>,
    question: &Question<'_>,
    take: &mut impl FnMut(Line, Digest),
) -> usize {
    let mut sightings = Vec::new();
    for (record, twins) in &mut records {
        let arrival = (question.prepare)(record);
        sightings.push((Digest::of_record(record).seen_again(*twins), arrival));
    }
    let calls = calls_among(sightings);
    let count = calls.len();
    for (place, call) in calls {
        take(Line::Record(std::mem::take(&mut records[place].0)), call);
    }
    count
}
