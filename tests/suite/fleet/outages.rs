//! Servers and replicas that die.

use std::{net::TcpListener, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use super::*;
use crate::ledger::chaos::{Provider, write};

#[test]
#[ignore = "needs PostgreSQL"]
fn ten_replicas_that_start_at_once_make_one_schema() {
    let server = Postgres::start();
    let start = std::sync::Barrier::new(10);
    thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                start.wait();
                let replica = Replica::of(&server);
                replica.call(3);
                assert_eq!(replica.telemetry.shutdown().warnings, [""; 0]);
            });
        }
    });
    let total = stored(&server);
    assert_eq!((total.calls, total.coverage), (30, Coverage::Complete));
    assert_eq!(server.run("SELECT version FROM tracing_llm.version"), "2");
}

/// Four replicas make 1,500 calls each. The server is killed twice meanwhile, and one of them once.
fn chaos(has_ledgers: bool) -> (u64, Usd, Totals) {
    let (mut server, folder) = (Postgres::start(), Folder::new());
    let (provider, listener) = (Provider::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut replicas = Vec::from_iter((0..4).map(|number| {
        let mut command = child(&listener.local_addr().unwrap().to_string());
        command.envs(
            has_ledgers.then(|| ("TRACING_LLM_LEDGER", folder.path(format!("{number}.jsonl")))),
        );
        Running::start(command.env(STORE, server.url()))
    }));
    let writers = || server.psql(&server.url(), "SELECT count(*) FROM tracing_llm.writers");
    eventually(|| writers().as_deref() == Ok("4"));

    thread::scope(|scope| {
        for (seed, (connection, _)) in (0..).zip([(); 4].map(|()| listener.accept().unwrap())) {
            let provider = &provider;
            scope.spawn(move || provider.serve(connection, fastrand::Rng::with_seed(seed)));
        }
        for outage in 0..2 {
            eventually(|| provider.calls.load(SeqCst) > 500 + outage * 1500);
            server.kill();
            // Calls go on without it.
            let before = provider.calls.load(SeqCst);
            eventually(|| provider.calls.load(SeqCst) >= (before + 200).min(4500));
            replicas[0].process.kill().unwrap();
            server.restart();
        }
        for replica in &mut replicas[1..] {
            replica.wait_for("done");
            assert!(replica.finish().success());
        }
    });
    eventually(|| stored(&server).lost_records > 0 && stored(&server).in_flight == 0);
    if has_ledgers {
        replicas[0].finish();
        folder.write("copies/0.jsonl", folder.read("0.jsonl"));
        Store::new(&server.url()).unwrap().push([folder.path("copies")]).unwrap();
        assert_eq!(stored(&server).lost_records, 1, "a copy may lack the last lines");
        std::fs::remove_dir_all(folder.path("copies")).unwrap();

        Replica::with(&server, |it| it.ledger(folder.path("0.jsonl"))).telemetry.shutdown();
        assert_eq!(stored(&server), report(folder.path("")).total);
    }
    (provider.calls.into_inner(), Usd::from_cents(provider.cents.into_inner()), stored(&server))
}

fn play(provider: &str) {
    let telemetry = write(provider, 1500);
    pause("done");
    assert_eq!(telemetry.shutdown().unsent_records, 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_ledgers_the_providers_total_lies_within_our_range_whatever_is_killed() {
    if let Some(provider) = role() {
        return play(&provider);
    }
    let (calls, billed, total) = chaos(true);
    assert!(
        total.cost_usd <= Some(billed) && Some(billed) <= total.cost_max_usd,
        "{billed}, {total:?}"
    );
    assert!(
        (calls..=calls + 1).contains(&total.calls) && total.interrupted <= 1,
        "{calls}, {total:?}"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_them_a_killed_replicas_last_moments_make_the_total_a_lower_bound() {
    if let Some(provider) = role() {
        return play(&provider);
    }
    let (calls, billed, total) = chaos(false);
    assert!(
        total.cost_usd <= Some(billed) && (4500..=calls).contains(&total.measured),
        "{calls}, {total:?}"
    );
    assert_eq!(
        (total.coverage, total.cost_max_usd, total.lost_records),
        (Coverage::Partial, None, 1)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_a_ledger_the_next_start_sends_what_an_outage_left() {
    let (mut server, folder) = (Postgres::start(), Folder::new());
    let start =
        |server: &Postgres| Replica::with(server, |it| it.ledger(folder.path("ledger.jsonl")));
    let first = start(&server);
    first.call(5);
    assert_eq!(first.total().calls, 5);
    server.kill();
    first.call(7);
    let warnings = first.telemetry.shutdown().warnings;
    assert!(warnings.iter().any(|it| it.contains("the next start sends them")), "{warnings:?}");
    drop(first);
    std::fs::rename(folder.path("ledger.jsonl"), folder.path("ledger.jsonl.1")).unwrap();

    // This one starts while the store is down.
    let second = start(&server);
    second.call(1);
    server.restart();
    eventually(|| second.total().coverage == Coverage::Complete);
    let total = stored(&server);
    assert_eq!(
        (total.calls, total.cost_usd, total.duplicates, total.coverage),
        (13, cost_of(13), 0, Coverage::Complete)
    );
}

/// Makes more calls during an outage than the queue holds.
fn overflow(configure: impl FnOnce(Builder) -> Builder) -> (tracing_llm::Health, Totals) {
    let mut server = Postgres::start();
    let replica =
        Replica::with(&server, |it| configure(it).shutdown_deadline(Duration::from_secs(300)));
    replica.total();
    server.kill();
    let long = "x".repeat(250);
    let (a, b, c, d) = (&long, &long, &long, &long);
    let span = replica.run(|| {
        info_span!(
            "work",
            usage_id = a,
            gen_ai.conversation.id = a,
            tag.a = a,
            tag.b = b,
            tag.c = c,
            tag.d = d
        )
    });
    replica.run(|| span.in_scope(|| replica.call(OVERFLOWING)));
    server.restart();
    (replica.telemetry.shutdown(), stored(&server))
}

const OVERFLOWING: u64 = 9000;

#[test]
#[ignore = "needs PostgreSQL"]
fn what_a_full_queue_drops_is_counted_and_lowers_the_fleets_coverage() {
    let (health, total) = overflow(|builder| builder);
    assert!(health.dropped_records > 0 && total.measured > 5000, "{health:?}");
    assert_eq!(
        (total.measured + total.lost_records, total.lost_records),
        (OVERFLOWING, health.dropped_records)
    );
    assert_eq!((total.coverage, total.in_flight), (Coverage::Partial, 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_a_ledger_a_full_queue_loses_nothing() {
    let folder = Folder::new();
    let (health, total) = overflow(|builder| builder.ledger(folder.path("ledger.jsonl")));
    assert_eq!((health.dropped_records, total.calls, total.duplicates), (0, OVERFLOWING, 0));
    assert_eq!((total.cost_usd, total.coverage), (cost_of(OVERFLOWING), Coverage::Complete));
}
