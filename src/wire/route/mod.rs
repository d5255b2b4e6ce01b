//! Which requests are LLM calls, and in what format they are answered.

mod batches;
mod billed;

pub(crate) use batches::{BatchContent, BatchRoute};
pub(crate) use billed::OTHER_OPERATION;
use percent_encoding::percent_decode_str;

use super::Format;
use crate::model::Name;
use crate::provider;

/// What a request's method and URL say about its call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub format: Format,
    /// The operation's name. For a fetch, it is that of the stored response.
    pub operation: &'static str,
    /// Whether the request gets or cancels a stored response, or gets something of a batch.
    pub fetch: bool,
    /// Whether the path asks for a stream.
    pub stream: bool,
    /// The model or deployment in the path.
    pub model: Option<Name>,
    pub batch: BatchRoute,
}

/// Words in a host or path that show a gateway to be in front of LLMs.
const HINTS: [&str; 13] = [
    "ai",
    "anthropic",
    "bedrock",
    "claude",
    "cohere",
    "gemini",
    "litellm",
    "llm",
    "ollama",
    "openai",
    "openrouter",
    "vertex",
    "vllm",
];

/// The route of an LLM call, or of another request that a provider may bill. Else `None`.
///
/// Paths are matched from their end, since gateways add prefixes. One that an ordinary API could
/// have too, such as `/messages`, needs a further sign.
pub(crate) fn route(method: &str, host: &str, port: Option<u16>, path: &str) -> Option<Route> {
    let path = path.split(['?', '#']).next().unwrap_or(path).trim_end_matches('/');
    let url = Endpoint { host, port, path };
    if method.eq_ignore_ascii_case("POST") {
        let call = url.generation().or_else(|| url.colon_method()).or_else(|| url.bedrock());
        call.or_else(|| url.batch_creation()).or_else(|| url.billed())
    } else if method.eq_ignore_ascii_case("GET") {
        url.stored().or_else(|| url.batch_fetch())
    } else {
        None
    }
}

/// Whether a request uploads a file to an API that has batches. It has no [`route`], as it is free.
#[cfg(feature = "_adapter")]
pub(crate) fn is_upload(method: &str, host: &str, port: Option<u16>, path: &str) -> bool {
    method == "POST" && Endpoint { host, port, path: path.trim_end_matches('/') }.is_upload()
}

/// Whether a request that has a [`route`] is for another kind of API after all, such as one that
/// sends text messages: only its path suggests an LLM, and its body has no model and no prompt.
pub(crate) fn is_look_alike(host: &str, path: &str, body: &[u8]) -> bool {
    const KEYS: [&str; 4] = ["\"model\"", "\"messages\"", "\"input\"", "\"prompt\""];

    let url = Endpoint { host, port: None, path: path.trim_end_matches('/') };
    let (base, last) = url.pop();
    matches!(last, "messages" | "responses" | "completions")
        && base.pop().1 != "chat"
        && url.provider().is_none()
        && !provider::is_local(host)
        && !url.mentions(&HINTS)
        // A body that was not seen, or is compressed, shows nothing.
        && str::from_utf8(body)
            .is_ok_and(|body| !body.is_empty() && !KEYS.iter().any(|key| body.contains(key)))
}

impl Route {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            operation: format.operation(),
            fetch: false,
            stream: false,
            model: None,
            batch: BatchRoute::default(),
        }
    }

    /// Whether the path alone shows this to be a call, for a response whose method is unknown.
    /// The path of a collection does not: a `POST` to it is billed, but a `GET` only lists it.
    #[cfg(any(feature = "reqwest", feature = "reqwest-012"))]
    pub(crate) fn needs_no_method(&self) -> bool {
        match self.format {
            Format::Other => matches!(self.operation, "rerank" | "ocr"),
            Format::Batch => self.fetch || self.model.is_some(),
            _ => true,
        }
    }

    fn with_operation(self, operation: &'static str) -> Self {
        Self { operation, ..self }
    }
}

