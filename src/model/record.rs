//! What is known about one call.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    CacheMiss, Cost, CostGaps, CostParts, CostSource, Details, Name, OtherModel, Outcome, Source,
    State, Tags, Unreadable, Usage, Usd, text,
};

/// The version of the ledger format that this release writes. It reads the earlier ones too.
pub(crate) const VERSION: u32 = 2;

/// The name under which usage ids past a cap are summed.
pub(crate) const OVERFLOW: Name = Name::from_static("(overflow)");

/// The usage id of a call that no span names.
pub(crate) const DEFAULT_USAGE_ID: Name = Name::from_static("default");

/// The `error_type` of a request that never left this process, so cannot have been billed.
pub(crate) const NOT_SENT: &str = "not_sent";

/// The `error_type` of a request whose client gave up waiting.
pub(crate) const TIMEOUT: &str = "timeout";

/// The `error_type` of a request that an enforced budget kept from being sent.
pub(crate) const REFUSED: &str = "budget_refused";

/// One sighting of one call, as it stands on a line of the ledger.
///
/// What is unknown is `None` and is left out of the JSON. A record holds no content.
// A new field also needs a row in `field.rs`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The format version.
    pub v: u32,
    /// Our own unique id for the call.
    pub id: Name,
    /// When the call started.
    pub time: Timestamp,
    /// How long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// How it was seen.
    #[serde(default)]
    pub source: Source,
    /// Whether it was imported from a side transcript, which may repeat a main one.
    #[serde(default, skip_serializing_if = "is_false")]
    pub side: bool,
    /// What the call was for.
    #[serde(default = "default_usage_id")]
    pub usage_id: Name,
    /// The nearest span's `gen_ai.conversation.id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<Name>,
    /// From the `tag.*` fields of the spans above it.
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// The service that made it, as OpenTelemetry's `service.name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Name>,
    /// The nearest span's `gen_ai.agent.name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Name>,
    /// The name of the nearest tool that it ran in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Name>,
    /// The OpenTelemetry trace, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<Name>,
    /// The OpenTelemetry span, in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span_id: Option<Name>,
    /// The conventions' operation name, such as `chat` or `embeddings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Name>,
    /// Who served it: the user's setting, else the host's, else a client's claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Name>,
    /// The host that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_address: Option<Name>,
    /// The port that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_port: Option<u16>,
    /// The URL's path, since some hosts are priced by it. A segment that could be a key is `*`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_path: Option<Name>,
    /// The model that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_model: Option<Name>,
    /// The model that answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_model: Option<Name>,
    /// The id in the response's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_id: Option<Name>,
    /// The provider's id for the request, from the response's headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Name>,
    /// The provider's project or workspace, from the response's headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Name>,
    /// The batch that it ran in, or that it created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_id: Option<Name>,
    /// Numbers the work that a response bills to further models, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<u32>,
    /// The service tier that the response names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_tier: Option<Name>,
    /// The speed that the response names, if not the standard one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<Name>,
    /// Where the response says that it was processed, if not just anywhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Name>,
    /// The category of a refusal that came before any output, or `none`. Most of those are free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Name>,
    /// How the call ended.
    #[serde(default)]
    pub outcome: Outcome,
    /// A fixed code for the error, never a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<Name>,
    /// The response's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
    /// Whether the provider said that it was overloaded, and so did no work.
    #[serde(default, skip_serializing_if = "is_false")]
    pub overloaded: bool,
    /// How much of the usage is known.
    pub state: State,
    /// Why the state is [`State::Unreadable`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<Unreadable>,
    /// All input, including both cache counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// The part of the input that was read from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_tokens: Option<u64>,
    /// The part of the input that was written to a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    /// All output, including reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// The part of the output that was reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    /// Tool-use tokens, modalities, cache lifetimes and searches.
    #[serde(default, skip_serializing_if = "Details::is_empty")]
    pub details: Details,
    /// Whether the counts contradict each other. They are kept as reported.
    #[serde(default, skip_serializing_if = "is_false")]
    pub inconsistent: bool,
    /// For a call without final usage: how much its request allowed, if that has a bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// For a call without final usage: its ceiling, which it holds of a budget while in flight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// For a call without final usage or a price: what it presumably cost, which budgets are charged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Hold>,
    /// Whether what budgets presume of the call has been [taken back](crate::Report::release). Such a
    /// line repeats another with its id, and is no sighting of its own.
    #[serde(default, skip_serializing_if = "is_false")]
    pub released: bool,
    /// The least that the call can have cost, unless it is unpriced. With no gaps, it is exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<Usd>,
    /// Where the cost came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_source: Option<CostSource>,
    /// Why the call may have cost more.
    #[serde(default, skip_serializing_if = "CostGaps::is_empty")]
    pub cost_gaps: CostGaps,
    /// The most that it can have cost, if it has gaps and they have a bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_max_usd: Option<Usd>,
    /// What `cost_usd` was for, unless it was stated as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_parts: Option<CostParts>,
    /// What the input that was read from or written to a cache would have cost as plain input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncached_usd: Option<Usd>,
    /// What it lost of the provider's cache. `None` if nothing, or if that cannot be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_miss: Option<Box<CacheMiss>>,
    /// Approximate tokens by `tools`, `system`, `user`, `assistant`, `media`, `results.TOOL` and `other`.
    /// They add up to `input_tokens`. It is empty unless the request was seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub input_parts: BTreeMap<Name, u64>,
    /// Two hashes of the names of the tools that it offered: in any order, and after a dot, in theirs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_order: Option<Name>,
    /// The approximate tokens of each of those tools. Only about one record in an hour has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tool_definitions: BTreeMap<Name, u64>,
}

