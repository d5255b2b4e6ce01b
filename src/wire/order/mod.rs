//! How much a request orders: the most that it can come to, and what it presumably does.

mod batch;
mod pictures;
mod pieces;
mod prompt;
mod tools;

use std::sync::Arc;

pub(crate) use batch::RequestLines;
pub(crate) use pieces::BYTES_PER_AUDIO_SECOND;
pub(super) use pieces::is_plain_picture;
pub(crate) use prompt::Prompt;
pub(super) use prompt::SYSTEM_KEYS;

use super::{Format, RequestFacts, form::Form, json::Json};
use crate::model::{AlikeRequests, Demand, Detail, Limits, Name, PieceDemand, TokenDemand};

/// Input that a provider may add of its own, such as its instructions on the use of tools.
const OVERHEAD_TOKENS: u64 = 2000;

/// Nothing bounds what hosted tools feed back to the model. A call holds this much for it.
const HOSTED_RESULT_TOKENS: u64 = 100_000;

/// Prose has about four bytes to a token, and data as few as two.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;

/// For input that is there, and whose size cannot be told.
const PRESUMED_UNSEEN_TOKENS: u64 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Order {
    Tokens {
        prompt: Prompt,
        output_kind: Option<Detail>,
    },
    Pieces(Box<PieceDemand>),
    /// A batch whose requests are in its body.
    Requests(Arc<[AlikeRequests]>),
    /// A batch whose requests are in this file, or in a place that it does not name.
    InFile(Option<Name>),
}

/// The earlier turns that a provider keeps, and puts before a request's own prompt.
#[derive(Clone, Copy, Default)]
pub(crate) enum Context {
    #[default]
    None,
    Exactly(u64),
    /// More may have been added since, as a user's speech is.
    AtLeast(u64),
}

impl Default for Order {
    fn default() -> Self {
        Self::Tokens { prompt: Prompt::unseen(0), output_kind: None }
    }
}

impl Order {
    pub(super) fn of_json(format: Format, request: Json<'_>) -> Self {
        let is_rerank = format == Format::Cohere && request.get("query").exists();
        match format {
            Format::Batch => batch::read(request),
            _ if is_rerank || !format.is_billed_by_tokens() => {
                Self::Pieces(pieces::of_json(format, request))
            }
            _ => Self::Tokens {
                prompt: Prompt::read(request),
                output_kind: output_kind(format, request),
            },
        }
    }

    pub(super) fn of_form(format: Format, form: Form<'_>) -> Self {
        match Self::unseen(format, form.len()) {
            Self::Pieces(_) => Self::Pieces(pieces::of_form(format, form)),
            other => other,
        }
    }

    /// For a body of so many `bytes` that cannot be read. They are 0 if not even that is known.
    pub(super) fn unseen(format: Format, bytes: u64) -> Self {
        match format {
            Format::Batch => Self::InFile(None),
            _ if !format.is_billed_by_tokens() => Self::Pieces(pieces::unseen(format, bytes)),
            _ => Self::Tokens {
                prompt: Prompt::unseen(bytes),
                output_kind: output_kind(format, Json::default()),
            },
        }
    }
}

impl RequestFacts {
    /// A batch in a file comes out as one whose requests were not seen.
    pub(crate) fn demand(&self, model: Option<&str>, context: Context) -> Demand {
        match &self.order {
            Order::Tokens { prompt, output_kind } => Demand::Tokens(TokenDemand {
                output_kind: *output_kind,
                ..self.token_demand(prompt, model, context)
            }),
            Order::Pieces(pieces) => Demand::Pieces(pieces.clone()),
            Order::Requests(requests) => Demand::Batch(Some(Arc::clone(requests))),
            Order::InFile(_) => Demand::Batch(None),
        }
    }

    fn token_demand(&self, prompt: &Prompt, model: Option<&str>, context: Context) -> TokenDemand {
        let (in_context, is_context_known) = match context {
            Context::None => (0, self.previous_response_id.is_none()),
            Context::Exactly(tokens) => (tokens, true),
            Context::AtLeast(tokens) => (tokens, false),
        };
        let mut beside_text = in_context;
        if prompt.pictures > 0 {
            beside_text += prompt.pictures * pictures::most_tokens(model.unwrap_or_default());
        }
        let is_sized = prompt.is_seen && !prompt.has_unsized_parts && is_context_known;

        // No token is shorter than a byte.
        let mut most = prompt.text_bytes + beside_text + prompt.built_in_tokens + OVERHEAD_TOKENS;
        if prompt.has_hosted_tools {
            most += HOSTED_RESULT_TOKENS;
        }
        let mut presumed_input = prompt.text_bytes.div_ceil(BYTES_PER_TOKEN) + beside_text;
        if !is_sized {
            presumed_input += PRESUMED_UNSEEN_TOKENS;
        }
        let positive = |number: Option<i64>| u64::try_from(number?).ok().filter(|it| *it > 0);
        TokenDemand {
            limits: Limits {
                input_tokens: is_sized.then_some(most),
                output_tokens: positive(self.max_tokens),
                choices: positive(self.choice_count.max(self.best_of))
                    .filter(|choices| *choices > 1),
            },
            is_bounded: prompt.is_seen && !prompt.has_hosted_tools,
            presumed_input,
            is_for_background: self.runs_in_background,
            output_kind: None,
        }
    }
}

fn output_kind(format: Format, request: Json<'_>) -> Option<Detail> {
    if matches!(format, Format::OpenAiRealtime | Format::GeminiLive) {
        return Some(Detail::OutputAudio);
    }
    let settings = request.any(&["generationConfig", "generation_config"]).or(|| request);
    let asked = settings.any(&["modalities", "responseModalities", "response_modalities"]);
    asked.items().find_map(|modality| match modality.str_bytes() {
        b"audio" | b"AUDIO" => Some(Detail::OutputAudio),
        b"image" | b"IMAGE" => Some(Detail::OutputImage),
        _ => None,
    })
}
