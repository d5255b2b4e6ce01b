//! The manual's links lead somewhere, its Rust is compiled, its commands exist, and its guides do
//! what they show.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::{
    cli::{Ran, tool},
    support::{Postgres, repository},
};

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
fn every_command_in_the_manual_exists() {
    let checker = CommandChecker::new();
    let mut faults = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for fault in checker.faults_in(&text) {
            faults.push(format!("{}: {fault}", page.display()));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_wrong_command_is_found_wherever_a_page_shows_it() {
    let checker = CommandChecker::new();
    let wrong_pages = [
        "Run `tracing-llm summarise`.",
        "Run `tracing-llm report\n--by colour`.",
        "Run `report --colour`.",
        "```sh\nRUST_LOG=info tracing-llm calls --colour | head\n```",
        "```console\n$ cd app && tracing-llm store empty\n```",
        "Run `cargo run --example colour`.",
        "Run `cargo run --example tenants`.",
        "Run `cargo install --path . --features cli,colour`.",
        "Run `cargo doc -p colour`.",
        "Run `cargo bench --bench ratios calls ledger`.",
    ];
    for page in wrong_pages {
        assert_eq!(checker.faults_in(page).len(), 1, "{page}");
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

/// Checks a page's commands against the tool's parser and the workspace, without running them.
struct CommandChecker {
    /// What `tracing-llm --help` prints.
    help: String,
    /// The workspace's packages, as `cargo metadata` describes them.
    packages: Vec<Value>,
}

impl CommandChecker {
    fn new() -> Self {
        let help = Ran::of(tool().arg("--help")).exits(0).stdout;
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(repository());
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]);
        let metadata = Ran::of(&mut cargo).exits(0).json();
        let packages = metadata["packages"].as_array().unwrap().clone();
        Self { help, packages }
    }

    fn faults_in(&self, page: &str) -> Vec<String> {
        let mut faults = Vec::new();
        for line in shell_lines(page) {
            for words in commands_in(&line) {
                if let Err(fault) = self.check(&words) {
                    faults.push(format!("`{}`: {fault}", words.join(" ")));
                }
            }
        }
        faults
    }

    fn check(&self, words: &[&str]) -> Result<(), String> {
        match words {
            ["tracing-llm", arguments @ ..] => check_tool(arguments),
            ["cargo", subcommand, arguments @ ..] => self.check_cargo(subcommand, arguments),
            // Prose leaves out the tool's name, as in `report --compare`.
            [first, _, ..] if self.is_subcommand(first) => check_tool(words),
            _ => Ok(()),
        }
    }

    fn is_subcommand(&self, word: &str) -> bool {
        self.help.contains(&format!("\n  {word}  "))
    }

    fn check_cargo(&self, subcommand: &str, arguments: &[&str]) -> Result<(), String> {
        let asked = CargoArguments::parse(arguments);
        if subcommand == "add" && !asked.operands.contains(&"tracing-llm") {
            return Ok(());
        }
        if matches!(subcommand, "bench" | "test") && asked.operands.len() > 1 {
            return Err("cargo takes one filter, and further ones go after `--`".to_owned());
        }

        let mut package_name = asked.package;
        if matches!(subcommand, "add" | "install") {
            package_name = Some("tracing-llm");
        }
        let mut packages = Vec::new();
        for package in &self.packages {
            if package_name.is_none_or(|name| package["name"] == name) {
                packages.push(package);
            }
        }
        if packages.is_empty() {
            return Err("there is no such package".to_owned());
        }

        for &feature in &asked.features {
            let is_of_a_dependency = feature.contains('/');
            let exists = packages.iter().any(|package| package["features"].get(feature).is_some());
            if !exists && !is_of_a_dependency {
                return Err(format!("there is no feature `{feature}`"));
            }
        }
        for &(kind, name) in &asked.targets {
            let Some(target) = find_target(&packages, kind, name) else {
                return Err(format!("there is no {kind} `{name}`"));
            };
            let Some(required) = target["required-features"].as_array() else { continue };
            for feature in required {
                let feature = feature.as_str().unwrap();
                if !asked.has_all_features && !asked.features.contains(&feature) {
                    return Err(format!("`{name}` needs the feature `{feature}`"));
                }
            }
        }
        Ok(())
    }
}

/// The parser checks each argument before it comes to `--help`, and the command itself is not run.
fn check_tool(arguments: &[&str]) -> Result<(), String> {
    let ran = Ran::of(tool().args(arguments).arg("--help"));
    if ran.code == Some(0) { Ok(()) } else { Err(ran.stderr) }
}

fn find_target<'a>(packages: &[&'a Value], kind: &str, name: &str) -> Option<&'a Value> {
    for &package in packages {
        for target in package["targets"].as_array().unwrap() {
            if target["kind"][0] == kind && target["name"] == name {
                return Some(target);
            }
        }
    }
    None
}

/// What a command of cargo's names, up to any `--`.
#[derive(Default)]
struct CargoArguments<'a> {
    package: Option<&'a str>,
    /// Each target's kind, such as `example`, and its name.
    targets: Vec<(&'a str, &'a str)>,
    features: Vec<&'a str>,
    has_all_features: bool,
    /// The words that are neither options nor their values.
    operands: Vec<&'a str>,
}

impl<'a> CargoArguments<'a> {
    fn parse(arguments: &[&'a str]) -> Self {
        let mut parsed = Self::default();
        let mut words = arguments.iter().copied();
        while let Some(word) = words.next() {
            match word {
                "--" => break,
                "--all-features" => parsed.has_all_features = true,
                "-p" | "--package" => parsed.package = words.next(),
                "--features" => {
                    let list = words.next().unwrap_or_default();
                    parsed.features.extend(list.split(','));
                }
                "--example" | "--bench" | "--test" | "--bin" => {
                    let kind = word.trim_start_matches('-');
                    let name = words.next().unwrap_or_default();
                    parsed.targets.push((kind, name));
                }
                "--path" | "--profile" | "--target" => {
                    words.next();
                }
                _ if word.starts_with('-') => {}
                _ => parsed.operands.push(word),
            }
        }
        parsed
    }
}

/// What may be commands in a page: the lines of `sh` blocks, the prompts of `console` blocks, and
/// inline code.
fn shell_lines(page: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut prose = String::new();
    let mut block_language = None;
    for line in page.lines() {
        if let Some(language) = line.strip_prefix("```") {
            block_language = if block_language.is_none() { Some(language) } else { None };
            continue;
        }
        match block_language {
            Some("sh") => found.push(line.to_owned()),
            Some("console") => found.extend(line.strip_prefix("$ ").map(str::to_owned)),
            Some(_) => {}
            None => {
                prose.push_str(line);
                prose.push(' ');
            }
        }
    }
    for code in prose.split('`').skip(1).step_by(2) {
        found.push(code.to_owned());
    }
    found
}

/// The words of each command in a line, less its variables, its redirections and any comment.
fn commands_in(line: &str) -> Vec<Vec<&str>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    for word in line.split_whitespace() {
        if word == "#" {
            break;
        }
        let ends_the_command = matches!(word, "|" | "||" | "&&" | ";" | "<" | ">" | ">>" | "2>&1");
        let sets_a_variable = words.is_empty() && word.contains('=');
        if ends_the_command {
            commands.push(words);
            words = Vec::new();
        } else if !sets_a_variable {
            words.push(word);
        }
    }
    commands.push(words);
    commands
}
