//! A ledger that cannot be opened, written or read.

use tracing_llm::{Coverage, Usd};
use tracing_subscriber::layer::SubscriberExt;

use super::*;
use crate::support::Metered;

/// Makes two calls that cannot be written between two that can.
fn hold_back_two_calls(ledger: &Path, spoil: impl FnOnce(), mend: impl FnOnce(), cause: &str) {
    let metered = Metered::with(|builder| builder.ledger(ledger));
    spend("agent", 1);
    assert_eq!(metered.total().calls, 1);
    spoil();
    spend("agent", 2);
    spend("agent", 4);
    let (live, health) = (metered.total(), metered.telemetry.health());
    assert_eq!((live.cost_usd, live.coverage), (Some(Usd::from_cents(700)), Coverage::Partial));
    assert_eq!((health.lost_records, health.warnings.len()), (2, 1), "{health:?}");
    assert!(health.warnings[0].contains(cause), "{health:?}");

    mend();
    spend("agent", 8);
    let written = report(ledger).total;
    assert_eq!((written.display_cost().as_str(), written.calls), ("$15.00", 4));
    assert_eq!((metered.total(), metered.telemetry.health().lost_records), (written, 0));
    assert_eq!(metered.finish().metric("tracing_llm.losses"), 0.0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_no_call_and_its_records_are_written_later() {
    let (ledger, _folder) = new_ledger();
    let aside = ledger.with_extension("aside");
    let fill = || {
        fs::rename(&ledger, &aside).unwrap();
        std::os::unix::fs::symlink("/dev/full", &ledger).unwrap();
    };
    hold_back_two_calls(&ledger, fill, || fs::rename(&aside, &ledger).unwrap(), "No space left");
}

#[cfg(unix)]
#[test]
fn a_file_that_turns_unwritable_fails_no_call_and_its_records_are_written_later() {
    let (ledger, folder) = new_ledger();
    let aside = folder.path().with_extension("aside");
    let move_away = || fs::rename(&folder, &aside).unwrap();
    hold_back_two_calls(
        &ledger,
        move_away,
        || fs::rename(&aside, &folder).unwrap(),
        "ledger.jsonl",
    );
}

#[test]
fn a_ledger_that_cannot_be_opened_is_warned_of_and_its_loss_is_counted() {
    let (ledger, folder) = new_ledger();
    let refusal = |path: &Path| {
        let metered = Metered::with(|builder| builder.ledger(path));
        assert_eq!(metered.total().coverage, Coverage::Partial, "its history is unknown");
        spend("agent", 1);
        let health = metered.telemetry.shutdown();
        assert_eq!((metered.total().calls, health.lost_records), (1, 1));
        let [warning] = &health.warnings[..] else { panic!("{health:?}") };
        assert!(warning.contains(path.to_str().unwrap()), "{warning}");
        warning.clone()
    };
    refusal(folder.path());
    for (text, cause) in [
        (r#"{"v":3,"id":"a"}"#, "version 3"),
        (r#"{"coverage":"complete","total":{},"groups":[]}"#, "summary"),
    ] {
        fs::write(&ledger, text).unwrap();
        assert!(refusal(&ledger).contains(cause));
        assert_eq!(fs::read_to_string(&ledger).unwrap(), text);
    }
}

#[test]
fn a_damaged_line_lowers_the_live_coverage_and_an_unfinished_one_does_not() {
    let (ledger, _folder) = new_ledger();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 1);
    append(
        &ledger,
        r#"{"v":1,"id":"other","time":"2026-12-31T00:00:00Z","state":"measured","input_tokens":1,"cost_usd":0."#,
    );
    assert_eq!((metered.total().calls, metered.total().coverage), (1, Coverage::Complete));
    append(&ledger, "5}\n");
    assert_eq!(metered.total().display_cost(), "$1.50");

    append(&ledger, "not a record\n");
    assert_eq!(metered.total().display_cost(), "≥ $1.50");
    metered.telemetry.shutdown();
    assert!(metered.warnings()[0].contains("line 5 is damaged"), "{:?}", metered.warnings());
}

#[test]
fn another_writers_torn_line_spoils_no_later_record() {
    let (ledger, _folder) = new_ledger();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 1);
    append(&ledger, r#"{"v":1,"id":"torn","ti"#);
    spend("agent", 2);

    let written = report(&ledger).total;
    assert_eq!((written.display_cost().as_str(), written.damaged_lines), ("≥ $3.00", 1));
    assert_eq!(metered.total(), written);
}

#[test]
fn a_loss_is_warned_of_however_many_other_warnings_came_before() {
    let (ledger, folder) = new_ledger();
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
    let metered = Metered::within(
        |builder| builder.ledger(&ledger),
        |layer| tracing_subscriber::registry().with(layer).with(log).into(),
    );
    for host in 0..300 {
        post(&format!("https://{host}.example.com/v1/chat/completions"))
            .body(chat("", 1, 1).to_string().as_bytes());
    }
    crate::support::process::take_away(folder);
    spend("agent", 1);

    let warnings = metered.warnings();
    assert!(warnings.len() < 300 && warnings.last().unwrap().contains("cannot write"));
}

#[test]
fn an_error_gives_its_source_down_to_the_systems_own() {
    fn root(error: &(dyn std::error::Error + 'static)) -> Option<std::io::ErrorKind> {
        error.downcast_ref().map(std::io::Error::kind).or_else(|| root(error.source()?))
    }

    let (missing, _folder) = new_ledger();
    let import = tracing_llm::import::Import::new(tracing_llm::import::Tool::Codex).path(&missing);
    for kind in [
        root(&Report::new([&missing]).read().unwrap_err()),
        root(&tracing_llm::Prices::from_file(&missing).unwrap_err()),
        root(&import.run(&missing).unwrap_err()),
    ] {
        assert_eq!(kind, Some(std::io::ErrorKind::NotFound));
    }
}

#[cfg(unix)]
#[test]
fn a_ledger_that_opens_late_brings_its_history_to_totals_and_budgets() {
    let (earlier, earlier_folder) = new_ledger();
    {
        let metered = Metered::with(|builder| builder.ledger(&earlier));
        spend("agent", 8);
        metered.telemetry.shutdown();
    }
    let folder = tempfile::tempdir().unwrap();
    let volume = folder.path().join("volume");
    let ledger = volume.join("ledger.jsonl");
    fs::write(&volume, "in the way").unwrap();
    let cap = tracing_llm::Budget::cost(Usd::from_cents(500));
    let metered = Metered::with(|builder| builder.ledger(&ledger).enforce(cap));
    spend("agent", 1);
    assert_eq!(metered.total().display_cost(), "≥ $1.00");

    // The folder appears in one step, as a volume that is mounted does.
    let link = folder.path().join("link");
    std::os::unix::fs::symlink(earlier_folder.path(), &link).unwrap();
    fs::rename(link, &volume).unwrap();
    crate::support::process::eventually(|| metered.total().display_cost() == "$9.00");
    assert_eq!(metered.total(), report(&ledger).total);
    assert!(tracing_llm::Call::for_request("POST", CHAT_URL).unwrap().admit_blocking().is_err());
}
