//! Puts a card together: the model's rates, then our rules, then its tier, speed and region.

use super::{Lists, find::Found, genai::Inquiry, region::Region, table::TableModel};
use crate::{
    model::CostGap,
    price::{
        Lack, Unit,
        card::{Card, Factor},
        resolve::Query,
        rules::{Multiple, Rule},
        schedule::Schedule,
        tier,
    },
};

impl Lists {
    pub(in crate::price) fn card(&self, query: Query<'_>) -> Card {
        let region = Region::of(query.record, query.provider);
        let (found, lack) = Found::of(self, query, &region);
        let mut card = lack.map_or_else(|| found.standard_card(&region), Card::lacking);
        for rule in &found.rules {
            apply_rule(rule, &mut card);
        }
        if card.lack.is_some_and(Lack::is_of_model) {
            return card;
        }
        for gap in found.rules.iter().filter_map(|rule| rule.up_to_list_price) {
            card.scale(Factor::Between(0.0, 1.0), gap);
        }
        if let Some(tier) = tier::tier_of(query.record) {
            found.apply_tier(&mut card, &tier, query);
        }
        if let Some(speed) = tier::speed_of(query.record) {
            found.apply_speed(&mut card, &speed, query);
        }
        card.scale(region.factor(&found, query.record), CostGap::Region);
        // Vertex AI serves tuned models from endpoints, under the name of their base.
        let path = query.record.url_path.as_deref().unwrap_or_default();
        if query.provider == Some("gcp.vertex_ai")
            && path.contains("/endpoints/")
            && !path.contains("/endpoints/openapi")
        {
            card.scale(found.rule_factor("tuned").unwrap_or(Factor::AtLeast(1.0)), CostGap::Rate);
        }
        card
    }
}

