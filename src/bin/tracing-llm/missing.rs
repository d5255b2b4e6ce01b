//! Says what a total leaves out, and why.

use std::cmp::Reverse;

use tracing_llm::{CostGap, Dimension, Group, Summary};

use crate::output::{counted, printable};

/// What a summary has to be grouped by, among other things, for its unpriced models to be named.
pub const SERVICE: [Dimension; 2] = [Dimension::Model, Dimension::Provider];

const MAX_NAMED: usize = 5;

/// Every caveat, and then the unpriced models.
pub fn sentences(summary: &Summary) -> Vec<String> {
    let mut sentences = summary.caveats();
    sentences.extend(unpriced(summary));
    sentences
}

/// Names the models that have unpriced calls for lack of a rate, those with the most first.
pub fn unpriced(summary: &Summary) -> Option<String> {
    let mut groups = summary.regroup(&SERVICE).groups;
    groups.retain(|group| lacking_a_rate(group) > 0);
    groups.sort_by_key(|group| Reverse(lacking_a_rate(group)));
    let mut named: Vec<_> = groups.iter().take(MAX_NAMED).map(name).collect();
    if groups.len() > MAX_NAMED {
        named.push(format!("and {}", counted((groups.len() - MAX_NAMED) as u64, "more model")));
    }
    let advice = if groups.iter().any(|group| group.key.get(Dimension::Provider).is_none()) {
        " Write a plan for the host that `calls` shows, and give it to --prices."
    } else {
        " Write a plan, and give it to --prices."
    };
    (!named.is_empty()).then(|| format!("Unpriced: {}.{advice}", named.join(", ")))
}

fn name(group: &Group) -> String {
    let value =
        |dimension, unknown| printable(group.key.get(dimension).map_or(unknown, |name| name));
    format!(
        "{} at {} ({})",
        value(Dimension::Model, "an unknown model"),
        value(Dimension::Provider, "an unknown provider"),
        counted(lacking_a_rate(group), "call"),
    )
}

fn lacking_a_rate(Group { totals, .. }: &Group) -> u64 {
    // No rate helps a call that only lacks its counts.
    let is_of_rates =
        |gap: &CostGap| !matches!(gap, CostGap::Usage | CostGap::Batch | CostGap::Counts);
    let with_such_gaps =
        totals.cost_gaps.iter().filter(|(gap, _)| is_of_rates(gap)).map(|(_, calls)| calls);
    totals.unpriced.min(with_such_gaps.sum())
}
