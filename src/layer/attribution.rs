use crate::model::{DEFAULT_USAGE_ID, Name, Record};

/// Whose calls those beneath a span are. The nearest span that gives a name decides it.
#[derive(Clone, Default)]
pub(crate) struct Attribution {
    pub(crate) usage_id: Option<Name>,
    pub(crate) agent_name: Option<Name>,
    pub(crate) conversation_id: Option<Name>,
}

impl Attribution {
    pub(super) fn inherit(&mut self, outer: &Self) {
        for (own, outer) in [
            (&mut self.usage_id, &outer.usage_id),
            (&mut self.agent_name, &outer.agent_name),
            (&mut self.conversation_id, &outer.conversation_id),
        ] {
            if own.is_none() {
                own.clone_from(outer);
            }
        }
    }

    pub(super) fn write_to(self, record: &mut Record) {
        record.usage_id = self.usage_id.or(self.agent_name).unwrap_or(DEFAULT_USAGE_ID);
        record.conversation_id = self.conversation_id;
    }
}
