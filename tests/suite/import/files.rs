//! Logs as they are really found.

use std::{fs, thread};

use serde_json::json;
use tracing_llm::{
    Coverage,
    import::{
        Import,
        Tool::{ClaudeCode, Codex},
    },
};

use super::{LEDGER, Logs, claude_code::response, codex, text};

#[test]
fn line_ends_blank_lines_unknown_types_and_odd_paths_change_nothing() {
    let unknown = text(&[
        json!({"type": "new-thing", "message": "text", "timestamp": 5, "payload": [], "data": 1}),
        json!({"type": "event_msg", "payload": {"type": "new_event", "info": "text"}}),
        json!({"type": "user", "message": {"id": 7}}),
        json!({"no": "type"}),
    ]);
    let rollout = [codex::meta("a"), codex::count(100, 100), codex::count(300, 200)];
    for (tool, clean) in
        [(ClaudeCode, text(&[response(1, 1), response(2, 2)])), (Codex, text(&rollout))]
    {
        let expected = Logs::of(tool);
        assert_eq!(expected.write_bytes("a.jsonl", &clean).import().calls, 2);
        for variant in [
            clean.replace('\n', "\r\n").into_bytes(),
            clean.replace("00,", "00.0,").into_bytes(),
            format!("\n{}", clean.replace('\n', "\n\n \t\n")).into_bytes(),
            format!("{unknown}{}", clean.replace('\n', &format!("\n{unknown}"))).into_bytes(),
            format!("\u{feff}{}", clean.trim_end()).into_bytes(),
            clean.replace("\":", "\" : ").replace("Hello", r"half a pair \ud83d").into_bytes(),
            clean.replace("Hello", "~").bytes().map(|b| if b == b'~' { 0xe9 } else { b }).collect(),
        ] {
            let logs = Logs::of(tool);
            let imported = logs.write_bytes("Mes projets/été 2026/ü 1.jsonl", variant).import();
            assert_eq!((imported.skipped, imported.unfinished_files), (vec![], 0));
            assert_eq!(logs.ledger(), expected.ledger());
        }
    }
}

#[test]
fn an_unfinished_last_line_is_left_for_next_time() {
    let second = super::with(response(2, 20), json!({"costUSD": 0.5, "cwd": "é"}));
    let (logs, whole) = (Logs::of(ClaudeCode), text(&[response(1, 1), second]));
    let after = |piece: &str| whole.rfind(piece).unwrap() + piece.len();
    let inside_a_character = after("é") - 1;
    let ends = ["\n{", "\"costUSD\":0.", "\"isSidechain\":fa", "Hel"].map(after);
    for end in ends.into_iter().chain([inside_a_character, whole.len() - 2]) {
        let imported = logs.write_bytes("s1.jsonl", &whole.as_bytes()[..end]).import();
        assert_eq!((imported.calls, imported.unfinished_files, imported.skipped), (1, 1, vec![]));
    }
    assert_eq!(logs.write_bytes("s1.jsonl", &whole).import().added, 1);
    assert_eq!((logs.counts(), logs.total().coverage), ((2, 2420, 21), Coverage::Complete));
}

#[test]
fn a_damaged_line_is_counted_and_costs_no_other() {
    let torn = r#"{"type":"assistant","message":{"id":"msg_"#;
    let log = format!("{}\n{torn}\nnot JSON\n{}\n", response(1, 1), response(2, 2));
    let logs = Logs::of(ClaudeCode);
    let imported = logs.write_bytes("s1.jsonl", log).import();
    let lines: Vec<_> = imported.skipped.iter().map(|skipped| skipped.line.unwrap()).collect();
    assert_eq!((imported.calls, imported.unreadable_lines, lines), (2, 2, vec![2, 3]));
    assert_eq!((logs.total().lost_records, logs.total().coverage), (1, Coverage::Partial));
}

