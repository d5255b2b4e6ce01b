//! The one table of a record's fields. Spans, CSV and the merging of sightings all follow it.

use std::sync::LazyLock;

use super::{CostGaps, Name, Outcome, Record, State, Unreadable, Usd, attribute::*};

/// One field of a [`Record`], and what can be done with it.
pub(crate) struct Field {
    /// Its name in a ledger and in CSV.
    name: &'static str,
    /// Its name on a span, and how to get its value.
    pub(crate) attribute: Option<(&'static str, Getter)>,
    /// Sets it from the text of that attribute on another crate's span.
    read: Option<Setter>,
    /// Copies it into the first record from the second: if the first lacks it, or in any case.
    copy: Option<fn(&mut Record, &Record, Overwrite)>,
}

type Getter = fn(&Record) -> Option<Value>;
pub(crate) type Setter = fn(&mut Record, Option<Name>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Overwrite {
    No,
    Yes,
}

/// Each kind of row adds to the one before:
///
/// - `stored`: in the ledger and in CSV. Counts and costs reach spans as increases, not from here.
/// - `exported`: also written on the call's span.
/// - `read`: also read from other crates' spans.
/// - `shared`: also true of the call whichever sighting tells it, so one can fill it in for another.
///   With no attribute, it stays off spans.
macro_rules! field {
    (stored $name:ident) => {
        Field { name: stringify!($name), attribute: None, read: None, copy: None }
    };
    (exported $name:ident $key:expr) => {
        Field { attribute: Some(($key, |record| record.$name.to_value())), ..field!(stored $name) }
    };
    (read $name:ident $key:expr) => {
        Field {
            read: Some(|record, text| record.$name = text.and_then(FromText::from_text)),
            ..field!(exported $name $key)
        }
    };
    (shared $name:ident $key:expr) => {
        Field { copy: field!(shared $name).copy, ..field!(read $name $key) }
    };
    (shared $name:ident) => {
        Field {
            copy: Some(|record, other, overwrite| {
                if other.$name.is_some() && (record.$name.is_none() || overwrite == Overwrite::Yes) {
                    record.$name.clone_from(&other.$name);
                }
            }),
            ..field!(stored $name)
        }
    };
}

/// In the order of CSV's columns, so new rows go last.
pub(crate) const FIELDS: &[Field] = &[
    field!(stored id),
    field!(stored time),
    field!(stored duration_ms),
    field!(stored source),
    field!(stored usage_id),
    field!(exported conversation_id CONVERSATION_ID),
    field!(stored trace_id),
    field!(shared operation OPERATION),
    field!(read provider PROVIDER),
    field!(read server_address SERVER_ADDRESS),
    field!(shared request_model REQUEST_MODEL),
    field!(shared response_model RESPONSE_MODEL),
    field!(shared response_id RESPONSE_ID),
    field!(shared service_tier SERVICE_TIER),
    field!(exported outcome OUTCOME),
    field!(read error_type ERROR_TYPE),
    field!(shared http_status HTTP_STATUS),
    field!(exported state STATE),
    field!(stored input_tokens),
    field!(stored cache_read_tokens),
    field!(stored cache_write_tokens),
    field!(stored output_tokens),
    field!(stored reasoning_tokens),
    field!(stored cost_usd),
    field!(stored cost_source),
    field!(stored span_id),
    field!(read server_port SERVER_PORT),
    field!(stored part),
    field!(stored side),
    field!(shared speed SPEED),
    field!(exported unreadable UNREADABLE),
    field!(exported inconsistent INCONSISTENT),
    field!(stored details),
    field!(exported cost_max_usd COST_MAX),
    field!(exported cost_gaps COST_GAPS),
    field!(stored cost_parts),
    field!(stored uncached_usd),
    field!(shared url_path),
    field!(shared region REGION),
    field!(shared refusal REFUSAL),
    field!(stored limits),
    field!(stored tags),
    field!(stored service),
    field!(stored agent),
    field!(shared request_id),
    field!(shared project),
    field!(stored hold),
    field!(shared batch_id),
    field!(stored overloaded),
    field!(stored charge),
    field!(stored released),
    field!(stored tool),
    field!(shared cache_miss),
    field!(stored input_parts),
    field!(stored tool_order),
    field!(stored tool_definitions),
];

/// What sets the field that has this attribute on another crate's span.
pub(crate) fn reader_of(attribute: &str) -> Option<Setter> {
    static READERS: LazyLock<Vec<(&str, Setter)>> = LazyLock::new(|| {
        FIELDS.iter().filter_map(|it| Some((it.attribute?.0, it.read?))).collect()
    });
    READERS.iter().find(|(key, _)| *key == attribute).map(|(_, set)| *set)
}

impl Record {
    /// The names under which a record's fields are serialized, less the format's version. Later
    /// releases only add to the end.
    pub fn field_names() -> impl Iterator<Item = &'static str> {
        FIELDS.iter().map(|field| field.name)
    }

    /// Takes the `shared` fields that this record lacks from another sighting of its call.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        self.copy_shared(other, Overwrite::No);
    }

