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

/// How much more than its even share of other values' calls a value may gain or lose, and still count
/// as a handover. See [`Moves::is_handover`].
const HANDOVER_FACTOR: f64 = 3.0;

/// Of the groups whose scores are within this share of the best, the one with the fewest calls is taken.
const NEARLY_AS_GOOD: f64 = 0.9;

/// The finest groups, each of which has one value in every dimension.
type Cells<'a> = Vec<(&'a GroupKey, Pair)>;
/// A key of `None` stands for all the calls that no other row has.
type Rows = Vec<(Option<GroupKey>, Pair)>;

/// The dimensions that [`search`] looks in. Their order matters: if values of two dimensions have the
/// very same calls, the row is named after the earlier dimension.
pub(super) fn dimensions(reading: &Reading) -> Vec<Dimension> {
    use Dimension::*;
    let tags = reading.tag_keys.iter().map(|key| Dimension::tag(key));
    tags.chain([Conversation, UsageId, Agent, Service, Model, Provider]).collect()
}

/// The groups as they are, the largest change first.
pub(super) fn largest(mut cells: Cells<'_>, top: usize) -> Rows {
    cells.sort_by(|(_, a), (_, b)| b.change().abs().total_cmp(&a.change().abs()));
    let rest = cells.split_off(top.min(cells.len()));
    let mut rows: Rows = cells.into_iter().map(|(key, pair)| (Some(key.clone()), pair)).collect();
    if !rest.is_empty() {
        rows.push((None, sum(&rest)));
    }
    rows
}

/// Takes out, one after another, the value of any one dimension that explains the most with the fewest
/// calls. So a narrow cause comes before the wider groups that it is in, and no call is in two rows.
pub(super) fn search(mut cells: Cells<'_>, top: usize) -> Rows {
    let all = Slice::of_all(&cells);
    let spend = (all.cost_before + all.cost_now) / 2.0;
    let min_change_usd = (MIN_SHARE * all.change().abs()).max(MIN_SHARE_OF_SPEND * spend);
    let mut rows = Vec::new();
    while rows.len() < top {
        let Some((by, value)) = most_telling(&cells, min_change_usd) else { break };
        let taken: Cells<'_> =
            cells.extract_if(.., |(key, _)| key.get(by) == Some(value)).collect();
        let (key, _) = taken[0];
        rows.push((Some(key.narrowed(&[by])), sum(&taken)));
    }
    rows.sort_by(|(_, a), (_, b)| b.change().abs().total_cmp(&a.change().abs()));
    if !cells.is_empty() {
        rows.push((None, sum(&cells)));
    }
    rows
}

/// A value of one dimension that could be the next row.
struct Candidate<'a> {
    by: Dimension,
    value: &'a Name,
    score: f64,
    calls: f64,
}

/// The value that best explains the change in `cells`. `None` if no value's cost changed by more than
/// `min_change_usd`, and by more than its share of the calls predicts.
fn most_telling<'a>(cells: &Cells<'a>, min_change_usd: f64) -> Option<(Dimension, &'a Name)> {
    let all = Slice::of_all(cells);
    let mut candidates = Vec::new();
    let (first_key, _) = cells.first()?;
    for (by, _) in first_key.iter() {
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
                // A smaller share of the calls raises the score, but only by its fourth root, so that
                // the dollars weigh more.
                let score = excess.max(0.0) / (slice.all_calls() / all.all_calls()).powf(0.25);
                candidates.push(Candidate { by, value, score, calls: slice.all_calls() });
            }
        }
    }
    let best_score = candidates.iter().map(|candidate| candidate.score).reduce(f64::max)?;
    candidates.retain(|candidate| candidate.score >= NEARLY_AS_GOOD * best_score);
    let narrowest = candidates.into_iter().min_by(|a, b| a.calls.total_cmp(&b.calls))?;
    Some((narrowest.by, narrowest.value))
}

/// The cost and the number of some calls, in the earlier range and in the later one.
#[derive(Clone, Copy, Default)]
struct Slice {
    cost_before: f64,
    cost_now: f64,
    calls_before: f64,
    calls_now: f64,
}

impl Slice {
    fn of_all(cells: &Cells<'_>) -> Self {
        let mut all = Self::default();
        for (_, pair) in cells {
            all.add(pair);
        }
        all
    }

    fn add(&mut self, pair: &Pair) {
        let [cost_before, cost_now] = pair.costs();
        let [calls_before, calls_now] = pair.calls();
        self.cost_before += cost_before;
        self.cost_now += cost_now;
        self.calls_before += calls_before;
        self.calls_now += calls_now;
    }

    fn change(self) -> f64 {
        self.cost_now - self.cost_before
    }

    fn all_calls(self) -> f64 {
        self.calls_before + self.calls_now
    }

    /// How much further its cost moved than it would have, had every earlier call changed alike.
    fn excess_over_share_of(self, all: Self) -> f64 {
        let share = if all.calls_before > 0.0 { self.calls_before / all.calls_before } else { 0.0 };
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
        for Slice { calls_before: before, calls_now: now, .. } in slices {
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

    /// Whether a value's calls mostly just came from other values, or went to them. Such a value
    /// explains no change, however much its own cost moved.
    fn is_handover(&self, slice: Slice) -> bool {
        let Slice { calls_before: before, calls_now: now, .. } = slice;
        // What it would gain if the gainers shared all lost calls evenly, or the reverse.
        let even_share =
            if now > before { self.lost / self.gainers } else { self.gained / self.losers };
        let moved = (now - before).abs();
        moved > 0.25 * before.max(now) && moved <= HANDOVER_FACTOR * even_share
    }
}

fn sum(cells: &Cells<'_>) -> Pair {
    let mut sum = Pair::default();
    for (_, pair) in cells {
        sum.add(pair);
    }
    sum
}
