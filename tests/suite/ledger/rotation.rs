//! What logrotate does to a ledger.

use tracing_llm::Coverage;

use super::*;
use crate::{
    cli::Folder,
    support::{
        Metered,
        process::{Running, child, init, pause, role},
    },
};

/// Adds a call of so many dollars, as a process that then ends.
fn run(ledger: &Path, dollars: u32) {
    let _metered = Metered::with(|builder| builder.ledger(ledger));
    spend("agent", dollars);
}

fn cost(summary: Summary) -> (String, u64) {
    (summary.total.display_cost(), summary.total.duplicates)
}

#[test]
fn rotated_files_are_history_gzipped_or_not() {
    let (ledger, _folder) = new_ledger();
    let live = reader(&ledger);
    for (dollars, suffix, is_packed) in [(1, "-20261229", true), (2, ".2", true), (4, ".1", false)]
    {
        run(&ledger, dollars);
        fs::rename(&ledger, beside(&ledger, suffix)).unwrap();
        if is_packed {
            gzip(&beside(&ledger, suffix));
        }
        let so_far = (format!("${}.00", 2 * dollars - 1), 0);
        assert_eq!([cost(live.summary()), cost(report(&ledger))], [so_far.clone(), so_far]);
    }
    run(&beside(&ledger, ".bak"), 100);
    run(&ledger, 8);

    for summary in [live.summary(), reader(&ledger).summary(), report(&ledger)] {
        assert_eq!(cost(summary), ("$15.00".into(), 0));
    }
    let both = Report::new([&ledger, &beside(&ledger, ".1")]).read().unwrap().summary;
    assert_eq!(cost(both), ("$15.00".into(), 0));
}

#[test]
fn a_file_that_is_being_packed_or_copied_counts_once_and_one_that_breaks_off_is_damage() {
    let (ledger, _folder) = new_ledger();
    let (plain, packed) = (beside(&ledger, ".1"), beside(&ledger, ".1.gz"));
    (0..20).for_each(|_| run(&plain, 1));
    let text = fs::read(&plain).unwrap();
    gzip(&plain);
    let whole = fs::read(&packed).unwrap();
    run(&ledger, 100);
    fs::write(&plain, text).unwrap();
    fs::copy(&ledger, beside(&ledger, ".0")).unwrap();

    for length in [0, 12, whole.len() / 2, whole.len()] {
        fs::write(&packed, &whole[..length]).unwrap();
        assert_eq!(cost(report(&ledger)), ("$120.00".into(), 0));
        assert_eq!(reader(&ledger).summary(), report(&ledger));
    }
    fs::remove_file(&plain).unwrap();
    fs::write(&packed, &whole[..whole.len() / 2]).unwrap();
    fs::write(beside(&ledger, ".2.zst"), "anything").unwrap();
    assert_eq!(
        (report(&ledger).coverage, report(&ledger).total.damaged_lines),
        (Coverage::Partial, 2)
    );
    assert_eq!(reader(&ledger).summary(), report(&ledger));
}

#[test]
fn writers_put_back_what_copytruncate_took() {
    for is_copy_beside in [true, false] {
        let (ledger, folder) = new_ledger();
        let [first, second] = [(); 2].map(|()| Metered::with(|builder| builder.ledger(&ledger)));
        let both_spend = |calls| {
            for writer in [&first, &second] {
                tracing::dispatcher::with_default(&writer.dispatch, || {
                    (0..calls).for_each(|_| spend("agent", 1))
                });
            }
        };
        let copy = if is_copy_beside { beside(&ledger, ".1") } else { folder.path().join("old") };
        both_spend(445);
        copy_and_truncate(&ledger, &copy, || both_spend(55));
        both_spend(500);

        let stored = Report::new([&ledger, &copy]).read().unwrap().summary.total;
        for total in [first.total(), second.total(), stored] {
            assert_eq!((total.calls, total.display_cost().as_str()), (2000, "$2000.00"));
        }
    }
}

#[test]
fn what_copytruncate_took_from_a_writer_that_is_gone_makes_the_total_partial() {
    if role().is_some() {
        let _telemetry = init();
        spend("agent", 1);
        pause("ready");
        return spend("agent", 2);
    }
    let (ledger, _folder) = new_ledger();
    let mut agent = Running::start(child("agent").env(LEDGER, &ledger));
    agent.wait_for("ready");
    let live = reader(&ledger);
    assert_eq!(live.summary().total.display_cost(), "$1.00");
    copy_and_truncate(&ledger, &beside(&ledger, ".1"), || _ = agent.finish());

    for summary in [report(&ledger), live.summary(), reader(&ledger).summary()] {
        assert_eq!(summary.total.display_cost(), "≥ $1.00");
    }
}

#[test]
fn lines_that_are_put_back_do_not_hide_the_truncation_from_another_writer() {
    let (ledger, folder) = new_ledger();
    let [first, second] = [(); 2].map(|()| Metered::with(|builder| builder.ledger(&ledger)));
    // No thread of theirs looks at the file from here on.
    [&first, &second].iter().for_each(|writer| drop(writer.telemetry.shutdown()));
    let spend_as = |writer: &Metered, dollars| {
        tracing::dispatcher::with_default(&writer.dispatch, || spend("agent", dollars));
    };
    let copy = folder.path().join("old");
    spend_as(&first, 1);
    copy_and_truncate(&ledger, &copy, || spend_as(&second, 2));
    spend_as(&first, 4);
    spend_as(&second, 8);
    assert_eq!(Report::new([ledger, copy]).read().unwrap().summary.total.display_cost(), "$15.00");
}

#[test]
fn the_tool_reads_folders_and_gzipped_files() {
    let folder = Folder::new();
    folder
        .write("all/notes.txt", "not a ledger")
        .write("all/eu/.hidden.jsonl", "x")
        .write("none/a.txt", "");
    for (dollars, name) in [(1, "a.jsonl"), (2, "a.jsonl.1"), (4, "eu/spend.log"), (8, "b.jsonl")] {
        run(&folder.path(format!("all/{name}")), dollars);
    }
    ["all/a.jsonl.1", "all/b.jsonl"].iter().for_each(|name| gzip(&folder.path(name)));

    for (paths, dollars, calls) in
        [("all", 15.0, 4), ("all/b.jsonl.gz", 8.0, 1), ("all/a.jsonl", 3.0, 2)]
    {
        let total = &folder.run(&format!("report {paths} --json")).exits(0).json()["total"];
        assert_eq!(
            (total["cost_usd"].as_f64(), total["duplicates"].as_u64()),
            (Some(dollars), Some(0))
        );
        assert_eq!(folder.run(&format!("calls {paths} --json")).exits(0).json_lines().len(), calls);
    }
    folder.run("report none").exits(1).warns("a folder with no ledger");
    folder.run("report all --html all/b.jsonl.gz").exits(2).warns("would overwrite");
}
