//! The values of a statement, each of which knows its type in SQL.
//!
//! With that, a statement is sent in one piece and under no name. One that is prepared beforehand
//! belongs to a connection, which a pooler may have given to another by the time it is run.

use std::borrow::Cow;

use jiff::Timestamp;
use tokio_postgres::types::{ToSql, Type};

pub(super) type Values<'a> = &'a [&'a dyn Value];

pub(super) trait Value: Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

/// What can also be an item of a list.
pub(super) trait Scalar: ToSql + Sync {
    /// Its own type, and that of a list of it.
    const TYPES: (Type, Type);
}

impl Scalar for bool {
    const TYPES: (Type, Type) = (Type::BOOL, Type::BOOL_ARRAY);
}

impl Scalar for i64 {
    const TYPES: (Type, Type) = (Type::INT8, Type::INT8_ARRAY);
}

impl Scalar for &str {
    const TYPES: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);
}

impl Scalar for String {
    const TYPES: (Type, Type) = <&str>::TYPES;
}

impl Scalar for Cow<'_, str> {
    const TYPES: (Type, Type) = <&str>::TYPES;
}

impl Scalar for &[u8] {
    const TYPES: (Type, Type) = (Type::BYTEA, Type::BYTEA_ARRAY);
}

impl Scalar for Timestamp {
    const TYPES: (Type, Type) = (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY);
}

impl<T: Scalar> Scalar for Option<T> {
    const TYPES: (Type, Type) = T::TYPES;
}

impl<T: Scalar> Value for T {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::TYPES.0)
    }
}

impl<T: Scalar> Value for Vec<T> {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        (self, T::TYPES.1)
    }
}

pub(super) fn typed<'a>(values: Values<'a>) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    values.iter().map(|value| value.typed()).collect()
}
