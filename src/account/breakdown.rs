//! Running sums by group. Entries hold hashes in place of names, so the names are kept here.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

use jiff::{
    Timestamp,
    civil::Date,
    tz::{Offset, TimeZone},
};

use super::{
    Coverage, Digest, Dimension, Entry, GroupKey, Owner, Totals,
    entry::Origin,
    hash::{Label, LabelMap},
    scope::monday_of,
    sums::Sums,
};
use crate::model::{Name, OVERFLOW, QuickHash};

/// The live reader sums further usage ids in one group.
pub(crate) const MAX_USAGE_IDS: usize = 16_384;

#[derive(Clone)]
pub(crate) struct Breakdown {
    by: Vec<Dimension>,
    filter: Filter,
    zone: TimeZone,
    cells: HashMap<Cell, Sums, QuickHash>,
    /// Usage ids and conversations.
    names: LabelMap<Name>,
    /// Providers with their models.
    services: LabelMap<(Option<Name>, Option<Name>)>,
    /// There can be a conversation for every call, so only the names that will be shown are kept.
    named: Vec<Dimension>,
    /// Further names are not kept, and their calls are summed under [`OVERFLOW`].
    max_names: usize,
    /// Whether its groups also say what is drawn on a budget.
    pub(super) is_for_budgets: bool,
}

/// Which calls count.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    /// A call needs one of the values of each dimension here.
    pub(crate) only: BTreeMap<Dimension, Vec<Name>>,
}

/// A group, before its labels are turned back into names.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Cell {
    usage_id: Option<Label>,
    conversation: Option<Label>,
    service: Option<Label>,
    day: Option<Date>,
    hour: Option<(i8, Offset)>,
    /// A value for each dimension that the owner has, in the order of grouping.
    of_owner: Box<[Option<Name>]>,
}

impl Breakdown {
    pub(crate) fn new(by: &[Dimension], filter: Filter) -> Self {
        let filtered = filter.only.keys().filter(|only| **only != Dimension::Conversation);
        Self {
            by: by.to_vec(),
            named: by.iter().chain(filtered).copied().collect(),
            filter,
            zone: TimeZone::UTC,
            cells: HashMap::default(),
            names: LabelMap::default(),
            services: LabelMap::default(),
            max_names: usize::MAX,
            is_for_budgets: false,
        }
    }

    /// All calls, under their first [`MAX_USAGE_IDS`] usage ids.
    pub(crate) fn by_usage_id() -> Self {
        Self { max_names: MAX_USAGE_IDS, ..Self::new(&[Dimension::UsageId], Filter::default()) }
    }

    pub(crate) fn in_zone(self, zone: TimeZone) -> Self {
        Self { zone, ..self }
    }

    pub(crate) fn for_budgets(self, is_for_budgets: bool) -> Self {
        Self { is_for_budgets, ..self }
    }

    pub(super) fn emptied(&self) -> Self {
        Self { cells: HashMap::default(), ..self.clone() }
    }

