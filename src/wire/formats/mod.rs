//! The rules of each format: where its usage is, how it adds up, and when it is final.

mod anthropic;
mod anthropic_usage;
mod batch;
mod bedrock_converse;
mod bedrock_invoke;
mod bedrock_trace;
mod cohere;
mod cost;
mod counts;
mod foreign;
mod gemini;
mod gemini_embeddings;
mod gemini_grounding;
mod gemini_interactions;
mod gemini_live;
mod llama_cpp;
mod ollama;
mod openai_audio;
mod openai_chat;
mod openai_embeddings;
mod openai_images;
mod openai_realtime;
mod openai_responses;
mod openai_usage;
mod other;
mod responses_tools;
mod tool_counts;

#[cfg(feature = "import")]
pub(crate) use anthropic_usage::read_anthropic_usage;
pub(super) use cost::read_copilots_charge;
pub(super) use counts::Exclusive;
pub(super) use foreign::is_foreign;

use super::{
    End, Format,
    draft::Draft,
    json::{Json, Keep},
};
use crate::model::Unreadable;

/// An event's output, if it has any, or why its counts cannot be believed.
type Output<'a> = Result<Json<'a>, Unreadable>;

pub(super) struct Rules {
    /// What `read` looks into, by key. The rest of a large or divided document is emptied.
    pub keep: fn(&[u8]) -> Keep,
    /// Reads one event or one whole body.
    pub read: for<'a> fn(&mut Draft, Json<'a>) -> Output<'a>,
    /// Draws conclusions from the way the body ended.
    pub close: fn(&mut Draft, End),
}

pub(super) fn rules(format: Format) -> &'static Rules {
    match format {
        Format::OpenAiChat | Format::OpenAiCompletions => &openai_chat::RULES,
        Format::OpenAiResponses => &openai_responses::RULES,
        Format::OpenAiEmbeddings => &openai_embeddings::RULES,
        Format::OpenAiAudio => &openai_audio::RULES,
        Format::OpenAiImages => &openai_images::RULES,
        Format::Anthropic => &anthropic::RULES,
        Format::Gemini => &gemini::RULES,
        Format::GeminiEmbeddings => &gemini_embeddings::RULES,
        Format::GeminiInteractions => &gemini_interactions::RULES,
        Format::BedrockConverse => &bedrock_converse::RULES,
        Format::BedrockInvoke => &bedrock_invoke::RULES,
        Format::Cohere => &cohere::RULES,
        Format::Ollama => &ollama::RULES,
        Format::LlamaCpp => &llama_cpp::RULES,
        Format::OpenAiRealtime => &openai_realtime::RULES,
        Format::GeminiLive => &gemini_live::RULES,
        Format::Batch => &batch::RULES,
        Format::Other => &other::RULES,
    }
}

/// What any of these formats keeps.
pub(super) fn keep_for(formats: &[Format], key: &[u8]) -> Keep {
    let mut kept = formats.iter().map(|format| (rules(*format).keep)(key));
    kept.find(|keep| *keep != Keep::Nothing).unwrap_or(Keep::Nothing)
}

/// What formats carry from one event to the next.
#[derive(Default)]
pub(super) struct Memory {
    dialect: Dialect,
    /// Anthropic's counts as on the wire, which later events revise one by one.
    anthropic: anthropic_usage::Snapshot,
    /// Whether a `message_delta` has replaced the token or two of output that a stream starts with.
    had_delta_usage: bool,
    /// Whether a Chat stream has had a usage object, which llama.cpp's timings must not replace.
    had_usage: bool,
    /// Whether a Chat stream has had a usage object of zeros before its end.
    had_placeholder: bool,
    /// The last count of Gemini's answer, which a last chunk can leave out.
    answer_tokens: u64,
    offered: responses_tools::Offered,
    sources: gemini_grounding::Sources,
}

/// The providers whose usage means something that its bytes do not show.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Dialect {
    #[default]
    Common,
    OpenRouter,
    Perplexity,
    Vercel,
}

impl Memory {
    pub(super) fn new(provider: Option<&str>) -> Self {
        let dialect = match provider {
            Some("openrouter") => Dialect::OpenRouter,
            Some("perplexity") => Dialect::Perplexity,
            Some("vercel") => Dialect::Vercel,
            _ => Dialect::Common,
        };
        Self { dialect, ..Self::default() }
    }
}

/// What every format keeps.
fn keep_usage(key: &[u8]) -> Keep {
    match key {
        b"usage" | b"usageMetadata" | b"copilot_usage" | b"error" => Keep::Everything,
        _ => Keep::Nothing,
    }
}

/// For a format whose final usage is marked as such.
pub(super) fn close_nothing(_: &mut Draft, _: End) {}

/// For a format in which the last counts of a stream that ran its course are the final ones.
fn close_on_last_counts(draft: &mut Draft, end: End) {
    if draft.ended || (end == End::Complete && draft.all_choices_finished()) {
        draft.settle();
    }
}
