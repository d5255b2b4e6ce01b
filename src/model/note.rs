use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DEFAULT_USAGE_ID, Name, Record, Tags, VERSION};

codes! {
    pub(crate) enum NoteKind else Other {
        /// Records could not be written.
        Lost = "lost",
        /// A wrapper or an agent span claimed more usage than the calls beneath it.
        Unattributed = "unattributed",
        /// Usage is missing for a reason that this release does not know.
        Other = "other",
    }
}

/// A ledger line that is not a call, but says that some usage is missing from the calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) v: u32,
    pub(crate) id: Name,
    pub(crate) time: Timestamp,
    pub(crate) note: NoteKind,
    pub(crate) count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) usage_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) conversation_id: Option<Name>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub(crate) tags: Tags,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) service: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<Name>,
}

impl Note {
    pub(crate) fn new(id: Name, time: Timestamp, note: NoteKind, count: u64) -> Self {
        Self {
            v: VERSION,
            id,
            time,
            note,
            count,
            usage_id: None,
            conversation_id: None,
            tags: Tags::NONE,
            service: None,
            agent: None,
        }
    }

    /// Of usage that `claimant` says was spent, and that no call accounts for.
    pub(crate) fn unattributed(id: Name, claimant: &Record) -> Self {
        Self {
            usage_id: Some(claimant.usage_id.clone()),
            conversation_id: claimant.conversation_id.clone(),
            tags: claimant.tags.clone(),
            service: claimant.service.clone(),
            agent: claimant.agent.clone(),
            ..Self::new(id, claimant.time, NoteKind::Unattributed, 1)
        }
    }

    pub(crate) fn usage_id(&self) -> &Name {
        static DEFAULT: Name = DEFAULT_USAGE_ID;
        self.usage_id.as_ref().unwrap_or(&DEFAULT)
    }
}