    /// Adds another with the same groups and filter.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.names.extend(other.names);
        self.services.extend(other.services);
        for (cell, sums) in other.cells {
            let own = self.cells.entry(cell).or_default();
            own.add(1, &sums);
            own.drawn = own.drawn + sums.drawn;
        }
    }

    /// Whether the books must keep each call's [`Owner`]. A breakdown with a cap on its names is the live
    /// reader's, whose budgets need the owners' tags.
    pub(super) fn needs_owners(&self) -> bool {
        self.is_for_budgets
            || self.max_names < usize::MAX
            || self.named.iter().any(|named| named.is_of_owner())
    }

    /// Also keeps the names that [`Books::call_best_seen_by`](super::Books::call_best_seen_by) needs.
    pub(crate) fn naming_origins(mut self) -> Self {
        self.named.extend([Dimension::UsageId, Dimension::Conversation, Dimension::Agent]);
        self
    }

    pub(crate) fn learn_names(&mut self, digest: &Digest) {
        self.learn(Dimension::UsageId, digest.usage_id.as_ref());
        self.learn(Dimension::Conversation, digest.conversation_id.as_ref());
        if self.names_services()
            && let Some(entry) = digest.entry()
        {
            let service = || (digest.provider.clone(), digest.model.clone());
            self.services.entry(entry.measure.service).or_insert_with(service);
        }
    }

    fn names_services(&self) -> bool {
        self.named.iter().any(|named| matches!(named, Dimension::Provider | Dimension::Model))
    }

    pub(crate) fn learn(&mut self, dimension: Dimension, name: Option<&Name>) {
        if let Some(name) = name
            && !self.is_full()
            && self.named.contains(&dimension)
        {
            self.names.entry(Label::of(name)).or_insert_with(|| name.clone());
        }
    }

    /// Whether further names go unlearnt.
    pub(crate) fn is_full(&self) -> bool {
        self.names.len() >= self.max_names
    }

    /// Changes the sums of the call's group, unless the filter keeps it out.
    pub(super) fn update(&mut self, call: &Entry, owner: &Owner, change: impl FnOnce(&mut Sums)) {
        if let Some(sums) = self.sums(&call.origin, owner, Some(call.measure.service)) {
            change(sums);
        }
    }

    pub(super) fn add_unattributed(&mut self, sign: i8, origin: &Origin, owner: &Owner) {
        if let Some(sums) = self.sums(origin, owner, None) {
            sums.unattributed += i64::from(sign);
        }
    }

    /// The groups of a breakdown by usage id. The one past the cap has no name.
    pub(crate) fn usage_ids(&self) -> impl Iterator<Item = (Option<&Name>, &Sums)> {
        let name = |cell: &Cell| self.names.get(&cell.usage_id?);
        self.cells.iter().map(move |(cell, sums)| (name(cell), sums))
    }

    /// Adds one of another breakdown's [usage ids](Self::usage_ids).
    pub(crate) fn add_group(&mut self, name: Option<&Name>, sums: &Sums) {
        self.learn(Dimension::UsageId, name);
        let usage_id = name.map(|name| Label::of(name)).filter(|id| self.names.contains_key(id));
        self.cells.entry(Cell { usage_id, ..Cell::default() }).or_default().add(1, sums);
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.names.values()
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.names.contains_key(&Label::of(name))
    }

    /// A group is `partial` if calls of one of the `missing_times` could have been in it.
    pub(super) fn groups(&self, missing_times: &[RangeInclusive<i64>]) -> Vec<(GroupKey, Totals)> {
        let mut groups = Vec::new();
        for (cell, sums) in &self.cells {
            let key = GroupKey(self.by.iter().map(|&by| (by, self.value(cell, by))).collect());
            let mut totals = sums.totals();
            if totals.coverage != Coverage::NoData
                && missing_times.iter().any(|times| self.may_have_calls_of(cell, times))
            {
                totals.mark_as_lower_bound();
            }
            groups.push((key, totals));
        }
        groups
    }

    /// Whether the filter lets in any of these microseconds.
    pub(super) fn covers_any_of(&self, times: &RangeInclusive<i64>) -> bool {
        self.filter.since.is_none_or(|since| since.as_microsecond() <= *times.end())
            && self.filter.until.is_none_or(|until| until.as_microsecond() > *times.start())
    }

    fn may_have_calls_of(&self, cell: &Cell, times: &RangeInclusive<i64>) -> bool {
        let first_day_at = |time: i64| {
            let time = Timestamp::from_microsecond(time).unwrap_or_default();
            first_day(self.zone.to_datetime(time).date(), &self.by)
        };
        // All three are `None` unless the groups are by a time.
        (first_day_at(*times.start())..=first_day_at(*times.end())).contains(&cell.day)
    }

    /// Whether the filter lets this call in.
    pub(crate) fn includes(&self, call: &Digest) -> bool {
        let entry = call.entry();
        entry.is_some_and(|it| self.admits(&it.origin, &call.owner, Some(it.measure.service)))
    }

    pub(super) fn usage_id(&self, call: &Entry) -> Name {
        self.names.get(&call.origin.usage_id).cloned().unwrap_or(OVERFLOW)
    }

    pub(super) fn conversation_id(&self, call: &Entry) -> Option<Name> {
        self.names.get(&call.origin.conversation?).cloned()
    }

    /// `None` if the filter keeps it out. A note has no `service`.
    fn sums(
        &mut self,
        origin: &Origin,
        owner: &Owner,
        service: Option<Label>,
    ) -> Option<&mut Sums> {
        let mut cell = self.cell(origin, owner, service, &self.by);
        if self.is_full() {
            cell.usage_id.take_if(|label| !self.names.contains_key(label));
        }
        self.admits(origin, owner, service).then(|| self.cells.entry(cell).or_default())
    }

    fn admits(&self, origin: &Origin, owner: &Owner, service: Option<Label>) -> bool {
        let has_one = |(&dimension, wanted): (&Dimension, &Vec<Name>)| match dimension {
            Dimension::Conversation => {
                wanted.iter().any(|name| origin.conversation == Some(Label::of(name)))
            }
            _ if dimension.is_of_owner() => {
                owner.get(&dimension).is_some_and(|it| wanted.contains(it))
            }
            // A note of unattributed usage names no model, so it may belong to any.
            Dimension::Model | Dimension::Provider if service.is_none() => true,
            _ => self
                .value(&self.cell(origin, owner, service, &[dimension]), dimension)
                .is_some_and(|value| wanted.contains(&value)),
        };
        self.filter.since.is_none_or(|since| origin.time >= since.as_microsecond())
            && self.filter.until.is_none_or(|until| origin.time < until.as_microsecond())
            && self.filter.only.iter().all(has_one)
    }

    fn value(&self, cell: &Cell, dimension: Dimension) -> Option<Name> {
        let name = |label: Option<Label>| self.names.get(&label?).cloned();
        let service = || self.services.get(&cell.service?);
        match dimension {
            Dimension::UsageId => name(cell.usage_id).or(Some(OVERFLOW)),
            Dimension::Conversation => name(cell.conversation),
            Dimension::Provider => service()?.0.clone(),
            Dimension::Model => service()?.1.clone(),
            Dimension::Day => Some(Name::format(format_args!("{}", cell.day?))),
            Dimension::Hour => {
                let day = cell.day?;
                let (hour, offset) = cell.hour?;
                Some(name_of_hour(day, hour, offset))
            }
            Dimension::Week => Some(Name::format(format_args!("{}", cell.day?.strftime("%G-W%V")))),
            Dimension::Month => Some(Name::format(format_args!("{}", cell.day?.strftime("%Y-%m")))),
            Dimension::Agent
            | Dimension::Service
            | Dimension::Tool
            | Dimension::Trace
            | Dimension::Error
            | Dimension::Tag(_) => {
                let place =
                    self.by.iter().filter(|by| by.is_of_owner()).position(|by| *by == dimension);
                cell.of_owner.get(place?)?.clone()
            }
        }
    }

    fn cell(
        &self,
        origin: &Origin,
        owner: &Owner,
        service: Option<Label>,
        by: &[Dimension],
    ) -> Cell {
        let has = |dimension| by.contains(&dimension);
        let time = Timestamp::from_microsecond(origin.time)
            .ok()
            .filter(|_| by.iter().any(|by| by.is_time()));
        let offset = time.map(|time| self.zone.to_offset(time));
        let time = time.zip(offset).map(|(time, offset)| offset.to_datetime(time));
        Cell {
            usage_id: has(Dimension::UsageId).then_some(origin.usage_id),
            conversation: origin.conversation.filter(|_| has(Dimension::Conversation)),
            service: service.filter(|_| has(Dimension::Provider) || has(Dimension::Model)),
            day: time.and_then(|time| first_day(time.date(), by)),
            hour: time.filter(|_| has(Dimension::Hour)).map(|time| time.hour()).zip(offset),
            of_owner: by
                .iter()
                .filter(|by| by.is_of_owner())
                .map(|by| owner.get(by).cloned())
                .collect(),
        }
    }
}

/// Such as `2026-12-31T09:00Z` or `2026-12-31T10:00+01:00`.
fn name_of_hour(day: Date, hour: i8, offset: Offset) -> Name {
    let minutes = offset.seconds().abs() / 60;
    if minutes == 0 {
        return Name::format(format_args!("{day}T{hour:02}:00Z"));
    }
    let sign = if offset.is_negative() { '-' } else { '+' };
    Name::format(format_args!("{day}T{hour:02}:00{sign}{:02}:{:02}", minutes / 60, minutes % 60))
}

/// The days of a week or a month share a cell, which the first of them stands for.
fn first_day(day: Date, by: &[Dimension]) -> Option<Date> {
    let first_of = |by: &Dimension| match by {
        Dimension::Hour | Dimension::Day => Some(day),
        Dimension::Week => Some(monday_of(day)),
        Dimension::Month => Some(day.first_of_month()),
        _ => None,
    };
    by.iter().filter_map(first_of).max()
}
