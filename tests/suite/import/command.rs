//! `tracing-llm import`.

use serde_json::json;

use super::{LEDGER, claude_code::response, codex, openhands, text, with};
use crate::cli::{Folder, Ran};

/// Runs with a home, and tools' folders, that lie in `folder` only.
fn run_at_home(folder: &Folder, tool: &str, variable: Option<(&str, &str)>) -> Ran {
    let mut command = folder.command(["import", tool, "--json"]);
    for name in [
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "OPENHANDS_CONVERSATIONS_DIR",
        "OPENHANDS_PERSISTENCE_DIR",
    ] {
        command.env_remove(name);
    }
    command.envs(["HOME", "USERPROFILE"].map(|name| (name, folder.path("home"))));
    Ran::of(command.envs(variable).env("TRACING_LLM_LEDGER", LEDGER))
}

fn rollout() -> String {
    text(&[codex::meta("a"), codex::turn("gpt-5"), codex::count(100, 100)])
}

fn base_state() -> serde_json::Value {
    openhands::state(json!({"agent": openhands::metrics(&[openhands::call("", 100)], &[1.0])}))
}

#[test]
fn the_usual_folders_are_read_unless_a_variable_names_another() {
    let (transcript, state) = (text(&[response(1, 1)]), text(&[base_state()]));
    for (tool, variable, log) in [
        ("claude-code", None, "home/.claude/projects/p/s.jsonl"),
        ("claude-code", None, "home/.config/claude/projects/p/s.jsonl"),
        ("claude-code", Some("CLAUDE_CONFIG_DIR"), "set/projects/p/s.jsonl"),
        ("codex", None, "home/.codex/sessions/2026/06/01/rollout-a.jsonl"),
        ("codex", Some("CODEX_HOME"), "set/archived_sessions/rollout-a.jsonl"),
        ("openhands", None, "home/.openhands/conversations/c/base_state.json"),
        ("openhands", Some("OPENHANDS_PERSISTENCE_DIR"), "set/conversations/c/base_state.json"),
        ("openhands", Some("OPENHANDS_CONVERSATIONS_DIR"), "set/c/base_state.json"),
    ] {
        let folder = Folder::new();
        match tool {
            "claude-code" => folder.write(log, &transcript),
            "codex" => folder.write(log, rollout()),
            _ => folder.write(log, &state),
        };
        let result = run_at_home(&folder, tool, variable.map(|name| (name, "set"))).exits(0).json();
        assert_eq!(
            (&result["added"], &result["coverage"]),
            (&json!(1), &json!("complete")),
            "{log}"
        );
        assert_eq!(folder.read(LEDGER).lines().count(), 1);
    }
}

#[test]
fn a_folder_with_no_logs_is_no_data_and_says_where_it_looked() {
    let folder = Folder::new();
    let result = run_at_home(&folder, "codex", None).exits(0).json();
    let places =
        ["sessions", "archived_sessions"].map(|name| folder.path("home/.codex").join(name));
    assert_eq!((&result["coverage"], &result["looked_in"]), (&json!("no_data"), &json!(places)));
    assert_eq!(result["total"]["cost_usd"], json!(null));

    folder.write("elsewhere/notes.txt", "");
    folder
        .run("import openhands elsewhere --ledger l")
        .exits(0)
        .prints("No data")
        .prints("elsewhere");
}

#[test]
fn the_result_counts_files_calls_duplicates_and_unreadable_lines() {
    let folder = Folder::new();
    folder.write("logs/s1.jsonl", text(&[response(1, 50), response(1, 50)]) + "oops\n");
    let ran = folder.run("import claude-code logs --ledger l").exits(3);
    let ran = ran.warns("s1.jsonl: cannot read line 3: it is not a JSON object");
    let expected = "\
        Looked in         logs\n\
        Files             1\n\
        Calls             1: 1 added, 0 updated, 0 already known\n\
        Duplicates        1\n\
        Unreadable lines  1\n\
        Unreadable files  0\n\
        Cost              ≥ $0.0018\n\
        Coverage          partial\n";
    assert_eq!(ran.stdout, expected);

    let result = folder.run("import claude-code logs --ledger l --json").exits(3).json();
    let counts = ["files", "calls", "added", "duplicates", "unreadable_lines"];
    assert_eq!(counts.map(|key| result[key].as_u64().unwrap()), [1, 1, 0, 1, 1]);
}

