//! Each adapter in its own client. The scripted provider's tally is the truth.

mod agents;
mod asking;
mod bedrock;
mod corpus;
mod driver;
mod eventsource;
mod failures;
mod genai;
mod llama;
mod log;
mod older_rig;
mod passing;
mod privacy;
mod refusals;
mod taps;
mod truth;
mod unadapted;

use std::time::Duration;

use tracing::{Level, level_filters::LevelFilter};
use tracing_llm::{Plan, Prices, Record, Totals};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use crate::support::Metered;

/// rig's own spans name no host, so without the adapter its claim of a provider stands.
fn prices() -> Prices {
    let plans = ["openai", "anthropic"].map(|name| Plan::provider(name).rates(scripted::rates()));
    plans.into_iter().try_fold(scripted::prices(), Prices::with_plan).unwrap()
}

fn metered() -> Metered {
    Metered::with(|builder| builder.prices(prices()))
}

/// With and without the spans that rig and genai open themselves.
fn with_spans_on_and_off() -> impl Iterator<Item = Metered> {
    [LevelFilter::TRACE, LevelFilter::OFF].into_iter().map(|level| {
        let filter = Targets::new()
            .with_default(Level::TRACE)
            .with_targets([("rig", level), ("genai", level)]);
        Metered::within(
            |builder| builder.prices(scripted::prices()),
            |layer| tracing_subscriber::registry().with(layer).with(filter).into(),
        )
    })
}

/// Calls, input and output, as [`scripted::Provider::count`] has them.
fn counts(totals: &Totals) -> (u64, Option<u64>, Option<u64>) {
    (totals.calls, totals.input_tokens, totals.output_tokens)
}

fn records_of(metered: &Metered, usage_id: &str) -> Vec<Record> {
    metered.records().into_iter().filter(|record| record.usage_id == usage_id).collect()
}

/// For what another task does.
async fn until(is_done: impl Fn() -> bool) {
    let wait = async {
        while !is_done() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("it never happened");
}
