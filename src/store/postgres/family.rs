//! Finds the sightings that bear on each other. Only these need be read to tell what calls they make.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio_postgres::Row;

use super::{Fault, Session, parcel::Sighting};
use crate::account::{Arrival, Merged, calls_among};

pub(super) struct Member {
    pub(super) sighting: Arc<Sighting>,
    /// `None` for one that is new.
    pub(super) stored: Option<Stored>,
}

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub(super) family: Option<i64>,
    pub(super) is_call: bool,
}

/// By id and hash.
pub(super) type Members = BTreeMap<(String, i64), Member>;

const RELATED: &str = "SELECT line, family, kind = 'call' FROM tracing_llm.sightings WHERE id = ANY($1)
    UNION ALL SELECT line, family, kind = 'call' FROM tracing_llm.sightings WHERE response = ANY($2) AND NOT is_request
    UNION ALL SELECT line, family, kind = 'call' FROM tracing_llm.sightings WHERE response = ANY($3) AND is_request";

const FAMILIES: &str =
    "SELECT line, family, kind = 'call' FROM tracing_llm.sightings WHERE family = ANY($1)";

/// What the store has that `new` sightings bear on.
pub(super) fn related(session: &Session, new: &[&Arc<Sighting>]) -> Result<Members, Fault> {
    let ids: Vec<_> = new.iter().map(|it| it.id.as_str()).collect();
    let responses: Vec<_> = new.iter().filter_map(|it| it.response()).collect();
    let of_others: Vec<_> =
        new.iter().filter(|it| !it.is_request()).filter_map(|it| it.response()).collect();
    with_families(session, &session.query(RELATED, &[&ids, &responses, &of_others])?)
}

/// Some rows of a line, its family and whether it is a call, and the rest of their families.
pub(super) fn with_families(session: &Session, rows: &[Row]) -> Result<Members, Fault> {
    let mut members = members_in(rows)?;
    let families: Vec<_> = members.values().filter_map(|member| member.stored?.family).collect();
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
        let stored = Some(Stored { family: row.try_get(1)?, is_call: row.try_get(2)? });
        Ok(((sighting.id.clone(), sighting.hash), Member { sighting, stored }))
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

    let records: Vec<_> = members.values().filter(|it| it.sighting.record().is_some()).collect();
    let (mut parents, mut first_with) = (Vec::from_iter(0..records.len()), HashMap::new());
    for (place, Member { sighting, stored }) in records.iter().enumerate() {
        let family = stored.and_then(|stored| stored.family).map(Link::Family);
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

pub(super) fn calls<'a>(family: impl IntoIterator<Item = &'a &'a Member>) -> Vec<Merged> {
    let records = family.into_iter().filter_map(|member| member.sighting.record().cloned());
    calls_among(records.map(|record| (record, Arrival::Read)).collect())
}
