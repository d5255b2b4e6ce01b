//! Says what a total leaves out, and why.

use std::cmp::Reverse;

use tracing_llm::{Dimension, Group, Summary};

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

/// Names the models that have unpriced calls, those with the most first.
pub fn unpriced(summary: &Summary) -> Option<String> {
    let mut groups = summary.regroup(&SERVICE).groups;
    groups.retain(|group| group.totals.unpriced > 0);
    groups.sort_by_key(|group| Reverse(group.totals.unpriced));
    let mut named: Vec<_> = groups.iter().take(MAX_NAMED).map(name).collect();
    if groups.len() > MAX_NAMED {
        named.push(format!("and {}", counted((groups.len() - MAX_NAMED) as u64, "more model")));
    }
    // No rate helps a call that has no counts.
    let lacks_rate = |Group { totals, .. }: &Group| totals.unpriced > totals.unmeasured;
    let lacks_provider = |group: &Group| group.key.get(Dimension::Provider).is_none();
    let advice = match groups.iter().filter(|group| lacks_rate(group)).map(lacks_provider).max() {
        None => "",
        Some(false) => " Write a plan, and give it to --prices.",
        Some(true) => " Write a plan for the host that `calls` shows, and give it to --prices.",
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
        counted(group.totals.unpriced, "call"),
    )
}