#[derive(Clone, Copy)]
struct Endpoint<'a> {
    host: &'a str,
    port: Option<u16>,
    path: &'a str,
}

impl<'a> Endpoint<'a> {
    /// The URL without its last segment, and that segment.
    fn pop(self) -> (Self, &'a str) {
        let (path, last) = self.path.rsplit_once('/').unwrap_or(("", self.path));
        (Self { path, ..self }, last)
    }

    /// The endpoints that are known by their last one or two segments, such as `…/chat/completions`.
    fn generation(self) -> Option<Route> {
        let (base, last) = self.pop();
        let (outer, parent) = base.pop();
        let (base, format) = match (parent, last) {
            ("chat", "completions") => (outer, Format::OpenAiChat),
            (_, "completions") if base.is_llm_api() => (base, Format::OpenAiCompletions),
            (_, "responses") if base.is_llm_api() => (base, Format::OpenAiResponses),
            ("responses", "compact") if outer.is_llm_api() => (outer, Format::OpenAiResponses),
            ("v1", "decisions")
                if matches!(self.provider(), Some("openai" | "azure.ai.openai")) =>
            {
                (base, Format::OpenAiResponses)
            }
            (_, "messages") if base.serves_messages() => (base, Format::Anthropic),
            ("api", "chat" | "generate" | "embed" | "embeddings")
                if self.may_be("ollama") || self.port == Some(provider::OLLAMA_PORT) =>
            {
                let operation = match last {
                    "chat" => "chat",
                    "generate" => "text_completion",
                    _ => "embeddings",
                };
                return Some(Route::new(Format::Ollama).with_operation(operation));
            }
            (_, "embeddings") if base.is_llm_api() => (base, Format::OpenAiEmbeddings),
            ("audio", "transcriptions" | "translations" | "speech") if outer.is_llm_api() => {
                (outer, Format::OpenAiAudio)
            }
            ("images", "generations" | "edits" | "variations") if outer.is_llm_api() => {
                (outer, Format::OpenAiImages)
            }
            (_, "interactions") if base.serves_interactions() => (base, Format::GeminiInteractions),
            ("v1", "chat") if self.provider() == Some("writer") => (base, Format::OpenAiChat),
            ("v1" | "v2", "chat") if self.may_be("cohere") => (base, Format::Cohere),
            ("v1" | "v2", "embed") if self.may_be("cohere") => {
                return Some(Route::new(Format::Cohere).with_operation("embeddings"));
            }
            ("v1" | "v2", "rerank") if self.mentions(&["cohere"]) => {
                return Some(Route::new(Format::Cohere).with_operation("rerank"));
            }
            ("", "completion" | "infill") if provider::is_local(self.host) => {
                (base, Format::LlamaCpp)
            }
            (_, "cancel") => return base.stored(),
            _ => return None,
        };
        Some(Route { model: base.deployment().and_then(decode), ..Route::new(format) })
    }

    /// `…/responses/{id}` or `…/interactions/{id}`.
    fn stored(self) -> Option<Route> {
        let (collection, id) = self.pop();
        let (base, name) = collection.pop();
        let is_response_id = || {
            id.starts_with("resp_")
                || (self.provider().is_some() && !matches!(id, "input_tokens" | "compact"))
        };
        let format = match name {
            "responses" if base.is_llm_api() && is_response_id() => Format::OpenAiResponses,
            "interactions" if base.serves_interactions() => Format::GeminiInteractions,
            _ => return None,
        };
        Some(Route { fetch: true, ..Route::new(format) })
    }