#[test]
fn a_last_line_that_no_more_bytes_can_mend_is_damaged() {
    let imported = Logs::of(ClaudeCode).write_bytes("s1.jsonl", r#"{"type":"user",}"#).import();
    assert_eq!(imported.skipped[0].cause, "its JSON is broken at column 16");
}

#[test]
fn a_line_past_the_limit_is_skipped() {
    let long = format!(r#"{{"type":"user","text":"{}"}}"#, "x".repeat(64 << 20));
    let logs = Logs::of(ClaudeCode);
    let imported = logs.write_bytes("s1.jsonl", format!("{long}\n{}\n", response(1, 1))).import();
    assert_eq!((imported.calls, imported.unreadable_lines), (1, 1));
    assert_eq!(imported.skipped[0].cause, "it is longer than 64 MiB");
}

#[test]
fn a_file_in_utf_16_or_of_another_tool_is_refused_with_the_reason() {
    let (transcript, rollout) = (text(&[response(1, 1)]), text(&[codex::meta("a")]));
    let utf_16 =
        format!("\u{feff}{transcript}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (tool, bytes, reason) in [
        (ClaudeCode, utf_16, "save it as UTF-8"),
        (ClaudeCode, rollout.into_bytes(), "import codex"),
        (Codex, transcript.into_bytes(), "import claude-code"),
    ] {
        let imported = Logs::of(tool).write_bytes("a.jsonl", bytes).import();
        assert_eq!((imported.calls, imported.unreadable_files), (0, 1));
        assert!(imported.skipped[0].cause.ends_with(reason), "{imported:?}");
    }
}

#[test]
#[cfg(unix)]
fn links_are_followed_a_loop_ends_and_a_broken_link_is_reported() {
    let logs = Logs::of(ClaudeCode);
    logs.write("p/s1.jsonl", &[response(1, 1)]);
    logs.folder.write("elsewhere/s2.jsonl", text(&[response(2, 2)]));
    let link = |to, name| std::os::unix::fs::symlink(to, logs.folder.path(name)).unwrap();
    link("../elsewhere", "logs/linked");
    link("..", "logs/p/loop");
    let imported = logs.import();
    assert_eq!((imported.files, imported.calls, imported.read_everything()), (2, 2, true));

    link("gone", "logs/p/s3.jsonl");
    let imported = logs.import();
    assert_eq!((imported.calls, imported.unreadable_files), (2, 1));
    assert_eq!(imported.skipped[0].path, logs.folder.path("logs/p/s3.jsonl"));
}

#[test]
fn a_ledger_is_not_read_as_a_log_nor_a_log_written_as_a_ledger() {
    let logs = Logs::of(ClaudeCode);
    logs.write("s1.jsonl", &[response(1, 1)]).import();
    assert_eq!(logs.import_with(|import| import.path(logs.folder.path("."))).files, 1);

    let swapped = Import::new(ClaudeCode).path(logs.folder.path(LEDGER));
    let error = swapped.run(logs.folder.path("logs/s1.jsonl")).unwrap_err();
    assert!(error.to_string().contains("none of its lines is a record"), "{error}");
    assert_eq!(logs.folder.read("logs/s1.jsonl"), text(&[response(1, 1)]));
}

/// Ten files of a hundred calls, which is several batches of records.
fn many_calls() -> Logs {
    let logs = Logs::of(ClaudeCode);
    for file in 0..10 {
        let lines: Vec<_> = (0..100).map(|call| response(file * 100 + call, 5)).collect();
        logs.write(&format!("{file}.jsonl"), &lines);
    }
    logs
}

#[test]
fn an_interrupted_import_can_be_run_again() {
    let logs = many_calls();
    logs.import();
    let whole = logs.ledger();
    let line_end = whole.match_indices('\n').nth(399).unwrap().0 + 1;
    for (cut, added) in [(0, 1000), (40, 1000), (line_end, 600), (line_end + 40, 600)] {
        fs::write(logs.folder.path(LEDGER), &whole[..cut]).unwrap();
        assert_eq!((logs.import().added, logs.counts()), (added, (1000, 1_210_000, 5000)));
    }
}

#[test]
fn imports_at_the_same_time_tear_no_line_and_count_each_call_once() {
    let logs = many_calls();
    let import = || Import::new(ClaudeCode).path(logs.folder.path("logs"));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| import().run(logs.folder.path(LEDGER)).unwrap());
        }
    });
    assert_eq!((logs.counts(), logs.total().damaged_lines), ((1000, 1_210_000, 5000), 0));
}

#[test]
fn progress_rises_to_the_size_of_the_logs() {
    let (logs, mut steps) = (many_calls(), Vec::new());
    let files = fs::read_dir(logs.folder.path("logs")).unwrap();
    let size: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let import = Import::new(ClaudeCode).path(logs.folder.path("logs"));
    import.on_progress(|read, of| steps.push((read, of))).run(logs.folder.path(LEDGER)).unwrap();
    assert!(steps.len() >= 10 && steps.is_sorted(), "{steps:?}");
    assert_eq!(steps.last(), Some(&(size, size)));
}
