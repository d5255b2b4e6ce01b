//! The two sides of one comparison, and the cause of their difference.

use std::ops::AddAssign;

use jiff::civil::Date;
use serde::Serialize;

use super::{
    bill::Line,
    item::{Item, Tokens, add},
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
    Unmetered,
    NotOnBill,
    Price,
    /// The provider gave the tokens, or some of them, for nothing.
    FreeAllowance,
    WithinRange,
    UnreadableLine,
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
        let least = spent.least.or(spent.is_nothing().then_some(Money::ZERO));
        let slack = billed.slack + Money::SMALLEST.times(5.0 * (spent.calls + 1) as f64);
        let is_at_list =
            billed.list_usd.zip(least).is_some_and(|(list, least)| (list - least).abs() <= slack);
        let (model, line) = match &item {
            Item::All => (None, None),
            Item::Model(family) => (Some(spelling(family, &spent.names, &billed.names)), None),
            Item::Fees => (None, Some("fees".to_owned())),
            Item::Unreadable(name) => (None, Some(name.clone())),
        };
        let is_given_away = billed.has_free_tokens
            || (billed.usd == Some(Money::ZERO)
                && billed.tokens.map_or(!billed.names.is_empty(), |tokens| tokens.total() > 0));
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
            has_same_tokens: billed
                .tokens
                .map_or(is_at_list, |tokens| tokens.beyond(spent.tokens).is_zero()),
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

    pub fn token_difference(&self) -> Option<Tokens> {
        self.bill_tokens
            .map(|tokens| tokens.beyond(self.ledger_tokens))
            .filter(|tokens| !tokens.is_zero())
    }

    /// Finds the cause by the tokens where they differ, and else by the money.
    fn judge(&self) -> Cause {
        let spent = &self.spent;
        let difference = self.difference_usd.unwrap_or_default();
        let is_in_range = difference >= -self.slack
            && (spent.is_unbounded || difference <= spent.margin + self.slack);
        let has_more_calls = self.bill_calls.is_some_and(|calls| calls > spent.calls);
        let is_one_call =
            self.response_id.is_some() && self.bill_calls == Some(1) && spent.calls > 0;
        match self.token_difference() {
            Some(more)
                if more.kinds().all(|(_, count)| count > 0)
                    && spent.unmeasured > 0
                    && is_in_range
                    && !has_more_calls =>
            {
                Cause::WithinRange
            }
            // Its id shows it to be the same call, however its tokens were counted.
            Some(_) if is_one_call => {
                if difference.abs() <= self.slack {
                    Cause::Match
                } else {
                    Cause::Price
                }
            }
            Some(more) if more.total() > 0 => Cause::Unmetered,
            Some(more) if more.total() < 0 => Cause::NotOnBill,
            _ if difference.abs() <= self.slack => Cause::Match,
            _ if spent.is_nothing() => {
                if difference > Money::ZERO {
                    Cause::Unmetered
                } else {
                    Cause::UnreadableLine
                }
            }
            _ if spent.has_unpriced_model && difference > Money::ZERO => Cause::Price,
            _ if is_in_range => Cause::WithinRange,
            _ if self.bill_tokens.is_some() || self.has_same_tokens => Cause::Price,
            _ if difference > Money::ZERO => Cause::Unmetered,
            _ => Cause::NotOnBill,
        }
    }

    fn explain(&self, is_of_fees: bool) -> Option<String> {
        let spent = &self.spent;
        let tokens = self.token_difference().map(|tokens| format!("the bill has {tokens} tokens"));
        let calls = self
            .bill_calls
            .map(|calls| calls - spent.calls)
            .filter(|more| *more > 0 && self.response_id.is_none());
        let unmeasured = (spent.unmeasured > 0).then(|| {
            let bound = if spent.is_unbounded {
                "any amount".to_owned()
            } else {
                format!("up to {}", spent.margin)
            };
            format!(
                "{} of ours without final usage can account for {bound}",
                counted(spent.unmeasured.unsigned_abs(), "call")
            )
        });
        let may_be_another_price = self.bill_tokens.is_none()
            && !self.has_same_tokens
            && !spent.is_nothing()
            && !is_of_fees
            && self.bill_usd != Some(Money::ZERO)
            && matches!(self.cause, Cause::Unmetered | Cause::NotOnBill);
        let parts = [
            calls.map(|calls| {
                format!("{} that we did not see", counted(calls.unsigned_abs(), "call"))
            }),
            tokens,
            unmeasured,
            spent.has_unpriced_model.then(|| "we have no price for this model".to_owned()),
            may_be_another_price
                .then(|| "or another price: add the usage export to tell".to_owned()),
        ];
        let detail = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        (!detail.is_empty() && !matches!(self.cause, Cause::Match | Cause::Unfinished))
            .then_some(detail)
    }

    /// Whether `--check` holds its difference against the tolerance. A range with no upper end
    /// could hide any traffic, so it excuses only fees and the calls that the bill names.
    pub fn is_unaccounted(&self) -> bool {
        match self.cause {
            Cause::Match | Cause::Unfinished | Cause::FreeAllowance => false,
            Cause::WithinRange => {
                let is_counted =
                    self.bill_calls.is_some() || self.has_same_tokens || self.line.is_some();
                self.spent.is_unbounded && !is_counted
            }
            _ => true,
        }
    }
}

/// The model's full name if there is just one, and an id before a display name.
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
        add(&mut self.usd, other.usd);
        add(&mut self.list_usd, other.list_usd);
        self.slack += other.slack;
        self.has_free_tokens |= other.has_free_tokens;
        add(&mut self.tokens, other.tokens);
        add(&mut self.requests, other.requests);
        for name in other.names {
            add_name(&mut self.names, name);
        }
    }
}
