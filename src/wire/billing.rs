//! What a request says about its bill that the response will not show.

use super::{Format, Scan, json::Json, order::is_plain_picture, scan::Guardrail};
use crate::model::{DEFERRED, Detail, Name, Outcome, State, Usd};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Billing {
    speed: Option<Name>,
    region: Option<Name>,
    /// The length of the text that is to be spoken.
    characters: u64,
    /// Whether it asks for the default size and quality. A price list has one price per picture,
    /// which holds only for those.
    has_plain_pictures: bool,
    has_guardrail: bool,
    has_enterprise_search: bool,
    /// Anthropic does not bill a container that comes with its newer search and fetch tools.
    has_free_container: bool,
    /// It lets OpenAI take hours, for a discount.
    is_deferred: bool,
    /// Anthropic bills the customer behind a user profile, and not the caller.
    is_billed_to_another: bool,
}

impl Billing {
    pub(super) fn read(format: Format, request: Json<'_>) -> Self {
        let tools = || request.get("tools").items();
        Self {
            speed: request
                .get("speed")
                .or(|| request.get("performanceConfig").get("latency"))
                .name(),
            region: request.get("inference_geo").name(),
            characters: match format {
                Format::OpenAiAudio => request.any(&["input", "text"]).characters(),
                _ => 0,
            },
            has_plain_pictures: is_plain_picture(
                request.get("size").str_bytes(),
                request.get("quality").str_bytes(),
            ),
            is_deferred: !matches!(
                request.get("background_options").get("completion_window").str_bytes(),
                b"" | b"soonest"
            ),
            is_billed_to_another: request.get("billing_policy").get("bill_to").str_bytes()
                == b"user_profile",
            has_guardrail: request.get("guardrailConfig").exists(),
            has_enterprise_search: tools()
                .any(|tool| tool.any(&["enterpriseWebSearch", "enterprise_web_search"]).exists()),
            has_free_container: tools().any(comes_with_container),
        }
    }

    /// Adds to a response's scan what only its request tells.
    pub(crate) fn amend(&self, scan: &mut Scan, format: Format) {
        if scan.state < State::Partial {
            // No usage says which speed and region were granted, so the most that the call can
            // have cost is priced at those that were asked for. The defaults are not recorded.
            let speed = scan.facts.speed.take().or(self.speed.clone());
            scan.facts.speed = speed.filter(|speed| *speed != "standard");
            let region = scan.facts.region.take().or(self.region.clone());
            scan.facts.region = region.filter(|region| *region != "global");
        }
        if self.is_deferred {
            scan.facts.service_tier = Some(Name::from_static(DEFERRED));
        }
        if self.is_billed_to_another && scan.state >= State::Partial {
            scan.stated_cost = Some(Usd::ZERO);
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
        let has_uncounted_guardrail = match scan.guardrail {
            Guardrail::Unseen => self.has_guardrail && scan.state >= State::Partial,
            Guardrail::Applied => true,
            Guardrail::Counted => false,
        };
        if has_uncounted_guardrail {
            details.add(Detail::UnknownFees, 1);
        }
        if format == Format::OpenAiImages && !self.has_plain_pictures {
            let pictures = details.take(Detail::OutputImages);
            details.add(Detail::UnknownFees, pictures);
        }
    }
}

/// Whether this is Anthropic's search or fetch tool, in the version of 2026-02-09 or a later one.
fn comes_with_container(tool: Json<'_>) -> bool {
    let kind = tool.get("type").str_bytes();
    let version = kind.strip_prefix(b"web_search_").or(kind.strip_prefix(b"web_fetch_"));
    // A version is a date, which OpenAI's `web_search_preview` is not.
    version.is_some_and(|version| version.starts_with(b"2") && version >= b"20260209".as_slice())
}
