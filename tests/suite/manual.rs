//! The manual's links lead somewhere, its Rust is compiled, and its guides do what they show.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::support::{Postgres, repository};

/// Separates the commands' outputs and their statuses.
const MARK: char = '\x1e';

fn pages() -> Vec<PathBuf> {
    let files = ["", "docs", "docs/guides", "docs/reference"]
        .into_iter()
        .flat_map(|folder| repository().join(folder).read_dir().unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .collect()
}

fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches('#')
        .trim()
        .replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
    kept.to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && anchor(it) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn every_page_with_rust_is_a_doc_test() {
    let listed = [include_str!("../manual.rs"), include_str!("../../src/lib.rs")].concat();
    for page in pages().iter().filter(|page| fs::read_to_string(page).unwrap().contains("```rust"))
    {
        assert!(
            listed.contains(&format!("../{}", page.strip_prefix(repository()).unwrap().display())),
            "{}",
            page.display()
        );
    }
}

#[test]
#[ignore = "builds each guide's program; .ci/package runs it"]
fn every_guide_does_what_it_shows() {
    let store = Postgres::start();
    let mut changed = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let actual =
            if text.contains("```console") { follow(&text, &store.url()) } else { continue };
        if actual != text {
            let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(page.file_name().unwrap());
            fs::write(&copy, actual).unwrap();
            changed.push(copy);
        }
    }
    assert!(changed.is_empty(), "these are the guides with their real output: {changed:#?}");
}

/// Does what a guide says in one shell, and gives the guide with the output that each command had.
///
/// A `console` block has commands to run. A block after a line that ends in "in `FILE`:" is saved there.
fn follow(guide: &str, store: &str) -> String {
    let (mut script, mut pieces) = (String::new(), vec![String::new()]);
    let (mut lines, mut lead) = (guide.split_inclusive('\n'), "");
    while let Some(line) = lines.next() {
        pieces.last_mut().unwrap().push_str(line);
        if !line.starts_with("```") {
            lead = if line.trim().is_empty() { lead } else { line };
            continue;
        }
        let block: String = lines.by_ref().take_while(|line| *line != "```\n").collect();
        if line == "```console\n" {
            for command in block.split_inclusive('\n').filter_map(|line| line.strip_prefix("$ ")) {
                script += &format!(
                    "{command}status=$?; printf '{MARK}%d{MARK}' $status; (exit $status)\n"
                );
                pieces.last_mut().unwrap().extend(["$ ", command]);
                pieces.push(String::new());
            }
        } else {
            let file = lead.trim_end().strip_suffix("`:").and_then(|lead| lead.rsplit_once("in `"));
            script.extend(file.map(|(_, file)| format!("cat > {file} <<'END'\n{block}END\n")));
            pieces.last_mut().unwrap().push_str(&block);
        }
        pieces.last_mut().unwrap().push_str("```\n");
    }

    let (folder, mut shell) = (tempfile::tempdir().unwrap(), Command::new("bash"));
    shell
        .args(["-c", &script])
        .current_dir(&folder)
        .stdin(Stdio::null())
        .env("XDG_CACHE_HOME", folder.path());
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("OTEL_") || name.starts_with("TRACING_LLM_"))
    {
        shell.env_remove(name);
    }
    if guide.contains("export TRACING_LLM_STORE") {
        shell.env("TRACING_LLM_STORE", store);
    }
    let ran = shell.output().unwrap();
    let printed = String::from_utf8(ran.stdout).unwrap();
    let (mut printed, mut actual) = (printed.split(MARK), pieces.remove(0));
    for next in pieces {
        actual.push_str(printed.next().unwrap());
        let has_succeeded = printed.next() == Some("0") || next.starts_with("$ echo $?");
        assert!(has_succeeded, "{actual}\n{}", String::from_utf8_lossy(&ran.stderr));
        actual.push_str(&next);
    }
    actual
}
