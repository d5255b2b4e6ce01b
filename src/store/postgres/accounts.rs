//! Budgets' accounts in the store: reading them, keeping them, and admitting calls against them.

use std::collections::HashMap;

use jiff::Timestamp;
use tokio_postgres::Row;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Fault, Parcel, Session,
    columns::{RowText, months, row_alone},
    totals::Term,
    value::Value,
};
use crate::{
    account::{Amount, Digest, Drawn, Limit, Selection, Spend},
    model::WriterId,
};

/// The sums of the account `a`, as [`spend_in`] reads them.
macro_rules! sums {
    () => {
        "ARRAY[(a).cost_usd * 1e12, (a).tokens, (a).charged_usd * 1e12, (a).charged_tokens, (a).most_usd * 1e12,
            (a).unbounded, (a).unbounded_tokens, (a).unattributed, (a).most_tokens]::numeric(38)[]::text[]"
    };
}

const OPEN: &str = "SELECT tracing_llm.open_accounts($1::text[]::tracing_llm.accounts[])";
const READ: &str = concat!(
    "SELECT ",
    sums!(),
    " FROM unnest($1) WITH ORDINALITY AS wanted (account, place),
        tracing_llm.sums_of(account::tracing_llm.accounts) a ORDER BY place"
);
const ADMIT: &str = concat!(
    "SELECT ",
    sums!(),
    ", ARRAY[charged, held]::numeric(38)[]::text[] FROM tracing_llm.admit($1::text::tracing_llm.open_calls,
        $2::text[]::tracing_llm.accounts[], $3::text[]::tracing_llm.limits[]) AS standing (charged, held, a)"
);
const TOUCHED: &str =
    "SELECT id, first_key, keys, nullif(since, '-infinity'), nullif(until, 'infinity')
    FROM tracing_llm.accounts WHERE first_key = ANY($1) AND until > $2";
const ADD: &str = "UPDATE tracing_llm.accounts a SET cost_usd = a.cost_usd + d.cost_usd, tokens = a.tokens + d.tokens,
        charged_usd = a.charged_usd + d.charged_usd, charged_tokens = a.charged_tokens + d.charged_tokens,
        most_usd = a.most_usd + d.most_usd, unbounded = a.unbounded + d.unbounded,
        unbounded_tokens = a.unbounded_tokens + d.unbounded_tokens, unattributed = a.unattributed + d.unattributed,
        most_tokens = a.most_tokens + d.most_tokens
    FROM unnest($1::text[]::tracing_llm.accounts[]) d WHERE a.id = d.id";

/// The first key of the account of all calls.
const NO_KEY: i64 = 0;

/// A call that asks to go ahead.
pub(crate) struct AdmissionRequest {
    /// The line that opens it.
    pub(crate) opening: Vec<u8>,
    /// Each with its name for people.
    pub(crate) limits: Vec<(Selection, Limit, String)>,
}

/// What a call found at one limit.
pub(crate) struct Standing {
    /// Of the calls that have ended.
    pub(crate) spend: Spend,
    /// With the calls that are open, in the limit's unit.
    pub(crate) drawn: Drawn,
}

/// All that the store knows of one account.
pub(crate) struct Statement {
    pub(crate) spend: Spend,
    pub(crate) interrupted: Vec<Digest>,
    /// In other processes.
    pub(crate) in_flight: Vec<Digest>,
    pub(crate) has_losses: bool,
}

impl Session {
    /// Opens each call that all its limits have room for. They are sent together, and decided in order.
    pub(crate) fn admit(
        &self,
        requests: &[&AdmissionRequest],
    ) -> Result<Vec<Vec<Standing>>, Fault> {
        let rows_of = |AdmissionRequest { opening, limits }: &&AdmissionRequest| {
            let opening = Parcel::all_in(opening).pop().map(|it| row_alone(&it).record());
            let accounts: Vec<_> = limits.iter().map(|(selection, ..)| row_of(selection)).collect();
            let limits: Vec<_> = limits.iter().map(row_of_limit).collect();
            (opening, accounts, limits)
        };
        let rows: Vec<_> = requests.iter().map(rows_of).collect();
        let values: Vec<[&dyn Value; 3]> = rows
            .iter()
            .map(|(opening, accounts, limits)| [opening as _, accounts as _, limits as _])
            .collect();
        let standing = |row: &Row| {
            let spend = spend_in(row)?;
            let amounts = row.try_get::<_, Vec<&str>>(1)?;
            // Each is in the limit's own unit, and only that half of the amount is looked at.
            let [charged, held] = [0, 1].map(|at| {
                let number: i128 = amounts[at].parse().unwrap_or(0);
                Amount { pico: number, tokens: number.try_into().unwrap_or(i64::MAX / 4) }
            });
            Ok(Standing {
                spend,
                drawn: Drawn { spent: spend.least, presumed: charged - spend.least, held },
            })
        };
        let answers = self.query_many(ADMIT, values.iter().map(|it| it.as_slice()))?;
        answers.iter().map(|rows| rows.iter().map(standing).collect()).collect()
    }

    /// Of the calls that have ended, in each account.
    pub(crate) fn spends(&self, accounts: &[Selection]) -> Result<Vec<Spend>, Fault> {
        self.execute_for_each(OPEN, accounts.iter().map(row_of).collect())?;
        self.read_spends(accounts)
    }

