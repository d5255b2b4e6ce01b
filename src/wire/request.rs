//! The settings in a request's body, and the size of what it orders.

use std::sync::Arc;

use super::{
    Format, Order,
    billing::Billing,
    blocks,
    form::Form,
    json::{Json, Tape},
};
use crate::model::{Name, Outline};

/// The most stop sequences that are kept.
const MAX_STOP_SEQUENCES: usize = 16;

/// The objects in which Gemini, Bedrock, Titan and Ollama put their settings.
const SETTINGS: [&str; 5] =
    ["generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig", "options"];

/// What a request asks for. A field that is missing or of the wrong type is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RequestFacts {
    pub model: Option<Name>,
    pub stream: Option<bool>,
    pub max_tokens: Option<i64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<i64>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub seed: Option<i64>,
    pub choice_count: Option<i64>,
    /// How many choices are written, and billed, for those to be picked from.
    pub best_of: Option<i64>,
    pub stop_sequences: Vec<Name>,
    pub reasoning_level: Option<Name>,
    pub previous_response_id: Option<Name>,
    pub service_tier: Option<Name>,
    /// The conventions' `gen_ai.output.type`.
    pub output_type: Option<&'static str>,
    pub encoding_format: Option<Name>,
    pub dimensions: Option<i64>,
    /// The provider is to go on even if the client hangs up.
    pub runs_in_background: bool,
    pub order: Order,
    pub billing: Billing,
    pub outline: Option<Arc<Outline>>,
}

/// Reads a request's body, which is JSON or a multipart form.
///
/// If the body could not be seen, `body` is empty, and `stated_bytes` is its length or 0 if that is
/// unknown. An outline is made only if there is an `outline_key` to seed its hashes.
pub(crate) fn read_request(
    format: Format,
    body: &[u8],
    stated_bytes: u64,
    outline_key: Option<u64>,
) -> RequestFacts {
    let body = body.trim_ascii_start();
    if let Some(form) = Form::of(body) {
        let model = form.field("model").and_then(|it| Name::non_empty(str::from_utf8(it).ok()?));
        return RequestFacts {
            model,
            order: Order::of_form(format, form),
            ..RequestFacts::default()
        };
    }
    match Tape::default().index_request(body) {
        Some(document) => {
            let request = document.root();
            let facts = RequestFacts::of_json(format, request);
            let outline = match (outline_key, &facts.order) {
                (Some(key), Order::Tokens { prompt, .. }) => {
                    blocks::outline(format, request, *prompt, key)
                }
                _ => None,
            };
            RequestFacts { outline: outline.map(Arc::new), ..facts }
        }
        None => {
            let order = Order::unseen(format, stated_bytes.max(body.len() as u64));
            RequestFacts { order, ..RequestFacts::default() }
        }
    }
}

impl RequestFacts {
    pub(super) fn of_json(format: Format, request: Json<'_>) -> Self {
        let mut facts = Self {
            order: Order::of_json(format, request),
            billing: Billing::read(format, request),
            ..Self::default()
        };
        for (key, value) in request.members().chain(request.any(&SETTINGS).members()) {
            if value.exists() {
                facts.read_member(format, key, value);
            }
        }
        match format {
            // Ollama streams unless told not to.
            Format::Ollama if request.get("messages").exists() => {
                facts.stream = facts.stream.or(Some(true));
            }
            Format::OpenAiImages => facts.output_type = Some("image"),
            Format::OpenAiAudio if request.get("voice").exists() => {
                facts.output_type = Some("speech");
            }
            _ => {}
        }
        facts
    }

    /// One match serves every format, as a key means the same in all of them. The exceptions are
    /// Cohere's `p` and `k`.
    fn read_member(&mut self, format: Format, key: &[u8], value: Json<'_>) {
        let is_cohere = matches!(format, Format::Cohere | Format::BedrockInvoke);
        match key {
            b"model" | b"modelId" => self.model = value.name(),
            b"stream" => self.stream = value.boolean(),
            b"max_tokens"
            | b"max_completion_tokens"
            | b"max_output_tokens"
            | b"maxOutputTokens"
            | b"maxTokens"
            | b"maxTokenCount"
            | b"max_gen_len"
            | b"max_new_tokens"
            | b"max_tokens_to_sample"
            | b"num_predict"
            | b"n_predict" => {
                // Local servers take a negative number for no limit.
                self.max_tokens = value.integer().filter(|limit| *limit >= 0);
            }
            b"temperature" => self.temperature = value.number(),
            b"top_p" | b"topP" => self.top_p = value.number(),
            b"p" if is_cohere => self.top_p = value.number(),
            b"top_k" | b"topK" => self.top_k = value.integer(),
            b"k" if is_cohere => self.top_k = value.integer(),
            b"frequency_penalty" | b"frequencyPenalty" => self.frequency_penalty = value.number(),
            b"presence_penalty" | b"presencePenalty" => self.presence_penalty = value.number(),
            b"seed" | b"random_seed" => self.seed = value.integer(),
            b"n" | b"candidateCount" | b"candidate_count" => self.choice_count = value.integer(),
            b"best_of" => self.best_of = value.integer(),
            b"stop" | b"stop_sequences" | b"stopSequences" => {
                // It is a list of strings, or one string.
                let sequences = value.items().chain([value]).filter_map(Json::name);
                self.stop_sequences = sequences.take(MAX_STOP_SEQUENCES).collect();
            }
            b"reasoning_effort" | b"thinking_level" | b"think" => self.read_reasoning_level(value),
            b"reasoning" => self.read_reasoning_level(value.get("effort")),
            b"thinkingConfig" => self.read_reasoning_level(value.get("thinkingLevel")),
            b"output_config" => {
                self.read_reasoning_level(value.get("effort"));
                self.read_output_type(value.get("format"));
            }
            b"previous_response_id" | b"previous_interaction_id" => {
                self.previous_response_id = value.name();
            }
            b"thread" => self.previous_response_id = value.get("previous_message_id").name(),
            b"background" => self.runs_in_background = value.boolean() == Some(true),
            b"service_tier" | b"serviceTier" => {
                self.service_tier = value.get("type").or(|| value).name();
            }
            b"format" if value.is_object() => self.output_type = Some("json"),
            b"response_format" | b"output_format" | b"format" | b"responseMimeType" => {
                self.read_output_type(value);
            }
            b"text" => self.read_output_type(value.get("format")),
            b"encoding_format" => self.encoding_format = value.name(),
            b"embedding_types" => self.encoding_format = value.first().name(),
            b"dimensions" | b"output_dimension" | b"outputDimensionality" => {
                self.dimensions = value.integer();
            }
            _ => {}
        }
    }

    fn read_reasoning_level(&mut self, level: Json<'_>) {
        self.reasoning_level = level.name().or(self.reasoning_level.take());
    }

    fn read_output_type(&mut self, format: Json<'_>) {
        self.output_type = match format.get("type").or(|| format).str_bytes() {
            b"text" | b"text/plain" => Some("text"),
            b"json" | b"json_object" | b"json_schema" | b"application/json" => Some("json"),
            _ => self.output_type,
        };
    }
}
