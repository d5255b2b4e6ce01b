//! The store, against a real PostgreSQL server.

mod batches;
mod budgets;
mod caps;
mod dashboard;
mod doubt;
mod hosting;
mod ledgers;
mod outages;
mod push;
mod reading;
mod restores;
mod safety;
#[cfg(target_os = "linux")]
mod threads;
mod upkeep;

use std::path::PathBuf;

use tracing::info_span;
use tracing_llm::{Builder, Coverage, Report, Store, Summary, Telemetry, Totals, Usd};
use tracing_subscriber::layer::SubscriberExt;

use crate::{
    cli::{Folder, Ran},
    support::{
        Postgres,
        metered::SECOND_SUBSCRIBER,
        process::{Running, child, eventually, pause, role},
        responses::*,
    },
};

const STORE: &str = "TRACING_LLM_STORE";

/// A busy machine is not to be taken for an outage.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

/// One of several layers in this process. They share nothing but the store.
struct Replica {
    telemetry: Telemetry,
    dispatch: tracing::Dispatch,
}

impl Replica {
    fn of(server: &Postgres) -> Self {
        Self::with(server, |builder| builder)
    }

    fn with(server: &Postgres, configure: impl FnOnce(Builder) -> Builder) -> Self {
        std::sync::LazyLock::force(&SECOND_SUBSCRIBER);
        let builder = tracing_llm::builder().ignore_env().store(server.url());
        let (layer, telemetry) =
            configure(builder.store_timeout(PATIENCE).shutdown_deadline(PATIENCE)).build().unwrap();
        Self { telemetry, dispatch: tracing_subscriber::registry().with(layer).into() }
    }

    fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        tracing::dispatcher::with_default(&self.dispatch, work)
    }

    /// Makes so many calls of $0.0035.
    fn call(&self, calls: u64) {
        self.run(|| (0..calls).for_each(|_| call_chat("", 1000, 100)));
    }

    /// Once the store answers, and so has all that this replica has made.
    fn total(&self) -> Totals {
        self.telemetry.reader().summary().total
    }
}

/// What so many calls of [`Replica::call`] cost.
fn cost_of(calls: u64) -> Option<Usd> {
    Usd::from_dollars(calls as f64 * 0.0035)
}

fn report(source: impl Into<PathBuf>) -> Summary {
    Report::new([source]).read().unwrap().summary
}

/// All zero until there is a schema.
fn stored(server: &Postgres) -> Totals {
    match Report::new([server.url()]).read() {
        Ok(reading) => reading.summary.total,
        Err(error) if error.to_string().contains("has no schema") => Totals::default(),
        Err(error) => panic!("{error}"),
    }
}

/// A server that has been given a ledger, and a folder with that as `all.jsonl`.
fn filled(lines: &[String]) -> (Postgres, Folder) {
    let (server, folder) = (Postgres::start(), Folder::new());
    folder.write("all.jsonl", lines.concat());
    Store::new(&server.url()).unwrap().push([folder.path("all.jsonl")]).unwrap();
    (server, folder)
}