    pub(crate) fn statement_of(
        &self,
        account: &Selection,
        own: WriterId,
    ) -> Result<Statement, Fault> {
        self.execute_for_each(OPEN, vec![row_of(account)])?;
        self.in_snapshot(|| {
            let spend =
                self.read_spends(std::slice::from_ref(account))?.pop().unwrap_or(Spend::INCOMPLETE);
            let mut interrupted = Vec::new();
            let mut in_flight = Vec::new();
            self.open_calls(Some(account), |_, call, writer| match writer {
                None => interrupted.push(call),
                Some(writer) if writer != own => in_flight.push(call),
                Some(_) => {}
            })?;
            let (since, until) = account.period.unzip();
            Ok(Statement {
                spend,
                interrupted,
                in_flight,
                has_losses: self.missing(since, until)?.any(),
            })
        })
    }

    /// Notes a budget's warning. Says whether it is new.
    pub(crate) fn note_warning(&self, hash: u64, until: Option<Timestamp>) -> Result<bool, Fault> {
        const NOTE: &str =
            "INSERT INTO tracing_llm.warnings VALUES ($1, $2) ON CONFLICT DO NOTHING";

        Ok(self.execute(NOTE, &[&hash.cast_signed(), &until])? > 0)
    }

    fn read_spends(&self, accounts: &[Selection]) -> Result<Vec<Spend>, Fault> {
        let rows = self.query(READ, &[&Vec::from_iter(accounts.iter().map(row_of))])?;
        rows.iter().map(spend_in).collect()
    }
}

/// Adds each term to the accounts that it is in, as far as anyone has asked for those.
pub(super) fn apply(session: &Session, terms: &[Term]) -> Result<(), Fault> {
    struct Touched {
        id: i64,
        keys: Vec<i64>,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
        change: Spend,
    }

    let mut keys: Vec<_> =
        terms.iter().flat_map(|term| term.keys.iter().copied()).chain([NO_KEY]).collect();
    keys.sort_unstable();
    keys.dedup();
    let mut by_first_key = HashMap::<i64, Vec<Touched>>::new();
    for row in session.query(TOUCHED, &[&keys, &terms.iter().map(|term| term.time).min()])? {
        let id = row.try_get(0)?;
        let keys = row.try_get(2)?;
        let since = row.try_get(3)?;
        let until = row.try_get(4)?;
        let account = Touched { id, keys, since, until, change: Spend::default() };
        by_first_key.entry(row.try_get(1)?).or_default().push(account);
    }
    for Term { keys, time, spend } in terms {
        for key in keys.iter().chain(&[NO_KEY]) {
            for account in by_first_key.get_mut(key).into_iter().flatten() {
                let is_in_period = account.since.is_none_or(|since| since <= *time)
                    && account.until.is_none_or(|until| *time < until);
                if is_in_period && account.keys.iter().all(|key| keys.contains(key)) {
                    account.change.add(1, *spend);
                }
            }
        }
    }
    let changed =
        by_first_key.values().flatten().filter(|account| account.change != Spend::default());
    let row = |Touched { id, change, .. }: &Touched| {
        let Spend { least, charged, most, unbounded, unmeasured, incomplete } = *change;
        let mut row = RowText::default();
        row.value(id).nulls(5).amount(least).amount(charged).dollars(most.pico);
        row.value(unbounded)
            .value(unmeasured)
            .value(incomplete)
            .value(most.tokens)
            .nulls(1)
            .record()
    };
    session.execute_for_each(ADD, changed.map(row).collect()).map(drop)
}

fn id_of(Selection { keys, period }: &Selection) -> i64 {
    let mut bytes = Vec::from((keys.len() as u64).to_le_bytes());
    for key in keys {
        bytes.extend(key.to_le_bytes());
    }
    if let Some((since, until)) = period {
        bytes.extend(since.as_second().to_le_bytes());
        bytes.extend(until.as_second().to_le_bytes());
    }
    xxh3_64(&bytes).cast_signed()
}

/// A row of `accounts`, without its sums.
fn row_of(account: &Selection) -> String {
    let keys = account.keys.iter().map(|key| key.cast_signed());
    let mut row = RowText::default();
    row.value(id_of(account)).value(keys.clone().next().unwrap_or(NO_KEY)).list(Some(keys));
    match account.period {
        Some((since, until)) => row.list(months(since, until)).time(since).time(until),
        None => row.nulls(1).value("-infinity").value("infinity"),
    };
    row.nulls(10).record()
}

fn row_of_limit((account, limit, name): &(Selection, Limit, String)) -> String {
    let amount = limit.left_by(Amount::default());
    let mut row = RowText::default();
    match limit {
        Limit::Cost(_) => row.value(id_of(account)).value("usd").dollars(amount),
        Limit::Tokens(_) => row.value(id_of(account)).value("tokens").value(amount),
    };
    row.text(Some(name)).nulls(4).record()
}

fn spend_in(row: &Row) -> Result<Spend, Fault> {
    let sums: Result<Vec<i128>, _> =
        row.try_get::<_, Vec<&str>>(0)?.into_iter().map(str::parse).collect();
    let Ok(
        &[
            cost,
            tokens,
            charged,
            charged_tokens,
            most_pico,
            unbounded,
            unmeasured,
            incomplete,
            most_tokens,
        ],
    ) = sums.as_deref()
    else {
        return Err(Fault::new("an account is damaged; run `tracing-llm store rebuild`"));
    };
    let amount =
        |pico, tokens: i128| Amount { pico, tokens: tokens.try_into().unwrap_or(i64::MAX) };
    let [unbounded, unmeasured, incomplete] =
        [unbounded, unmeasured, incomplete].map(|it| it.try_into().unwrap_or(i32::MAX));
    Ok(Spend {
        least: amount(cost, tokens),
        charged: amount(charged, charged_tokens),
        most: amount(most_pico, most_tokens),
        unbounded,
        unmeasured,
        incomplete,
    })
}
