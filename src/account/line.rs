//! What a ledger's line says.

use crate::model::{Name, Note, Record};

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every line is a record")]
pub(crate) enum Line {
    Record(Record),
    Note(Note),
    /// What was opened under this id turned out to be no call of its own.
    Closing(Name),
    /// A line that could not be read, with the cause. It may have been any call.
    Damaged(String),
}

#[cfg(feature = "postgres")]
impl Line {
    pub(crate) fn id(&self) -> Option<&Name> {
        match self {
            Self::Record(Record { id, .. }) | Self::Note(Note { id, .. }) | Self::Closing(id) => {
                Some(id)
            }
            Self::Damaged(_) => None,
        }
    }
}
