//! Dropping old calls, rebuilding, and the schema's version.

use tracing_llm::Budget;

use super::{
    ledgers::{Quality, random},
    push::assert_reads_alike,
    *,
};
use crate::budgets::{exhaust, five_cents, request, tenant};

fn spent_by_acme(server: &Postgres) -> Usd {
    Replica::of(server)
        .telemetry
        .reader()
        .balance(&Budget::tokens(1).for_tag("tenant", "acme"))
        .spent_usd
}

fn reported_for_acme(server: &Postgres) -> Usd {
    let report = Report::new([server.url()]).only(tracing_llm::Dimension::tag("tenant"), "acme");
    report.read().unwrap().summary.total.cost_usd.unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn all_that_is_derived_can_be_rebuilt_from_the_sightings() {
    let (server, folder) = filled(&random(1, 3000, Quality::Lossy));
    let (spent, sum) = (spent_by_acme(&server), || {
        server.run("SELECT count(*), sum(cost_usd) FROM tracing_llm.calls")
    });
    let before = sum();
    server.run("UPDATE tracing_llm.sightings SET kind = 'call', family = NULL, twins = 9, cost_usd = 1, keys = '{}';
        UPDATE tracing_llm.usage_totals SET sums = '?'; UPDATE tracing_llm.accounts SET cost_usd = 7");

    folder.run(&format!("store rebuild --store {}", server.url())).exits(0);
    assert_reads_alike(&server, &folder.path("all.jsonl"));
    assert_eq!((spent_by_acme(&server), reported_for_acme(&server), sum()), (spent, spent, before));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn dropping_old_calls_leaves_later_ones_and_keeps_every_total_in_step() {
    let (server, folder) = filled(&random(2, 2400, Quality::Unbounded));
    let december = || {
        Report::new([server.url()])
            .since("2026-12-01T00:00Z".parse().unwrap())
            .read()
            .unwrap()
            .summary
    };
    let (later, all, spent) = (december(), stored(&server), spent_by_acme(&server));

    let dropped =
        folder.run(&format!("store drop --before 2026-12-01 --store {}", server.url())).exits(0);
    dropped.prints(&format!("Dropped {} calls", all.calls - stored(&server).calls));
    assert_eq!(december(), later);
    let orphans = "SELECT count(*) FROM tracing_llm.sightings WHERE kind = 'repeat'
        AND family NOT IN (SELECT family FROM tracing_llm.sightings WHERE kind = 'call' AND family IS NOT NULL)";
    assert_eq!(server.run(orphans), "0");
    assert_eq!(Replica::of(&server).telemetry.reader().summary(), report(server.url()));
    assert!(
        spent_by_acme(&server) == reported_for_acme(&server) && reported_for_acme(&server) < spent
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_schema_of_a_later_release_is_refused_and_left_as_it_is() {
    let (server, folder) = filled(&random(3, 10, Quality::Exact));
    let (replica, rows) =
        (Replica::of(&server), || server.run("SELECT count(*) FROM tracing_llm.sightings"));
    let (_, before) = (replica.total(), rows());
    server.run("UPDATE tracing_llm.version SET version = 3");

    for command in ["report", "push all.jsonl", "store rebuild"] {
        Ran::of(folder.command(command.split(' ')).env(STORE, server.url()))
            .exits(1)
            .warns("upgrade tracing-llm");
    }
    replica.call(1);
    let health = replica.telemetry.shutdown();
    assert!(health.warnings.iter().any(|it| it.contains("version 3")), "{health:?}");
    assert_eq!((health.unsent_records, rows()), (1, before));
}

/// The two files never change. A later release must find its calls by the keys that version 1 gave them.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_of_version_1_opens_whole() {
    let (server, folder) = (Postgres::start(), Folder::new());
    let schema = include_str!("../../../src/store/postgres/v1.sql");
    let rows = include_str!("../../fixtures/store-v1.sql");
    server.psql(&server.url(), &format!("{schema}{rows}")).unwrap();
    folder.write("all.jsonl", server.run("SELECT line FROM tracing_llm.sightings") + "\n");
    let again = Store::new(&server.url()).unwrap().push([folder.path("all.jsonl")]).unwrap();
    assert_eq!((again.lines, again.new_lines), (3, 0));

    let replica = Replica::of(&server);
    replica.run(|| fetch(&long_id(1), Some((1000, 100))));
    let total = replica.total();
    assert_eq!((total.calls, total.duplicates, total.cost_usd), (2, 2, cost_of(2)));
    assert_eq!([spent_by_acme(&server), reported_for_acme(&server)].map(Some), [cost_of(1); 2]);
    for budget in
        [Budget::tokens(1).for_usage_id("research"), Budget::tokens(1).for_conversation("chat-1")]
    {
        assert_eq!(Some(replica.telemetry.reader().balance(&budget).spent_usd), cost_of(1));
    }
}

/// The store and its report are both the work of the first release with a store, and never change.
#[test]
#[ignore = "needs PostgreSQL"]
fn ten_replicas_at_once_migrate_a_released_store_and_its_report_stays_the_same() {
    let (server, folder) = (Postgres::start(), Folder::new());
    let schema = include_str!("../../../src/store/postgres/v1.sql");
    let rows = include_str!("../../fixtures/store-v1-fleet.sql");
    server.psql(&server.url_as("llm:llm"), &format!("{schema}{rows}")).unwrap();
    let released: serde_json::Value =
        include_str!("../../fixtures/store-v1-fleet.json").parse().unwrap();
    let reported = || {
        let line = format!("report {} --by tag.tenant --json", server.read_only_url());
        let mut report = folder.run(&line).json();
        // That is the tool's own, and no part of what was stored.
        report.as_object_mut().unwrap().remove("prices_date");
        report
    };
    let columns = || {
        server.run("SELECT table_name, ordinal_position, column_name, data_type FROM information_schema.columns
            WHERE table_schema = 'tracing_llm' AND table_name IN ('calls', 'calls_in_flight', 'unattributed', 'missing', 'budgets')")
    };
    let columns_before = columns();
    assert_eq!(reported(), released);

    let capped = |it: Builder| it.enforce_each(tracing_llm::Dimension::tag("tenant"), five_cents());
    let replicas = [(); 10].map(|()| Replica::with(&server, capped));
    for replica in &replicas {
        assert_eq!(replica.telemetry.shutdown().warnings, [""; 0]);
    }
    assert_eq!(server.run("SELECT version FROM tracing_llm.version"), "2");
    assert_eq!(reported(), released);
    let columns_after = columns();
    assert!(columns_before.lines().all(|old| columns_after.lines().any(|new| new == old)));
    // It had made four calls.
    let admitted =
        Replica::with(&server, capped).run(|| tenant("acme").in_scope(|| exhaust(request).0));
    assert_eq!(admitted, 11);
}
