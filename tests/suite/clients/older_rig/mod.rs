//! rig 0.33 and 0.36, through the middleware and by their own spans.

mod between;
mod driver;
mod middleware;
mod spans;

use scripted::Reply;
use tracing_llm::{Coverage, Plan, Prices, Rates, Totals, Usd};

use crate::support::Metered;
use driver::Api;

/// Dollars per million tokens.
const INPUT: f64 = 2.0;
const CACHE_READ: f64 = 0.2;
const CACHE_WRITE: f64 = 2.5;
const CACHE_WRITE_1H: f64 = 4.0;
const OUTPUT: f64 = 10.0;

/// The rates of a model whose cache writes cost no more than other input.
fn rates() -> Rates {
    Rates::per_million(INPUT, OUTPUT).cache_read(CACHE_READ)
}

fn rates_with_writes() -> Rates {
    rates().cache_write(CACHE_WRITE).cache_write_1h(CACHE_WRITE_1H)
}

/// One plan prices every call, whether its span names a provider or not.
fn metered(rates: Rates) -> Metered {
    let prices = Prices::default().with_plan(Plan::for_model("scripted").rates(rates)).unwrap();
    Metered::with(|builder| builder.prices(prices))
}

/// Only Anthropic has cache writes.
fn metered_for(api: Api) -> Metered {
    metered(if api == Api::Messages { rates_with_writes() } else { rates() })
}

fn cached_reply(api: Api) -> Reply {
    Reply::new(5000, 100).cached(3000, if api == Api::Messages { 1200 } else { 0 })
}

/// The sum of some counts, each at its rate.
fn cost(items: &[(u64, f64)]) -> Usd {
    let millionths: f64 = items.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum();
    Usd::from_dollars(millionths / 1e6).unwrap()
}

fn true_cost(reply: &Reply) -> Usd {
    cost(&[
        (reply.input - reply.cache_read - reply.cache_write, INPUT),
        (reply.cache_read, CACHE_READ),
        (reply.cache_write, CACHE_WRITE),
        (reply.output, OUTPUT),
    ])
}

/// What a report says of a cost.
#[derive(Debug, PartialEq)]
enum Figure {
    Exact(Usd),
    Between(Usd, Usd),
    AtLeast(Usd),
    Unknown,
}

impl Figure {
    fn of(total: &Totals) -> Self {
        match (total.cost_usd, total.cost_max_usd) {
            (Some(cost), _) if total.coverage == Coverage::Complete => Self::Exact(cost),
            (Some(least), Some(most)) => Self::Between(least, most),
            (Some(least), None) => Self::AtLeast(least),
            (None, _) => Self::Unknown,
        }
    }

    fn holds(&self, truth: Usd) -> bool {
        match *self {
            Self::Exact(cost) => cost == truth,
            Self::Between(least, most) => (least..=most).contains(&truth),
            Self::AtLeast(least) => least <= truth,
            Self::Unknown => true,
        }
    }
}
