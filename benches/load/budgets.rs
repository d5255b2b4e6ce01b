//! What tenants, runs and admission cost.

use std::{env, process::Command, time::Instant};

use tracing::{Dispatch, dispatcher::with_default, info_span};
use tracing_llm::{Budget, Builder, Call, Dimension, Run, Usd};
use tracing_subscriber::layer::SubscriberExt;

use crate::{
    memory::megabytes,
    support::{
        process::{ROLE, isolated},
        responses::{CHAT_URL, chat},
    },
};

const TENANTS: usize = 100_000;
const REQUEST: &[u8] =
    br#"{"model":"gpt-4o","max_tokens":100,"messages":[{"role":"user","content":"Hi"}]}"#;

pub fn run() {
    for case in ["tenants", "tenants with a ledger", "runs", "admission"] {
        let mut command = isolated(Command::new(env::current_exe().unwrap()));
        assert!(command.env(ROLE, format!("budgets {case}")).status().unwrap().success(), "{case}");
    }
}

fn plenty() -> Budget {
    Budget::cost(Usd::from_cents(100_000_000))
}

fn three_budgets(builder: Builder) -> Builder {
    let builder = builder
        .enforce(plenty())
        .enforce(Budget::tokens(1 << 40).for_tag("plan", "free").per_day());
    builder.enforce_each(Dimension::tag("tenant"), plenty().per_month())
}

/// A call of $0.0035.
fn call(tenant: usize, response: &[u8]) {
    let _request = info_span!("request", tag.tenant = tenant, tag.plan = "free").entered();
    Call::for_request("POST", CHAT_URL)
        .unwrap()
        .request_body(REQUEST)
        .admit_blocking()
        .unwrap()
        .body(response);
}

pub fn run_case(case: &str) {
    let (folder, response) =
        (tempfile::tempdir().unwrap(), chat("", 1000, 100).to_string().into_bytes());
    let with_ledger = |name| tracing_llm::builder().ledger(folder.path().join(name));
    if case == "admission" {
        return admission(
            [with_ledger("metered"), three_budgets(with_ledger("admitted"))],
            &response,
        );
    }
    let builder =
        if case.ends_with("ledger") { with_ledger("ledger") } else { tracing_llm::builder() };
    let telemetry = three_budgets(builder).init().unwrap();
    call(TENANTS, &response);
    let before = megabytes("VmRSS:");
    if case == "runs" {
        let [early, late] = [1000, 999_000].map(|runs| {
            (0..runs)
                .for_each(|_| Run::with_budget(plenty()).span().in_scope(|| call(0, &response)));
            megabytes("VmRSS:")
        });
        println!("budgets: {early:.1} MB after a thousand runs, and {late:.1} MB after a million");
        return assert!(late - early < 1.0);
    }
    (0..2 * TENANTS).for_each(|number| call(number % TENANTS, &response));
    for tenant in (0..TENANTS).step_by(997) {
        let budget = plenty().for_tag("tenant", &tenant.to_string()).per_month();
        assert_eq!(telemetry.reader().balance(&budget).spent_max_usd, Usd::from_dollars(0.007));
    }
    let grown = megabytes("VmRSS:") - before;
    println!("budgets: {TENANTS} {case} take {grown:.0} MB");
    assert!(grown < 50.0);
}

/// The two take turns. Each round ends with a question, so the reading of its lines is in its time.
fn admission(builders: [Builder; 2], response: &[u8]) {
    const CALLS: usize = 20_000;
    let sides = builders.map(|builder| {
        let (layer, telemetry) = builder.build().unwrap();
        (Dispatch::new(tracing_subscriber::registry().with(layer)), telemetry)
    });
    let time = |(dispatch, telemetry): &(Dispatch, tracing_llm::Telemetry)| {
        let started = Instant::now();
        with_default(dispatch, || (0..CALLS).for_each(|number| call(number % 100, response)));
        let on_the_path = started.elapsed();
        telemetry.reader().summary();
        [on_the_path, started.elapsed()].map(|time| time.as_secs_f64() * 1e6 / CALLS as f64)
    };
    let rounds = [(); 11].map(|()| sides.each_ref().map(time));
    for (figure, what) in
        ["a call with a ledger", "the same with its indexing"].into_iter().enumerate()
    {
        let [metered, admitted] = [0, 1].map(|side| {
            let mut times = rounds.map(|round| round[side][figure]);
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        });
        println!(
            "budgets: {what} takes {metered:.1} µs, and {admitted:.1} µs under three budgets: {:.2} times",
            admitted / metered
        );
    }
}
