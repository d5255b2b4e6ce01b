//! Running sums by group. Entries hold hashes in place of names, so the names are kept here.

use std::{collections::BTreeMap, hash::BuildHasher, ops::RangeInclusive};

use hashbrown::HashTable;
use jiff::{
    Timestamp,
    civil::Date,
    tz::{Offset, TimeZone},
};

use super::{
    Coverage, Digest, Dimension, Entry, GroupKey, Owner, Totals,
    best_lines::Circumstances,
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
    cells: Cells,
    /// Usage ids and conversations.
    names: LabelMap<Name>,
    /// A provider and a model, under the one label that an entry has for both.
    provider_models: LabelMap<(Option<Name>, Option<Name>)>,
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
    provider_model: Option<Label>,
    day: Option<Date>,
    hour: Option<(i8, Offset)>,
    /// A value for each dimension that has no label, in the order of grouping.
    names: Box<[Option<Name>]>,
}

/// Sums are large, and there can be a group for every call. So the table holds only places in the list,
/// and its empty slots cost little.
#[derive(Clone, Default)]
struct Cells {
    list: Vec<(Cell, Sums)>,
    places: HashTable<usize>,
}

/// What a call or a note is grouped and filtered by.
pub(super) struct Subject<'a> {
    origin: &'a Origin,
    pub(super) owner: &'a Owner,
    /// `None` for a note.
    provider_model: Option<Label>,
    circumstances: &'a Circumstances,
}

impl Cells {
    fn sums_of(&mut self, cell: Cell) -> &mut Sums {
        let Self { list, places } = self;
        let hash = |cell: &Cell| QuickHash::default().hash_one(cell);
        let entry = places.entry(
            hash(&cell),
            |place| list[*place].0 == cell,
            |place| hash(&list[*place].0),
        );
        let place = *entry.or_insert(list.len()).get();
        if place == list.len() {
            list.push((cell, Sums::default()));
        }
        &mut list[place].1
    }
}

impl<'a> Subject<'a> {
    pub(super) fn of_call(
        call: &'a Entry,
        owner: &'a Owner,
        circumstances: &'a Circumstances,
    ) -> Self {
        Self {
            origin: &call.origin,
            owner,
            provider_model: Some(call.measure.provider_model),
            circumstances,
        }
    }

    /// Its value in a dimension that [has no label](has_no_label).
    fn name(&self, dimension: &Dimension) -> Option<&Name> {
        self.owner.get(dimension).or(self.circumstances.get(dimension))
    }
}

/// Whether an entry has no hash of its own for the value, so that a cell holds the name itself.
fn has_no_label(dimension: &Dimension) -> bool {
    dimension.is_of_owner() || dimension.is_a_circumstance()
}