#[test]
fn a_snapshot_exits_3_with_the_reason() {
    let folder = Folder::new();
    folder.write("c/base_state.json", text(&[openhands::snapshot()]));
    folder.run("import openhands c --ledger l").exits(3).warns("no per-call history");
}

#[test]
fn the_prefix_and_the_plans_are_used() {
    let folder = Folder::new();
    folder.write("a.jsonl", rollout());
    folder.write("plans.toml", "[[plan]]\nprovider = \"openai\"\nfree = true\n");
    folder.run("import codex a.jsonl --ledger l1 --usage-id ci --prices plans.toml").exits(0);
    let mut command = folder.command("import codex a.jsonl --ledger l2 --usage-id ci".split(' '));
    Ran::of(command.env("TRACING_LLM_PRICES", "plans.toml")).exits(0).prints("$0.00");
    for ledger in ["l1", "l2"].map(|name| folder.read(name)) {
        assert!(
            ledger.contains(r#""usage_id":"ci""#) && ledger.contains(r#""cost_source":"plan""#)
        );
    }
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    folder.write("a.jsonl", rollout());
    folder.run("import codex a.jsonl").exits(2).warns("--ledger or TRACING_LLM_LEDGER");
    folder.run("import gemini a.jsonl --ledger l").exits(2).warns("claude-code, codex, openhands");
    folder.run("import codex missing --ledger l").exits(1).warns("cannot read logs at missing");
    assert!(!folder.path("l").exists());
    folder.run("import codex a.jsonl --ledger missing/l").exits(1).warns("cannot use the ledger");
    folder.run("import --help").exits(0).prints("Example:");
}

#[test]
fn no_content_reaches_the_ledger_or_the_output() {
    const MARKER: &str = "private-7f3a";
    let content =
        json!({"cwd": MARKER, "gitBranch": MARKER, "message": {"content": [{"text": MARKER}]}});
    let transcript = [
        json!({"type": "user", "message": {"content": MARKER}}),
        with(with(response(1, 5), content), json!({"isSidechain": true, "agentId": "a"})),
        with(response(2, 5), json!({"isSidechain": MARKER})),
        with(response(3, 5), json!({"message": {"usage": {"input_tokens": MARKER}}})),
    ];
    let instructed = with(codex::meta("a"), json!({"payload": {"instructions": MARKER}}));
    let said = json!({"type": "event_msg", "payload": {"type": "user_message", "message": MARKER}});
    let folder = Folder::new();
    folder
        .write("claude-code/agent-a.jsonl", text(&transcript) + "{\"assistant\" " + MARKER + " 1\n")
        .write(
            "claude-code/agent-a.meta.json",
            json!({"agentType": "a", "description": MARKER}).to_string(),
        )
        .write("codex/a.jsonl", text(&[instructed, said, codex::count(10, 10)]) + MARKER)
        .write(
            "openhands/a/base_state.json",
            text(&[with(base_state(), json!({"secret": MARKER}))]),
        )
        .write("openhands/b/base_state.json", text(&[json!({"stats": MARKER})]));
    for tool in ["claude-code", "codex", "openhands"] {
        let ran = folder.run(&format!("import {tool} {tool} --ledger l --json")).exits(3);
        assert_ne!(ran.json()["added"], 0);
        assert!(![ran.stdout, ran.stderr, folder.read("l")].concat().contains(MARKER));
    }
}

#[test]
fn claude_codes_variable_may_list_several_folders() {
    for list in ["a,b", "a, b,", "a:b"] {
        let folder = Folder::new();
        folder.write("a/projects/p/s.jsonl", text(&[response(1, 1)]));
        folder.write("b/projects/p/t.jsonl", text(&[response(2, 1)]));
        let imported =
            run_at_home(&folder, "claude-code", Some(("CLAUDE_CONFIG_DIR", list))).json();
        assert_eq!(imported["calls"], 2, "{list}");
    }
}

#[test]
fn tags_go_on_the_calls_that_are_added_and_a_second_import_does_not_change_them() {
    let folder = Folder::new();
    folder.write("rollout-a.jsonl", rollout());
    for team in ["search", "other"] {
        folder
            .run(&format!(
                "import codex rollout-a.jsonl --ledger {LEDGER} --tag team={team} --tag env=ci"
            ))
            .exits(0);
    }
    assert_eq!(
        folder.run(&format!("calls {LEDGER} --json")).json()["tags"],
        json!({"team": "search", "env": "ci"})
    );
}
