//! What the name of a service tier or a speed says about its price, where no rate is listed.

use super::card::Factor;
use crate::model::{CostGap, DEFERRED, Name, Record};

/// One name for each tier, in lower case. `None` for the standard one.
pub(super) fn tier_of(record: &Record) -> Option<Name> {
    let tier = record.service_tier.as_ref()?.to_lowercase();
    match tier.trim_start_matches("on_demand_").trim_start_matches("service_tier_") {
        "default" | "standard" | "standard_only" | "auto" | "on_demand" | "unspecified" => None,
        "fast" => Some(Name::from_static("priority")),
        "provisioned_throughput" => Some(Name::from_static("provisioned")),
        tier => Some(tier.into()),
    }
}

pub(super) fn speed_of(record: &Record) -> Option<Name> {
    record.speed.as_ref().map(Name::to_lowercase).filter(|speed| *speed != "standard")
}

/// Anthropic's priority tier is capacity that is bought in advance.
pub(super) fn is_prepaid(tier: &str, provider: Option<&str>) -> bool {
    matches!(
        (tier, provider),
        ("provisioned" | "reserved" | "scale", _) | ("priority", Some("anthropic"))
    )
}

pub(super) fn unlisted_tier(tier: &str, provider: Option<&str>) -> (Factor, CostGap) {
    match tier {
        _ if is_prepaid(tier, provider) => (Factor::AtLeast(0.0), CostGap::Prepaid),
        "priority" | "ultrafast" => (Factor::AtLeast(1.0), CostGap::Tier),
        "flex" | "batch" | "offpeak" | DEFERRED => (Factor::Between(0.0, 1.0), CostGap::Tier),
        _ => (Factor::AtLeast(0.0), CostGap::Tier),
    }
}

pub(super) fn unlisted_speed(speed: &str) -> Factor {
    Factor::AtLeast(if matches!(speed, "fast" | "optimized") { 1.0 } else { 0.0 })
}