impl Breakdown {
    pub(crate) fn new(by: &[Dimension], filter: Filter) -> Self {
        let filtered = filter.only.keys().filter(|only| **only != Dimension::Conversation);
        Self {
            by: by.to_vec(),
            named: by.iter().chain(filtered).copied().collect(),
            filter,
            zone: TimeZone::UTC,
            cells: Cells::default(),
            names: LabelMap::default(),
            provider_models: LabelMap::default(),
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
        Self { cells: Cells::default(), ..self.clone() }
    }

    /// Adds another with the same groups and filter.
    pub(super) fn absorb(&mut self, other: Self) {
        self.names.extend(other.names);
        self.provider_models.extend(other.provider_models);
        for (cell, sums) in other.cells.list {
            let own = self.cells.sums_of(cell);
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

    pub(super) fn needs_circumstances(&self) -> bool {
        self.named.iter().any(|named| named.is_a_circumstance())
    }

    /// Also keeps the names that [`Books::call_best_seen_by`](super::Books::call_best_seen_by) needs.
    /// The agent stands for the whole [`Owner`], which is kept as soon as any part of it is named.
    pub(super) fn naming_origins(mut self) -> Self {
        self.named.extend([Dimension::UsageId, Dimension::Conversation, Dimension::Agent]);
        self
    }

    /// Whether it needs more of each call than its entry has, even once it knows the call's names.
    pub(crate) fn needs_whole_digests(&self) -> bool {
        self.needs_owners() || self.needs_circumstances()
    }

    /// Whether it has learnt the name behind each of the call's labels that it is to show.
    pub(crate) fn has_names_of(&self, call: &Entry) -> bool {
        let is_known = |label: Label| self.names.contains_key(&label);
        self.named.iter().all(|dimension| match dimension {
            Dimension::UsageId => is_known(call.origin.usage_id),
            Dimension::Conversation => call.origin.conversation.is_none_or(is_known),
            Dimension::Provider | Dimension::Model => {
                self.provider_models.contains_key(&call.measure.provider_model)
            }
            _ => true,
        })
    }

    pub(crate) fn learn_names(&mut self, digest: &Digest) {
        if digest.entry().is_some_and(|call| self.has_names_of(call)) {
            return;
        }
        self.learn(Dimension::UsageId, digest.usage_id.as_ref());
        self.learn(Dimension::Conversation, digest.conversation_id.as_ref());
        if self.names_models()
            && let Some(entry) = digest.entry()
        {
            let provider_model = || (digest.provider.clone(), digest.model.clone());
            self.provider_models.entry(entry.measure.provider_model).or_insert_with(provider_model);
        }
    }

    fn names_models(&self) -> bool {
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
    fn is_full(&self) -> bool {
        self.names.len() >= self.max_names
    }

    pub(super) fn add_unattributed(&mut self, sign: i8, origin: &Origin, owner: &Owner) {
        let note =
            Subject { origin, owner, provider_model: None, circumstances: Circumstances::NONE };
        if let Some(sums) = self.sums(&note) {
            sums.unattributed += i64::from(sign);
        }
    }

    /// The groups of a breakdown by usage id. The one past the cap has no name.
    pub(crate) fn usage_ids(&self) -> impl Iterator<Item = (Option<&Name>, &Sums)> {
        let name = |cell: &Cell| self.names.get(&cell.usage_id?);
        self.cells.list.iter().map(move |(cell, sums)| (name(cell), sums))
    }

    /// Adds one of another breakdown's [usage ids](Self::usage_ids).
    pub(crate) fn add_group(&mut self, name: Option<&Name>, sums: &Sums) {
        self.learn(Dimension::UsageId, name);
        let usage_id = name.map(|name| Label::of(name)).filter(|id| self.names.contains_key(id));
        self.cells.sums_of(Cell { usage_id, ..Cell::default() }).add(1, sums);
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.names.values()
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.names.contains_key(&Label::of(name))
    }

    /// A group is `partial` if calls of one of the `missing_times` could have been in it.
    pub(super) fn groups(
        &self,
        missing_times: &[RangeInclusive<i64>],
    ) -> impl Iterator<Item = (GroupKey, Totals)> {
        self.cells.list.iter().map(|(cell, sums)| {
            let key = GroupKey(self.by.iter().map(|&by| (by, self.value(cell, by))).collect());
            let mut totals = sums.totals();
            if totals.coverage != Coverage::NoData
                && missing_times.iter().any(|times| self.may_have_calls_of(cell, times))
            {
                totals.mark_as_lower_bound();
            }
            (key, totals)
        })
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
    #[cfg(feature = "postgres")]
    pub(crate) fn includes(&self, call: &Digest) -> bool {
        let Some(entry) = call.entry() else { return false };
        self.admits(&Subject::of_call(entry, &call.owner, &call.circumstances))
    }

    pub(super) fn usage_id(&self, call: &Entry) -> Name {
        self.names.get(&call.origin.usage_id).cloned().unwrap_or(OVERFLOW)
    }

    pub(super) fn conversation_id(&self, call: &Entry) -> Option<Name> {
        self.names.get(&call.origin.conversation?).cloned()
    }

    /// Those of the subject's group. `None` if the filter keeps it out.
    pub(super) fn sums(&mut self, subject: &Subject<'_>) -> Option<&mut Sums> {
        if !self.admits(subject) {
            return None;
        }
        let mut cell = self.cell(subject, &self.by);
        if self.is_full() {
            cell.usage_id.take_if(|label| !self.names.contains_key(label));
        }
        Some(self.cells.sums_of(cell))
    }

    fn admits(&self, subject: &Subject<'_>) -> bool {
        let time = subject.origin.time;
        self.filter.since.is_none_or(|since| time >= since.as_microsecond())
            && self.filter.until.is_none_or(|until| time < until.as_microsecond())
            && self.filter.only.iter().all(|(by, wanted)| self.has_one_of(subject, by, wanted))
    }

    fn has_one_of(&self, subject: &Subject<'_>, dimension: &Dimension, wanted: &[Name]) -> bool {
        let is_only_of_calls = dimension.is_a_circumstance()
            || matches!(dimension, Dimension::Model | Dimension::Provider);
        if is_only_of_calls && subject.provider_model.is_none() {
            // A note of unattributed usage names no model or tool, so it may belong to any.
            true
        } else if *dimension == Dimension::Conversation {
            wanted.iter().any(|name| subject.origin.conversation == Some(Label::of(name)))
        } else if has_no_label(dimension) {
            subject.name(dimension).is_some_and(|name| wanted.contains(name))
        } else {
            let value = self.value(&self.cell(subject, &[*dimension]), *dimension);
            value.is_some_and(|value| wanted.contains(&value))
        }
    }

    fn value(&self, cell: &Cell, dimension: Dimension) -> Option<Name> {
        let name = |label: Option<Label>| self.names.get(&label?).cloned();
        let provider_model = || self.provider_models.get(&cell.provider_model?);
        match dimension {
            Dimension::UsageId => name(cell.usage_id).or(Some(OVERFLOW)),
            Dimension::Conversation => name(cell.conversation),
            Dimension::Provider => provider_model()?.0.clone(),
            Dimension::Model => provider_model()?.1.clone(),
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
                    self.by.iter().filter(|by| has_no_label(by)).position(|by| *by == dimension);
                cell.names.get(place?)?.clone()
            }
        }
    }

    fn cell(&self, subject: &Subject<'_>, by: &[Dimension]) -> Cell {
        let mut cell = Cell::default();
        let mut names = Vec::with_capacity(by.iter().filter(|by| has_no_label(by)).count());
        let mut is_by_time = false;
        for dimension in by {
            match dimension {
                Dimension::UsageId => cell.usage_id = Some(subject.origin.usage_id),
                Dimension::Conversation => cell.conversation = subject.origin.conversation,
                Dimension::Provider | Dimension::Model => {
                    cell.provider_model = subject.provider_model
                }
                _ if dimension.is_time() => is_by_time = true,
                _ => names.push(subject.name(dimension).cloned()),
            }
        }
        cell.names = names.into();
        if is_by_time && let Ok(time) = Timestamp::from_microsecond(subject.origin.time) {
            let offset = self.zone.to_offset(time);
            let time = offset.to_datetime(time);
            cell.day = first_day(time.date(), by);
            if by.contains(&Dimension::Hour) {
                cell.hour = Some((time.hour(), offset));
            }
        }
        cell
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
