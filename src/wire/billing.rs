//! What a request says about its bill: how large that can be, and what the response will not show.

use std::{borrow::Cow, sync::LazyLock};

use aho_corasick::AhoCorasick;
use serde::Deserialize;

use super::{Format, Scan, json::Json, scan::Guardrail};
use crate::model::{Detail, Limits, Name, Outcome, State};

/// Input that a provider may add of its own, such as its instructions on the use of tools.
const OVERHEAD_TOKENS: u64 = 2000;

/// Keys and kinds that bring in input which is longer than its bytes: media and stored context.
const REFERENCES: &str = "image_url input_image images input_audio audio audio_url video_url document_url \
    input_file file file_id file_data fileData inlineData inline_data source uri promptVariables \
    cachedContent cached_content previous_response_id previous_interaction_id conversation conversation_id \
    item_reference encrypted_content signature thoughtSignature variables";

/// Keys that let the provider do more than one pass of one model, so that nothing bounds the cost.
const HOSTED: &str = "web_search_options search_parameters mcp_servers plugins connectors systemTool \
    guardrailConfig fallbacks models context_management agent";

static REFERENCE: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    AhoCorasick::new(REFERENCES.split_whitespace().map(|key| format!("\"{key}\""))).ok()
});

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Billing {
    /// `None` if nothing bounds the call.
    pub limits: Option<Limits>,
    /// What bounds one pass of the model, as far as the request says.
    pub per_pass: Limits,
    speed: Option<Name>,
    region: Option<Name>,
    /// Of the text that is to be spoken.
    characters: u64,
    /// Whether it was seen to ask for the size and quality that a list's one price is for.
    has_plain_pictures: bool,
    has_guardrail: bool,
    has_enterprise_search: bool,
    /// Anthropic's newer search and fetch tools bring their container with them.
    has_free_container: bool,
}

impl Billing {
    /// `request` is the skim of `body`.
    pub(super) fn read(
        format: Format,
        body: &[u8],
        request: Json<'_>,
        max_tokens: Option<i64>,
        choices: Option<i64>,
    ) -> Self {
        let tools = || request.get("tools").items();
        let is_hosted =
            |key: &[u8]| HOSTED.split_whitespace().any(|hosted| hosted.as_bytes() == key);
        let has_hosted_tools =
            tools().chain(request.get("toolConfig").get("tools").items()).any(is_hosted_tool)
                || request.members().any(|(key, value)| value.exists() && is_hosted(key));
        let has_prompt = request.any(&["messages", "input", "contents", "prompt"]).exists();
        let is_self_contained = || {
            !request.get("prompt").is_object()
                && REFERENCE.as_ref().is_some_and(|keys| !keys.is_match(body))
        };
        let positive = |number: Option<i64>| {
            number.and_then(|number| u64::try_from(number).ok()).filter(|number| *number > 0)
        };
        let is_one_of = |key, usual: [&[u8]; 3]| usual.contains(&request.get(key).tag());
        let per_pass = Limits {
            // No token is shorter than a byte.
            input_tokens: (has_prompt && !has_hosted_tools && is_self_contained())
                .then_some(body.len() as u64 + OVERHEAD_TOKENS),
            output_tokens: positive(max_tokens),
            choices: positive(choices).filter(|choices| *choices > 1),
        };
        Self {
            limits: (has_prompt && format.is_billed_by_tokens() && !has_hosted_tools)
                .then_some(per_pass),
            per_pass,
            speed: request
                .get("speed")
                .or(|| request.get("performanceConfig").get("latency"))
                .name(),
            region: request.get("inference_geo").name(),
            characters: if format == Format::OpenAiAudio { spoken_characters(body) } else { 0 },
            has_plain_pictures: is_one_of("size", [b"", b"auto", b"1024x1024"])
                && is_one_of("quality", [b"", b"auto", b"standard"]),
            has_guardrail: request.get("guardrailConfig").exists(),
            has_enterprise_search: tools()
                .any(|tool| tool.any(&["enterpriseWebSearch", "enterprise_web_search"]).exists()),
            has_free_container: tools().any(|tool| {
                let kind = tool.get("type").tag();
                let version =
                    kind.strip_prefix(b"web_search_").or(kind.strip_prefix(b"web_fetch_"));
                version.is_some_and(|version| {
                    version.starts_with(b"2") && version >= b"20260209".as_slice()
                })
            }),
        }
    }

    /// Adds to a response's scan what only its request tells.
    pub(crate) fn amend(&self, scan: &mut Scan, format: Format) {
        if scan.state < State::Partial {
            // With no usage to say what was granted, the ceiling is that of what was asked for.
            scan.facts.speed =
                scan.facts.speed.take().or(self.speed.clone()).filter(|speed| *speed != "standard");
            scan.facts.region = scan
                .facts
                .region
                .take()
                .or(self.region.clone())
                .filter(|region| *region != "global");
        }
        let details = &mut scan.usage.details;
        if scan.state == State::Unreported && scan.outcome != Outcome::Error {
            details.add(Detail::InputCharacters, self.characters);
        }
        if self.has_free_container {
            details.take(Detail::Containers);
        }
        if self.has_enterprise_search {
            let searches = details.take(Detail::WebSearches);
            details.add(Detail::EnterpriseSearches, searches);
        }
        let is_asked_for = self.has_guardrail && scan.state >= State::Partial;
        if scan.guardrail == Guardrail::Applied
            || (is_asked_for && scan.guardrail == Guardrail::Unseen)
        {
            details.add(Detail::UnknownFees, 1);
        }
        if format == Format::OpenAiImages && !self.has_plain_pictures {
            let pictures = details.take(Detail::OutputImages);
            details.add(Detail::UnknownFees, pictures);
        }
    }
}

fn is_hosted_tool(tool: Json<'_>) -> bool {
    let is_declared = tool
        .any(&["functionDeclarations", "function_declarations", "toolSpec", "cachePoint", "name"])
        .exists();
    match tool.get("type").tag() {
        b"" => !is_declared || (tool.members().count() > 1 && !tool.get("name").exists()),
        kind => !matches!(kind, b"function" | b"custom"),
    }
}

/// A skim cuts long strings, so this reads the body itself.
fn spoken_characters(body: &[u8]) -> u64 {
    #[derive(Deserialize)]
    struct Speech<'a> {
        #[serde(borrow, alias = "text")]
        input: Cow<'a, str>,
    }
    serde_json::from_slice::<Speech<'_>>(body)
        .map_or(0, |speech| speech.input.chars().count() as u64)
}
