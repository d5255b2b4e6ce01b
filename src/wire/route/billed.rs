//! The rest of a known provider's API. What is not known to be free counts as spend.

use percent_encoding::percent_decode_str;

use super::{Endpoint, Format, Route};
use crate::model::Name;

/// The operation of a request that may be billed in some way that is not known.
pub(crate) const OTHER_OPERATION: &str = "other";

/// Last segments, and Google's methods, that cost nothing.
const FREE_ACTIONS: &str = "count_tokens count-tokens countTokens computeTokens input_tokens estimate-token-count \
    tokenize tokenize-text detokenize tokenizer cancel pause archive hangup reject fetchPredictOperation \
    client_secrets auth_tokens token check-api-key";

/// Collections that cost nothing to add to or change.
const FREE_COLLECTIONS: &str = "files uploads upload datasets assistants threads agents skills environments \
    vaults evals prompts webhooks organization organizations keys api-keys api_keys auth oauth completions";

/// Hosts that serve other things too, with the segments of which one marks a request to a model.
const MIXED_HOSTS: [(&str, &str); 11] = [
    (
        "gcp.vertex_ai",
        "publishers endpoints reasoningEngines cachedContents batchPredictionJobs tuningJobs",
    ),
    ("azure.ai.openai", "openai providers"),
    ("databricks", "serving-endpoints"),
    ("snowflake", "cortex"),
    ("cloudflare", "run"),
    ("huggingface", "models"),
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
        let (model, action) =
            last.rsplit_once(':').map_or((None, last), |(model, method)| (Some(model), method));
        let is_openai = matches!(provider, "openai" | "azure.ai.openai");

        let is_elsewhere =
            MIXED_HOSTS.iter().any(|(mixed, marks)| *mixed == provider && !has_any(marks));
        let is_run = has_any("runs") && !base.ends_with("/runs");
        let is_free = is_in(FREE_ACTIONS, action)
            || model == Some("count-tokens")
            || (has_any(FREE_COLLECTIONS) && !is_run && !has_any("vector_stores"))
            || (is_openai
                && (has_any("moderations conversations")
                    || base.ends_with("/realtime") && action.ends_with("sessions")));
        if is_elsewhere || is_free {
            return None;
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
        let model = model.filter(|_| base.ends_with("/models")).and_then(Name::non_empty);
        Some(Route { model, ..Route::new(format).doing(operation) })
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
