//! What each part of the input cost, over all the calls that carried it.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;

use super::{Finding, PartTotal, dollars};
use crate::{
    explain::{
        parts::{RESULTS_PREFIX, SYSTEM, TOOLS},
        tools::ToolOrder,
    },
    model::{Name, Record, Usd, text::counted},
    price::InputRates,
};

/// A tool's results are worth a finding from this share of the spend on.
const MIN_RESULTS_SHARE: f64 = 0.1;

/// Over fewer calls, it means nothing that a tool went unused.
const MIN_CALLS_FOR_UNUSED: u64 = 3;

const MAX_NAMED_TOOLS: usize = 8;

#[derive(Default)]
pub(super) struct InputCosts {
    by_usage_id: BTreeMap<Name, Input>,
    /// For each set of tools, the latest list of their sizes.
    lists: BTreeMap<u32, (Timestamp, BTreeMap<Name, u64>)>,
}

#[derive(Default)]
struct Input {
    parts: BTreeMap<Name, Amount>,
    /// The part `tools`, by the set that was offered.
    tool_sets: BTreeMap<u32, Amount>,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    calls: u64,
    tokens: u64,
    usd: Option<Usd>,
}

impl Amount {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.usd = Usd::add_known(self.usd, other.usd);
    }
}

impl InputCosts {
    pub(super) fn add(&mut self, call: &Record, rates: Option<InputRates>) {
        if call.input_parts.is_empty() {
            return;
        }
        let size = |part: &str| call.input_parts.get(part).copied().unwrap_or(0) as f64;
        let tools_end = size(TOOLS);
        let all = call.input_tokens.unwrap_or(0) as f64;
        let system_end = tools_end + size(SYSTEM);
        let set = ToolOrder::in_record(call).map(|tools| tools.set);
        let input = self.by_usage_id.entry(call.usage_id.clone()).or_default();
        for (part, &tokens) in &call.input_parts {
            // A token's rate depends on its place in the prompt. Tools come first, then the system
            // prompt. The other parts alternate, so they share the cost of the rest by their sizes.
            let (from, to) = match part.as_str() {
                TOOLS => (0.0, tools_end),
                SYSTEM => (tools_end, system_end),
                _ => (system_end, all),
            };
            let cost_of_place =
                |rates| cost_of_first(to, call, rates) - cost_of_first(from, call, rates);
            let usd = rates
                .map(|rates| dollars(cost_of_place(rates) * tokens as f64 / (to - from).max(1.0)));
            let amount = Amount { calls: 1, tokens, usd };
            input.parts.entry(part.clone()).or_default().add(amount);
            if *part == TOOLS
                && let Some(set) = set
            {
                input.tool_sets.entry(set).or_default().add(amount);
            }
        }
        if let Some(set) = set
            && !call.tool_definitions.is_empty()
            && self.lists.get(&set).is_none_or(|(time, _)| *time < call.time)
        {
            self.lists.insert(set, (call.time, call.tool_definitions.clone()));
        }
    }

    pub(super) fn parts(&self) -> Vec<PartTotal> {
        costliest_first(
            self.by_usage_id
                .values()
                .flat_map(|input| &input.parts)
                .map(|(part, amount)| (part, *amount)),
        )
    }

    pub(super) fn tools(&self) -> Vec<PartTotal> {
        costliest_first(self.by_usage_id.values().flat_map(|input| self.definitions(input)))
    }