impl Found<'_> {
    fn standard_card(&self, region: &Region) -> Card {
        let from_catalog = self.catalog_rates(region);
        let from_table = self.table.map(TableModel::standard);
        let mut schedule = from_catalog.or(from_table.as_ref()).cloned().unwrap_or_default();
        if from_catalog.is_some()
            && let Some(table) = &from_table
        {
            fill_from(&mut schedule, table);
        }
        if schedule.base().is_empty() {
            // The catalog gives no rates both to free models and to those whose price it does not know.
            if !self.rules.iter().any(|rule| rule.free) {
                return Card::lacking(Lack::UnknownModel);
            }
            for unit in [Unit::Input, Unit::InputAudio, Unit::Output] {
                schedule.set(unit, 0.0);
            }
        }

        let mut card = Card::of(schedule);
        if from_catalog.is_some() {
            self.add_doubts(&mut card);
        }
        card.window = self
            .table
            .and_then(|model| model.window)
            .max(self.catalog.as_ref().and_then(|model| model.window));
        card.max_output = self.table.and_then(|model| model.max_output);
        card.varies_within_day =
            self.peak().is_some() || self.inquiry().is_some_and(Inquiry::varies_within_day);
        card.scale(self.peak_factor().unwrap_or(Factor::Exactly(1.0)), CostGap::Unverified);
        if self.is_base_of_fine_tune || (self.table.is_none() && self.is_at_anothers_price()) {
            card.scale(Factor::AtLeast(1.0), CostGap::Rate);
        }
        if let Some(share) = self.global_share() {
            card.scale(Factor::Between(share, 1.0), CostGap::Region);
        }
        card
    }

    /// Claude's bare name gets Bedrock's regional price, though the call may have used the global one.
    /// This is the global price as a share of the regional.
    fn global_share(&self) -> Option<f64> {
        let inquiry = self.inquiry()?;
        if inquiry.seller != "aws" || !self.name.starts_with("claude") {
            return None;
        }
        let find_global = |ending: &str| {
            Inquiry { model: &format!("global.anthropic.{}{ending}", self.name), ..inquiry }.find()
        };
        let global = find_global("").or_else(|| find_global("-v1:0"))?;
        let regional = self.catalog.as_ref()?;
        Some(global.schedule.base().get(Unit::Input)? / regional.schedule.base().get(Unit::Input)?)
    }

    fn apply_tier(&self, card: &mut Card, tier: &str, query: Query<'_>) {
        let key = if tier == "batch" { "processing" } else { "service_tier" };
        if self.apply_catalog_variant(card, (key, tier)) || query.plan_has_tier {
            return;
        }
        if tier::is_prepaid(tier, query.provider) {
            card.scale(Factor::AtLeast(0.0), CostGap::Prepaid);
        } else if let Some(model) = self.table
            && let Some(in_tier) = model.in_tier(tier)
        {
            for schedule in card.both() {
                schedule.scale_like(&in_tier, &model.standard());
            }
        } else if let Some(factor) = self.rule_factor(tier) {
            card.scale(factor, CostGap::Tier);
        } else {
            let (factor, gap) = tier::unlisted_tier(tier, query.provider);
            card.scale(factor, gap);
        }
    }

    fn apply_speed(&self, card: &mut Card, speed: &str, query: Query<'_>) {
        if self.apply_catalog_variant(card, ("speed", speed)) || query.plan_has_speed {
            return;
        }
        let mut known = None;
        if speed == "fast" {
            let in_table = self.table.and_then(|model| model.factor(speed));
            known = in_table.map(Factor::Exactly).or_else(|| self.rule_factor(speed));
        }
        card.scale(known.unwrap_or_else(|| tier::unlisted_speed(speed)), CostGap::Speed);
    }

    /// Says whether the catalog has that variant. It gives the standard price for one that it lacks.
    fn apply_catalog_variant(&self, card: &mut Card, variant: (&str, &str)) -> bool {
        let Some((inquiry, model)) = self.inquiry().zip(self.catalog.as_ref()) else {
            return false;
        };
        let changed = Inquiry { variant: Some(variant), ..inquiry }.schedule();
        if changed == model.schedule {
            return false;
        }
        for schedule in card.both() {
            schedule.scale_like(&changed, &model.schedule);
        }
        true
    }

    pub(super) fn rule_factor(&self, name: &str) -> Option<Factor> {
        Some(match *self.rules.iter().rev().find_map(|rule| rule.factors.get(name))? {
            Multiple::Exactly(factor) => Factor::Exactly(factor),
            Multiple::Between(least, most) => Factor::Between(least, most),
        })
    }
}

/// Adds the units that only the table has. Its rates for tokens fit only beside the same plain ones.
fn fill_from(schedule: &mut Schedule, table: &Schedule) {
    let agrees = schedule.agrees_with(table);
    schedule.change(|input, rates| {
        let theirs = table.at(input);
        let fits = agrees && theirs.get(Unit::Input) == rates.get(Unit::Input);
        for (unit, rate) in
            theirs.iter().filter(|(unit, rate)| *rate > 0.0 && (fits || !unit.is_tokens()))
        {
            rates.0[unit].get_or_insert(rate);
        }
    });
}

fn apply_rule(rule: &Rule, card: &mut Card) {
    for schedule in card.both() {
        for (unit, rate) in &rule.rates {
            schedule.set(*unit, *rate);
        }
        schedule.change(|_, rates| {
            for (unit, rate) in &rule.fallback_rates {
                rates.0[*unit].get_or_insert(*rate);
            }
            for unit in &rule.as_text {
                rates.0[*unit] = rates.nearest(*unit);
            }
        });
    }
    for (unit, (least, most)) in &rule.ranges {
        card.least.set(*unit, *least);
        card.most.set(*unit, *most);
        card.gaps.insert(CostGap::Unverified);
    }
    let terms = &mut card.terms;
    terms.after_allowance.extend(&rule.after_allowance);
    terms.once_per_call.extend(&rule.once_per_call);
    terms.min_audio_seconds = terms.min_audio_seconds.max(rule.min_audio_seconds);
    terms.input_per_search = terms.input_per_search.max(rule.input_per_search);
    terms.search_results_are_free |= rule.search_results_are_free;
}
