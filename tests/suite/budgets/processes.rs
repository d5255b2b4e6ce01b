//! One cap for several processes.

use std::{fs, path::Path, process::Command, time::Duration};

use futures::future::join_all;
use scripted::{Provider, Reply, Twist};
use tracing::Instrument;
use tracing_llm::{Report, is_refusal, reqwest::RequestBuilderExt};

use super::*;
use crate::support::process::{Running, child, eventually, pause, role, succeed};

/// The role is the tenant, the number of tasks and the provider. Each task makes one call.
pub fn serve() {
    let role = role().unwrap();
    let [name, tasks, url] = role.split(' ').collect::<Vec<_>>().try_into().unwrap();
    // A busy machine is not to be taken for an outage.
    let patience = Duration::from_secs(60);
    let builder = tracing_llm::builder().store_timeout(patience).shutdown_deadline(patience);
    let _telemetry = builder.prices(scripted::prices()).init().unwrap();
    let (runtime, http) = (tokio::runtime::Runtime::new().unwrap(), reqwest::Client::new());
    pause("ready");
    let ask = |_| {
        let body = json!({"model": "scripted", "max_tokens": 100, "messages": []});
        let request = http.post(format!("{url}/v1/chat/completions")).json(&body);
        runtime.spawn(
            async { request.send_metered().await?.error_for_status()?.text().await }
                .instrument(tenant(name)),
        )
    };
    for result in runtime.block_on(join_all((0..tasks.parse().unwrap()).map(ask))) {
        assert!(result.unwrap().err().is_none_or(|error| is_refusal(&error)));
    }
}

/// A call of $0.0035.
pub fn reply() -> Reply {
    Reply::new(1250, 100)
}

pub fn without_ledger(folder: &Path, tenant: &str, tasks: usize, provider: &Provider) -> Command {
    let budgets = folder.join("budgets.toml");
    fs::write(&budgets, "[[budget]]\nusd = 0.05\neach = \"tag.tenant\"\nperiod = \"month\"\n")
        .unwrap();
    let mut command = child(&format!("{tenant} {tasks} {}", provider.url));
    command.env("TRACING_LLM_BUDGETS", budgets);
    command
}

fn service(folder: &Path, tenant: &str, tasks: usize, provider: &Provider) -> Command {
    let mut command = without_ledger(folder, tenant, tasks, provider);
    command.env("TRACING_LLM_LEDGER", folder.join("ledger.jsonl"));
    command
}

pub fn at_once(mut commands: Vec<Command>) {
    let mut services: Vec<_> = commands.iter_mut().map(Running::start).collect();
    services.iter_mut().for_each(|service| service.wait_for("ready"));
    services.iter_mut().for_each(|service| drop(service.process.stdin.take()));
    assert!(services.iter_mut().all(|service| service.finish().success()));
}

#[test]
fn two_processes_of_fifty_tasks_send_exactly_fifteen_requests_and_another_tenant_is_untouched() {
    if role().is_some() {
        return serve();
    }
    for _ in 0..3 {
        let folder = tempfile::tempdir().unwrap();
        let [acme, globex] = [(); 2].map(|()| Provider::start([reply()]));
        let start = |tenant, tasks, provider| service(folder.path(), tenant, tasks, provider);
        at_once(vec![
            start("acme", 50, &acme),
            start("acme", 50, &acme),
            start("globex", 14, &globex),
        ]);
        assert_eq!((acme.count().0, globex.count().0), (15, 14));

        let total = Report::new([folder.path().join("ledger.jsonl")]).read().unwrap().summary.total;
        assert_eq!(
            (total.calls, total.measured, total.cost_max_usd),
            (114, 29, Some(dollars(29.0 * 0.0035)))
        );
    }
}

#[test]
fn the_cap_holds_across_a_restart() {
    if role().is_some() {
        return serve();
    }
    let (folder, provider) = (tempfile::tempdir().unwrap(), Provider::start([reply()]));
    for (tasks, sent) in [(9, 9), (50, 15), (50, 15)] {
        succeed(&mut service(folder.path(), "acme", tasks, &provider));
        assert_eq!(provider.count().0, sent);
    }
}

#[test]
fn a_process_that_is_killed_is_charged_what_its_calls_presumably_cost() {
    if role().is_some() {
        return serve();
    }
    let folder = tempfile::tempdir().unwrap();
    let [silent, provider] =
        [reply().with(Twist::NoAnswer), reply()].map(|it| Provider::start([it]));
    let mut killed = Running::start(&mut service(folder.path(), "acme", 2, &silent));
    drop(killed.process.stdin.take());
    eventually(|| silent.count().0 == 2);
    let mut survivor = Running::start(&mut service(folder.path(), "acme", 50, &provider));
    drop(survivor.process.stdin.take());

    // The body's bytes and 2,000 more tokens at the dearest rate, $2.50 a million, and 100 at $10.
    let hold = (silent.requests()[0].body.len() + 2000) as f64 * 2.5e-6 + 100.0 * 10e-6;
    let fit = ((0.05 - 2.0 * hold) / 0.0035).ceil() as u64;
    eventually(|| provider.count().0 == fit);
    assert!(survivor.process.try_wait().unwrap().is_none(), "the rest wait for the two holds");
    drop(killed);
    assert!(survivor.finish().success());
    assert_eq!(provider.count().0, fit_beside_interrupted(&silent));
}

/// How many calls fit in five cents, beside those that `silent` never answered.
pub fn fit_beside_interrupted(silent: &Provider) -> u64 {
    // A token for three bytes of the body at $2 a million, and all 100 of `max_tokens` at $10.
    let charge = silent.requests()[0].body.len() as f64 / 3.0 * 2e-6 + 100.0 * 10e-6;
    ((0.05 - silent.count().0 as f64 * charge) / 0.0035).ceil() as u64
}
