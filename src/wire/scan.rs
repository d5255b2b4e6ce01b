use crate::model::{
    Cost, CostSource, Name, OtherModel, Outcome, Record, Source, State, Unreadable, Usage, Usd,
};

/// Why no more of a body will come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// The body reached its end.
    Complete,
    /// The application let go of it.
    Dropped,
    /// The transport failed.
    Broken,
}

/// What one response says about its call.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Scan {
    pub state: State,
    pub unreadable: Option<Unreadable>,
    pub usage: Usage,
    pub outcome: Outcome,
    /// An HTTP status or a fixed code, never the provider's own text.
    pub error_type: Option<Name>,
    pub is_overloaded: bool,
    /// The fields of the record that the response gives: its id, its model, its tier and so on.
    pub facts: Record,
    pub system_fingerprint: Option<Name>,
    /// One for each choice that finished, in the order of the choices.
    pub finish_reasons: Vec<Name>,
    /// The status of a response that can be stored and fetched.
    pub status: Option<Name>,
    pub stated_cost: Option<Usd>,
    /// Whether a gateway replayed the response from its cache.
    pub replay: bool,
    /// Work that is billed to further models: summed per model, in order of first appearance.
    pub other_models: Vec<OtherModel>,
    pub guardrail: Guardrail,
}

impl Scan {
    /// Writes the scan into `record`. Returns the usage that is billed to other models.
    pub(crate) fn describe(self, record: &mut Record) -> Vec<OtherModel> {
        record.set_usage(self.state, self.usage);
        record.unreadable = record.unreadable.or(self.unreadable);
        record.update_from(&self.facts);
        record.outcome = self.outcome;
        record.error_type = self.error_type;
        record.overloaded = self.is_overloaded;
        if self.replay {
            record.source = Source::Replay;
        }
        if let Some(cost) = self.stated_cost {
            record.set_cost(Cost::exact(cost, CostSource::Provider));
        }
        self.other_models
    }
}

/// How much a response tells of Bedrock's guardrails, which are billed by units of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Guardrail {
    #[default]
    Unseen,
    /// A guardrail ran, but the response does not give its units.
    Applied,
    /// The response gives the units.
    Counted,
}
