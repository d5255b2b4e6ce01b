//! Finds the sightings that bear on each other. Only these need be read to tell what calls they make.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use tokio_postgres::Row;

use super::{Fault, Session, parcel::Sighting};
use crate::account::{Arrival, Merged, Seen, calls_among};

pub(super) struct Member {
    pub(super) sighting: Arc<Sighting>,
    /// `None` for one that is new.
    pub(super) stored: Option<Stored>,
    /// How many [twins](super::twins) it stands for that are no members. `None` if another stands for it.
    pub(super) twins: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) kinship: Kinship,
    pub(super) is_call: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kinship {
    pub(super) family: Option<i64>,
    pub(super) twins: Option<u32>,
}

impl Member {
    pub(super) fn family(&self) -> Option<i64> {
        self.stored?.kinship.family
    }
}

/// By id and hash.
pub(super) type Members = BTreeMap<(String, i64), Member>;

const RELATED: &str = "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE id = ANY($1)
    UNION ALL SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE response = ANY($2) AND NOT is_request
    UNION ALL SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE response = ANY($3) AND is_request";

const FAMILIES: &str = "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE family = ANY($1) AND twins >= 0";
const WITH_TWINS: &str =
    "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE family = ANY($1)";

/// What the store has that `new` sightings bear on.
pub(super) fn related(session: &Session, new: &[&Arc<Sighting>]) -> Result<Members, Fault> {
    let ids: Vec<_> = new.iter().map(|it| it.id.as_str()).collect();
    let responses: Vec<_> = new.iter().filter_map(|it| it.response()).collect();
    let of_others: Vec<_> =
        new.iter().filter(|it| !it.is_request()).filter_map(|it| it.response()).collect();
    let mut members =
        with_families(session, &session.query(RELATED, &[&ids, &responses, &of_others])?)?;

    // A further line under its id can make a sighting unlike its twins. Then each counts for itself again.
    let is_new = |it: &&&Arc<Sighting>| {
        it.record().is_some() && !members.contains_key(&(it.id.clone(), it.hash))
    };
    let amended: HashSet<_> = new.iter().filter(is_new).map(|it| &it.id).collect();
    let unsettled =
        members.values().filter(|it| it.twins != Some(0) && amended.contains(&it.sighting.id));
    let families: Vec<_> = unsettled.filter_map(Member::family).collect();
    if !families.is_empty() {
        let whole = members_in(&session.query(WITH_TWINS, &[&families])?)?;
        members.extend(
            whole.into_iter().map(|(key, member)| (key, Member { twins: Some(0), ..member })),
        );
    }
    Ok(members)
}

/// Some rows of a line, its family, whether it is a call and its twins, and the rest of their families.
pub(super) fn with_families(session: &Session, rows: &[Row]) -> Result<Members, Fault> {
    let mut members = members_in(rows)?;
    let families: Vec<_> = members.values().filter_map(Member::family).collect();
    members.append(&mut load(session, &families)?);
    Ok(members)
}

pub(super) fn load(session: &Session, families: &[i64]) -> Result<Members, Fault> {
    if families.is_empty() {
        Ok(Members::new())
    } else {
        members_in(&session.query(FAMILIES, &[&families])?)
    }
}

fn members_in(rows: &[Row]) -> Result<Members, Fault> {
    let member = |row: &Row| {
        let sighting = Sighting::stored(row.try_get(0)?)?;
        let twins =
            row.try_get::<_, Option<i64>>(3)?.map(|count| count.try_into().unwrap_or(u32::MAX));
        let kinship = Kinship { family: row.try_get(1)?, twins };
        let stored = Some(Stored { kinship, is_call: row.try_get(2)? });
        Ok(((sighting.id.clone(), sighting.hash), Member { sighting, stored, twins }))
    };
    rows.iter().map(member).collect()
}

/// Groups the records that are linked, through any others, by an id, a response or a stored family.
pub(super) fn divide(members: &Members) -> Vec<Vec<&Member>> {
    #[derive(PartialEq, Eq, Hash)]
    enum Link<'a> {
        Id(&'a str),
        Response(i64),
        Family(i64),
    }

    fn root(parents: &mut [usize], mut place: usize) -> usize {
        while parents[place] != place {
            (parents[place], place) = (parents[parents[place]], parents[place]);
        }
        place
    }

    let records: Vec<_> =
        members.values().filter(|it| it.sighting.record().and(it.twins).is_some()).collect();
    let mut parents = Vec::from_iter(0..records.len());
    let mut first_with = HashMap::new();
    for (place, member @ Member { sighting, .. }) in records.iter().enumerate() {
        let family = member.family().map(Link::Family);
        for link in [Link::Id(&sighting.id)]
            .into_iter()
            .chain(sighting.response().map(Link::Response))
            .chain(family)
        {
            let other = root(&mut parents, *first_with.entry(link).or_insert(place));
            let own = root(&mut parents, place);
            parents[own] = other;
        }
    }
    let mut families = vec![Vec::new(); records.len()];
    records
        .iter()
        .enumerate()
        .for_each(|(place, member)| families[root(&mut parents, place)].push(*member));
    families.retain(|family| !family.is_empty());
    families
}

/// Of members that have their twins as they were loaded.
pub(super) fn calls<'a>(family: impl IntoIterator<Item = &'a &'a Member>) -> Vec<Merged> {
    calls_with_twins(family.into_iter().map(|member| (*member, member.twins)))
}

pub(super) fn calls_with_twins<'a>(
    family: impl Iterator<Item = (&'a Member, Option<u32>)>,
) -> Vec<Merged> {
    let seen = |(member, twins): (&Member, Option<u32>)| {
        Some(Seen {
            record: member.sighting.record()?.clone(),
            arrival: Arrival::Read,
            twins: twins?,
        })
    };
    calls_among(family.filter_map(seen).collect())
}
