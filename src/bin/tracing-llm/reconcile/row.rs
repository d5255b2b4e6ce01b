//! The two sides of one comparison, and the cause of their difference.

use std::ops::AddAssign;

use jiff::civil::Date;
use serde::Serialize;

use super::{
    bill::Line,
    item::{Item, Tokens, add_known},
    money::Money,
    ours::{Spent, add_name},
};
use crate::output::counted;

/// Some lines of the bill. What they do not say is `None`.
#[derive(Clone, Default)]
pub struct Billed {
    pub usd: Option<Money>,
    /// Before discounts.
    pub list_usd: Option<Money>,
    /// How far the provider's rounding can have moved the amount.
    pub slack: Money,
    pub tokens: Option<Tokens>,
    pub requests: Option<i64>,
    /// Some of its tokens are marked as free.
    pub has_free_tokens: bool,
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The two agree, but for the provider's rounding.
    Match,
    /// The bill has calls or tokens that the ledgers lack.
    Unmetered,
    /// The ledgers have calls or tokens that the bill lacks.
    NotOnBill,
    /// Both have the same calls, at different prices.
    Price,
    /// The provider gave the tokens, or some of them, for nothing.
    FreeAllowance,
    /// Our cost is a range, and the bill lies within it.
    WithinRange,
    /// The bill has a line that matches nothing we know, such as a credit.
    UnreadableLine,
    /// The bill has only a part of the day, so the two cannot be compared yet.
    Unfinished,
}

impl Cause {
    pub fn label(self) -> &'static str {
        match self {
            Self::Match => "match",
            Self::Unmetered => "unmetered traffic",
            Self::NotOnBill => "not on the bill",
            Self::Price => "another price",
            Self::FreeAllowance => "free allowance",
            Self::WithinRange => "within our range",
            Self::UnreadableLine => "unreadable line",
            Self::Unfinished => "unfinished day",
        }
    }
}

/// What a row is about.
#[derive(Clone)]
pub struct Subject {
    pub provider: &'static str,
    pub day: Date,
    pub project: Option<String>,
    pub item: Item,
    pub response_id: Option<String>,
    pub is_finished: bool,
}

#[derive(Serialize)]
pub struct Row {
    pub provider: &'static str,
    pub day: Date,
    pub project: Option<String>,
    pub model: Option<String>,
    /// `fees`, or the name of a line that we cannot read.
    pub line: Option<String>,
    pub response_id: Option<String>,
    pub bill_tokens: Option<Tokens>,
    pub ledger_tokens: Tokens,
    pub bill_calls: Option<i64>,
    pub ledger_calls: i64,
    pub bill_usd: Option<Money>,
    pub ledger_usd: Option<Money>,
    pub ledger_max_usd: Option<Money>,
    pub difference_usd: Option<Money>,
    pub cause: Cause,
    pub detail: Option<String>,
    /// How far apart rounding alone, the provider's and ours, can put the two sides.
    #[serde(skip)]
    pub slack: Money,
    /// Whether the same tokens are known to be on both sides.
    #[serde(skip)]
    pub has_same_tokens: bool,
    #[serde(skip)]
    pub spent: Spent,
}

impl Row {
    pub fn compare(subject: Subject, billed: Billed, spent: Spent) -> Self {
        let Subject { provider, day, project, item, response_id, is_finished } = subject;
        let least = if spent.is_nothing() { Some(Money::ZERO) } else { spent.least };
        let our_rounding = Money::SMALLEST.times(5.0 * (spent.calls + 1) as f64);
        let slack = billed.slack + our_rounding;
        let has_same_tokens = match (billed.tokens, billed.list_usd, least) {
            (Some(tokens), ..) => tokens.beyond(spent.tokens).is_zero(),
            // The bill has no tokens, but if its list price is our cost, they must be the same.
            (None, Some(list), Some(least)) => (list - least).abs() <= slack,
            (None, ..) => false,
        };
        let (model, line) = match &item {
            Item::All => (None, None),
            Item::Model(family) => (Some(spelling(family, &spent.names, &billed.names)), None),
            Item::Fees => (None, Some("fees".to_owned())),
            Item::Unreadable(name) => (None, Some(name.clone())),
        };
        let shows_use = match billed.tokens {
            Some(tokens) => tokens.total() > 0,
            None => !billed.names.is_empty(),
        };
        let is_given_away =
            billed.has_free_tokens || (shows_use && billed.usd == Some(Money::ZERO));
        let mut row = Self {
            provider,
            day,
            project,
            model,
            line,
            response_id,
            bill_tokens: billed.tokens,
            ledger_tokens: spent.tokens,
            bill_calls: billed.requests,
            ledger_calls: spent.calls,
            bill_usd: billed.usd,
            ledger_usd: least,
            ledger_max_usd: (!spent.is_unbounded).then(|| least.unwrap_or_default() + spent.margin),
            difference_usd: billed.usd.map(|usd| usd - least.unwrap_or_default()),
            cause: Cause::Match,
            detail: None,
            slack,
            has_same_tokens,
            spent,
        };
        row.cause = if !is_finished {
            Cause::Unfinished
        } else if matches!(item, Item::Unreadable(_)) && row.difference_usd != Some(Money::ZERO) {
            Cause::UnreadableLine
        } else {
            row.judge()
        };
        let is_cheaper_for_the_same_tokens = matches!(row.cause, Cause::Price | Cause::NotOnBill)
            && row.token_difference().is_none()
            && row.difference_usd < Some(Money::ZERO);
        if is_given_away && is_cheaper_for_the_same_tokens {
            row.cause = Cause::FreeAllowance;
        }
        row.detail = row.explain(item == Item::Fees);
        row
    }