/// The most tokens that a request can use. Where it sets no bound, the model's own applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// By its text, its pictures and any stored context that was seen. `None` if it has other input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// For each choice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// How many choices it asked for, if more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choices: Option<u64>,
}

/// What a call takes up of a budget while its cost is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hold {
    /// Of a budget in dollars. `None` if it has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd: Option<Usd>,
    /// Of a budget in tokens. `None` if they cannot be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

has_counts!(Record);

impl Record {
    /// A call of which nothing more is known yet.
    pub(crate) fn new(id: Name, time: Timestamp, source: Source) -> Self {
        Self { v: VERSION, id, time, source, usage_id: DEFAULT_USAGE_ID, ..Self::default() }
    }

    /// The record of work that this call's response bills to a further model.
    pub(crate) fn other_model(&self, id: Name, part: u32, work: OtherModel) -> Self {
        let mut other = Self {
            id,
            part: Some(part),
            duration_ms: None,
            request_model: None,
            response_model: Some(work.model),
            refusal: work.refusal,
            limits: None,
            hold: None,
            charge: None,
            cache_miss: None,
            ..self.clone()
        };
        // A stated cost covers the whole response, and stands on its first record.
        other.set_cost(
            self.cost_source.map(|source| Cost::exact(Usd::ZERO, source)).unwrap_or_default(),
        );
        other.set_usage(State::Measured, work.usage);
        other
    }

    /// The cost for people: `$1.20`, `$1.20–1.35` for a range, `≥ $1.20` for a lower bound, or `--`.
    pub fn display_cost(&self) -> String {
        let cost = self.cost();
        // Version 1 has no gaps, so there the state alone says whether a cost is whole.
        let is_open = self.v == 1 && self.state != State::Measured;
        text::range(cost.least, cost.upper_bound().filter(|_| !is_open))
    }

    /// The model that answered, else the one that was asked for.
    pub fn model(&self) -> Option<&Name> {
        self.response_model.as_ref().or(self.request_model.as_ref())
    }

