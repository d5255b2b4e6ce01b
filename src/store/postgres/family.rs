//! Finds the sightings that bear on each other. Only these need be read to tell what calls they make.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
};

use tokio_postgres::Row;

use super::{
    Fault, Parcel, Session,
    parcel::{Kinship, Stored},
};
use crate::account::{Arrival, Digest, calls_among};

/// By [`Parcel::key`]. Those that are new are only borrowed.
pub(super) type Members<'a> = BTreeMap<(String, i64), Cow<'a, Parcel>>;

const RELATED: &str = "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE id = ANY($1)
    UNION ALL SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE response = ANY($2) AND NOT is_request
    UNION ALL SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE response = ANY($3) AND is_request";

const FAMILIES: &str = "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE family = ANY($1) AND twins >= 0";
const WITH_TWINS: &str =
    "SELECT line, family, kind = 'call', twins FROM tracing_llm.sightings WHERE family = ANY($1)";

/// What the store has that `new` sightings bear on.
pub(super) fn related(session: &Session, new: &[&Parcel]) -> Result<Members<'static>, Fault> {
    let ids: Vec<_> = new.iter().map(|it| it.id.as_str()).collect();
    let responses: Vec<_> = new.iter().filter_map(|it| it.response()).collect();
    let of_others: Vec<_> =
        new.iter().filter(|it| !it.is_request()).filter_map(|it| it.response()).collect();
    let mut members =
        with_families(session, &session.query(RELATED, &[&ids, &responses, &of_others])?)?;

    // A further line under its id can make a sighting unlike its twins. Then each counts for itself again.
    let is_new = |it: &&&Parcel| it.record().is_some() && !members.contains_key(&it.key());
    let amended: HashSet<_> = new.iter().filter(is_new).map(|it| &it.id).collect();
    let unsettled = members.values().filter(|it| it.twins != Some(0) && amended.contains(&it.id));
    let families: Vec<_> = unsettled.filter_map(|it| it.family()).collect();
    if !families.is_empty() {
        for (key, mut member) in members_in(&session.query(WITH_TWINS, &[&families])?)? {
            member.to_mut().twins = Some(0);
            members.insert(key, member);
        }
    }
    Ok(members)
}

/// Some rows of a line, its family, whether it is a call and its twins, and the rest of their families.
pub(super) fn with_families(session: &Session, rows: &[Row]) -> Result<Members<'static>, Fault> {
    let mut members = members_in(rows)?;
    let families: Vec<_> = members.values().filter_map(|it| it.family()).collect();
    members.append(&mut load(session, families)?);
    Ok(members)
}

pub(super) fn load(session: &Session, families: Vec<i64>) -> Result<Members<'static>, Fault> {
    if families.is_empty() {
        Ok(Members::new())
    } else {
        members_in(&session.query(FAMILIES, &[&families])?)
    }
}

fn members_in(rows: &[Row]) -> Result<Members<'static>, Fault> {
    let member = |row: &Row| {
        let parcel = Parcel::from_store(row.try_get(0)?)?;
        let twins =
            row.try_get::<_, Option<i64>>(3)?.map(|count| count.try_into().unwrap_or(u32::MAX));
        let kinship = Kinship { family: row.try_get(1)?, twins };
        let stored = Some(Stored { kinship, is_call: row.try_get(2)? });
        Ok((parcel.key(), Cow::Owned(Parcel { stored, twins, ..parcel })))
    };
    rows.iter().map(member).collect()
}

/// Groups the records that are linked, through any others, by an id, a response or a stored family.
pub(super) fn divide<'a>(members: &'a Members<'_>) -> Vec<Vec<&'a Parcel>> {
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

    let members = members.values().map(Cow::as_ref);
    let records: Vec<_> =
        members.filter(|it| it.record().is_some() && it.twins.is_some()).collect();
    let mut parents = Vec::from_iter(0..records.len());
    let mut first_with = HashMap::new();
    for (place, member) in records.iter().enumerate() {
        let family = member.family().map(Link::Family);
        for link in [Link::Id(&member.id)]
            .into_iter()
            .chain(member.response().map(Link::Response))
            .chain(family)
        {
            let other = root(&mut parents, *first_with.entry(link).or_insert(place));
            let own = root(&mut parents, place);
            parents[own] = other;
        }
    }
    let mut families = vec![Vec::new(); records.len()];
    for (place, member) in records.iter().enumerate() {
        families[root(&mut parents, place)].push(*member);
    }
    families.retain(|family| !family.is_empty());
    families
}

/// The calls that a family makes, if each member stands for so many twins. Each comes with the place
/// of its best sighting in the family.
pub(super) fn calls<'a>(
    family: impl Iterator<Item = (&'a Parcel, Option<u32>)>,
) -> Vec<(usize, Digest)> {
    let mut places = Vec::new();
    let mut sightings = Vec::new();
    for (place, (member, twins)) in family.enumerate() {
        if let Some((record, twins)) = member.record().zip(twins) {
            places.push(place);
            sightings.push((Digest::of_record(record).seen_again(twins), Arrival::Read));
        }
    }
    calls_among(sightings).into_iter().map(|(among, call)| (places[among], call)).collect()
}

/// The calls that the stored members of a family make.
pub(super) fn stored_calls(family: &[&Parcel]) -> impl Iterator<Item = Digest> + use<> {
    let stored = family.iter().filter(|member| member.stored.is_some());
    calls(stored.map(|member| (*member, member.twins))).into_iter().map(|(_, call)| call)
}
