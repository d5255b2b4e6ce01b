//! The running totals by usage id and by account, which change in the transaction that changes the calls.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    Fault, Session, accounts,
    columns::{storable_time, time_of},
};
use crate::{
    account::{Breakdown, Digest, Dimension, Filter, Missing, Spend, Sums, Tally},
    model::{Name, WriterId},
};

const KNOWN: &str = "SELECT usage_id, sums FROM tracing_llm.usage_totals WHERE usage_id = ANY($1)";
const UPDATE: &str =
    "INSERT INTO tracing_llm.usage_totals SELECT * FROM unnest($1::bytea[], $2::text[])
    ON CONFLICT (usage_id) DO UPDATE SET sums = excluded.sums";

/// What some calls, added or taken out, do to the totals.
pub(super) struct Difference {
    by_usage_id: Tally,
    terms: Vec<Term>,
}

/// What one call adds to every account that its keys and its time put it in.
pub(super) struct Term {
    pub(super) keys: Vec<i64>,
    pub(super) time: Timestamp,
    pub(super) spend: Spend,
}

impl Default for Difference {
    fn default() -> Self {
        let breakdown = Breakdown::new(&[Dimension::UsageId], Filter::default());
        Self { by_usage_id: Tally::new(breakdown), terms: Vec::new() }
    }
}

impl Difference {
    /// Adds a call or a note if `sign` is 1, and takes it out if that is -1.
    pub(super) fn count(&mut self, sign: i8, digest: &Digest) {
        if digest.time().is_none() {
            return;
        }
        self.by_usage_id.count(sign, digest);
        let keys = digest.keys().into_iter().map(u64::cast_signed).collect();
        let mut spend = Spend::default();
        spend.add(sign, Spend::of(digest));
        self.terms.push(Term { keys, time: time_of(digest), spend });
    }

    pub(super) fn apply(self, session: &Session) -> Result<(), Fault> {
        if self.terms.is_empty() {
            return Ok(());
        }
        let changes = self.by_usage_id.breakdown.usage_ids();
        let mut changes: HashMap<_, _> =
            changes.filter_map(|(name, sums)| Some((name?.as_bytes(), sums.clone()))).collect();
        for row in session.query(KNOWN, &[&Vec::from_iter(changes.keys().copied())])? {
            let known = sums_in(row.try_get(1)?)?;
            if let Some(sums) = changes.get_mut(row.try_get::<_, &[u8]>(0)?) {
                sums.add(1, &known);
            }
        }
        let as_json = |(name, sums)| (name, serde_json::to_string(&sums).unwrap_or_default());
        let (names, sums): (Vec<_>, Vec<_>) = changes.into_iter().map(as_json).unzip();
        session.execute(UPDATE, &[&names, &sums])?;
        accounts::apply(session, &self.terms)
    }
}

impl Session {
    /// All calls by usage id, with those in flight in other processes than `own`.
    pub(crate) fn tally(&self, own: WriterId) -> Result<Tally, Fault> {
        let mut tally = Tally::new(Breakdown::by_usage_id());
        self.in_snapshot(|| {
            self.stream("SELECT usage_id, sums FROM tracing_llm.usage_totals", &[], |rows| {
                for row in rows {
                    let name = Name::from(&*String::from_utf8_lossy(row.try_get(0)?));
                    tally.breakdown.add_group(Some(&name), &sums_in(row.try_get(1)?)?);
                }
                Ok(())
            })?;
            self.open_calls(None, |_, call, writer| match writer {
                None => tally.count(1, &call),
                Some(writer) if writer != own => tally.add_in_flight(&call),
                Some(_) => {}
            })?;
            tally.missing = self.missing(None, None)?;
            tally.missing.accepted_losses = self.accepted(None, None)?;
            Ok(tally)
        })
    }

    /// What may be missing from the calls between two times.
    pub(super) fn missing(
        &self,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    ) -> Result<Missing, Fault> {
        const MISSING: &str = "SELECT coalesce(sum(count) FILTER (WHERE kind <> 'damaged'), 0)::bigint,
                coalesce(sum(count) FILTER (WHERE kind = 'damaged'), 0)::bigint
            FROM tracing_llm.missing WHERE until >= coalesce($1::timestamptz, '-infinity') AND since < coalesce($2::timestamptz, 'infinity')";

        let row = self.one_row(MISSING, &[&since.map(storable_time), &until.map(storable_time)])?;
        let count = |column: usize| row.try_get(column).map(i64::unsigned_abs);
        Ok(Missing { lost_records: count(0)?, damaged_lines: count(1)?, accepted_losses: 0 })
    }

    /// How many losses between two times an operator has accepted.
    pub(super) fn accepted(
        &self,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    ) -> Result<u64, Fault> {
        const ACCEPTED: &str = "SELECT coalesce(sum(count), 0)::bigint FROM tracing_llm.accepted
            WHERE until >= coalesce($1, '-infinity') AND since < coalesce($2, 'infinity')";

        let row =
            self.one_row(ACCEPTED, &[&since.map(storable_time), &until.map(storable_time)])?;
        Ok(row.try_get::<_, i64>(0)?.unsigned_abs())
    }
}

fn sums_in(json: &str) -> Result<Sums, Fault> {
    serde_json::from_str(json)
        .map_err(|_| Fault::new("its totals are damaged; run `tracing-llm store rebuild`"))
}
