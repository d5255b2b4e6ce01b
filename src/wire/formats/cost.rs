//! The cost that a gateway or provider states. They write it the same way in every format.

use super::Dialect;
use crate::{
    model::Usd,
    wire::{draft::Draft, json::Json},
};

/// xAI's unit of cost.
const TICKS_PER_DOLLAR: f64 = 1e10;

/// Copilot's is a billionth of a credit, which is a cent.
const NANO_CREDITS_PER_DOLLAR: f64 = 1e11;

/// It stands beside the usage of whichever format.
pub(in crate::wire) fn read_copilots_charge(draft: &mut Draft, event: Json<'_>) {
    let credits = event.get("copilot_usage").get("total_nano_aiu").number();
    draft.cost(charged(credits.map(|credits| credits / NANO_CREDITS_PER_DOLLAR)));
}

/// Notes the cost in a usage object, if it states one.
pub(super) fn read(draft: &mut Draft, usage: Json<'_>) {
    draft.cost(stated(usage, draft.memory.dialect));
}

fn stated(usage: Json<'_>, dialect: Dialect) -> Option<Usd> {
    let cost = usage.get("cost");
    if !cost.exists() {
        let ticks = usage.get("cost_in_usd_ticks").number();
        let estimate = || {
            // DeepInfra's estimate is what it bills.
            usage
                .get("estimated_cost")
                .or(|| usage.get("pydantic_ai_gateway").get("cost_estimate"))
                .number()
        };
        return charged(ticks.map(|ticks| ticks / TICKS_PER_DOLLAR).or_else(estimate));
    }
    let dollars = cost.get("total_cost").or(|| cost).number()?;
    match usage.get("is_byok").boolean() {
        // With the user's own key, `cost` is only the router's fee, and the maker bills the rest.
        Some(true) => {
            let upstream = usage.get("cost_details").get("upstream_inference_cost").number();
            Some(Usd::for_one_call(dollars)? + charged(upstream)?)
        }
        // A router that bills the call itself means its 0: the model is free.
        Some(false) => Usd::for_one_call(dollars),
        None if dialect == Dialect::OpenRouter => Usd::for_one_call(dollars),
        None => charged(Some(dollars)),
    }
}

/// An amount above zero. A bare 0 is how many servers say that they do not know.
pub(super) fn charged(dollars: Option<f64>) -> Option<Usd> {
    dollars.filter(|dollars| *dollars > 0.0).and_then(Usd::for_one_call)
}
