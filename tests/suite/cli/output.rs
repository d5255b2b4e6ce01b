//! What every command owes to the terminal, the pipe and the spreadsheet.

use std::{io::Read, process::Stdio};

use serde_json::json;

use super::{Folder, ledgers::*};

#[test]
fn every_command_has_help_with_an_example() {
    let help = Folder::new().run("--help").exits(0).prints("Example").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.len() > 5);
    for command in commands.into_iter().filter(|command| *command != "help") {
        Folder::new().run(&format!("{command} --help")).exits(0).prints("Example");
    }
}

#[test]
fn calls_are_listed_with_their_unknowns_and_their_total() {
    let cut = json!({"state": "partial", "outcome": "cancelled", "time": "2026-12-01T13:00:00Z"});
    let folder = Folder::new();
    folder.write("a", record(1, "agent", 1.5, cut) + &unpriced(2, "gpu"));
    let table = folder.run("calls a").exits(0).prints("2 calls: ≥ $1.50").stdout;
    assert_eq!(
        [row(&table, "2026-12-01 13"), row(&table, "2026-12-01 12")],
        [
            "2026-12-01 13:00:00 agent openai gpt-4o ≥ $1.50 ≥ 1,000 -- -- ≥ 100 partial, cancelled",
            "2026-12-01 12:00:00 gpu gpu.example llama -- 1,000 -- -- 100 measured",
        ]
    );
    let csv = folder.run("calls a --csv").exits(0).stdout;
    assert!(csv.lines().nth(2).unwrap().contains(",measured,1000,,,100,,,,"), "{csv}");
    assert!(csv.lines().next().unwrap().contains(",speed,"), "{csv}");
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let name = "a\u{1b}[2J\u{9b}\r\n\u{202e}b";
    let fields = json!({"response_model": name, "provider": name, "error_type": name, "outcome": "error", "cost_usd": null});
    let folder = Folder::new();
    folder.write("a", record(1, name, 0.0, fields) + &record(2, "x", 1.0, json!({"state": name})));
    for command in ["report a", "calls a", "doctor --ledger a"] {
        for form in ["", "--json", "--csv"] {
            let ran = folder.run(&format!("{command} {form}"));
            let shown = ran.stdout + &ran.stderr;
            assert!(!shown.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']), "{shown:?}");
        }
    }
    folder.run("report a").prints(r"a\u{1b}[2J\u{9b}\r\n\u{202e}b");
    assert_eq!(folder.run("calls a --json").json()["usage_id"], name);
}

#[test]
fn a_name_is_no_formula_in_a_spreadsheet() {
    let folder = Folder::new();
    for (name, cell) in [
        ("=1+1", "'=1+1"),
        (" +1", "' +1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "\\t=1"),
        ("a,\"b\"", "a,\"b\""),
    ] {
        folder.write("a", call(1, name, 1.0));
        for (command, column) in [("report a --csv", 0), ("calls a --csv", 4)] {
            let csv = folder.run(command).exits(0).stdout;
            let row = csv::Reader::from_reader(csv.as_bytes()).into_records().next().unwrap();
            assert_eq!(&row.unwrap()[column], cell);
        }
    }
}

#[test]
fn a_reader_that_has_seen_enough_ends_the_command_quietly() {
    let folder = Folder::new();
    folder.write("a", (0..5000).map(|n| call(n, &format!("task-{n}"), 1.0)).collect::<String>());
    for line in [
        "report a",
        "report a --json",
        "report a --csv",
        "calls a",
        "calls a --json",
        "calls a --csv",
    ] {
        let mut command = folder.command(line.split(' '));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()), "{line}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let folder = Folder::new();
    folder.write("a", varied());
    for line in ["report a", "calls a --json", "calls a --csv"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        super::Ran::of(folder.command(line.split(' ')).stdout(full)).exits(1).warns("cannot write");
    }
}
