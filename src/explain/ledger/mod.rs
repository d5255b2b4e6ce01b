//! Goes through stored calls for what would lower the bill.

mod advice;
mod input;
mod timeline;

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use serde::Serialize;

use input::InputCosts;
use timeline::Timeline;

use crate::{
    model::{
        MissCause, Name, Record, Usd,
        text::{Table, UNKNOWN, counted, digits, printable},
    },
    price::Prices,
};

/// A finding about less than this share of the spend is not worth reading.
const MIN_SHARE: f64 = 0.01;
const MAX_FINDINGS: usize = 10;
const MAX_SHOWN_PARTS: usize = 12;

/// What would lower the bill. It displays as a list, and serializes as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The largest saving first. They may overlap, so their savings do not add up.
    pub findings: Vec<Finding>,
    /// All cache misses, the costliest cause first.
    pub misses: Vec<MissTotal>,
    /// The input of the calls whose requests were seen, the costliest part first. It is approximate.
    pub parts: Vec<PartTotal>,
    /// The part `tools` by each tool's definition, as far as that is known.
    pub tools: Vec<PartTotal>,
    /// Calls whose requests were not seen, so that only their counts and times were gone by.
    pub calls_without_request: u64,
}

/// One thing to change. It displays as a paragraph.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Whose calls it is about.
    pub usage_id: Name,
    /// A [`MissCause`]'s code, or `no_caching`, `unread_writes`, `long_lifetime`, `unused_tools` or `large_results`.
    pub kind: &'static str,
    /// What it cost.
    pub usd: Usd,
    /// About how much of that the remedy would have saved.
    pub saving_usd: Usd,
    /// What happens and what it cost, in a sentence or two.
    pub text: String,
    /// What to change.
    pub remedy: String,
}

/// The cache misses that have one cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MissTotal {
    /// Why they missed.
    pub cause: MissCause,
    /// How many calls did.
    pub calls: u64,
    /// The tokens that should have been read.
    pub tokens: u64,
    /// What that added to the calls that have rates. `None` if none has.
    pub usd: Option<Usd>,
}

/// One part of the input, over all the calls that carried it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PartTotal {
    /// As in [`Record::input_parts`], or a tool's name.
    pub part: Name,
    /// About how many tokens it was.
    pub tokens: u64,
    /// About what they cost, at the cache's rates, in the calls that have rates. `None` if none has.
    pub usd: Option<Usd>,
}

/// Takes each call once, in any order.
pub(crate) struct Analysis {
    prices: Prices,
    /// By usage id, provider and model.
    timelines: BTreeMap<(Name, Option<Name>, Option<Name>), Timeline>,
    input: InputCosts,
    spend: Usd,
    calls_without_request: u64,
}

impl Analysis {
    pub(crate) fn new(prices: Prices) -> Self {
        Self {
            prices,
            timelines: BTreeMap::new(),
            input: InputCosts::default(),
            spend: Usd::ZERO,
            calls_without_request: 0,
        }
    }

    pub(crate) fn add(&mut self, call: &Record) {
        self.spend = self.spend + call.cost_usd.unwrap_or_default();
        if call.input_tokens.is_none() || call.is_embedding() || call.part.is_some() {
            return;
        }
        let rates = self.prices.input_rates(call);
        self.calls_without_request += u64::from(call.input_parts.is_empty());
        self.input.add(call, rates);
        let key = (call.usage_id.clone(), call.provider.clone(), call.model().cloned());
        self.timelines.entry(key).or_insert_with(|| Timeline::with_rules_of(call)).add(call, rates);
    }

    pub(crate) fn finish(mut self) -> Explanation {
        let mut by_usage_id = BTreeMap::<&Name, Vec<&Timeline>>::new();
        for ((usage_id, ..), timeline) in &mut self.timelines {
            timeline.find_misses();
            by_usage_id.entry(usage_id).or_default().push(timeline);
        }
        let mut findings = self.input.findings(self.spend);
        for (usage_id, timelines) in &by_usage_id {
            findings.extend(advice::on_caching(usage_id, timelines));
        }
        let least = self.spend.to_dollars() * MIN_SHARE;
        findings.retain(|finding| finding.usd > Usd::ZERO && finding.usd.to_dollars() >= least);
        findings.sort_by_key(|finding| Reverse((finding.saving_usd, finding.usd)));
        findings.truncate(MAX_FINDINGS);

        let mut misses = BTreeMap::new();
        for miss in self
            .timelines
            .values()
            .flat_map(|timeline| &timeline.turns)
            .filter_map(|turn| turn.miss.as_ref())
        {
            let cause = miss.cause;
            let total =
                misses.entry(cause).or_insert(MissTotal { cause, calls: 0, tokens: 0, usd: None });
            total.calls += 1;
            total.tokens = total.tokens.saturating_add(miss.tokens);
            total.usd = Usd::add_known(total.usd, miss.usd);
        }
        let mut misses: Vec<_> = misses.into_values().collect();
        misses.sort_by_key(|total| Reverse(total.usd));
        Explanation {
            findings,
            misses,
            parts: self.input.parts(),
            tools: self.input.tools(),
            calls_without_request: self.calls_without_request,
        }
    }
}

/// A negative amount, such as a saving that turns out to be a loss, becomes zero.
fn dollars(amount: f64) -> Usd {
    Usd::from_dollars(amount).unwrap_or_default()
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&format!("{}: {} {}", self.usage_id, self.text, self.remedy)))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.findings.is_empty() {
            write!(f, "Nothing was found that would save {}% of the spend.", MIN_SHARE * 100.0)?;
        }
        for (number, Finding { usage_id, text, remedy, .. }) in (1..).zip(&self.findings) {
            let gap = if number > 1 { "\n\n" } else { "" };
            write!(
                f,
                "{gap}{number}. {}: {}\n   {}",
                printable(usage_id),
                printable(text),
                printable(remedy)
            )?;
        }
        if !self.parts.is_empty() {
            let mut table = Table::with_figures(1..3);
            table.row(["input, approximately", "tokens", "cost"]);
            table.rule();
            for PartTotal { part, tokens, usd } in self.parts.iter().take(MAX_SHOWN_PARTS) {
                table.row([
                    part.to_string(),
                    digits(*tokens),
                    usd.map_or(UNKNOWN.to_owned(), |usd| usd.to_string()),
                ]);
            }
            write!(f, "\n\n{}", table.take().trim_end())?;
        }
        if self.calls_without_request > 0 {
            let calls = counted(self.calls_without_request, "call");
            write!(
                f,
                "\n\nOnly counts and times are known of {calls}. Those do not show what changed in a prompt, or what fills it."
            )?;
        }
        Ok(())
    }
}
