//! Reads the counts on the spans of rig before 0.43.
//!
//! Those versions copy each API's counts in that API's own meaning, and drop some. So a count is put
//! right where the span has enough for that. What stays open becomes a [`Detail`], which pricing
//! turns into a range.

use tracing::Metadata;

use crate::model::{Detail, Record, Usage};

const COMPLETION_TARGET: &str = "rig::completions";
const AGENT_TURN_TARGET: &str = "rig::agent_chat";

/// The modules that make the span of an agent's run, up to 0.42. Unless the run is streamed they
/// never enter it. Its turns are then beside it and not beneath, so its totals would count again.
const DETACHED_RUN_TARGETS: [&str; 4] = [
    "rig::agent::prompt_request",
    "rig_core::agent::prompt_request",
    "rig_core::agent::runner",
    "rig_agent::agent::runner",
];

/// From 0.41, rig also records into any span of the application's that has this field.
pub(super) const ADOPTED_FIELD: &str = "rig.completion_parent";

/// It came with 0.43, as did the conventions' meaning of each count. Spans name no version.
const NEWER_FIELD: &str = "rig.provider_request_id";

/// Gemini caches no fewer tokens than this, and no provider bills a write of fewer.
const SMALLEST_CACHE: u64 = 512;

/// A span on which an older rig records usage.
#[derive(Clone, Copy)]
pub(super) struct OlderRigSpan(&'static Metadata<'static>);

/// Whose counts a span repeats.
enum Api {
    Anthropic,
    /// `generateContent`, whole or streamed.
    Gemini,
    Cohere,
    /// OpenAI's, or one like it. For some of those rig writes 0 whatever was read from the cache.
    OpenAi {
        passes_cache_reads: bool,
    },
    Unknown,
}

impl OlderRigSpan {
    pub(super) fn of(metadata: &'static Metadata<'static>) -> Option<Self> {
        let declares = |name| metadata.fields().field(name).is_some();
        let is_rigs = matches!(metadata.target(), COMPLETION_TARGET | AGENT_TURN_TARGET)
            || DETACHED_RUN_TARGETS.contains(&metadata.target())
            || declares(ADOPTED_FIELD);
        if is_rigs && !declares(NEWER_FIELD) { Some(Self(metadata)) } else { None }
    }

    /// Gives `usage` the meaning that it has everywhere else. `claims` is the rest of the span.
    pub(super) fn correct(self, usage: &mut Usage, claims: &Record) {
        if DETACHED_RUN_TARGETS.contains(&self.0.target()) {
            *usage = Usage::default();
            return;
        }
        match self.api(usage, claims) {
            Api::Anthropic => correct_anthropic(usage, self.0.name().ends_with("streaming")),
            Api::Gemini => correct_gemini(usage),
            Api::Cohere => doubt_cohere(usage),
            Api::OpenAi { passes_cache_reads } => doubt_openai(usage, passes_cache_reads),
            Api::Unknown => doubt_everything(usage),
        }
    }

    fn api(self, usage: &Usage, claims: &Record) -> Api {
        if self.0.module_path().is_some_and(|path| path.contains("::providers::anthropic")) {
            return Api::Anthropic;
        }
        match claims.provider.as_deref() {
            Some("anthropic") => Api::Anthropic,
            Some("gcp.gemini") if self.may_be_gemini_interaction(usage) => Api::Unknown,
            Some("gcp.gemini") => Api::Gemini,
            Some("cohere") => Api::Cohere,
            Some("openai" | "azure.openai" | "deepseek" | "groq" | "xai") => {
                Api::OpenAi { passes_cache_reads: true }
            }
            // Up to 0.40 an agent's turn names no provider, and these providers have two APIs.
            None | Some("minimax" | "moonshot" | "xiaomimimo" | "z.ai" | "zai") => {
                match claims.response_id.as_deref() {
                    Some(id) if id.starts_with("msg_") => Api::Anthropic,
                    Some(id) if id.starts_with("chatcmpl-") => {
                        Api::OpenAi { passes_cache_reads: true }
                    }
                    _ => Api::Unknown,
                }
            }
            Some(_) => Api::OpenAi { passes_cache_reads: false },
        }
    }

