//! Picks and groups the calls of a report, whose entries hold hashes in place of names.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date, tz::Offset};

use crate::{
    identity::{Entry, Label, LabelMap, Origin},
    model::{Name, Record},
    totals::{Dimension, GroupKey},
};

/// The names behind the labels.
#[derive(Default)]
pub(super) struct Names {
    labels: LabelMap<Name>,
    services: LabelMap<(Option<Name>, Option<Name>)>,
    /// There can be one for every call, so they are kept only when they will be shown.
    pub(super) keep_conversations: bool,
}

impl Names {
    pub(super) fn learn(&mut self, record: &Record, entry: &Entry) {
        self.learn_origin(&entry.origin, &record.usage_id, record.conversation_id.as_ref());
        let service = || (record.provider.clone(), record.model().cloned());
        self.services.entry(entry.measure.service).or_insert_with(service);
    }

    pub(super) fn learn_origin(
        &mut self,
        origin: &Origin,
        usage_id: &Name,
        conversation: Option<&Name>,
    ) {
        let conversation =
            origin.conversation.zip(conversation).filter(|_| self.keep_conversations);
        for (label, name) in conversation.into_iter().chain([(origin.usage_id, usage_id)]) {
            self.labels.entry(label).or_insert_with(|| name.clone());
        }
    }

    pub(super) fn get(&self, label: Option<Label>) -> Option<&Name> {
        self.labels.get(&label?)
    }

    fn value(&self, cell: &Cell, dimension: Dimension) -> Option<Name> {
        let service = || self.services.get(&cell.service?);
        match dimension {
            Dimension::UsageId => self.get(cell.usage_id).cloned(),
            Dimension::Conversation => self.get(cell.conversation).cloned(),
            Dimension::Provider => service()?.0.clone(),
            Dimension::Model => service()?.1.clone(),
            Dimension::Day => Some(Name::format(format_args!("{}", cell.day?))),
            Dimension::Hour => {
                Some(Name::format(format_args!("{}T{:02}:00Z", cell.day?, cell.hour?)))
            }
        }
    }

    pub(super) fn key(&self, cell: &Cell, by: &[Dimension]) -> GroupKey {
        GroupKey(by.iter().map(|&dimension| (dimension, self.value(cell, dimension))).collect())
    }
}

/// A group, before its labels are turned back into names.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Cell {
    usage_id: Option<Label>,
    conversation: Option<Label>,
    service: Option<Label>,
    day: Option<Date>,
    hour: Option<i8>,
}

impl Cell {
    pub(super) fn new(origin: &Origin, service: Option<Label>, by: &[Dimension]) -> Self {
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

#[derive(Clone, Debug, Default)]
pub(super) struct Filter {
    pub(super) since: Option<Timestamp>,
    pub(super) until: Option<Timestamp>,
    /// A call needs one of the values of each dimension here.
    pub(super) only: BTreeMap<Dimension, Vec<Name>>,
}

impl Filter {
    pub(super) fn admits(&self, origin: &Origin, service: Option<Label>, names: &Names) -> bool {
        let has_one = |(&dimension, wanted): (&Dimension, &Vec<Name>)| match dimension {
            Dimension::Conversation => {
                wanted.iter().any(|name| origin.conversation == Some(Label::of(name)))
            }
            // A note of unattributed usage names no model, so it may belong to any.
            Dimension::Model | Dimension::Provider if service.is_none() => true,
            _ => names
                .value(&Cell::new(origin, service, &[dimension]), dimension)
                .is_some_and(|value| wanted.contains(&value)),
        };
        self.since.is_none_or(|since| origin.time >= since.as_microsecond())
            && self.until.is_none_or(|until| origin.time < until.as_microsecond())
            && self.only.iter().all(has_one)
    }
}
