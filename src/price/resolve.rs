//! Works out a call's rate [`Card`] from the price lists and the user's plan.

use super::{Lack, Unit, card::Card, lists::Lists, plans::Terms, schedule::Schedule, tier};
use crate::model::{CostGap, Record};

/// The call that a card is wanted for.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "catalog"), expect(dead_code, reason = "only the lists read it"))]
pub(super) struct Query<'a> {
    pub(super) record: &'a Record,
    /// The user's setting for the host, else the record's.
    pub(super) provider: Option<&'a str>,
    /// The user has said who serves the host, so its URL says nothing more.
    pub(super) is_named_by_user: bool,
    /// The plan is for this very tier or speed, so it stands in for a rate that is not listed.
    pub(super) plan_has_tier: bool,
    pub(super) plan_has_speed: bool,
}

pub(super) fn resolve(query: Query<'_>, terms: Option<&Terms>, lists: &Lists) -> Card {
    let listed = lists.card(query);
    let Some(terms) = terms else { return listed };
    let has_own_rates = terms.rates.get(Unit::Input).is_some();
    let mut card = if has_own_rates { own_card(terms, listed) } else { listed };
    for schedule in card.both() {
        schedule.scale(terms.share_paid, |_| true);
        for (unit, rate) in terms.rates.iter() {
            schedule.set(unit, rate);
        }
    }
    match terms.allowance_spent {
        None => {}
        Some(true) => card.terms.after_allowance.clear(),
        Some(false) => {
            for unit in std::mem::take(&mut card.terms.after_allowance) {
                card.least.set(unit, 0.0);
                card.most.set(unit, 0.0);
            }
        }
    }
    if has_own_rates {
        doubt_what_the_plan_leaves_open(&mut card, query);
    } else if card.lack.is_some_and(Lack::is_of_model)
        && terms.rates.iter().any(|(unit, _)| unit.replaces_tokens())
    {
        // A rate by the second or the page, say, prices a model that no list has.
        card = Card::of(card.least);
    }
    card
}

/// The plan's rates, with what the lists know of the model besides.
fn own_card(terms: &Terms, listed: Card) -> Card {
    let mut rates = terms.rates;
    for unit in [Unit::CacheWrite1h, Unit::CacheWrite12h] {
        rates.0[unit] = rates.nearest(unit);
    }
    // What is free, or costs the same as text, stays so.
    let at_list = listed.most.base();
    for (unit, rate) in at_list.iter().filter(|(unit, _)| terms.rates.get(*unit).is_none()) {
        match unit.parent() {
            Some(parent) if at_list.get(parent) == Some(rate) => {
                rates.0[unit] = rates.nearest(parent)
            }
            None if rate == 0.0 && !unit.is_tokens() => rates.0[unit] = Some(0.0),
            _ => {}
        }
    }
    let mut card = Card {
        window: listed.window,
        max_output: listed.max_output,
        ..Card::of(Schedule::flat(rates))
    };
    card.terms.once_per_call = listed.terms.once_per_call;
    if terms.above_input_tokens.is_none() {
        card.unpriced_above = listed.most.steps().get(1).map(|step| step.above);
    }
    card
}

/// Rates that name no tier or speed are those of the standard one.
fn doubt_what_the_plan_leaves_open(card: &mut Card, query: Query<'_>) {
    let Query { record, provider, .. } = query;
    if !query.plan_has_tier
        && let Some(tier) = tier::tier_of(record)
        && !tier::is_prepaid(&tier, provider)
    {
        let (factor, gap) = tier::unlisted_tier(&tier, provider);
        card.scale(factor, gap);
    }
    if !query.plan_has_speed
        && let Some(speed) = tier::speed_of(record)
    {
        card.scale(tier::unlisted_speed(&speed), CostGap::Speed);
    }
}
