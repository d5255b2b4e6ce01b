//! The rest of a known provider's API. What is not known to be free counts as spend.

use percent_encoding::percent_decode_str;

use super::{Endpoint, Format, Route};
use crate::model::Name;

/// The operation of a request that may be billed in some way that is not known.
pub(crate) const OTHER_OPERATION: &str = "other";

/// Last segments, and Google's methods, that cost nothing.
const FREE_ACTIONS: &str = "count_tokens count-tokens countTokens computeTokens input_tokens estimate-token-count \
    tokenize tokenize-text detokenize tokenizer cancel pause archive hangup reject fetchPredictOperation \
    client_secrets auth_tokens token check-api-key refer register validate validateReinforcementTuningReward \
    permissions fileSearchStores resources";

/// Collections that cost nothing to add to or change.
const FREE_COLLECTIONS: &str = "files uploads upload datasets assistants threads agents skills environments \
    vaults evals prompts webhooks organization organizations keys api-keys api_keys auth oauth completions \
    memory_stores tunnels webhook_endpoints credentials user_profiles compliance voice_consents chatkit triggers \
    roles";

/// Last segments that set a model to work, or have a file indexed, in a collection that is otherwise free.
const BILLED_ACTIONS: &str = "runs events invocations executions uploadToFileSearchStore";

/// Hosts that serve other things too, with the path segments that mark a request to a model. A request
/// that has none of its host's segments is not counted, so an empty list leaves out all of them.
const MIXED_HOSTS: [(&str, &str); 13] = [
    (
        "gcp.vertex_ai",
        "publishers endpoints reasoningEngines cachedContents batchPredictionJobs tuningJobs",
    ),
    ("azure.ai.openai", "openai providers"),
    ("databricks", "serving-endpoints"),
    ("snowflake", "cortex"),
    ("cloudflare", "run"),
    ("huggingface", "models"),
    ("ibm.watsonx.ai", "text"),
    ("xiaomimimo", "v1"),
    ("chatgpt", ""),
    ("cursor", ""),
    ("github-copilot", ""),
    ("modal", ""),
    ("ollama", ""),
];

impl Endpoint<'_> {
    /// For a `POST` that is no call in any other format.
    pub(super) fn billed(self) -> Option<Route> {
        let provider = self.provider()?;
        let path = percent_decode_str(self.path).decode_utf8_lossy();
        let has_any = |list: &str| path.split(['/', ':']).any(|segment| is_in(list, segment));
        let (base, last) = path.rsplit_once('/')?;
        // Google's paths end in `{model}:{method}`.
        let (model, action) = match last.rsplit_once(':') {
            Some((model, method)) => (Some(model), method),
            None => (None, last),
        };

        let is_other_service =
            MIXED_HOSTS.iter().any(|(mixed, marks)| *mixed == provider && !has_any(marks));
        let (_, parent) = base.rsplit_once('/').unwrap_or_default();
        let is_billed_action = is_in(BILLED_ACTIONS, action)
            || has_any("vector_stores")
            || (has_any("runs") && parent != "runs")
            || (parent, action) == ("agents", "sessions");
        let is_free_anywhere = is_in(FREE_ACTIONS, action)
            || model == Some("count-tokens")
            || (has_any(FREE_COLLECTIONS) && !is_billed_action);
        let is_free_at_this_provider = match provider {
            "openai" | "azure.ai.openai" => {
                has_any("moderations conversations")
                    || (parent == "realtime" && action.ends_with("sessions"))
            }
            "anthropic" => {
                matches!(parent, "sessions" | "resources")
                    || (has_any("deployments") && action != "run")
            }
            _ => false,
        };
        if is_other_service || is_free_anywhere || is_free_at_this_provider {
            return None;
        }
        if let Some((_, model)) = path.split_once("/ai/run/") {
            return Some(of_workers_ai(model));
        }
        let (format, operation) = match action {
            "agent" if provider == "perplexity" => (Format::OpenAiResponses, "chat"),
            "sonar" if provider == "perplexity" && !has_any("async") => {
                (Format::OpenAiChat, "chat")
            }
            _ if has_any("tts stt text-to-speech speech-to-text") => {
                (Format::OpenAiAudio, "generate_content")
            }
            "rerank" => (Format::Other, "rerank"),
            "ocr" => (Format::Other, "ocr"),
            "images" => (Format::OpenAiImages, "generate_content"),
            "videos" | "remix" => (Format::Other, "generate_content"),
            "predict" if model.is_some_and(|model| model.starts_with("imagen")) => {
                (Format::Other, "generate_content")
            }
            _ if provider == "mistral" && has_any("conversations") => (Format::Other, "chat"),
            _ => (Format::Other, OTHER_OPERATION),
        };
        let model = if base.ends_with("/models") { model.and_then(Name::non_empty) } else { None };
        Some(Route { model, ..Route::new(format).with_operation(operation) })
    }
}

/// Cloudflare runs every kind of model at `/ai/run/{model}`, so only the name tells the kind.
fn of_workers_ai(model: &str) -> Route {
    const MEDIA: &str = "whisper flux diffusion dreamshaper melotts deepgram leonardo resnet";

    let route = if MEDIA.split(' ').any(|word| model.contains(word)) {
        Route::new(Format::Other)
    } else if model.contains("embed") || model.contains("bge-") {
        Route::new(Format::OpenAiChat).with_operation("embeddings")
    } else {
        Route::new(Format::OpenAiChat)
    };
    Route { model: Name::non_empty(model), ..route }
}

/// The lists in this file are words with spaces between them.
fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
