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
use crate::account::{Arrival, Books, Breakdown, Digest, Increase, Key, calls_among};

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

/// What each `wanted` record of a batch adds to the lines that the store has, and to those before it in the
/// batch. It needs the turn, and the batch must not have been added yet.
pub(super) fn increases(
    session: &Session,
    batch: &[Parcel],
    wanted: &HashSet<Key>,
) -> Result<Vec<(Key, Increase)>, Fault> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let is_wanted = |parcel: &Parcel| parcel.record_id().is_some_and(|id| wanted.contains(&id));
    let to_judge: Vec<_> = batch.iter().filter(|parcel| is_wanted(parcel)).collect();
    let stored = related(session, &to_judge)?;
    let mut books = Books::new(Breakdown::by_usage_id());
    for record in stored.values().filter_map(|member| member.record()) {
        books.admit(&Digest::of_record(record), Arrival::Read);
    }

    let mut increases = Vec::new();
    for parcel in batch {
        let Some(record) = parcel.record() else { continue };
        // An earlier attempt got through after all, and what came before it then is not known.
        if stored.contains_key(&parcel.key()) {
            continue;
        }
        books.admit(&Digest::of_record(record), Arrival::Read);
        if is_wanted(parcel) {
            increases.push((Key::of_id(&record.id), books.increase(record)));
        }
    }
    Ok(increases)
}

/// The sightings in `rows`, and the rest of their families. The rows have the columns of [`RELATED`].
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

    /// The member that stands for the whole group, as in any union-find.
    fn root(parents: &mut [usize], mut place: usize) -> usize {
        while parents[place] != place {
            let parent = parents[place];
            // Skipping a generation keeps later searches short.
            parents[place] = parents[parent];
            place = parent;
        }
        place
    }

    let members = members.values().map(Cow::as_ref);
    let records: Vec<_> =
        members.filter(|it| it.record().is_some() && it.twins.is_some()).collect();
    let mut parents = Vec::from_iter(0..records.len());
    let mut first_with = HashMap::new();
    for (place, member) in records.iter().enumerate() {
        let links = [
            Some(Link::Id(&member.id)),
            member.response().map(Link::Response),
            member.family().map(Link::Family),
        ];
        for link in links.into_iter().flatten() {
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