    /// Each tool's share of each set that it is in.
    fn definitions<'a>(&'a self, input: &Input) -> Vec<(&'a Name, Amount)> {
        let mut definitions = Vec::new();
        for (set, of_set) in &input.tool_sets {
            let Some((_, sizes)) = self.lists.get(set) else { continue };
            let whole = sizes.values().map(|size| *size as f64).sum::<f64>().max(1.0);
            for (tool, size) in sizes {
                let share = *size as f64 / whole;
                let usd = of_set.usd.map(|usd| dollars(usd.to_dollars() * share));
                definitions.push((
                    tool,
                    Amount {
                        calls: of_set.calls,
                        tokens: (of_set.tokens as f64 * share) as u64,
                        usd,
                    },
                ));
            }
        }
        definitions
    }

    pub(super) fn findings(&self, spend: Usd) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (usage_id, input) in &self.by_usage_id {
            findings.extend(self.on_unused_tools(usage_id, input));
            for (part, amount) in &input.parts {
                if let Some((tool, usd)) = part.strip_prefix(RESULTS_PREFIX).zip(amount.usd)
                    && usd.to_dollars() >= MIN_RESULTS_SHARE * spend.to_dollars()
                {
                    findings.push(on_results(usage_id, tool, usd, amount.calls));
                }
            }
        }
        findings
    }

    fn on_unused_tools(&self, usage_id: &Name, input: &Input) -> Option<Finding> {
        // Where no result is ever sent back, as when a tool only gives an answer its shape, use leaves no trace.
        let shows_use = input.parts.keys().any(|part| part.starts_with(RESULTS_PREFIX));
        let calls = input.parts.get(TOOLS)?.calls;
        let is_unused =
            |tool: &Name| !input.parts.contains_key(format!("{RESULTS_PREFIX}{tool}").as_str());
        let unused = costliest_first(
            self.definitions(input).into_iter().filter(|(tool, _)| is_unused(tool)),
        );
        if !shows_use || calls < MIN_CALLS_FOR_UNUSED || unused.is_empty() {
            return None;
        }
        let usd = unused.iter().filter_map(|tool| tool.usd).sum();
        let mut names: Vec<_> =
            unused.iter().take(MAX_NAMED_TOOLS).map(|tool| format!("`{}`", tool.part)).collect();
        if unused.len() > MAX_NAMED_TOOLS {
            names.push(format!("and {} more", unused.len() - MAX_NAMED_TOOLS));
        }
        Some(Finding {
            usage_id: usage_id.clone(),
            kind: "unused_tools",
            usd,
            saving_usd: usd,
            text: format!("tools are offered and never used: {}. Their definitions cost about {usd} in {}.", names.join(", "), counted(calls, "call")),
            remedy: "Leave them out or defer them, unless a call of one ends the run: that sends back no result.".to_owned(),
        })
    }
}

fn on_results(usage_id: &Name, tool: &str, usd: Usd, calls: u64) -> Finding {
    let half = dollars(usd.to_dollars() / 2.0);
    Finding {
        usage_id: usage_id.clone(),
        kind: "large_results",
        usd,
        saving_usd: half,
        text: format!(
            "the results of `{tool}` are paid for again on each later turn. They cost about {usd} in {}.",
            counted(calls, "call")
        ),
        remedy: format!("Have it return less: half as much would have saved about {half}."),
    }
}

/// A prompt's first tokens are those that were read from the cache, and the next those that were written.
fn cost_of_first(tokens: f64, call: &Record, rates: InputRates) -> f64 {
    let read = tokens.min(call.cache_read_tokens.unwrap_or(0) as f64);
    let written = (tokens - read).min(call.cache_write_tokens.unwrap_or(0) as f64);
    read * rates.read + written * rates.actual_write + (tokens - read - written) * rates.plain
}

/// Adds up the amounts of each name.
fn costliest_first<'a>(amounts: impl Iterator<Item = (&'a Name, Amount)>) -> Vec<PartTotal> {
    let mut sums = BTreeMap::<&Name, Amount>::new();
    for (name, amount) in amounts {
        sums.entry(name).or_default().add(amount);
    }
    let total = |(name, sum): (&Name, Amount)| PartTotal {
        part: name.clone(),
        tokens: sum.tokens,
        usd: sum.usd,
    };
    let mut totals: Vec<_> = sums.into_iter().map(total).collect();
    totals.sort_by_key(|total| Reverse((total.usd, total.tokens)));
    totals
}
