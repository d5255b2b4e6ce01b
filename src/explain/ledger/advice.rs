//! Puts into words what one usage id loses through the way it uses the cache.

use std::collections::BTreeMap;

use super::{
    Finding, dollars,
    timeline::{Timeline, Turn},
};
use crate::{
    explain::rules::{CacheKind, FIVE_MINUTES, HOUR},
    model::{MissCause, Name, Usd, text::counted},
    price::InputRates,
};

/// Fewer calls than this show no habit.
const MIN_CALLS: usize = 3;

/// Writes count as unread if less than this share of as many tokens is read.
const MIN_READ_SHARE: f64 = 0.1;

pub(super) fn on_caching(usage_id: &Name, timelines: &[&Timeline]) -> Vec<Finding> {
    let mut by_cause = BTreeMap::<MissCause, Vec<&Turn>>::new();
    for turn in timelines.iter().flat_map(|timeline| &timeline.turns) {
        if let Some(miss) = &turn.miss {
            by_cause.entry(miss.cause).or_default().push(turn);
        }
    }
    let mut findings: Vec<_> = by_cause
        .into_iter()
        .map(|(cause, turns)| on_misses(usage_id, cause, &turns, timelines))
        .collect();
    for timeline in timelines {
        findings.extend(on_long_lifetime(usage_id, timeline));
        // Where misses say why the cache goes unread, saying so again would only mislead.
        let missed = timeline.turns.iter().filter(|turn| turn.miss.is_some()).count();
        if timeline.turns.len() >= MIN_CALLS && 4 * missed < timeline.turns.len() {
            findings.extend(on_unread_writes(usage_id, timeline));
            findings.extend(on_no_caching(usage_id, timeline));
        }
    }
    findings
}

fn on_misses(
    usage_id: &Name,
    cause: MissCause,
    turns: &[&Turn],
    timelines: &[&Timeline],
) -> Finding {
    let misses = || turns.iter().filter_map(|turn| turn.miss.as_deref());
    let usd: Usd = misses().filter_map(|miss| miss.usd).sum();
    let mut happens = cause.description().to_owned();
    let mut remedy = cause.remedy().to_owned();
    let mut saving_usd = usd;
    let has_such_a_miss = |timeline: &&Timeline| {
        timeline.turns.iter().any(|turn| turn.miss.as_ref().is_some_and(|miss| miss.cause == cause))
    };
    let is_marked = |timeline: &&Timeline| timeline.rules.kind == CacheKind::Marked;
    let with_markers: Vec<_> =
        timelines.iter().copied().filter(is_marked).filter(has_such_a_miss).collect();
    match cause {
        MissCause::HistoryEdited | MissCause::SettingChanged => {
            let mut places = BTreeMap::<&Name, usize>::new();
            for place in misses().filter_map(|miss| miss.at.as_ref()) {
                *places.entry(place).or_default() += 1;
            }
            if let Some((place, _)) = places.into_iter().max_by_key(|(_, calls)| *calls) {
                happens += &format!(", most often `{place}`");
            }
        }
        MissCause::Unexplained if turns.iter().all(|turn| !turn.has_outline()) => {
            happens =
                "the cache is not read from one turn to the next, and the counts do not show why"
                    .to_owned();
            remedy = "Look for a clock in the system prompt, or tools in a changing order. A call whose request \
                      passes an adapter names its cause."
                .to_owned();
        }
        MissCause::NoMarkers => {
            saving_usd =
                usd.saturating_sub(dollars(with_markers.into_iter().map(cost_of_writing).sum()));
        }
        MissCause::Expired if !with_markers.is_empty() => {
            saving_usd = dollars(with_markers.into_iter().map(saving_by_an_hours_lifetime).sum());
            remedy = match saving_usd {
                Usd::ZERO => {
                    "An hour's lifetime would not pay. Shorten the prompt before a long pause."
                        .to_owned()
                }
                saving => format!(
                    "An hour's lifetime would have saved {saving}: give the markers `\"ttl\": \"1h\"`."
                ),
            };
        }
        _ => {}
    }
    let text = format!("{happens}. That cost {usd} in {}.", counted(turns.len() as u64, "call"));
    Finding { usage_id: usage_id.clone(), kind: cause.as_str(), usd, saving_usd, text, remedy }
}

/// What it would add to write to the cache all that could not have been read from it.
fn cost_of_writing(timeline: &Timeline) -> f64 {
    sum_over_priced_turns(timeline, |turn, rates| {
        let could_be_read = turn.miss.as_ref().map_or(0, |miss| miss.tokens);
        let new =
            turn.counts.all.saturating_sub(turn.counts.cached().saturating_add(could_be_read));
        new as f64 * (rates.short_write - rates.plain)
    })
}

