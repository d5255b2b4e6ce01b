//! Reads the fields of a span that other code made, such as:
//!
//! ```text
//! info_span!("chat", gen_ai.operation.name = "chat", gen_ai.usage.input_tokens = Empty)
//! ```

use std::{fmt, time::Duration};

use jiff::Timestamp;
use tracing::{
    Metadata,
    field::{Field, Visit},
};

use super::Ending;
use crate::{
    meter::{Meter, Sighting, Timing},
    model::attribute::*,
    model::{
        ByCount, Code, CostSource, Count, Detail, Details, FIELDS, Name, Outcome, Record, Source,
        State, Unreadable, Usage, Usd, VERSION,
    },
};

/// What a span passes down to the calls beneath it.
#[derive(Clone, Default)]
pub(crate) struct Names {
    pub(crate) usage_id: Option<Name>,
    pub(crate) agent_name: Option<Name>,
    pub(crate) conversation_id: Option<Name>,
}

impl Names {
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
}

/// The part that a span plays in nesting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It only names things.
    Scope,
    /// A call, or a wrapper around calls.
    Inference {
        embedding: bool,
    },
    /// An agent, a workflow or any other step that is not inference. Its usage is a roll-up.
    Agent,
    Tool,
}

/// The last value written to each field.
#[derive(Default)]
pub(super) struct Fields {
    pub(super) names: Names,
    pub(super) tool_name: Option<Name>,
    /// What the span says of a call, less its usage.
    pub(super) claims: Record,
    failed: bool,
    first_chunk: Option<f64>,
    /// `Err` for a value that is no count.
    counts: ByCount<Option<Result<u64, ()>>>,
    details: Details,
    cost: Option<f64>,
    cost_is_stated: bool,
    cost_is_foreign: bool,
    declares_usage: bool,
    declares_operation: bool,
}

impl Fields {
    pub(super) fn declared_in(metadata: &Metadata<'_>) -> Self {
        let names = || metadata.fields().iter().map(|field| field.name());
        Self {
            declares_usage: names().any(|name| name.starts_with(USAGE_PREFIX)),
            declares_operation: names().any(|name| name == OPERATION),
            ..Self::default()
        }
    }

    pub(super) fn role(&self) -> Role {
        let is_step = |operation: &str| {
            matches!(operation, "create_agent" | "plan" | "retrieval" | "user_speech")
                || operation.starts_with("invoke_")
                || operation.contains("_memory")
        };
        match self.claims.operation.as_deref() {
            Some("execute_tool") => Role::Tool,
            Some(operation) if is_step(operation) => Role::Agent,
            Some(operation) => Role::Inference { embedding: operation == "embeddings" },
            None if self.tool_name.is_some() => Role::Tool,
            None if self.names.agent_name.is_some() => Role::Agent,
            None if self.declares_usage || self.declares_operation => {
                Role::Inference { embedding: false }
            }
            None => Role::Scope,
        }
    }

    pub(super) fn sighting(
        &self,
        meter: &Meter,
        ending: Ending,
        time: Timestamp,
        duration: Duration,
    ) -> Box<Sighting> {
        let error_type = self.claims.error_type.as_deref().map(error_code);
        let failed = self.failed || error_type.is_some();
        let mut record = Record {
            v: VERSION,
            time,
            source: Source::Span,
            server_address: self.claims.server_address.as_ref().map(Name::to_lowercase),
            outcome: if failed { Outcome::Error } else { Outcome::Ok },
            error_type: failed.then(|| error_type.unwrap_or("_OTHER").into()),
            http_status: self.claims.http_status.or_else(|| error_type?.parse().ok()),
            ..self.claims.clone()
        };
        meter.prices.name_provider(&mut record);
        if self.counts.values().any(|count| count == Some(Err(()))) {
            (record.state, record.unreadable) = (State::Unreadable, Some(Unreadable::BadCount));
        } else if self.counts.values().flatten().any(|count| count != Ok(0)) {
            // Nothing but zeros is how clients without optional counts say that none came.
            let counts = self.counts.map(|count| count?.ok());
            record.set_claimed_usage(Usage {
                details: self.details.clone(),
                ..Usage::from_counts(counts)
            });
        }
        if ending == Ending::Cancelled && !failed && record.state != State::Measured {
            record.outcome = Outcome::Cancelled;
        }
        let stated = self.cost.filter(|_| self.cost_is_stated && !self.cost_is_foreign);
        if let Some(cost) = stated.and_then(Usd::for_one_call) {
            record.set_cost(cost, CostSource::Provider);
        }
        let first_chunk =
            self.first_chunk.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Sighting::new(record, Timing { duration, first_chunk })
    }

