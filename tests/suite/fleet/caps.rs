//! Caps hold whatever else the store is busy with.

use std::{thread, time::Duration};

use tracing_llm::{Budget, Call, Dimension};

use super::{
    ledgers::{Quality, random},
    *,
};
use crate::{
    budgets::{answer, exhaust, five_cents, request, tenant},
    support::Port,
};

const WAITING: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";

fn capped(server: &Postgres) -> Replica {
    Replica::with(server, |it| {
        it.enforce_each(Dimension::tag("tenant"), five_cents()).budget_wait(PATIENCE)
    })
}

fn admitted(replica: &Replica, name: &str) -> usize {
    replica.run(|| tenant(name).in_scope(|| exhaust(request).0))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn in_the_middle_of_a_rebuild_new_allowances_are_kept_and_calls_that_have_ended_hold_nothing() {
    let (server, _folder) = filled(&random(1, 100, Quality::Exact));
    let replicas = [capped(&server), capped(&server)];
    replicas[0].run(|| tenant("old").in_scope(|| answer(request().admit_blocking().unwrap())));
    replicas[0].total();
    let before = stored(&server).cost_usd.unwrap();

    // The rebuild has the turn and has deleted every sighting by the time it needs these rows.
    let obstacle = server.hold("SELECT FROM tracing_llm.tag_keys FOR UPDATE");
    thread::scope(|scope| {
        let rebuild = scope.spawn(|| Store::new(&server.url()).unwrap().rebuild().unwrap());
        eventually(|| server.run(WAITING) != "0");
        let spent = ["old", "new"].map(|name| replicas.each_ref().map(|it| admitted(it, name)));
        // The store lacks those calls, and says so.
        eventually(|| stored(&server).coverage == Coverage::Partial);
        let kinds = server.run("SELECT DISTINCT kind FROM tracing_llm.missing");
        drop(obstacle);
        rebuild.join().unwrap();
        assert_eq!((spent, kinds.as_str()), ([[14, 0], [15, 0]], "behind"));
    });

    for replica in &replicas {
        assert_eq!([admitted(replica, "old"), admitted(replica, "new")], [0, 0]);
        assert_eq!(replica.telemetry.shutdown().offline_calls, 0);
    }
    let total = stored(&server);
    assert_eq!(total.cost_usd, Some(before + cost_of(29).unwrap()));
    assert_eq!(total.coverage, Coverage::Complete);
    let spent = server.run("SELECT DISTINCT spent, presumed + held = 0 FROM tracing_llm.budgets");
    assert_eq!(spent, "0.052500000000|t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn behind_a_stopped_writer_a_call_is_known_from_its_start_and_a_question_takes_no_budget_offline() {
    let server = Postgres::start();
    let replica = Replica::with(&server, |it| {
        it.enforce(five_cents().for_tag("tenant", "acme")).store_timeout(Duration::from_secs(5))
    });
    eventually(|| server.psql(&server.url(), "TABLE tracing_llm.writers").is_ok());
    let _turn = server.hold("SELECT tracing_llm.take_turn()");

    let _open = replica.run(|| request().start());
    eventually(|| stored(&server).in_flight == 1);
    assert_eq!(replica.total().coverage, Coverage::Partial);
    assert_eq!((admitted(&replica, "acme"), replica.telemetry.health().offline_calls), (15, 0));
    assert!(server.run(WAITING).parse::<u8>().unwrap() <= 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_account_that_is_opened_during_a_push_has_all_of_it() {
    let (server, folder) = (Postgres::start(), Folder::new());
    folder.write("all.jsonl", random(4, 8000, Quality::Exact).concat());
    let replica = Replica::of(&server);
    let chat = |number| Budget::tokens(1).for_conversation(&format!("chat-{number}"));
    thread::scope(|scope| {
        scope
            .spawn(|| Store::new(&server.url()).unwrap().push([folder.path("all.jsonl")]).unwrap());
        eventually(|| stored(&server).calls > 0);
        for number in 0..12 {
            replica.telemetry.reader().balance(&chat(number));
            thread::sleep(Duration::from_millis(100));
        }
    });
    for number in 0..12 {
        let filed = Report::new([folder.path("all.jsonl")]);
        let filed = filed.only(Dimension::Conversation, &format!("chat-{number}")).read().unwrap();
        let balance = replica.telemetry.reader().balance(&chat(number));
        assert_eq!(Some(balance.spent_usd), filed.summary.total.cost_usd);
    }
}

#[test]
fn a_replica_that_has_never_reached_its_store_spends_a_tenth_even_with_many_calls_at_once() {
    let port = Port::claim();
    let metered = crate::support::Metered::with(|it| {
        let cap = Budget::cost(Usd::from_cents(35));
        it.store(format!("postgres://app@{}/llm", port.address)).enforce(cap).budget_wait(PATIENCE)
    });
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    let slow_answer = |call: Call| {
        thread::sleep(Duration::from_millis(50));
        answer(call);
    };
    let ask = || request().admit_blocking().map(slow_answer);
    thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| tracing::dispatcher::with_default(&dispatch, ask));
        }
    });
    assert_eq!(metered.total().cost_usd, cost_of(10));
    let refusal = request().admit_blocking().unwrap_err().to_string();
    assert!(refusal.contains("a tenth until it has reached its store"), "{refusal}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_beyond_the_limit_on_connections_has_the_whole_budget_once_it_gets_in() {
    let (server, _folder) = filled(&[]);
    server.run("ALTER ROLE llm CONNECTION LIMIT 0");
    let replica =
        Replica::with(&server, |it| it.store(server.url_as("llm:llm")).enforce(five_cents()));
    assert_eq!(replica.run(|| exhaust(request).0), 2);

    server.run("ALTER ROLE llm CONNECTION LIMIT -1");
    eventually(|| replica.run(|| request().admit_blocking().map(answer).is_ok()));
    assert_eq!(replica.run(|| exhaust(request).0), 12);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn presumed_charges_show_in_the_view_and_an_operator_can_release_them() {
    let (server, folder) = (Postgres::start(), Folder::new());
    let replica = Replica::with(&server, |it| it.enforce(five_cents()));
    replica.run(|| request().admit_blocking().unwrap().fail("timeout"));
    let _open = replica.run(|| request().admit_blocking().unwrap());
    replica.total();
    // A token for three bytes and all of `max_tokens`; then the bytes and 2,000 more.
    let (presumed, held) = (27.0 * 2.5e-6 + 100.0 * 10e-6, 2079.0 * 2.5e-6 + 100.0 * 10e-6);
    let view = || server.run("SELECT round(presumed, 7), round(held, 7) FROM tracing_llm.budgets");
    assert_eq!(view(), format!("{presumed:.7}|{held:.7}"));

    folder.run(&format!("budgets release {}", server.url())).exits(0);
    assert_eq!(view(), format!("0.0000000|{held:.7}"));
}
