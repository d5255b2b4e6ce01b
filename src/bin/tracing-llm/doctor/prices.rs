//! Whether the plans load, and how old the catalog is.

use jiff::{Timestamp, tz::Offset};
use tracing_llm::Prices;

use super::Finding;
use crate::{output::counted, plans::Plans};

/// Providers release models and change prices within a few months.
const FRESH_DAYS: u64 = 90;

pub(super) fn check(plans: &Plans) -> Vec<Finding> {
    let prices = match plans.load() {
        Ok(prices) => prices,
        Err(error) => {
            let mend = "Correct the file or its name: the application would refuse to start";
            return vec![Finding::fault("plans", error, mend)];
        }
    };
    let loaded = match plans.path() {
        Some(path) => format!("{} is valid", path.display()),
        None => "none are set, so the catalog's list prices apply".to_owned(),
    };
    let mut findings = vec![Finding::ok("plans", loaded)];
    for why_unusable in prices.warm_up() {
        findings.push(Finding::note("catalog", why_unusable, "Run `tracing-llm prices update`"));
    }
    findings.extend(catalog_age(&prices));
    findings
}

fn catalog_age(prices: &Prices) -> Option<Finding> {
    let date = prices.catalog_date()?;
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    let days = u64::try_from(today.duration_since(date).as_hours() / 24).unwrap_or(0);
    let age = format!("its prices are of {date}, {} ago", counted(days, "day"));
    let mend = "New models may be unpriced. Run `tracing-llm prices update`";
    Some(match days {
        ..=FRESH_DAYS => Finding::ok("catalog", age),
        _ => Finding::note("catalog", age, mend),
    })
}