    fn set(&mut self, field: &Field, value: Value<'_>) {
        let name = renamed(field.name()).unwrap_or(field.name());
        let text = match name {
            USAGE_ID => &mut self.names.usage_id,
            AGENT_NAME => &mut self.names.agent_name,
            CONVERSATION_ID => &mut self.names.conversation_id,
            TOOL_NAME => &mut self.tool_name,
            _ => return self.set_other(name, value),
        };
        *text = value.name();
    }

    fn set_other(&mut self, name: &str, value: Value<'_>) {
        let is = |word: &str| value.name().is_some_and(|text| text.eq_ignore_ascii_case(word));
        match name {
            FIRST_CHUNK => self.first_chunk = value.number(),
            COST_AMOUNT => self.cost = value.number(),
            COST_SOURCE => self.cost_is_stated = is("provider"),
            COST_CURRENCY => self.cost_is_foreign = !is("USD"),
            "otel.status_code" => self.failed = is("error"),
            "gen_ai.usage.tool_use_prompt_tokens" => self.set_detail(Detail::InputTool, value),
            _ if !name.starts_with(USAGE_PREFIX) => {
                let field =
                    FIELDS.iter().find(|field| field.attribute.is_some_and(|(key, _)| key == name));
                field
                    .and_then(|field| field.read)
                    .into_iter()
                    .for_each(|read| read(&mut self.claims, value.name()));
            }
            _ => {
                if let Some(kind) =
                    Count::ALL.iter().copied().find(|count| count.attribute().on_call == name)
                {
                    self.counts[kind] = value.count();
                } else if let Some((detail, _)) =
                    DETAILS.iter().find(|(_, key)| key.on_call == name)
                {
                    self.set_detail(*detail, value);
                }
            }
        }
    }

    fn set_detail(&mut self, detail: Detail, value: Value<'_>) {
        self.details.set(detail, value.count().and_then(Result::ok).unwrap_or(0));
    }
}

/// Formatted only if the field turns out to be one of ours: it may be a whole prompt.
#[derive(Clone, Copy)]
enum Value<'a> {
    Integer(i128),
    Text(&'a str),
    Formatted(&'a dyn fmt::Debug),
}

impl Value<'_> {
    fn name(self) -> Option<Name> {
        match self {
            Self::Integer(number) => Some(Name::format(format_args!("{number}"))),
            Self::Text(text) => Name::non_empty(text),
            // `?value` wraps what `%value` would have given in `Some(..)` and quotes.
            Self::Formatted(value) => {
                let text = Name::format(format_args!("{value:?}"));
                let bare = unwrapped(unwrapped(&text, "Some(", ")"), "\"", "\"");
                Name::non_empty(bare).filter(|_| text != "None")
            }
        }
    }

    fn number(self) -> Option<f64> {
        self.name()?.trim().parse().ok()
    }

    fn count(self) -> Option<Result<u64, ()>> {
        if let Self::Integer(number) = self {
            return Some(number.try_into().map_err(drop));
        }
        self.name()?;
        let whole = self.number().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        Some(whole.map(|number| number as u64).ok_or(()))
    }
}

fn unwrapped<'a>(text: &'a str, open: &str, close: &str) -> &'a str {
    text.strip_prefix(open).and_then(|inner| inner.strip_suffix(close)).unwrap_or(text)
}

impl Visit for Fields {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, Value::Integer(value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, Value::Integer(value.into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, Value::Text(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, Value::Formatted(value));
    }
}