    /// Of Gemini's Interactions API, rig drops the thoughts and the cache reads. An agent's turn
    /// does not name its API, so there only one of those counts rules it out.
    fn may_be_gemini_interaction(self, usage: &Usage) -> bool {
        if self.0.target() == COMPLETION_TARGET {
            return self.0.name().starts_with("interactions");
        }
        !is_above_zero(usage.reasoning_tokens) && !is_above_zero(usage.cache_read_tokens)
    }
}

fn correct_anthropic(usage: &mut Usage, is_stream: bool) {
    let input = usage.input_tokens.unwrap_or(0);
    let cached = usage.counts().cached();
    if is_stream && cached == 0 {
        // 0.33 drops a stream's cache counts. Later versions read them only from its last event,
        // where a server need not repeat them.
        usage.cache_read_tokens = None;
        usage.cache_write_tokens = None;
        usage.details.set(Detail::MissingCounts, 1);
    } else if usage.cache_write_tokens.is_some() {
        // From 0.34 the input is Anthropic's own, which leaves out both cache counts.
        usage.input_tokens = Some(input.saturating_add(cached));
    } else {
        // 0.33 adds both to the input, and then says that nothing was cached.
        usage.cache_read_tokens = None;
        usage.details.set(Detail::PossibleCacheRead, input);
        usage.details.set(Detail::PossibleCacheWrite, input);
    }
}

fn correct_gemini(usage: &mut Usage) {
    let Some(thoughts) = usage.reasoning_tokens else {
        return doubt_output_that_may_be_cached_input(usage);
    };
    // From 0.37 the counts are Gemini's own, in which thoughts and tool input stand apart.
    let tool_input = usage.details.count(Detail::InputTool);
    usage.input_tokens = usage.input_tokens.map(|input| input.saturating_add(tool_input));
    usage.output_tokens = usage.output_tokens.map(|output| output.saturating_add(thoughts));
}

/// Up to 0.36, rig adds Gemini's cache reads to the output, and says that nothing was cached.
fn doubt_output_that_may_be_cached_input(usage: &mut Usage) {
    let most_cached = usage.input_tokens.min(usage.output_tokens).unwrap_or(0);
    if most_cached >= SMALLEST_CACHE && !is_above_zero(usage.cache_read_tokens) {
        usage.cache_read_tokens = None;
        usage.details.set(Detail::PossibleCacheRead, most_cached);
        usage.details.set(Detail::DoubtfulOutput, most_cached);
    }
}

/// Cohere bills fewer tokens than it uses, and rig writes now one count and now the other.
fn doubt_cohere(usage: &mut Usage) {
    usage.details.set(Detail::DoubtfulInput, usage.input_tokens.unwrap_or(0));
    usage.details.set(Detail::DoubtfulOutput, usage.output_tokens.unwrap_or(0));
}

/// The totals are right, but not all of the input that seems plain need be.
fn doubt_openai(usage: &mut Usage, passes_cache_reads: bool) {
    let input = usage.input_tokens.unwrap_or(0);
    let plain = input.saturating_sub(usage.counts().cached());
    let knows_reads = match usage.cache_read_tokens {
        None => false,
        Some(0) => passes_cache_reads,
        Some(_) => true,
    };
    if !knows_reads {
        usage.cache_read_tokens = None;
        usage.details.set(Detail::PossibleCacheRead, plain);
    }
    if !is_above_zero(usage.cache_write_tokens) && input >= SMALLEST_CACHE {
        usage.cache_write_tokens = None;
        usage.details.set(Detail::PossibleCacheWrite, plain);
    }
}

/// Leaves a lower bound that holds for each of the other APIs.
fn doubt_everything(usage: &mut Usage) {
    if usage.reasoning_tokens.is_none() {
        doubt_output_that_may_be_cached_input(usage);
    }
    if !is_above_zero(usage.cache_read_tokens) {
        usage.cache_read_tokens = None;
        usage.details.set(Detail::PossibleCacheRead, usage.input_tokens.unwrap_or(0));
    }
    usage.details.set(Detail::MissingCounts, 1);
}

fn is_above_zero(count: Option<u64>) -> bool {
    count.is_some_and(|count| count > 0)
}