    /// Google's `…/models/{model}:{method}`.
    fn colon_method(self) -> Option<Route> {
        let (base, last) = self.pop();
        let last = percent_decode_str(last).decode_utf8_lossy();
        let (model, method) = last.rsplit_once(':')?;
        let (owner, collection) = base.pop();
        let (_, publisher) = owner.pop();
        let format = match (method, publisher) {
            ("generateContent" | "streamGenerateContent", _) => Format::Gemini,
            ("embedContent" | "batchEmbedContents", _) => Format::GeminiEmbeddings,
            ("predict", "google") if model.contains("embedding") => Format::GeminiEmbeddings,
            ("rawPredict" | "streamRawPredict", "anthropic") if model != "count-tokens" => {
                Format::Anthropic
            }
            ("rawPredict" | "streamRawPredict", "mistralai" | "ai21") => Format::OpenAiChat,
            _ => return None,
        };
        let names_a_model = matches!(collection, "models" | "tunedModels");
        Some(Route {
            // Anthropic's clients use `streamRawPredict` only for streams.
            stream: method.starts_with("stream"),
            model: if names_a_model { Name::non_empty(model) } else { None },
            ..Route::new(format)
        })
    }

    /// `…/model/{id}/{action}`, where the id may be an ARN with slashes of its own.
    fn bedrock(self) -> Option<Route> {
        let (base, action) = self.pop();
        let (format, stream) = match action {
            "converse" => (Format::BedrockConverse, false),
            "converse-stream" => (Format::BedrockConverse, true),
            "invoke" => (Format::BedrockInvoke, false),
            "invoke-with-response-stream" => (Format::BedrockInvoke, true),
            _ => return None,
        };
        let model = decode(base.path.split_once("/model/")?.1)?;
        // Other model servers have an `invoke` too, but no `maker.model` ids.
        if action == "invoke" && !model.contains(['.', ':']) && !self.mentions(&["bedrock"]) {
            return None;
        }
        let operation = if model.contains("embed") { "embeddings" } else { format.operation() };
        Some(Route { stream, model: Some(model), ..Route::new(format).with_operation(operation) })
    }

    /// Whether this is a base URL under which OpenAI's endpoint names mean what OpenAI means.
    fn is_llm_api(self) -> bool {
        let (prefix, last) = self.pop();
        match last {
            "" => true,
            // Too many other web services live at `/api/v1` for that to count on a remote host.
            "v1" if prefix.path != "/api" || provider::is_local(self.host) => true,
            _ => {
                let is_base =
                    last.starts_with('v') || HINTS.contains(&last) || self.deployment().is_some();
                (is_base && self.mentions(&HINTS)) || self.provider().is_some()
            }
        }
    }

    /// Whether `/messages` under this base is Anthropic's Messages API, and not, say, the messages
    /// of a thread.
    fn serves_messages(self) -> bool {
        let (_, last) = self.pop();
        (last == "v1" && self.is_llm_api()) || matches!(last, "anthropic" | "claude")
    }

    fn serves_interactions(self) -> bool {
        matches!(self.pop().1, "v1beta" | "v1beta1" | "v1alpha")
            || matches!(self.provider(), Some("gcp.gemini" | "gcp.vertex_ai"))
    }

    /// Azure's `…/deployments/{name}`.
    fn deployment(self) -> Option<&'a str> {
        let (base, name) = self.pop();
        (base.pop().1 == "deployments").then_some(name)
    }

    fn provider(self) -> Option<&'static str> {
        provider::provider_of(self.host, None, self.path)
    }

    /// Whether the URL names this vendor, or is of a server that the user runs.
    fn may_be(self, vendor: &str) -> bool {
        self.mentions(&[vendor]) || provider::is_local(self.host)
    }

    /// Whether one of these words is in the path, or in the host before its top-level domain.
    fn mentions(self, words: &[&str]) -> bool {
        let host = self.host.rsplit_once('.').map_or(self.host, |(name, _)| name);
        let mut parts = host.split(['.', '-']).chain(self.path.split(['/', '-', '_']));
        parts.any(|part| words.contains(&part))
    }
}

fn decode(segment: &str) -> Option<Name> {
    Name::non_empty(&percent_decode_str(segment).decode_utf8_lossy())
}
