//! Adds lines to the store, each once.

use std::{borrow::Cow, collections::HashSet};

use jiff::Timestamp;

use super::{
    Fault, Parcel, Receipt, Session,
    columns::{COPY_SIGHTINGS, RowText, row_alone, row_of, storable},
    family::{self, Members},
    parcel::{Damage, Kinship},
    totals::Difference,
    twins,
};
use crate::{
    account::{Amount, Digest, Increase, Key, Line, Spend},
    model::{Name, NoteKind, Source},
};

/// How many lines go in one transaction. Other writers wait for it.
pub(crate) const BATCH_LINES: usize = 2000;

const OPEN: &str = "INSERT INTO tracing_llm.open_calls
    SELECT * FROM unnest($1::text[]::tracing_llm.open_calls[]) ON CONFLICT DO NOTHING";
const ANNOUNCE: &str =
    "SELECT tracing_llm.announce($1::tracing_llm.open_calls[], $2, $3::numeric[], $4)";
const CLOSE: &str = "DELETE FROM tracing_llm.open_calls WHERE id = ANY($1)";
const LOSE: &str = "INSERT INTO tracing_llm.losses
    SELECT * FROM unnest($1::text[]::tracing_llm.losses[]) ON CONFLICT DO NOTHING";
const REMOVE: &str = "DELETE FROM tracing_llm.sightings
    WHERE (id, hash) IN (SELECT * FROM unnest($1::text[], $2::bigint[])) AND id = ANY($1)";
const RENAME: &str =
    "UPDATE tracing_llm.sightings SET family = $2 WHERE family = ANY($1) AND twins IS NULL";
const NAME_TAGS: &str =
    "INSERT INTO tracing_llm.tag_keys SELECT unnest($1::text[]) ON CONFLICT DO NOTHING";

#[derive(Default)]
pub(crate) struct Added {
    /// Records and notes that it did not have.
    pub(crate) new_lines: u64,
    /// Why the server refused each line that it would not take. It has a loss in the place of each.
    pub(crate) refusals: Vec<String>,
    /// What each record that was to be judged added to the calls before it, by its id.
    pub(crate) increases: Vec<(Key, Increase)>,
}

impl Session {
    /// For a writer that is no replica, and so exports nothing and keeps no receipt.
    pub(super) fn add(&self, parcels: &[Parcel]) -> Result<Added, Fault> {
        self.add_and_judge(parcels, &HashSet::new(), None)
    }

