use http::{HeaderMap, header};

use super::{Format, formats::Exclusive, json::to_count};
use crate::model::{Name, Unreadable, Usd};

/// The headers in which gateways say `HIT` when they answer from their cache.
const CACHE_STATUS: [&str; 5] = [
    "cf-aig-cache-status",
    "helicone-cache",
    "x-cache-status",
    "x-openrouter-cache-status",
    "x-portkey-cache-status",
];

const REQUEST_ID: [&str; 3] = ["x-request-id", "request-id", "x-amzn-requestid"];

/// Whose bill the call is on, within an organisation.
const PROJECT: [&str; 2] = ["openai-project", "anthropic-workspace-id"];

/// What a response's status and headers say.
#[derive(Default)]
pub(super) struct Head {
    pub status: Option<u16>,
    /// Whether the content type promises a series of events.
    pub promises_stream: bool,
    pub promises_json: bool,
    /// Whether the content type is one of audio, whose first bytes can look like anything.
    pub is_audio: bool,
    /// Whether the body is said to be compressed. Some clients decompress it and leave the header.
    pub encoded: bool,
    /// LiteLLM's cost for the call.
    pub cost: Option<Usd>,
    /// Whether a gateway answered from its cache.
    pub replay: bool,
    /// Azure's Responses API has only the deployment's name in its body.
    pub served_model: Option<Name>,
    /// The seller that Hugging Face's router chose.
    pub seller: Option<Name>,
    pub tier: Option<Name>,
    pub speed: Option<Name>,
    pub request_id: Option<Name>,
    pub project: Option<Name>,
    /// Bedrock's counts for `InvokeModel`.
    pub counts: Option<Result<Exclusive, Unreadable>>,
}

impl Head {
    pub(super) fn read(format: Format, status: u16, headers: &HeaderMap) -> Self {
        let mut head = Self { status: Some(status), ..Self::default() };
        // One pass is cheaper than a look-up by text for each name.
        for (name, value) in headers {
            let text = || value.to_str().unwrap_or_default().trim();
            if name == header::CONTENT_TYPE {
                let media_type = text().split(';').next().unwrap_or_default().trim_end();
                let is = |known: &str| media_type.eq_ignore_ascii_case(known);
                head.promises_json = is("application/json");
                head.is_audio = media_type.starts_with("audio/");
                head.promises_stream = is("text/event-stream")
                    || is("application/x-ndjson")
                    || is("application/stream+json")
                    || is("application/vnd.amazon.eventstream");
            } else if name == header::CONTENT_ENCODING {
                head.encoded = !text().eq_ignore_ascii_case("identity");
            } else if name.as_str() == "x-litellm-response-cost" {
                // LiteLLM also says 0 for a model whose price it does not know.
                let cost = text().parse().ok().and_then(Usd::for_one_call);
                head.cost = cost.filter(|cost| *cost != Usd::ZERO);
            } else if REQUEST_ID.contains(&name.as_str()) {
                // A gateway may add its own id as `x-request-id`, so the other two headers win.
                if head.request_id.is_none() || name != REQUEST_ID[0] {
                    head.request_id = Name::non_empty(text());
                }
            } else if PROJECT.contains(&name.as_str()) {
                head.project = Name::non_empty(text());
            } else if name.as_str() == "x-ms-served-model" {
                head.served_model = Name::non_empty(text());
            } else if name.as_str() == "x-inference-provider" {
                head.seller = Name::non_empty(text());
            } else if name.as_str() == "x-litellm-cache-key" {
                head.replay |= !matches!(text(), "" | "None");
            } else if CACHE_STATUS.contains(&name.as_str()) {
                // Portkey has a `SEMANTIC HIT` too.
                let last_word = text().rsplit([' ', '_']).next().unwrap_or_default();
                head.replay |= last_word.eq_ignore_ascii_case("hit");
            } else if matches!(
                name.as_str(),
                "x-amzn-bedrock-service-tier" | "x-gemini-service-tier"
            ) {
                head.tier = Name::non_empty(text());
            } else if name.as_str() == "x-amzn-bedrock-performanceconfig-latency" {
                head.speed = Name::non_empty(text()).filter(|latency| *latency != "standard");
            }
        }
        if format == Format::BedrockInvoke {
            head.counts = Some(bedrock_counts(headers));
        }
        head
    }
}

pub(crate) fn project_in(headers: &HeaderMap) -> Option<Name> {
    PROJECT.iter().find_map(|name| Name::non_empty(headers.get(*name)?.to_str().ok()?.trim()))
}

fn bedrock_counts(headers: &HeaderMap) -> Result<Exclusive, Unreadable> {
    let count = |name: &str| {
        let Some(value) = headers.get(name) else { return Ok(None) };
        let integer = value.to_str().ok().and_then(|text| text.trim().parse().ok());
        to_count(integer).map(Some)
    };
    Ok(Exclusive {
        input: count("x-amzn-bedrock-input-token-count")?,
        cache_read: count("x-amzn-bedrock-cache-read-input-token-count")?,
        cache_write: count("x-amzn-bedrock-cache-write-input-token-count")?,
        output: count("x-amzn-bedrock-output-token-count")?,
    })
}
