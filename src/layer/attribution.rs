//! The names, tags and runs that a span hands to the calls beneath it.

use std::sync::Arc;

use crate::{
    model::{DEFAULT_USAGE_ID, Name, Record, Tags},
    pipeline::RunHandle,
};

/// Whose calls those beneath a span are. The nearest span that gives a name decides it.
#[derive(Clone, Default)]
pub(crate) struct Attribution {
    pub(crate) usage_id: Option<Name>,
    pub(crate) agent_name: Option<Name>,
    pub(crate) tool_name: Option<Name>,
    pub(crate) conversation_id: Option<Name>,
    pub(crate) service: Option<Name>,
    pub(crate) tags: Tags,
    /// A tag was left out, or was cut.
    pub(crate) has_cut_tags: bool,
    pub(crate) runs: Vec<Arc<RunHandle>>,
}

impl Attribution {
    /// Fills in what is not set here from a span further out.
    pub(super) fn inherit(&mut self, outer: &Self) {
        for (own, outer) in [
            (&mut self.usage_id, &outer.usage_id),
            (&mut self.agent_name, &outer.agent_name),
            (&mut self.tool_name, &outer.tool_name),
            (&mut self.conversation_id, &outer.conversation_id),
            (&mut self.service, &outer.service),
        ] {
            if own.is_none() {
                own.clone_from(outer);
            }
        }
        let has_room_for_all = self.tags.inherit(&outer.tags);
        self.has_cut_tags |= !has_room_for_all || outer.has_cut_tags;
        for run in &outer.runs {
            self.add_run(run);
        }
    }

    pub(super) fn add_run(&mut self, run: &Arc<RunHandle>) {
        if !self.is_beneath(run) {
            self.runs.push(Arc::clone(run));
        }
    }

    pub(crate) fn is_beneath(&self, run: &RunHandle) -> bool {
        self.runs.iter().any(|own| own.number == run.number)
    }

    /// Moves the names and tags into `record`. Returns the runs, which a record has no place for.
    pub(super) fn write_to(self, record: &mut Record) -> Vec<Arc<RunHandle>> {
        record.usage_id =
            self.usage_id.or_else(|| self.agent_name.clone()).unwrap_or(DEFAULT_USAGE_ID);
        record.conversation_id = self.conversation_id;
        record.tags = self.tags;
        record.agent = self.agent_name;
        record.tool = self.tool_name;
        record.service = self.service;
        self.runs
    }
}