    /// How many more tokens the bill has. `None` if it has the same, or does not list tokens.
    pub fn token_difference(&self) -> Option<Tokens> {
        self.bill_tokens
            .map(|tokens| tokens.beyond(self.ledger_tokens))
            .filter(|tokens| !tokens.is_zero())
    }

    /// Finds the cause by the tokens where they differ, and else by the money.
    fn judge(&self) -> Cause {
        let spent = &self.spent;
        let difference = self.difference_usd.unwrap_or_default();
        let is_same_amount = difference.abs() <= self.slack;
        let is_bill_higher = difference > Money::ZERO;
        let is_in_range = difference >= -self.slack
            && (spent.is_unbounded || difference <= spent.margin + self.slack);

        if let Some(more) = self.token_difference() {
            // Calls whose final usage we missed can account for more tokens, but not for more calls.
            let has_only_more_tokens = more.kinds().all(|(_, count)| count > 0);
            let has_more_calls = self.bill_calls.is_some_and(|calls| calls > spent.calls);
            if spent.unmeasured > 0 && has_only_more_tokens && !has_more_calls && is_in_range {
                return Cause::WithinRange;
            }
            // A response id shows the two to be the same call, however its tokens were counted.
            if self.response_id.is_some() && self.bill_calls == Some(1) && spent.calls > 0 {
                return if is_same_amount { Cause::Match } else { Cause::Price };
            }
            if more.total() > 0 {
                return Cause::Unmetered;
            }
            if more.total() < 0 {
                return Cause::NotOnBill;
            }
        }

        if is_same_amount {
            return Cause::Match;
        }
        if spent.is_nothing() {
            // A negative amount with no calls behind it is a credit or the like.
            return if is_bill_higher { Cause::Unmetered } else { Cause::UnreadableLine };
        }
        if spent.has_unpriced_model && is_bill_higher {
            return Cause::Price;
        }
        if is_in_range {
            return Cause::WithinRange;
        }
        if self.bill_tokens.is_some() || self.has_same_tokens {
            return Cause::Price;
        }
        if is_bill_higher { Cause::Unmetered } else { Cause::NotOnBill }
    }

    /// What can be said about the difference beyond its cause.
    fn explain(&self, is_of_fees: bool) -> Option<String> {
        if matches!(self.cause, Cause::Match | Cause::Unfinished) {
            return None;
        }
        let spent = &self.spent;
        let mut parts = Vec::new();
        if let Some(bill_calls) = self.bill_calls
            && bill_calls > spent.calls
            && self.response_id.is_none()
        {
            let unseen = counted(bill_calls.abs_diff(spent.calls), "call");
            parts.push(format!("{unseen} that we did not see"));
        }
        if let Some(tokens) = self.token_difference() {
            parts.push(format!("the bill has {tokens} tokens"));
        }
        if spent.unmeasured > 0 {
            let calls = counted(spent.unmeasured.unsigned_abs(), "call");
            let bound = if spent.is_unbounded {
                "any amount".to_owned()
            } else {
                format!("up to {}", spent.margin)
            };
            parts.push(format!("{calls} of ours without final usage can account for {bound}"));
        }
        if spent.has_unpriced_model {
            parts.push("we have no price for this model".to_owned());
        }
        let may_be_another_price = self.bill_tokens.is_none()
            && !self.has_same_tokens
            && !spent.is_nothing()
            && !is_of_fees
            && self.bill_usd != Some(Money::ZERO)
            && matches!(self.cause, Cause::Unmetered | Cause::NotOnBill);
        if may_be_another_price {
            parts.push("or another price: add the usage export to tell".to_owned());
        }
        if parts.is_empty() { None } else { Some(parts.join("; ")) }
    }

    /// Whether `--check` counts this row's difference against the tolerance.
    ///
    /// A range with no upper end could hide any amount of unmetered traffic. So it excuses a difference
    /// only in fees, or where the bill's calls or tokens show that there is no such traffic.
    pub fn is_unaccounted(&self) -> bool {
        match self.cause {
            Cause::Match | Cause::Unfinished | Cause::FreeAllowance => false,
            Cause::WithinRange => {
                let is_excused =
                    self.bill_calls.is_some() || self.has_same_tokens || self.line.is_some();
                self.spent.is_unbounded && !is_excused
            }
            _ => true,
        }
    }
}

/// The name to show for a model: our spelling if we have just one, or the bill's if we have none, or
/// else the family's. Of several on the bill, an id is preferred to a display name, which has spaces.
fn spelling(family: &str, ours: &[String], bills: &[String]) -> String {
    match (ours, bills) {
        ([only], _) | ([], [only]) => only.clone(),
        ([], several) => {
            several.iter().find(|name| !name.contains(' ')).map_or(family, |name| name).to_owned()
        }
        _ => family.to_owned(),
    }
}

impl From<&Line> for Billed {
    fn from(line: &Line) -> Self {
        let Line { usd, list_usd, slack, tokens, requests, is_free: has_free_tokens, .. } = *line;
        Self {
            usd,
            list_usd,
            slack,
            tokens,
            requests,
            has_free_tokens,
            names: Vec::from_iter(line.model.clone()),
        }
    }
}

impl AddAssign for Billed {
    fn add_assign(&mut self, other: Self) {
        add_known(&mut self.usd, other.usd);
        add_known(&mut self.list_usd, other.list_usd);
        self.slack += other.slack;
        self.has_free_tokens |= other.has_free_tokens;
        add_known(&mut self.tokens, other.tokens);
        add_known(&mut self.requests, other.requests);
        for name in other.names {
            add_name(&mut self.names, name);
        }
    }
}
