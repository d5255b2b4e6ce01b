mod export;
pub mod ports;

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use super::{Folder, Ran, ledgers::*};

#[test]
fn a_ledger_that_is_yet_to_be_is_not_created() {
    let folder = Folder::new();
    let ran = Ran::of(folder.command(["doctor"]).env("TRACING_LLM_LEDGER", "a"));
    ran.exits(0).prints("a will be created");
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 0);
    folder.run("doctor --ledger absent/a").exits(0).prints("will be created");
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 0);
    folder.write("file", "").run("doctor --ledger file/a").exits(1).prints("folders on its path");
}

#[test]
fn a_damaged_ledger_is_a_fault_and_is_left_as_it_was() {
    let (folder, ledger) = (Folder::new(), varied() + "oops\n{\"v\":1");
    let report = folder.write("a", &ledger).run("doctor --ledger a --json").exits(1).json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let fault = findings.find(|finding| finding["status"] == "fault").unwrap();
    assert_eq!((&report["faults"], &fault["check"]), (&1.into(), &"ledger".into()));
    assert!(fault["message"].as_str().unwrap().contains("line 5") && fault["mend"].is_string());
    assert_eq!(folder.read("a"), ledger);
}

#[test]
fn what_is_no_ledger_is_a_fault() {
    let folder = Folder::new();
    folder.run("doctor --ledger .").exits(1).prints("not a regular file");
    folder.write("a", "{\"v\":3}\n").run("doctor --ledger a").exits(1).prints("format version 3");
}

#[cfg(unix)]
#[test]
fn a_ledger_that_others_may_read_is_a_note_and_one_that_anyone_may_change_a_fault() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new();
    folder.write("a", varied());
    for (mode, code, is_mentioned) in [(0o600, 0, false), (0o644, 0, true), (0o666, 1, true)] {
        fs::set_permissions(folder.path("a"), fs::Permissions::from_mode(mode)).unwrap();
        let ran = folder.run("doctor --ledger a").exits(code).prints("holds 4 calls");
        assert_eq!(ran.stdout.contains("chmod 600"), is_mentioned);
    }
}

#[test]
fn wrong_plans_are_a_fault_with_their_line() {
    let folder = Folder::new();
    folder.write("plans.toml", "[[plan]]\nhost = \"gpu.example\"\nfre = true\n");
    let ran = Ran::of(folder.command(["doctor"]).env("TRACING_LLM_PRICES", "plans.toml"));
    ran.exits(1).prints("plans.toml, line 3");
}

#[test]
fn an_old_catalog_is_a_note_with_its_age() {
    let folder = Folder::new();
    folder.write("plans.toml", "catalog = \"data.json\"\n").write("data.json", CATALOG);
    for (days, status) in [(10, "ok     catalog"), (200, "note   catalog")] {
        let written = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        let file = File::options().write(true).open(folder.path("data.json")).unwrap();
        file.set_modified(written).unwrap();
        let ran = folder.run("doctor --prices plans.toml").exits(0);
        assert!(row(&ran.stdout, status).contains(&format!("{days} days ago")));
    }
}

const CATALOG: &str = r#"[{"id": "openai", "name": "OpenAI", "api_pattern": "https://api\\.openai\\.com", "models": []}]"#;
