//! Bedrock's `trace`, which has the units that guardrails bill and the model that a router chose.

use super::tool_counts::shows_use;
use crate::{
    model::Detail,
    wire::{draft::Draft, json::Json, scan::Guardrail},
};

pub(super) fn read(draft: &mut Draft, trace: Json<'_>) {
    if let Some(model) = trace.get("promptRouter").get("invokedModelId").name() {
        draft.scan.facts.response_model = Some(model);
        // What the router itself costs is not confirmed.
        draft.fees().once(Detail::UnknownFees, "router");
    }
    if trace.get("guardrail").exists() {
        note_guardrail(draft);
        find_units(draft, trace.get("guardrail"));
    }
}

pub(super) fn note_guardrail(draft: &mut Draft) {
    draft.scan.guardrail = draft.scan.guardrail.max(Guardrail::Applied);
}

/// `Converse` and `InvokeModel` nest the assessments of the input and the output differently.
fn find_units(draft: &mut Draft, value: Json<'_>) {
    let units = value.get("invocationMetrics").get("usage");
    if !units.exists() {
        return value.values().for_each(|inner| find_units(draft, inner));
    }
    draft.scan.guardrail = Guardrail::Counted;
    for (policy, count) in units.members().filter(|(_, count)| shows_use(*count)) {
        let detail = match policy {
            b"contentPolicyUnits" => Detail::GuardrailContent,
            b"contentPolicyImageUnits" => Detail::GuardrailImages,
            b"topicPolicyUnits" => Detail::GuardrailTopics,
            b"sensitiveInformationPolicyUnits" => Detail::GuardrailSensitive,
            b"contextualGroundingPolicyUnits" => Detail::GuardrailGrounding,
            b"automatedReasoningPolicyUnits" => Detail::GuardrailReasoning,
            b"wordPolicyUnits" | b"automatedReasoningPolicies" => continue,
            free if free.ends_with(b"FreeUnits") => continue,
            _ => Detail::UnknownFees,
        };
        match count.count() {
            Ok(count) => draft.fees().add(detail, count.unwrap_or(0)),
            Err(_) => draft.fees().add(Detail::UnknownFees, 1),
        }
    }
}
