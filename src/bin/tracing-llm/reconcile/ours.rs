//! Sums the ledgers' calls to the bill's providers on the bill's days.

use std::{collections::BTreeMap, ops::AddAssign};

use jiff::civil::Date;
use tracing_llm::{CostGap, CostSource, Record, Source, State};

use super::{
    bill::{Bill, PROVIDERS, Series, day_of},
    item::{Item, Tokens, add_known},
    money::Money,
};

/// Some of our calls, or their fees.
#[derive(Clone, Default)]
pub struct Spent {
    pub calls: i64,
    /// Calls whose final usage was not seen.
    pub unmeasured: i64,
    pub tokens: Tokens,
    /// The least that they can have cost. `None` if nothing is priced.
    pub least: Option<Money>,
    /// How much more the calls with a bound can have cost.
    pub margin: Money,
    /// Whether the cost of some call has no upper bound.
    pub is_unbounded: bool,
    pub has_unpriced_model: bool,
    /// Whether any cost came from a plan or from the provider, and not from the price lists.
    pub has_custom_price: bool,
    /// The models as responses spell them.
    pub names: Vec<String>,
}

/// The finest division of a day's spend that any bill has.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub project: Option<String>,
    pub item: Item,
    /// OpenAI's name for the kind of endpoint.
    pub endpoint: &'static str,
}

#[derive(Default)]
pub struct Ours {
    pub days: BTreeMap<(&'static str, Date), BTreeMap<Cell, Spent>>,
    /// By response id, for the days on which the bill lists single calls. A call without one is under
    /// its record's id.
    pub calls: BTreeMap<String, (Date, Spent)>,
}

impl Ours {
    /// Adds `record` to the call and the day that it belongs to, if the bill has them.
    pub fn add(&mut self, record: &Record, bill: &Bill) {
        let provider = record.provider.as_deref().unwrap_or_default();
        if record.source == Source::Replay || !record.may_have_been_billed() {
            return;
        }
        let id = record.response_id.as_ref().unwrap_or(&record.id).as_str();
        let date = day_of(record.time);
        let billed = PROVIDERS.into_iter().find(|billed| *billed == provider);
        let day = billed.and_then(|provider| bill.days.get_key_value(&(provider, date)));
        if bill.calls.contains_key(id)
            || day.is_some_and(|(_, day)| day.series.contains_key(&Series::Calls))
        {
            let (_, spent) = self.calls.entry(id.to_owned()).or_insert((date, Spent::default()));
            *spent += Spent::of(record);
        }
        let Some((key, _)) = day else { return };

        let endpoint = match record.operation.as_deref() {
            Some("embeddings") => "embeddings",
            None | Some("chat" | "text_completion" | "fetch_response" | "batch") => "completions",
            Some(_) => "other",
        };
        let mut spent = Spent::of(record);
        let project = record.project.as_ref().map(ToString::to_string);
        let fees = spent.take_fees(record);
        let model = Item::model(record.model().map_or("unknown", |model| model));
        let cells = self.days.entry(*key).or_default();
        *cells.entry(Cell { project: project.clone(), item: model, endpoint }).or_default() +=
            spent;
        if let Some(fees) = fees {
            *cells.entry(Cell { project, item: Item::Fees, endpoint }).or_default() += fees;
        }
    }
}

impl Spent {
    fn of(record: &Record) -> Self {
        let count = |count: Option<u64>| count.unwrap_or(0).cast_signed();
        let least = record.cost_usd.map(Money::of);
        let most = record.cost_max_usd.map(Money::of);
        Self {
            calls: record.part.is_none().into(),
            unmeasured: (record.state != State::Measured && !record.cost_gaps.is_empty()).into(),
            tokens: Tokens {
                input: count(record.input_tokens),
                cache_read: Some(count(record.cache_read_tokens)),
                cache_write: Some(count(record.cache_write_tokens)),
                output: count(record.output_tokens),
            },
            least,
            margin: most.map(|most| most - least.unwrap_or_default()).unwrap_or_default(),
            is_unbounded: !record.cost_gaps.is_empty() && most.is_none(),
            has_unpriced_model: record.cost_gaps.contains(CostGap::Model),
            has_custom_price: record
                .cost_source
                .is_some_and(|source| source != CostSource::Catalog),
            names: Vec::from_iter(record.model().map(ToString::to_string)),
        }
    }

    /// Splits off the fees for hosted tools, which a bill has on lines of their own.
    ///
    /// Two kinds of call stay whole. One without tokens is billed entirely under its model, and
    /// OpenRouter includes the fees in each call's cost.
    fn take_fees(&mut self, record: &Record) -> Option<Self> {
        let fees = record.cost_parts.map(|parts| Money::of(parts.fees)).unwrap_or_default();
        let is_of_fees =
            |gap| matches!(gap, CostGap::Allowance | CostGap::TimedFee | CostGap::UnknownFee);
        let has_gap = record.cost_gaps.iter().any(is_of_fees);
        if record.input_tokens.is_none()
            || (fees == Money::ZERO && !has_gap)
            || record.provider.as_deref() == Some("openrouter")
        {
            return None;
        }
        self.least = self.least.map(|least| least - fees);
        let mut of_fees = Self {
            least: Some(fees),
            has_custom_price: self.has_custom_price,
            is_unbounded: has_gap && self.is_unbounded,
            ..Self::default()
        };
        // If only the fees are uncertain, the whole range goes with them.
        if record.cost_gaps.iter().all(is_of_fees) {
            of_fees.margin = std::mem::take(&mut self.margin);
            self.is_unbounded = false;
        }
        Some(of_fees)
    }

    pub fn is_nothing(&self) -> bool {
        self.calls == 0 && self.least.is_none()
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.unmeasured += other.unmeasured;
        self.tokens += other.tokens;
        add_known(&mut self.least, other.least);
        self.margin += other.margin;
        self.is_unbounded |= other.is_unbounded;
        self.has_unpriced_model |= other.has_unpriced_model;
        self.has_custom_price |= other.has_custom_price;
        for name in other.names {
            add_name(&mut self.names, name);
        }
    }
}

pub fn add_name(names: &mut Vec<String>, name: String) {
    if !names.contains(&name) {
        names.push(name);
    }
}
