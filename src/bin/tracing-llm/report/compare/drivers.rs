//! Picks the groups that explain a change.

use std::collections::BTreeMap;

use tracing_llm::{Dimension, GroupKey, Name, Reading};

use super::Pair;

/// A group that explains less of the change than this is not worth a row.
const MIN_SHARE: f64 = 0.05;

/// This share of all spend is added to both sides of a ratio, so that small new groups, which every
/// conversation is, do not stand out.
const DAMPING: f64 = 0.01;

/// The finest groups, each of which has one value in every dimension.
type Cells<'a> = Vec<(&'a GroupKey, Pair)>;
type Rows = Vec<(Option<GroupKey>, Pair)>;

/// All that [`search`] looks in. Of groups that have the same calls, the first is named.
pub(super) fn dimensions(reading: &Reading) -> Vec<Dimension> {
    use Dimension::*;
    let tags = reading.tag_keys.iter().map(|key| Dimension::tag(key));
    tags.chain([Conversation, UsageId, Agent, Service, Model, Provider]).collect()
}

/// The groups as they are, the largest change first.
pub(super) fn largest(mut cells: Cells<'_>, top: usize) -> Rows {
    cells.sort_by(|(_, a), (_, b)| b.change().abs().total_cmp(&a.change().abs()));
    let rest = cells.split_off(top.min(cells.len()));
    cells.into_iter().map(|(key, pair)| (Some(key.clone()), pair)).chain(remainder(&rest)).collect()
}

/// Takes out, one after another, the value of any one dimension whose cost changed most markedly:
/// by the most dollars, times the logarithm of the ratio. So a narrow cause comes before the wider
/// groups that it is in, and no call is in two rows.
pub(super) fn search(mut cells: Cells<'_>, top: usize) -> Rows {
    let all = remainder(&cells).map(|(_, all)| all).unwrap_or_default();
    let damping = DAMPING * all.costs().iter().sum::<f64>() / 2.0;
    let least = (MIN_SHARE * all.change().abs()).max(damping);
    let mut rows = Vec::new();
    while rows.len() < top {
        let mut slices = BTreeMap::<(usize, Dimension, &Name), [f64; 2]>::new();
        for (key, pair) in &cells {
            for (place, (by, value)) in
                key.iter().enumerate().filter_map(|(at, (by, it))| Some((at, (by, it?))))
            {
                let (sum, costs) = (slices.entry((place, by, value)).or_default(), pair.costs());
                *sum = [sum[0] + costs[0], sum[1] + costs[1]];
            }
        }
        let score =
            |[before, now]: [f64; 2]| (now - before) * ((now + damping) / (before + damping)).ln();
        let marked = slices.into_iter().filter(|(_, [before, now])| (now - before).abs() > least);
        let best = marked.rev().max_by(|(_, a), (_, b)| score(*a).total_cmp(&score(*b)));
        let Some(((_, by, value), _)) = best else { break };
        let taken: Cells<'_> =
            cells.extract_if(.., |(key, _)| key.get(by) == Some(value)).collect();
        rows.extend(remainder(&taken).map(|(_, pair)| (Some(taken[0].0.narrowed(&[by])), pair)));
    }
    rows.sort_by(|(_, a), (_, b)| b.change().abs().total_cmp(&a.change().abs()));
    rows.into_iter().chain(remainder(&cells)).collect()
}

fn remainder(cells: &Cells<'_>) -> Option<(Option<GroupKey>, Pair)> {
    let mut sum = Pair::default();
    cells.iter().for_each(|(_, pair)| sum.add(pair));
    (!cells.is_empty()).then_some((None, sum))
}