    /// Whether the provider may have charged for this call. It has not for a request that was
    /// refused with a 4xx status, found it overloaded or was never sent, nor for a fetch that found
    /// no response.
    pub fn may_have_been_billed(&self) -> bool {
        let refused = matches!(self.http_status, Some(400..500)) || self.overloaded;
        let not_sent = self.error_type.as_deref() == Some(NOT_SENT);
        let found_nothing = self.source == Source::Fetch && self.response_id.is_none();
        self.state >= State::Partial || !(refused || not_sent || found_nothing)
    }

    /// The response id, if other sightings with it can be taken for the same call.
    pub(crate) fn identity(&self) -> Option<&Name> {
        self.response_id.as_ref().filter(|id| is_unique_response_id(id) || self.is_batch())
    }

    /// Whether it may be of a call that another record is of. A request that generates never is.
    pub(crate) fn may_repeat_another(&self) -> bool {
        !self.is_generation() && !self.is_opening() && self.identity().is_some()
    }

    /// Whether it is of a request that generates. Two of those are two calls, whatever their ids.
    pub(crate) fn is_generation(&self) -> bool {
        self.source == Source::Request && !self.is_batch()
    }

    /// Whether it tells of work that its own spans asked for, as a fetch or a further model's part does not.
    pub(crate) fn is_own_spend(&self) -> bool {
        self.source != Source::Fetch && self.part.is_none()
    }

    /// Whether it says only that a call began.
    pub(crate) fn is_opening(&self) -> bool {
        matches!(self.state, State::Open | State::Interrupted) && !self.released
    }

    /// Whether this is a kind of call that always uses tokens, as opposed to seconds or pictures.
    pub(crate) fn counts_tokens(&self) -> bool {
        matches!(
            self.operation.as_deref(),
            None | Some("chat" | "text_completion" | "fetch_response")
        ) || (self.details.is_empty() && self.cost_source != Some(CostSource::Provider))
    }

    pub(crate) fn is_embedding(&self) -> bool {
        self.operation.as_deref() == Some("embeddings")
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { details: self.details.clone(), ..Usage::from_counts(self.counts()) }
    }

    /// Sets the counts and the state that goes with them. Absurd counts are not kept.
    pub(crate) fn set_usage(&mut self, state: State, mut usage: Usage) {
        self.state = state;
        self.unreadable = None;
        if usage.is_absurd() {
            self.state = State::Unreadable;
            self.unreadable = Some(Unreadable::BadCount);
            usage = Usage::default();
        }
        self.inconsistent = usage.is_inconsistent();
        self.set_counts(usage.counts());
        self.details = usage.details;
    }

    /// Sets counts that come with no word of whether they are final: they are, once there is output.
    pub(crate) fn set_claimed_usage(&mut self, usage: Usage) {
        let state = match (usage.output_tokens, usage.has_tokens()) {
            (None, false) => State::Unreported,
            (None, true) if !self.is_embedding() => State::Partial,
            _ => State::Measured,
        };
        self.set_usage(state, usage);
    }

    /// Takes another sighting's counts, with their state.
    pub(crate) fn take_usage_of(&mut self, other: &Self) {
        self.set_usage(other.state, other.usage());
        self.unreadable = other.unreadable;
    }

    pub(crate) fn cost(&self) -> Cost {
        Cost {
            least: self.cost_usd,
            source: self.cost_source,
            most: self.cost_max_usd,
            gaps: self.cost_gaps,
            parts: self.cost_parts,
            uncached: self.uncached_usd,
        }
    }

    pub(crate) fn set_cost(&mut self, cost: Cost) {
        Cost {
            least: self.cost_usd,
            source: self.cost_source,
            most: self.cost_max_usd,
            gaps: self.cost_gaps,
            parts: self.cost_parts,
            uncached: self.uncached_usd,
        } = cost;
    }
}

/// Shorter response ids, such as Ollama's `chatcmpl-123`, repeat by chance.
pub(crate) fn is_unique_response_id(id: &str) -> bool {
    id.len() >= 20 && (id.is_ascii() || id.chars().count() >= 20)
}

fn default_usage_id() -> Name {
    DEFAULT_USAGE_ID
}

fn is_false(flag: &bool) -> bool {
    !flag
}
