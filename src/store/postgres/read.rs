//! Reads the store's calls for a report, a few at a time.
//!
//! The derived columns only narrow the search. Each call is made anew from its lines, as a report on
//! files would make it.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use tokio_postgres::{Row, types::ToSql};

use super::{
    Fault, Session, Store,
    columns::{months, storable_time},
    family,
    parcel::{Sighting, stored_line},
    schema,
};
use crate::{
    account::{
        Arrival, Condition, Filter, Key, Line, Merged, Missing, Owned, Seen, Selection, calls_among,
    },
    model::{Error, Name, Note, Record, WriterId},
    store::DamagedLine,
};

pub(crate) struct Question<'a> {
    pub(crate) filter: &'a Filter,
    /// Whether calls that have ended are to come in the order of time.
    pub(crate) is_ordered: bool,
    /// May price a sighting, and says whether it has.
    pub(crate) price_late: &'a dyn Fn(&mut Record) -> bool,
    pub(crate) max_damaged_lines: usize,
    pub(crate) max_tag_keys: usize,
}

/// The filter may still keep it out.
pub(crate) enum Found {
    Call(Record, Owned),
    InFlight(Record, Owned),
    Unattributed(Note),
}

/// What a store says of itself, whatever the calls.
pub(crate) struct Remarks {
    pub(crate) missing: Missing,
    pub(crate) damaged_lines: Vec<DamagedLine>,
    pub(crate) tag_keys: BTreeSet<Name>,
}

pub(super) struct OpenCall {
    pub(super) record: Record,
    pub(super) call: Owned,
    /// `None` if it is gone.
    pub(super) writer: Option<WriterId>,
}

impl Store {
    /// It needs only the right to read.
    pub(crate) fn read(
        &self,
        question: &Question<'_>,
        mut visit: impl FnMut(Found),
    ) -> Result<Remarks, Error> {
        let mut read = |session: Session| {
            if schema::version(&session)? == 0 {
                return Err(Fault::new(
                    "nothing has been sent to it yet, so it has no schema `tracing_llm`",
                ));
            }
            session.in_snapshot(|| {
                schema::require_current(&session)?;
                session.ended_calls(question, &mut visit)?;
                session.open_calls(None, |OpenCall { record, call, writer }| match writer {
                    Some(_) => visit(Found::InFlight(record, call)),
                    None => visit(Found::Call(
                        Record { state: call.entry.measure.state, ..record },
                        call,
                    )),
                })?;
                session.remarks(question)
            })
        };
        Session::connect(self).and_then(&mut read).map_err(|fault| self.error(&fault))
    }
}

impl Session {
    fn ended_calls(
        &self,
        question: &Question<'_>,
        visit: &mut impl FnMut(Found),
    ) -> Result<(), Fault> {
        let (sql, values) = self.search(question)?;
        let values: Vec<_> = values.iter().map(|value| &**value).collect();
        let seen = |mut record, twins| {
            let arrival = if (question.price_late)(&mut record) {
                Arrival::PricedLate
            } else {
                Arrival::Read
            };
            Seen { record, arrival, twins }
        };
        // Families of several calls are rare, so this stays small.
        let mut shown = HashSet::new();
        self.stream(&sql, &values, |rows| {
            let family_of = |row: &Row| row.try_get::<_, Option<i64>>(1);
            let wanted: Vec<_> = rows
                .iter()
                .filter_map(|row| family_of(row).ok()?)
                .filter(|it| !shown.contains(it))
                .collect();
            let mut families = HashMap::<_, Vec<_>>::new();
            for member in family::load(self, &wanted)?.into_values() {
                let record = member.sighting.record().cloned().zip(member.twins);
                families
                    .entry(member.family())
                    .or_default()
                    .extend(record.map(|(it, twins)| seen(it, twins)));
            }
            for row in &rows {
                let calls = match family_of(row)? {
                    None => match stored_line(row.try_get(0)?)? {
                        Line::Record(record) => calls_among(vec![seen(record, 0)]),
                        Line::Note(note) => {
                            visit(Found::Unattributed(note));
                            continue;
                        }
                        _ => continue,
                    },
                    family => calls_among(families.remove(&family).unwrap_or_default()),
                };
                shown.extend(family_of(row)?.filter(|_| calls.len() > 1));
                calls
                    .into_iter()
                    .for_each(|Merged { record, call, .. }| visit(Found::Call(record, call)));
            }
            Ok(())
        })
    }

    /// The query for the rows that may pass the filter, and its values.
    fn search(
        &self,
        question: &Question<'_>,
    ) -> Result<(String, Vec<Box<dyn ToSql + Sync>>), Fault> {
        let Filter { since, until, only } = question.filter;
        let mut sql =
            "SELECT line, family FROM tracing_llm.sightings WHERE kind IN ('call', 'unattributed')"
                .to_owned();
        let mut values = Vec::<Box<dyn ToSql + Sync>>::new();
        let mut require = |condition: &str, value| {
            values.push(value);
            sql += &format!(" AND {condition} ${}", values.len());
        };
        since.iter().for_each(|time| require("time >=", Box::new(storable_time(*time))));
        until.iter().for_each(|time| require("time <=", Box::new(storable_time(*time))));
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
        keys.into_iter().for_each(|any_of| require("keys &&", Box::new(any_of)));
        Ok((if question.is_ordered { sql + " ORDER BY time" } else { sql }, values))
    }

    /// The earliest marker with the response id of `probe`.
    pub(crate) fn marker_like(&self, probe: &Record) -> Result<Option<Record>, Fault> {
        const WITH_RESPONSE: &str =
            "SELECT line FROM tracing_llm.sightings WHERE response = $1 ORDER BY time LIMIT 1";

        let response = Key::of_response(probe).map(|key| key.short().cast_signed());
        let Some(row) = self.query(WITH_RESPONSE, &[&response])?.pop() else { return Ok(None) };
        Ok(Sighting::stored(row.try_get(0)?)?.record().filter(|it| it.is_batch()).cloned())
    }

    /// Those of one account, or all. It needs a transaction.
    pub(super) fn open_calls(
        &self,
        account: Option<&Selection>,
        mut visit: impl FnMut(OpenCall),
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
                if let Line::Record(record) = stored_line(row.try_get(0)?)? {
                    visit(OpenCall { call: Owned::interrupted(&record), record, writer });
                }
            }
            Ok(())
        })
    }

    fn remarks(&self, question: &Question<'_>) -> Result<Remarks, Fault> {
        const DAMAGED: &str = "SELECT file, line, cause FROM tracing_llm.losses WHERE kind = 'damaged' ORDER BY time, line LIMIT $1";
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
            missing: self.missing(question.filter.since, question.filter.until)?,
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
