//! One cap for a fleet.

use std::{sync::mpsc, time::Duration};

use scripted::{Provider, Reply, Twist};
use tracing_llm::{Budget, BudgetStatus, Dimension, Refusal};

use super::*;
use crate::budgets::{
    answer,
    combinations::{admitted, customer, free_acme, spend},
    exhaust, five_cents,
    processes::{at_once, fit_beside_interrupted, reply, serve, without_ledger},
    request, tenant,
};

fn service(
    server: &Postgres,
    folder: &Folder,
    tenant: &str,
    tasks: usize,
    provider: &Provider,
) -> std::process::Command {
    let mut command = without_ledger(&folder.path(""), tenant, tasks, provider);
    command.env(STORE, server.url());
    command
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_replicas_with_no_disk_send_exactly_fifteen_requests_and_a_deploy_resets_nothing() {
    if role().is_some() {
        return serve();
    }
    let (server, folder) = (Postgres::start(), Folder::new());
    for (round, name) in (1..).zip(["acme", "globex", "initech"]) {
        let provider = Provider::start([reply()]);
        for deploy in 1..=2 {
            at_once(Vec::from([(); 3].map(|()| service(&server, &folder, name, 30, &provider))));
            assert_eq!(provider.count().0, 15, "deploy {deploy}");
        }
        let total = stored(&server);
        assert_eq!((total.calls, total.cost_usd), (round * 180, cost_of(round * 15)));
        assert_eq!(total.coverage, Coverage::Complete);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_is_killed_is_charged_what_its_calls_presumably_cost() {
    if role().is_some() {
        return serve();
    }
    let (server, folder) = (Postgres::start(), Folder::new());
    let [silent, provider] =
        [reply().with(Twist::NoAnswer), reply()].map(|it: Reply| Provider::start([it]));
    let mut killed = Running::start(&mut service(&server, &folder, "acme", 2, &silent));
    drop(killed.process.stdin.take());
    eventually(|| silent.count().0 == 2);
    assert_eq!(stored(&server).in_flight, 2);
    drop(killed);

    at_once(vec![service(&server, &folder, "acme", 50, &provider)]);
    assert_eq!(provider.count().0, fit_beside_interrupted(&silent));
    assert_eq!(stored(&server).interrupted, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_budget_counts_what_the_store_had_and_tokens_are_capped_too() {
    let server = Postgres::start();
    let earlier = Replica::of(&server);
    earlier.run(|| tenant("acme").in_scope(|| (0..3).for_each(|_| answer(request().start()))));
    earlier.call(50);
    earlier.telemetry.shutdown();

    let later = Replica::with(&server, |it| {
        it.enforce_each(Dimension::tag("tenant"), Budget::tokens(11_000).per_day())
    });
    let admitted = |name| later.run(|| tenant(name).in_scope(|| exhaust(request).0));
    assert_eq!([admitted("acme"), admitted("globex")], [7, 10]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_store_is_away_a_replica_goes_on_from_what_it_knew_and_says_so_once() {
    let mut server = Postgres::start();
    let [other, replica] = [(); 2].map(|()| Replica::with(&server, |it| it.enforce(five_cents())));
    other.call(9);
    assert_eq!(other.total().calls, 9);
    replica.run(|| answer(request().admit_blocking().unwrap()));
    assert_eq!(replica.total().calls, 10);
    server.kill();

    assert_eq!(replica.run(|| exhaust(request).0), 5);
    let (health, total) = (replica.telemetry.health(), replica.total());
    assert_eq!(health.offline_calls, 5);
    assert_eq!(health.warnings.iter().filter(|it| it.contains("last known totals")).count(), 1);
    assert_eq!((total.cost_usd, total.coverage), (cost_of(15), Coverage::Partial));

    server.restart();
    eventually(|| replica.total().coverage == Coverage::Complete);
    assert_eq!(stored(&server).cost_usd, cost_of(15));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_budget_can_refuse_while_the_store_is_away_and_only_its_own_calls() {
    let mut server = Postgres::start();
    let replica = Replica::with(&server, |it| {
        it.enforce(five_cents().for_tag("tenant", "acme").refuse_offline())
    });
    let ask = |name| -> Result<(), Refusal> {
        replica.run(|| tenant(name).in_scope(|| request().admit_blocking().map(answer)))
    };
    ask("acme").unwrap();
    server.kill();

    let refusal = ask("acme").unwrap_err();
    assert!(refusal.to_string().contains("cannot be reached"), "{refusal}");
    ask("globex").unwrap();
    server.restart();
    eventually(|| ask("acme").is_ok());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_hangs_is_waited_for_only_until_the_timeout() {
    let server = Postgres::start();
    let replica = Replica::with(&server, |it| {
        it.enforce(five_cents()).store_timeout(Duration::from_millis(300))
    });
    replica.call(1);
    eventually(|| stored(&server).calls == 1);
    let signal = server.signaller();
    signal("STOP");
    let (admitted, offline) =
        (replica.run(|| exhaust(request).0), replica.telemetry.health().offline_calls);
    signal("CONT");

    assert_eq!((admitted, offline), (14, 14));
    eventually(|| replica.total().coverage == Coverage::Complete);
    eventually(|| (stored(&server).cost_usd, stored(&server).in_flight) == (cost_of(15), 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_reader_and_a_watch_see_other_replicas_spend_and_calls_in_flight() {
    let server = Postgres::start();
    let [spender, watcher] = [(); 2].map(|()| Replica::of(&server));
    let ((sender, exceeded), reader) = (mpsc::channel(), watcher.telemetry.reader());
    let _watch = reader.on_exceeded(five_cents().per_month(), move || sender.send(()).unwrap());
    spender.call(14);
    let open = spender.run(|| request().start());
    assert_eq!(spender.total().in_flight, 1);

    let balance = reader.balance(&five_cents().per_month());
    assert_eq!(
        (Some(balance.spent_usd), balance.in_flight, balance.status),
        (cost_of(14), 1, BudgetStatus::Within)
    );
    assert!(exceeded.try_recv().is_err());
    answer(open);
    exceeded.recv_timeout(PATIENCE).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_answers_for_several_conditions_whether_they_are_enforced_or_not() {
    let server = Postgres::start();
    let enforcer = Replica::with(&server, |it| it.enforce(free_acme()));
    let other = Replica::of(&server);
    let (sender, exceeded) = mpsc::channel();
    let _watch =
        other.telemetry.reader().on_exceeded(free_acme(), move || sender.send(()).unwrap());
    other.run(|| {
        for (tenant, plan) in [("acme", "paid"), ("globex", "free"), ("globex", "paid")] {
            spend(customer(tenant, plan), 4);
        }
        spend(customer("acme", "free"), 1);
    });
    assert_eq!(other.total().calls, 13);
    assert!(exceeded.try_recv().is_err());

    assert_eq!(enforcer.run(|| admitted(customer("acme", "free"))), 2);
    let _open = enforcer.run(|| customer("acme", "free").in_scope(|| request().start()));
    for replica in [&enforcer, &other] {
        let balance = replica.telemetry.reader().balance(&free_acme());
        assert_eq!(
            (Some(balance.spent_usd), balance.spent_max_usd, balance.in_flight),
            (cost_of(3), cost_of(3), 1)
        );
    }
    exceeded.recv_timeout(PATIENCE).unwrap();
}