/// What would be read and not written again, less the dearer rate on all other writes.
fn saving_by_an_hours_lifetime(timeline: &Timeline) -> f64 {
    sum_over_priced_turns(timeline, |turn, rates| {
        let has_expired = turn.miss.as_ref().filter(|miss| miss.cause == MissCause::Expired);
        let short_writes =
            turn.counts.written.unwrap_or(0).saturating_sub(turn.written_for_an_hour);
        let kept = has_expired
            .filter(|miss| miss.at.is_none() && turn.pause.is_some_and(|pause| pause <= HOUR))
            .map_or(0, |miss| miss.tokens.min(short_writes));
        kept as f64 * (rates.short_write - rates.read)
            - (short_writes - kept) as f64 * (rates.long_write - rates.short_write)
    })
}

fn on_long_lifetime(usage_id: &Name, timeline: &Timeline) -> Option<Finding> {
    let saving = dollars(sum_over_priced_turns(timeline, |turn, rates| {
        // A conversation's first call may read what another left long before. So may any with no known conversation.
        let needed_it =
            turn.conversation.is_none() || turn.pause.is_none_or(|pause| pause > FIVE_MINUTES);
        let would_be_lost = if needed_it { turn.counts.read.unwrap_or(0) } else { 0 };
        turn.written_for_an_hour as f64 * (rates.long_write - rates.short_write)
            - would_be_lost as f64 * (rates.short_write - rates.read)
    }));
    (timeline.turns.len() >= MIN_CALLS).then(|| Finding {
        usage_id: usage_id.clone(),
        kind: "long_lifetime",
        usd: saving,
        saving_usd: saving,
        text: format!("prompts are cached for an hour, though few pauses are above five minutes. That cost {saving}."),
        remedy: "Leave `ttl` out of the markers.".to_owned(),
    })
}

fn on_unread_writes(usage_id: &Name, timeline: &Timeline) -> Option<Finding> {
    let read = sum_over_priced_turns(timeline, |turn, _| turn.counts.read.unwrap_or(0) as f64);
    let written =
        sum_over_priced_turns(timeline, |turn, _| turn.counts.written.unwrap_or(0) as f64);
    let usd = dollars(sum_over_priced_turns(timeline, |turn, rates| {
        let read = turn.counts.read.unwrap_or(0);
        let written = turn.counts.written.unwrap_or(0);
        written as f64 * (rates.actual_write - rates.plain)
            - read as f64 * (rates.plain - rates.read)
    }));
    (read < MIN_READ_SHARE * written).then(|| Finding {
        usage_id: usage_id.clone(),
        kind: "unread_writes",
        usd,
        saving_usd: usd,
        text: format!("prompts are written to the cache and hardly ever read. That cost {usd} more than no caching."),
        remedy: "Mark only the start that requests share, and keep that the same. If they share none, take the markers off.".to_owned(),
    })
}

fn on_no_caching(usage_id: &Name, timeline: &Timeline) -> Option<Finding> {
    let rules = timeline.rules;
    let is_uncached =
        |turn: &Turn| turn.counts.cached() == 0 && (turn.counts.read.is_some() || rules.omits_zero);
    if rules.kind == CacheKind::Unknown || !timeline.turns.iter().all(is_uncached) {
        return None;
    }
    let usd = dollars(sum_over_priced_turns(timeline, |turn, rates| {
        let may_be_shared = turn.tools_and_system_tokens.unwrap_or(turn.counts.all);
        let is_soon = turn.idle.is_some_and(|pause| pause <= FIVE_MINUTES);
        let could_be_read = is_soon && may_be_shared >= rules.minimum && turn.miss.is_none();
        if could_be_read { may_be_shared as f64 * (rates.plain - rates.read) } else { 0.0 }
    }));
    let remedy = match rules.kind {
        CacheKind::Marked => MissCause::NoMarkers.remedy(),
        _ => "Put what requests share first, and keep it the same.",
    };
    Some(Finding {
        usage_id: usage_id.clone(),
        kind: "no_caching",
        usd,
        // How much the prompts share is not known.
        saving_usd: dollars(usd.to_dollars() / 2.0),
        text: format!(
            "nothing is ever read from the cache. If the prompts begin alike, that cost up to {usd}."
        ),
        remedy: remedy.to_owned(),
    })
}

fn sum_over_priced_turns(timeline: &Timeline, term: impl Fn(&Turn, InputRates) -> f64) -> f64 {
    timeline.turns.iter().filter_map(|turn| Some(term(turn, turn.rates?))).sum()
}
