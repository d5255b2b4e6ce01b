//! A disk that fills up under a real process.

use tracing_llm::{Budget, BudgetStatus, Coverage, Usd};

use super::*;
use crate::{
    cli::{Ran, tool},
    support::process::{Running, child, eventually, init, pause, role, succeed, with_room_for},
};

/// Makes as many calls of a dollar as its role says, and tells what its own reader makes of them.
fn spend_and_pause() {
    let telemetry = init();
    (0..role().unwrap().parse().unwrap()).for_each(|_| spend("agent", 1));
    eprintln!("{}", telemetry.reader().summary().total.display_cost());
    pause("spent");
}

fn start(calls: u64, kibibytes: usize, ledger: &Path) -> Running {
    Running::start(&mut with_room_for(kibibytes, child(&calls.to_string()).env(LEDGER, ledger)))
}

#[test]
fn every_later_reader_knows_how_many_records_a_full_disk_cost() {
    if role().is_some() {
        return spend_and_pause();
    }
    for is_killed in [false, true] {
        let (ledger, folder) = new_ledger();
        let (live, mut agent) = (reader(&ledger), start(1000, 64, &ledger));
        agent.wait_for("≥ $1000.00");
        if is_killed {
            agent.signal("KILL");
        }
        assert_eq!(agent.finish().success(), !is_killed);

        let copy = folder.path().join("copy.jsonl");
        fs::copy(&ledger, &copy).unwrap();
        let mut totals =
            vec![report(&ledger).total, live.summary().total, reader(&ledger).summary().total];
        totals.extend((!is_killed).then(|| report(&copy).total));
        for total in totals {
            assert!((50..100).contains(&total.measured), "{total:?}");
            assert_eq!((total.measured + total.lost_records, total.damaged_lines), (1000, 0));
            assert_eq!((total.coverage, total.cost_max_usd), (Coverage::Partial, None));
        }
        assert_eq!(live.check(&Budget::cost(Usd::from_cents(50_000))), BudgetStatus::CannotTell);
        Ran::of(tool().arg("doctor").env(LEDGER, &ledger)).exits(1).prints("never reached it");
    }
}

#[test]
fn a_process_that_starts_on_a_full_disk_leaves_word_and_the_next_one_puts_it_in_the_ledger() {
    if role().is_some() {
        return spend_and_pause();
    }
    let (ledger, folder) = new_ledger();
    succeed(child("5").env(LEDGER, &ledger));
    assert!(start(3, 1, &ledger).finish().success());
    let total = report(&ledger).total;
    assert_eq!((total.display_cost().as_str(), total.lost_records), ("≥ $5.00", 3));

    let mut next = Running::start(child("0").env(LEDGER, &ledger));
    let copy = folder.path().join("copy.jsonl");
    eventually(|| fs::copy(&ledger, &copy).is_ok() && report(&copy).total == total);
    next.finish();
    assert_eq!(report(&ledger).total, total);
}

#[test]
fn deleting_the_ledger_forgets_its_losses() {
    if role().is_some() {
        return spend_and_pause();
    }
    for (kibibytes, is_emptied) in [(0, false), (4, false), (4, true)] {
        let (ledger, _folder) = new_ledger();
        start(20, kibibytes, &ledger).finish();
        assert_eq!(report(&ledger).coverage, Coverage::Partial);
        if is_emptied { fs::write(&ledger, "") } else { fs::remove_file(&ledger) }.unwrap();
        succeed(child("2").env(LEDGER, &ledger));
        assert_eq!(report(&ledger).total.display_cost(), "$2.00");
    }
}

#[test]
fn once_there_is_room_again_nothing_is_missing_and_no_line_is_torn() {
    if role().is_some() {
        return spend_and_pause();
    }
    let (ledger, _folder) = new_ledger();
    let mut agent = start(30, 16, &ledger);
    agent.wait_for("spent");
    assert_eq!(report(&ledger).coverage, Coverage::Partial);
    fs::rename(&ledger, beside(&ledger, ".1")).unwrap();

    eventually(|| report(&ledger).coverage == Coverage::Complete);
    assert_eq!(report(&ledger).total.display_cost(), "$30.00");
}

#[test]
fn past_the_queue_records_are_lost_and_counted_and_the_process_keeps_its_totals() {
    if role().is_some() {
        return spend_and_pause();
    }
    let (ledger, _folder) = new_ledger();
    let mut agent = start(14_000, 8, &ledger);
    agent.wait_for("≥ $14000.00");
    agent.finish();
    let total = report(&ledger).total;
    assert_eq!(total.measured + total.lost_records, 14_000);
}