    /// Takes every `shared` field that `other` has.
    pub(crate) fn update_from(&mut self, other: &Self) {
        self.copy_shared(other, Overwrite::Yes);
    }

    fn copy_shared(&mut self, other: &Self, overwrite: Overwrite) {
        FIELDS.iter().filter_map(|field| field.copy).for_each(|copy| copy(self, other, overwrite));
    }
}

/// The value of a span's attribute.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Code(&'static str),
    Name(Name),
    Names(Vec<Name>),
    /// Text of any length.
    Text(String),
    Integer(i64),
    Number(f64),
    /// A flag is left out unless it is set.
    True,
}

trait ToValue {
    fn to_value(&self) -> Option<Value>;
}

macro_rules! to_value {
    ($($kind:ty: |$it:ident| $value:expr;)+) => {
        $(impl ToValue for $kind {
            fn to_value(&self) -> Option<Value> {
                let $it = self;
                $value
            }
        })+
    };
}

to_value! {
    Option<Name>: |name| name.clone().map(Value::Name);
    Option<u16>: |number| number.map(|number| Value::Integer(number.into()));
    Option<Unreadable>: |reason| reason.map(|reason| Value::Code(reason.as_str()));
    Option<Usd>: |cost| cost.map(|cost| Value::Number(cost.to_dollars()));
    CostGaps: |gaps| (!gaps.is_empty()).then(|| Value::Names(gaps.iter().map(|gap| gap.as_str().into()).collect()));
    Outcome: |outcome| Some(Value::Code(outcome.as_str()));
    State: |state| Some(Value::Code(state.as_str()));
    bool: |flag| flag.then_some(Value::True);
}

trait FromText: Sized {
    fn from_text(text: Name) -> Option<Self>;
}

impl FromText for Name {
    fn from_text(text: Name) -> Option<Self> {
        Some(text)
    }
}

impl FromText for u16 {
    fn from_text(text: Name) -> Option<Self> {
        text.trim().trim_end_matches(".0").parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde::de::{self, Deserialize, Visitor, value::Error};

    use super::*;

    /// Learns the names of a struct's fields from its derived `Deserialize`.
    struct Spy<'a>(&'a mut BTreeSet<&'static str>);

    impl<'de> de::Deserializer<'de> for Spy<'_> {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(de::Error::custom("only the names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Error> {
            self.0.extend(fields);
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    #[test]
    fn every_field_of_a_record_has_a_row() {
        let mut serialized = BTreeSet::new();
        Record::deserialize(Spy(&mut serialized)).unwrap_err();
        assert_eq!(Record::field_names().chain(["v"]).collect::<BTreeSet<_>>(), serialized);
    }
}
