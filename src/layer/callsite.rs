//! What a span's fields mean to us. Their names are read once for each place in the code that makes a
//! span, and after that a field is known by its index.

use std::{borrow::Cow, ptr, sync::OnceLock};

use tracing::{Metadata, field::Field};

use super::{
    call_span::CALL_TARGET,
    filter::has_our_fields,
    older_rig::{ADOPTED_FIELD, OlderRigSpan},
};
use crate::model::{Code, Count, Detail, Setter, TAG_PREFIX, attribute::*, reader_of};

/// Room for the span callsites of a large application. Any beyond that are classified each time.
const SLOTS: usize = 4096;
const MAX_PROBES: usize = 16;

/// The clients that record usage on spans of their own.
const CLIENT_CRATES: [&str; 4] = ["genai", "rig", "rig_agent", "rig_core"];

/// A hash table that is only ever added to, so that looking in it takes no lock.
static KNOWN: [OnceLock<Box<Callsite>>; SLOTS] = [const { OnceLock::new() }; SLOTS];

#[derive(Clone)]
pub(super) struct Callsite {
    metadata: &'static Metadata<'static>,
    pub(super) kind: SpanKind,
    /// It has a field for usage, with or without a value.
    pub(super) declares_usage: bool,
    /// It has a field for usage, or `gen_ai.operation.name`.
    pub(super) declares_call: bool,
    /// rig or genai writes its counts, and not the application.
    pub(super) is_filled_by_client: bool,
    pub(super) older_rig: Option<OlderRigSpan>,
    /// By the field's index. It is empty unless the span is foreign.
    meanings: Vec<Option<Meaning>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SpanKind {
    /// It has no field of ours.
    Unmetered,
    /// That of a [`Call`](crate::Call), which makes its own node.
    Call,
    /// Other code made it, and it is metered from its fields.
    Foreign,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    UsageId,
    AgentName,
    ConversationId,
    ToolName,
    /// With its key.
    Tag(&'static str),
    Operation,
    /// Any other field of the record.
    Claim(Setter),
    Status,
    FirstChunk,
    Count(Count),
    Detail(Detail),
    Cost,
    CostSource,
    CostCurrency,
}

impl Callsite {
    pub(super) fn of(metadata: &'static Metadata<'static>) -> Cow<'static, Self> {
        let first_slot = ptr::from_ref(metadata).addr() / size_of::<Metadata<'_>>();
        for slot in (first_slot..first_slot + MAX_PROBES).map(|slot| &KNOWN[slot % SLOTS]) {
            let known = slot.get_or_init(|| Box::new(Self::classify(metadata)));
            if ptr::eq(known.metadata, metadata) {
                return Cow::Borrowed(known);
            }
        }
        Cow::Owned(Self::classify(metadata))
    }

    fn classify(metadata: &'static Metadata<'static>) -> Self {
        let names = || metadata.fields().iter().map(|field| field.name());
        let kind = if !has_our_fields(metadata) {
            SpanKind::Unmetered
        } else if metadata.target() == CALL_TARGET {
            SpanKind::Call
        } else {
            SpanKind::Foreign
        };
        let declares_usage = names().any(|name| name.starts_with(USAGE_PREFIX));
        Self {
            metadata,
            kind,
            declares_usage,
            declares_call: declares_usage || names().any(|name| name == OPERATION),
            is_filled_by_client: is_filled_by_client(metadata),
            older_rig: if declares_usage { OlderRigSpan::of(metadata) } else { None },
            meanings: match kind {
                SpanKind::Foreign => names().map(Meaning::of).collect(),
                SpanKind::Unmetered | SpanKind::Call => Vec::new(),
            },
        }
    }

    /// `None` for a field that means nothing to us.
    pub(super) fn meaning_of(&self, field: &Field) -> Option<Meaning> {
        *self.meanings.get(field.index())?
    }
}

fn is_filled_by_client(metadata: &Metadata<'_>) -> bool {
    let crate_name = metadata.target().split("::").next().unwrap_or_default();
    CLIENT_CRATES.contains(&crate_name) || metadata.fields().field(ADOPTED_FIELD).is_some()
}

impl Meaning {
    fn of(name: &'static str) -> Option<Self> {
        if let Some(key) = name.strip_prefix(TAG_PREFIX).filter(|key| !key.is_empty()) {
            return Some(Self::Tag(key));
        }
        Some(match renamed(name).unwrap_or(name) {
            USAGE_ID => Self::UsageId,
            AGENT_NAME => Self::AgentName,
            CONVERSATION_ID => Self::ConversationId,
            TOOL_NAME => Self::ToolName,
            OPERATION => Self::Operation,
            FIRST_CHUNK => Self::FirstChunk,
            COST | COST_AMOUNT => Self::Cost,
            COST_SOURCE => Self::CostSource,
            COST_CURRENCY => Self::CostCurrency,
            "otel.status_code" => Self::Status,
            "gen_ai.usage.tool_use_prompt_tokens" => Self::Detail(Detail::InputTool),
            name if name.starts_with(USAGE_PREFIX) => {
                match Count::ALL.iter().find(|count| count.attribute().on_call == name) {
                    Some(count) => Self::Count(*count),
                    None => Self::Detail(DETAILS.iter().find(|(_, key)| key.on_call == name)?.0),
                }
            }
            name => Self::Claim(reader_of(name)?),
        })
    }
}
