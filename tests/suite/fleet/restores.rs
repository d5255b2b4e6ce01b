//! A store that goes back in time under running replicas.

use super::*;

/// Ten calls, a backup, and eighty more. Then the store is `turned_back`, and the totals are taken
/// once the replica has noticed.
fn totals_after(
    configure: impl FnOnce(Builder) -> Builder,
    back_up: impl FnOnce(&Postgres) -> String,
    turn_back: impl FnOnce(&mut Postgres, String),
) -> Totals {
    let mut server = Postgres::start();
    let replica = Replica::with(&server, configure);
    replica.call(10);
    eventually(|| stored(&server).calls == 10);
    let backup = back_up(&server);
    replica.call(80);
    eventually(|| stored(&server).calls == 90);

    turn_back(&mut server, backup);
    let has_noticed = |warning: &String| warning.contains("back in time, and lacks 80 records");
    eventually(|| replica.telemetry.health().warnings.iter().any(has_noticed));
    eventually(|| {
        replica.total();
        let total = stored(&server);
        total.calls == 90 || total.lost_records == 80
    });
    replica.telemetry.shutdown();
    stored(&server)
}

/// The replica's connection outlives it.
fn restore_dump(server: &mut Postgres, dump: String) {
    server.run(&format!("BEGIN; DROP SCHEMA tracing_llm CASCADE; {dump}\nCOMMIT"));
}

fn make_standby(server: &Postgres) -> String {
    server.make_standby();
    String::new()
}

#[track_caller]
fn assert_whole(total: &Totals) {
    assert_eq!(
        (total.cost_usd, total.duplicates, total.coverage),
        (cost_of(90), 0, Coverage::Complete)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_with_a_ledger_sends_again_what_a_backup_lacks() {
    let folder = Folder::new();
    assert_whole(&totals_after(|it| it.ledger(folder.path("a")), Postgres::dump, restore_dump));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_with_a_ledger_sends_again_what_a_promoted_standby_lacks() {
    let folder = Folder::new();
    let fail_over = |server: &mut Postgres, _| server.fail_over();
    assert_whole(&totals_after(|it| it.ledger(folder.path("a")), make_standby, fail_over));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_without_a_ledger_says_how_much_was_lost() {
    let total = totals_after(|builder| builder, Postgres::dump, restore_dump);
    assert_eq!(
        (total.cost_usd, total.lost_records, total.coverage),
        (cost_of(10), 80, Coverage::Partial)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn so_does_one_whose_ledger_has_lost_the_file_of_that_time() {
    let folder = Folder::new();
    let total = totals_after(
        |it| it.ledger(folder.path("a")),
        Postgres::dump,
        |server, dump| {
            std::fs::remove_file(folder.path("a")).unwrap();
            restore_dump(server, dump);
        },
    );
    assert_eq!(total.coverage, Coverage::Partial);
}
