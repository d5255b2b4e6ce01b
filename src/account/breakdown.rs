//! Running sums by group. Entries hold hashes in place of names, so the names are kept here.

use std::collections::{BTreeMap, HashMap};

use jiff::{Timestamp, civil::Date, tz::Offset};

use super::{
    Change, Dimension, Entry, GroupKey, Totals,
    entry::Origin,
    hash::{Label, LabelMap, QuickHash},
    sums::Sums,
};
use crate::model::{Name, Note, OVERFLOW, Record};

pub(crate) struct Breakdown {
    by: Vec<Dimension>,
    filter: Filter,
    cells: HashMap<Cell, Sums, QuickHash>,
    /// Usage ids and conversations.
    names: LabelMap<Name>,
    /// Providers with their models.
    services: LabelMap<(Option<Name>, Option<Name>)>,
    /// There can be a conversation for every call, so only the names that will be shown are kept.
    named: Vec<Dimension>,
    /// Further names are not kept, and their calls are summed under [`OVERFLOW`].
    max_names: usize,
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
#[derive(PartialEq, Eq, Hash)]
struct Cell {
    usage_id: Option<Label>,
    conversation: Option<Label>,
    service: Option<Label>,
    day: Option<Date>,
    hour: Option<i8>,
}

impl Breakdown {
    pub(crate) fn new(by: &[Dimension], filter: Filter) -> Self {
        let filtered = filter.only.keys().filter(|only| **only != Dimension::Conversation);
        Self {
            by: by.to_vec(),
            named: by.iter().chain(filtered).copied().collect(),
            filter,
            cells: HashMap::default(),
            names: LabelMap::default(),
            services: LabelMap::default(),
            max_names: usize::MAX,
        }
    }

    /// All calls, under their first `max_names` usage ids.
    pub(crate) fn by_usage_id(max_names: usize) -> Self {
        Self { max_names, ..Self::new(&[Dimension::UsageId], Filter::default()) }
    }

    /// Also keeps what [`Breakdown::restore_origin`] needs.
    pub(crate) fn naming_origins(mut self) -> Self {
        self.named.extend([Dimension::UsageId, Dimension::Conversation]);
        self
    }

    pub(super) fn learn_names(&mut self, record: &Record, entry: &Entry) {
        self.learn_origin(&entry.origin, &record.usage_id, record.conversation_id.as_ref());
        if self.named.iter().any(|named| matches!(named, Dimension::Provider | Dimension::Model)) {
            let service = || (record.provider.clone(), record.model().cloned());
            self.services.entry(entry.measure.service).or_insert_with(service);
        }
    }

    fn learn_origin(&mut self, origin: &Origin, usage_id: &Name, conversation: Option<&Name>) {
        for (dimension, named) in [
            (Dimension::UsageId, Some((origin.usage_id, usage_id))),
            (Dimension::Conversation, origin.conversation.zip(conversation)),
        ] {
            if let Some((label, name)) = named
                && self.names.len() < self.max_names
                && self.named.contains(&dimension)
            {
                self.names.entry(label).or_insert_with(|| name.clone());
            }
        }
    }

    pub(super) fn apply(&mut self, change: &Change) {
        for (sign, call) in change.terms() {
            if let Some(sums) = self.sums(&call.origin, Some(call.measure.service)) {
                sums.apply(sign, call);
            }
        }
    }

    pub(super) fn add_unattributed(&mut self, note: &Note) {
        let origin = Origin::of_note(note);
        self.learn_origin(&origin, note.usage_id(), note.conversation_id.as_ref());
        if let Some(sums) = self.sums(&origin, None) {
            sums.unattributed += 1;
        }
    }

    pub(super) fn groups(&self) -> Vec<(GroupKey, Totals)> {
        let key = |cell| GroupKey(self.by.iter().map(|&by| (by, self.value(cell, by))).collect());
        self.cells.iter().map(|(cell, sums)| (key(cell), sums.totals())).collect()
    }

    /// Whether the filter lets this call in.
    pub(crate) fn includes(&self, call: &Entry) -> bool {
        self.admits(&call.origin, Some(call.measure.service))
    }

    pub(crate) fn usage_id(&self, call: &Entry) -> Name {
        self.names.get(&call.origin.usage_id).cloned().unwrap_or(OVERFLOW)
    }

    /// Gives one of a call's records the usage id, conversation and time of the call itself.
    pub(crate) fn restore_origin(&self, call: &Entry, record: &mut Record) {
        record.usage_id = self.usage_id(call);
        record.conversation_id =
            call.origin.conversation.and_then(|id| self.names.get(&id).cloned());
        record.time = Timestamp::from_microsecond(call.origin.time).unwrap_or(record.time);
    }

    /// `None` if the filter keeps it out. A note has no `service`.
    fn sums(&mut self, origin: &Origin, service: Option<Label>) -> Option<&mut Sums> {
        let mut cell = Cell::new(origin, service, &self.by);
        if self.names.len() >= self.max_names {
            cell.usage_id.take_if(|label| !self.names.contains_key(label));
        }
        self.admits(origin, service).then(|| self.cells.entry(cell).or_default())
    }

    fn admits(&self, origin: &Origin, service: Option<Label>) -> bool {
        let has_one = |(&dimension, wanted): (&Dimension, &Vec<Name>)| match dimension {
            Dimension::Conversation => {
                wanted.iter().any(|name| origin.conversation == Some(Label::of(name)))
            }
            // A note of unattributed usage names no model, so it may belong to any.
            Dimension::Model | Dimension::Provider if service.is_none() => true,
            _ => self
                .value(&Cell::new(origin, service, &[dimension]), dimension)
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
                Some(Name::format(format_args!("{}T{:02}:00Z", cell.day?, cell.hour?)))
            }
        }
    }
}

impl Cell {
    fn new(origin: &Origin, service: Option<Label>, by: &[Dimension]) -> Self {
        let by = |dimension| by.contains(&dimension);
        let time = || Some(Offset::UTC.to_datetime(Timestamp::from_microsecond(origin.time).ok()?));
        let time = (by(Dimension::Day) || by(Dimension::Hour)).then(time).flatten();
        Self {
            usage_id: by(Dimension::UsageId).then_some(origin.usage_id),
            conversation: origin.conversation.filter(|_| by(Dimension::Conversation)),
            service: service.filter(|_| by(Dimension::Provider) || by(Dimension::Model)),
            day: time.map(|time| time.date()),
            hour: time.filter(|_| by(Dimension::Hour)).map(|time| time.hour()),
        }
    }
}
