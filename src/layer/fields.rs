//! Reads the fields of a span that other code made, such as:
//!
//! ```text
//! info_span!("chat", gen_ai.operation.name = "chat", gen_ai.usage.input_tokens = Empty)
//! ```

use std::{fmt, time::Duration};

use tracing::{
    field::{Field, Visit},
    span,
};

use super::{
    Attribution, Observation,
    callsite::{Callsite, Meaning},
    older_rig::OlderRigSpan,
    value::{BadCount, Recorded},
};
use crate::{
    account::nesting::Role,
    model::{
        ByCount, Cost, CostSource, Count, Detail, Details, Ending, Name, Outcome, Record, Setter,
        Sighting, Source, State, Timing, Unreadable, Usage, Usd, VERSION, attribute::error_code,
    },
};

/// The last value written to each field.
#[derive(Default)]
pub(super) struct Fields {
    pub(super) attribution: Attribution,
    /// What the span says of a call, less its usage.
    claims: Record,
    /// By `gen_ai.operation.name`, if that has a value.
    role_by_operation: Option<Role>,
    failed: bool,
    first_chunk: Option<f64>,
    counts: ByCount<Option<Result<u64, BadCount>>>,
    details: Details,
    cost: Option<f64>,
    cost_is_from_provider: bool,
    cost_is_in_other_currency: bool,
    /// It has a field for usage or for an operation, with or without a value.
    declares_call: bool,
    pub(super) declares_usage: bool,
    is_filled_by_client: bool,
    older_rig: Option<OlderRigSpan>,
}

/// One value, formatted. Formatting runs the application's code, so it is done before any lock is taken.
pub(super) enum Update {
    UsageId(Option<Name>),
    AgentName(Option<Name>),
    ConversationId(Option<Name>),
    ToolName(Option<Name>),
    Tag { key: &'static str, value: Option<Name>, is_whole: bool },
    Operation(Option<Name>),
    Claim(Setter, Option<Name>),
    Failed(bool),
    FirstChunk(Option<f64>),
    Count(Count, Option<Result<u64, BadCount>>),
    Detail(Detail, u64),
    Cost(Option<f64>),
    CostIsFromProvider(bool),
    CostIsInOtherCurrency(bool),
}

impl Update {
    fn of(meaning: Meaning, value: Recorded<'_>) -> Self {
        match meaning {
            Meaning::UsageId => Self::UsageId(value.name()),
            Meaning::AgentName => Self::AgentName(value.name()),
            Meaning::ConversationId => Self::ConversationId(value.name()),
            Meaning::ToolName => Self::ToolName(value.name()),
            Meaning::Tag(key) => {
                let (value, is_whole) = value.tag_value();
                Self::Tag { key, value, is_whole }
            }
            Meaning::Operation => Self::Operation(value.name()),
            Meaning::Claim(setter) => Self::Claim(setter, value.name()),
            Meaning::Status => Self::Failed(value.is("error")),
            Meaning::FirstChunk => Self::FirstChunk(value.number()),
            Meaning::Count(count) => Self::Count(count, value.count()),
            Meaning::Detail(detail) => {
                Self::Detail(detail, value.count().and_then(Result::ok).unwrap_or(0))
            }
            Meaning::Cost => Self::Cost(value.number()),
            Meaning::CostSource => Self::CostIsFromProvider(value.is("provider")),
            Meaning::CostCurrency => Self::CostIsInOtherCurrency(!value.is("USD")),
        }
    }
}

impl Fields {
    pub(super) fn of(callsite: &Callsite, attributes: &span::Attributes<'_>) -> Box<Self> {
        let mut fields = Box::new(Self {
            declares_call: callsite.declares_call,
            declares_usage: callsite.declares_usage,
            is_filled_by_client: callsite.is_filled_by_client,
            older_rig: callsite.older_rig,
            ..Self::default()
        });
        attributes.record(&mut visitor(callsite, |update| fields.apply(update)));
        fields
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::UsageId(name) => self.attribution.usage_id = name,
            Update::AgentName(name) => self.attribution.agent_name = name,
            Update::ConversationId(name) => self.attribution.conversation_id = name,
            Update::ToolName(name) => self.attribution.tool_name = name,
            Update::Tag { key, value, is_whole } => {
                let is_kept = self.attribution.tags.set(key, value);
                self.attribution.has_cut_tags |= !is_kept || !is_whole;
            }
            Update::Operation(name) => {
                self.role_by_operation = name.as_deref().map(Role::of_operation);
                self.claims.operation = name;
            }
            Update::Claim(set, text) => set(&mut self.claims, text),
            Update::Failed(failed) => self.failed = failed,
            Update::FirstChunk(seconds) => self.first_chunk = seconds,
            Update::Count(count, tokens) => self.counts[count] = tokens,
            Update::Detail(detail, count) => self.details.set(detail, count),
            Update::Cost(dollars) => self.cost = dollars,
            Update::CostIsFromProvider(is_from_provider) => {
                self.cost_is_from_provider = is_from_provider
            }
            Update::CostIsInOtherCurrency(is_other) => self.cost_is_in_other_currency = is_other,
        }
    }

