//! Picks the groups that explain a change.

use std::collections::BTreeMap;

use tracing_llm::{Dimension, GroupKey, Name, Reading};

use super::Pair;

/// A group that explains less of the change than this is not worth a row.
const MIN_SHARE: f64 = 0.05;

/// Nor is one whose change is below this share of all spend.
const MIN_SHARE_OF_SPEND: f64 = 0.01;

/// At least this share of a group's change must be beyond what its share of the calls predicts.
const MIN_EXCESS: f64 = 0.2;

/// A value whose change in calls is within this factor of the average move is only replacing another,
/// or being replaced.
const HANDOVER_FACTOR: f64 = 3.0;

/// Of the groups whose scores are within this share of the best, the one with the fewest calls is taken.
const NEARLY_AS_GOOD: f64 = 0.9;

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

/// Takes out, one after another, the value of any one dimension that explains the most with the fewest
/// calls. So a narrow cause comes before the wider groups that it is in, and no call is in two rows.
pub(super) fn search(mut cells: Cells<'_>, top: usize) -> Rows {
    let all = Slice::of_all(&cells);
    let spend = (all.costs[0] + all.costs[1]) / 2.0;
    let min_change_usd = (MIN_SHARE * all.change().abs()).max(MIN_SHARE_OF_SPEND * spend);
    let mut rows = Vec::new();
    while rows.len() < top {
        let Some((by, value)) = most_telling(&cells, min_change_usd) else { break };
        let taken: Cells<'_> =
            cells.extract_if(.., |(key, _)| key.get(by) == Some(value)).collect();
        rows.extend(remainder(&taken).map(|(_, pair)| (Some(taken[0].0.narrowed(&[by])), pair)));
    }
    rows.sort_by(|(_, a), (_, b)| b.change().abs().total_cmp(&a.change().abs()));
    rows.into_iter().chain(remainder(&cells)).collect()
}

/// `None` if no value's cost changed by more than `min_change_usd`, and by more than its calls' share.
fn most_telling<'a>(cells: &Cells<'a>, min_change_usd: f64) -> Option<(Dimension, &'a Name)> {
    let all = Slice::of_all(cells);
    let mut candidates = Vec::new();
    for (by, _) in cells.first()?.0.iter() {
        let mut slices = BTreeMap::<Option<&Name>, Slice>::new();
        for (key, pair) in cells {
            slices.entry(key.get(by)).or_default().add(pair);
        }
        let moves = Moves::among(slices.values());
        for (value, slice) in &slices {
            let excess = slice.excess_over_share_of(all);
            // A usage id says what calls are for, so it is worth naming even if it has nearly all of them.
            let stands_out = by == Dimension::UsageId || excess > MIN_EXCESS * slice.change().abs();
            if let Some(value) = value
                && stands_out
                && slice.change().abs() > min_change_usd
                && !moves.is_handover(*slice)
            {
                // The root makes few calls count for something, and many dollars for more.
                let score = excess.max(0.0) / (slice.all_calls() / all.all_calls()).powf(0.25);
                candidates.push((score, slice.all_calls(), by, *value));
            }
        }
    }
    let best = candidates.iter().map(|(score, ..)| *score).reduce(f64::max)?;
    let good = candidates.into_iter().filter(|(score, ..)| *score >= NEARLY_AS_GOOD * best);
    good.min_by(|one, other| one.1.total_cmp(&other.1)).map(|(_, _, by, value)| (by, value))
}

/// Some calls, before and now.
#[derive(Clone, Copy, Default)]
struct Slice {
    costs: [f64; 2],
    calls: [f64; 2],
}

impl Slice {
    fn of_all(cells: &Cells<'_>) -> Self {
        let mut all = Self::default();
        cells.iter().for_each(|(_, pair)| all.add(pair));
        all
    }

    fn add(&mut self, pair: &Pair) {
        for range in 0..2 {
            self.costs[range] += pair.costs()[range];
            self.calls[range] += pair.calls()[range];
        }
    }

    fn change(self) -> f64 {
        self.costs[1] - self.costs[0]
    }

    fn all_calls(self) -> f64 {
        self.calls[0] + self.calls[1]
    }

    /// How much further its cost moved than it would have, had every earlier call changed alike.
    fn excess_over_share_of(self, all: Self) -> f64 {
        let share = if all.calls[0] > 0.0 { self.calls[0] / all.calls[0] } else { 0.0 };
        (self.change() - share * all.change()) * self.change().signum()
    }
}

/// The calls that the values of one dimension gained and lost, as when one release follows another.
#[derive(Default)]
struct Moves {
    gained: f64,
    gainers: f64,
    lost: f64,
    losers: f64,
}

impl Moves {
    fn among<'a>(slices: impl Iterator<Item = &'a Slice>) -> Self {
        let mut moves = Self::default();
        for Slice { calls: [before, now], .. } in slices {
            if now > before {
                moves.gained += now - before;
                moves.gainers += 1.0;
            } else if now < before {
                moves.lost += before - now;
                moves.losers += 1.0;
            }
        }
        moves
    }

    /// Whether most of its calls only came from other values, or went to them.
    fn is_handover(&self, Slice { calls: [before, now], .. }: Slice) -> bool {
        let share_of_moves =
            if now > before { self.lost / self.gainers } else { self.gained / self.losers };
        let moved = (now - before).abs();
        moved > 0.25 * before.max(now) && moved <= HANDOVER_FACTOR * share_of_moves
    }
}

fn remainder(cells: &Cells<'_>) -> Option<(Option<GroupKey>, Pair)> {
    let mut sum = Pair::default();
    cells.iter().for_each(|(_, pair)| sum.add(pair));
    (!cells.is_empty()).then_some((None, sum))
}
