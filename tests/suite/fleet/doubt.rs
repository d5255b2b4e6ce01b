//! What lowers a store's coverage, and what ends that.

use jiff::Timestamp;

use super::{
    ledgers::{Quality, random},
    *,
};
use crate::support::{Pooler, process::with_default_signals};

fn since(server: &Postgres, time: Timestamp) -> Summary {
    Report::new([server.url()]).since(time).read().unwrap().summary
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_is_cut_off_lowers_coverage_until_it_is_heard_from() {
    let server = Postgres::start();
    let network = Pooler::in_front_of(server.port.address);
    let cut_off = Replica::with(&server, |it| it.store(network.url_as("llm:llm")));
    let other = Replica::of(&server);
    cut_off.total();

    network.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(6));
    let time = Timestamp::now();
    cut_off.call(99);
    other.call(1);
    other.total();
    let total = since(&server, time).total;
    network.signal("CONT");
    assert_eq!((total.cost_usd, total.coverage), (cost_of(1), Coverage::Partial));

    eventually(|| since(&server, time).coverage == Coverage::Complete);
    assert_eq!(since(&server, time).total.cost_usd, cost_of(100));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_is_killed_leaves_its_open_calls_interrupted_and_doubt_until_that_is_accepted() {
    if role().is_some() {
        let _telemetry = tracing_llm::init().unwrap();
        let _open = (call_chat("", 1000, 100), post(CHAT_URL));
        return pause("ready");
    }
    let (server, folder) = (Postgres::start(), Folder::new());
    let replica = Running::start(child("replica").env(STORE, server.url()));
    // The first call is in flight too, for a moment.
    eventually(|| matches!(stored(&server), total if (total.calls, total.in_flight) == (1, 1)));
    drop(replica);
    eventually(|| stored(&server).interrupted == 1);
    assert_eq!((stored(&server).calls, stored(&server).lost_records), (2, 1));

    let time = Timestamp::now();
    let survivor = Replica::of(&server);
    survivor.call(1);
    survivor.telemetry.shutdown();
    let accept =
        |time| folder.run(&format!("store accept --before {time} --store {}", server.url()));
    accept("1h".to_owned()).exits(0).prints("Accepted 0");
    assert_eq!(since(&server, time).coverage, Coverage::Partial);

    accept(time.to_string()).exits(0).prints("Accepted 1");
    let later = since(&server, time);
    assert_eq!((later.coverage, later.accepted_losses), (Coverage::Complete, 1));
    folder.run(&format!("report {}", server.url())).prints("An operator has vouched");
    assert_eq!(folder.run(&format!("report {} --json", server.url())).json()["accepted_losses"], 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_flushes_on_sigterm_leaves_no_doubt() {
    if role().is_some() {
        let _telemetry = crate::support::process::init().flush_on_signal().unwrap();
        call_chat("", 1000, 100);
        return pause("ready");
    }
    let server = Postgres::start();
    let mut replica =
        Running::start(with_default_signals(&child("replica")).env(STORE, server.url()));
    replica.wait_for("ready");
    replica.signal("TERM");
    eventually(|| replica.process.try_wait().unwrap().is_some());
    assert_eq!(server.run("SELECT count(*) FROM tracing_llm.writers WHERE NOT is_settled"), "0");
    assert_eq!((stored(&server).calls, stored(&server).coverage), (1, Coverage::Complete));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_repair_clears_the_loss_of_its_own_file_only_and_an_older_copy_clears_none() {
    let (server, folder) = (Postgres::start(), Folder::new());
    let push = |name: &str, lines: &[String]| {
        Store::new(&server.url())
            .unwrap()
            .push([folder.write(name, lines.concat()).path(name)])
            .unwrap();
        stored(&server).damaged_lines
    };
    let [east, west] = [1, 2].map(|seed| random(seed, 30, Quality::Exact));
    let torn = |lines: &[String], place: usize| {
        let mut lines = lines.to_vec();
        lines[place] = "{\"v\":2,\"id\n".to_owned();
        lines
    };
    assert_eq!(push("east/a.jsonl", &torn(&east, 20)), 1);
    assert_eq!(push("west/a.jsonl", &torn(&west, 0)), 1, "the same text is one loss");
    assert_eq!(push("copy/a.jsonl", &east[..10]), 1);
    assert_eq!(push("extract.jsonl", &[&east[..3], &east[5..]].concat()), 1);
    assert_eq!(push("west/a.jsonl", &west), 1);
    assert_eq!(push("east/a.jsonl", &east), 0);
    assert_eq!(stored(&server).coverage, Coverage::Complete);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_clears_the_loss_of_a_line_that_was_deleted_from_its_ledger() {
    let (server, folder) = (Postgres::start(), Folder::new());
    let sound = random(1, 5, Quality::Exact).concat();
    for (contents, damaged_lines) in [(format!("{sound}torn\n"), 1), (sound, 0)] {
        folder.write("a.jsonl", contents);
        Replica::with(&server, |it| it.ledger(folder.path("a.jsonl"))).telemetry.shutdown();
        assert_eq!(stored(&server).damaged_lines, damaged_lines);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn accepted_damage_stays_accepted_when_its_file_is_pushed_again() {
    let (server, folder) = filled(&random(1, 300, Quality::Lossy));
    let (store, before) = (Store::new(&server.url()).unwrap(), stored(&server));
    let losses = before.lost_records + before.damaged_lines;
    assert_eq!(store.accept_before(Timestamp::MAX).unwrap(), losses);
    store.push([folder.path("all.jsonl")]).unwrap();
    let after = report(server.url());
    assert_eq!((after.total.lost_records, after.total.damaged_lines), (0, 0));
    assert_eq!((after.accepted_losses, after.total.cost_usd), (losses, before.cost_usd));
}