    /// A batch that the server refuses for its data is halved until the bad lines stand alone.
    pub(crate) fn add_and_judge(
        &self,
        parcels: &[Parcel],
        to_judge: &HashSet<Key>,
        mut receipt: Option<&mut Receipt>,
    ) -> Result<Added, Fault> {
        let mut added = Added::default();
        let mut batches = vec![parcels];
        while let Some(batch) = batches.pop() {
            if batch.is_empty() {
                continue;
            }
            match (self.add_batch(batch, to_judge, receipt.as_deref_mut()), batch) {
                (Ok(more), _) => {
                    added.new_lines += more.new_lines;
                    added.increases.extend(more.increases);
                }
                (Err(fault), [bad]) if fault.is_bad_data() => {
                    self.add_batch(&[bad.refused(&fault.cause)], to_judge, receipt.as_deref_mut())?;
                    added.refusals.push(fault.cause);
                }
                (Err(fault), _) if fault.is_bad_data() => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.extend([second, first]);
                }
                (Err(fault), _) => return Err(fault),
            }
        }
        Ok(added)
    }

    fn add_batch(
        &self,
        batch: &[Parcel],
        to_judge: &HashSet<Key>,
        receipt: Option<&mut Receipt>,
    ) -> Result<Added, Fault> {
        let judge_and_add = || {
            let increases = family::increases(self, batch, to_judge)?;
            let new_lines = self.add_in_turn(batch)?;
            Ok(Added { new_lines, refusals: Vec::new(), increases })
        };
        let Some(receipt) = receipt else { return self.in_turn(judge_and_add) };
        let lines = batch.iter().filter(|it| it.tells_of_spend()).count();
        let (added, extended) =
            self.in_turn(|| Ok((judge_and_add()?, receipt.extended(self, lines)?)))?;
        *receipt = extended;
        Ok(added)
    }

    /// Tells budgets and reports which calls have begun or ended, with no wait for a turn. The lines
    /// must still be [added](Self::add). Returns false if they are to be announced again.
    pub(crate) fn announce(&self, parcels: &[Parcel]) -> Result<bool, Fault> {
        let mut openings = Vec::new();
        let (mut ids, mut dollars, mut tokens) = (Vec::new(), Vec::new(), Vec::new());
        for parcel in parcels {
            let Amount { pico, tokens: count } = match &parcel.line {
                Line::Record(record) if record.is_opening() => {
                    openings.push(row_alone(parcel).record());
                    continue;
                }
                // Those are mostly duplicates, which only a writer in its turn can tell.
                Line::Record(record) if matches!(record.source, Source::Fetch | Source::Replay) => {
                    continue;
                }
                Line::Record(record) => Spend::of(&Digest::of_record(record)).charged,
                Line::Closing(_) => Amount::default(),
                _ => continue,
            };
            ids.push(parcel.id.as_str());
            dollars.push(format!("{pico}e-12"));
            tokens.push(count);
        }
        match self.one_row(ANNOUNCE, &[&openings, &ids, &dollars, &tokens]) {
            Ok(is_done) => Ok(is_done.try_get(0)?),
            Err(fault) if fault.is_bad_data() => Ok(true),
            Err(fault) => Err(fault),
        }
    }

    pub(super) fn add_in_turn(&self, parcels: &[Parcel]) -> Result<u64, Fault> {
        let (losses, mut sightings): (Vec<_>, Vec<_>) = parcels.iter().partition(|it| it.is_loss());
        let losses: Vec<_> = losses.into_iter().map(row_of_loss).collect();
        // Most calls open and end within one batch.
        let ended: HashSet<_> =
            sightings.iter().filter(|it| !it.is_opening()).map(|it| it.id.as_str()).collect();
        sightings.retain(|it| !(it.is_opening() && ended.contains(it.id.as_str())));
        let mut members = family::related(self, &sightings)?;
        let (mut openings, endings): (Vec<_>, Vec<_>) =
            sightings.into_iter().partition(|it| it.is_opening());
        for sighting in &endings {
            members.entry(sighting.key()).or_insert(Cow::Borrowed(sighting));
        }
        let known: HashSet<_> = members.keys().map(|(id, _)| id.as_str()).collect();
        openings.retain(|opening| !known.contains(opening.id.as_str()));

        let rows: Vec<_> = openings.iter().map(|it| row_alone(it).record()).collect();
        self.execute_for_each(OPEN, rows)?;
        self.execute_for_each(CLOSE, Vec::from_iter(ended))?;
        self.name_tags(openings.into_iter().chain(endings))?;
        Ok(self.execute_for_each(LOSE, losses)? + self.store_new(&members)?)
    }

    /// Stores the members that are new, and what they change of the others.
    fn store_new(&self, members: &Members<'_>) -> Result<u64, Fault> {
        let mut rows = String::new();
        let mut outdated = Vec::new();
        let mut difference = Difference::default();
        let new = || members.values().filter(|member| member.stored.is_none());
        for parcel in new().filter(|parcel| parcel.record().is_none()) {
            row_alone(parcel).copy_to(&mut rows);
            if let Some(note) = Digest::of(&parcel.line) {
                difference.count(1, &note);
            }
        }
        for family in family::divide(members) {
            if family.iter().all(|member| member.stored.is_some()) {
                continue;
            }
            for call in family::stored_calls(&family) {
                difference.count(-1, &call);
            }
            let name = self.name_family(&family)?;
            let twins = twins::fold(&family);
            let members = || family.iter().copied().zip(twins.iter().copied());
            let mut calls = family::calls(members()).into_iter().peekable();
            for (place, (member, twins)) in members().enumerate() {
                let call = calls.next_if(|(best, _)| *best == place).map(|(_, call)| call);
                if let Some(call) = &call {
                    difference.count(1, call);
                }
                let kinship = Kinship { family: name, twins };
                match member.stored {
                    Some(was) if !was.is_call && call.is_none() && was.kinship == kinship => {
                        continue;
                    }
                    Some(_) => outdated.push(member),
                    None => {}
                }
                row_of(member, kinship, call.as_ref()).copy_to(&mut rows);
            }
        }
        self.remove(&outdated)?;
        if !rows.is_empty() {
            self.copy(COPY_SIGHTINGS, rows)?;
        }
        difference.apply(self)?;
        Ok(new().filter(|sighting| !sighting.is_closing()).count() as u64)
    }

    /// `None` for a sighting that stands alone. Families that have become one bring their twins along.
    fn name_family(&self, family: &[&Parcel]) -> Result<Option<i64>, Fault> {
        let mut names = family.iter().filter_map(|member| member.family());
        let mut name = None;
        if family.len() > 1 {
            name = Some(names.next().unwrap_or(family[0].hash));
        }
        let others: Vec<_> = names.filter(|other| Some(*other) != name).collect();
        if !others.is_empty() {
            self.execute(RENAME, &[&others, &name])?;
        }
        Ok(name)
    }

    pub(super) fn remove(&self, sightings: &[&Parcel]) -> Result<u64, Fault> {
        let (ids, hashes): (Vec<_>, Vec<_>) =
            sightings.iter().map(|it| (it.id.as_str(), it.hash)).unzip();
        if ids.is_empty() { Ok(0) } else { self.execute(REMOVE, &[&ids, &hashes]) }
    }

    fn name_tags<'a>(&self, sightings: impl Iterator<Item = &'a Parcel>) -> Result<u64, Fault> {
        let records = sightings
            .filter_map(|it| if let Line::Record(record) = &it.line { Some(record) } else { None });
        let keys: HashSet<&Name> =
            records.flat_map(|record| record.tags.iter().map(|(key, _)| key)).collect();
        self.execute_for_each(NAME_TAGS, keys.into_iter().map(|key| storable(key)).collect())
    }
}

fn row_of_loss(loss: &Parcel) -> String {
    let mut row = RowText::default();
    row.value(loss.hash);
    if let Line::Note(note) = &loss.line {
        let count = note.count.max((note.note == NoteKind::Other).into());
        row.time(note.time).value("lost").value(count.min(u32::MAX.into())).nulls(3);
        row.value(0).nulls(1);
    } else if let Some(Damage { line, first_lines }) = loss.damage.as_deref() {
        row.time(Timestamp::now()).value("damaged").value(1);
        row.text(line.path.to_str()).value(line.line).text(Some(&line.cause));
        row.value(first_lines.first().unwrap_or(&0)).list(Some(first_lines));
    }
    row.record()
}