    pub(super) fn role(&self) -> Role {
        match self.role_by_operation {
            Some(role) => role,
            None if self.attribution.tool_name.is_some() => Role::Tool,
            None if self.attribution.agent_name.is_some() => Role::Agent,
            None if self.declares_call => Role::Inference { embedding: false },
            None => Role::Scope,
        }
    }

    pub(super) fn has_counts(&self) -> bool {
        self.cost.is_some() || self.counts.values().any(|count| count.is_some())
    }

    pub(super) fn step_name(&self, role: Role) -> Option<Name> {
        match role {
            Role::Tool => self.attribution.tool_name.clone(),
            _ => self.attribution.agent_name.clone(),
        }
    }

    pub(super) fn sighting(&self, ending: Ending, seen: &Observation) -> Box<Sighting> {
        let error_type = self.claims.error_type.as_deref().map(error_code);
        let failed = self.failed || error_type.is_some();
        let mut record = Record {
            v: VERSION,
            time: seen.time,
            source: Source::Span,
            server_address: self.claims.server_address.as_ref().map(Name::to_lowercase),
            outcome: if failed { Outcome::Error } else { Outcome::Ok },
            error_type: failed.then(|| error_type.unwrap_or("_OTHER").into()),
            http_status: self.claims.http_status.or_else(|| error_type?.parse().ok()),
            ..self.claims.clone()
        };
        let mut usage = Usage {
            details: self.details.clone(),
            ..Usage::from_counts(self.counts.map(|count| count?.ok()))
        };
        if self.counts.values().any(|count| count == Some(Err(BadCount))) {
            record.state = State::Unreadable;
            record.unreadable = Some(Unreadable::BadCount);
        } else if !usage.is_blank() {
            // Nothing but zeros is how clients without optional counts say that none came.
            if let Some(span) = self.older_rig {
                span.correct(&mut usage, &self.claims);
            }
            if self.is_filled_by_client {
                // A client's span does not say for how long it cached, and an hour costs more.
                usage
                    .details
                    .set(Detail::UnlistedCacheWrite, usage.cache_write_tokens.unwrap_or(0));
            }
            record.set_claimed_usage(usage);
        }
        if ending == Ending::Cancelled && !failed && record.state != State::Measured {
            record.outcome = Outcome::Cancelled;
        }
        // Unless it is the provider's own figure, a 0 is how a crate says that it has no price.
        if let Some(dollars) = self.cost
            && !self.cost_is_in_other_currency
            && (self.cost_is_from_provider || dollars > 0.0)
            && let Some(cost) = Usd::for_one_call(dollars)
        {
            let source =
                if self.cost_is_from_provider { CostSource::Provider } else { CostSource::Span };
            record.set_cost(Cost::exact(cost, source));
        }
        let first_chunk =
            self.first_chunk.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Box::new(Sighting::new(record, Timing { duration: seen.duration, first_chunk }))
    }
}

/// Hands `take` an update for each field that means something to us.
pub(super) fn visitor(callsite: &Callsite, take: impl FnMut(Update)) -> impl Visit {
    Visitor { callsite, take }
}

struct Visitor<'a, F> {
    callsite: &'a Callsite,
    take: F,
}

impl<F: FnMut(Update)> Visitor<'_, F> {
    fn take(&mut self, field: &Field, value: Recorded<'_>) {
        if let Some(meaning) = self.callsite.meaning_of(field) {
            (self.take)(Update::of(meaning, value));
        }
    }
}

impl<F: FnMut(Update)> Visit for Visitor<'_, F> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.take(field, Recorded::Integer(value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.take(field, Recorded::Integer(value.into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.take(field, Recorded::Text(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.take(field, Recorded::Formatted(value));
    }
}
