//! Importing agents' logs. The fixtures are built here, a line at a time.

mod claude_code;
mod codex;
mod command;
mod files;
mod live;
mod openhands;
mod samples;

use std::{fs, ops::ControlFlow};

use serde_json::Value;
use tracing_llm::{
    Record, Report, Summary, Totals,
    import::{Import, Imported, Tool},
};

use crate::cli::Folder;

const LEDGER: &str = "ledger.jsonl";

/// A folder of logs, and a ledger beside it.
struct Logs {
    tool: Tool,
    folder: Folder,
}

impl Logs {
    fn of(tool: Tool) -> Self {
        Self { tool, folder: Folder::new() }
    }

    fn write(&self, name: &str, lines: &[Value]) -> &Self {
        self.write_bytes(name, text(lines))
    }

    fn write_bytes(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        self.folder.write(&format!("logs/{name}"), bytes);
        self
    }

    fn delete(&self, name: &str) {
        fs::remove_file(self.folder.path("logs").join(name)).unwrap();
    }

    fn import(&self) -> Imported {
        self.import_with(|import| import)
    }

    fn import_only(&self, name: &str) -> Imported {
        self.import_with(|import| import.path(self.folder.path("logs").join(name)))
    }

    /// Imports, and fails unless doing so again leaves the ledger as it is.
    fn import_with(&self, configure: impl Fn(Import<'static>) -> Import<'static>) -> Imported {
        let run = || {
            let import = Import::new(self.tool).path(self.folder.path("logs"));
            (configure(import).run(self.folder.path(LEDGER)).unwrap(), self.ledger())
        };
        let ((first, ledger), (second, ledger_again)) = (run(), run());
        assert_eq!(ledger_again, ledger, "a second import changed the ledger");
        assert_eq!((second.calls, second.added, second.updated), (first.calls, 0, 0));
        let result = |it: &Imported| {
            (it.total.clone(), it.own_total, it.files, it.unfinished_files, it.skipped.clone())
        };
        assert_eq!(result(&second), result(&first));
        first
    }

    fn ledger(&self) -> String {
        self.folder.read(LEDGER)
    }

    fn summary(&self) -> Summary {
        Report::new([self.folder.path(LEDGER)]).read().unwrap().summary
    }

    fn total(&self) -> Totals {
        self.summary().total
    }

    /// Calls, input and output.
    fn counts(&self) -> (u64, u64, u64) {
        let total = self.total();
        (total.calls, total.input_tokens.unwrap(), total.output_tokens.unwrap())
    }

    fn calls(&self) -> Vec<Record> {
        let mut calls = Vec::new();
        let keep = |call| {
            calls.push(call);
            ControlFlow::Continue(())
        };
        Report::new([self.folder.path(LEDGER)]).read_calls(keep).unwrap();
        calls
    }

    /// Each call's usage id and conversation, sorted.
    fn owners(&self) -> Vec<String> {
        let owner =
            |call: Record| format!("{} in {}", call.usage_id, call.conversation_id.unwrap());
        let mut owners: Vec<_> = self.calls().into_iter().map(owner).collect();
        owners.sort();
        owners
    }

    fn cost(&self) -> Option<f64> {
        self.total().cost_usd.map(|cost| cost.to_dollars())
    }
}

fn text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// The line with some members replaced. Objects are merged, and `null` stands for absence.
fn with(mut line: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else { return changes };
    for (key, change) in changes {
        line[&key] = with(line[&key].take(), change);
    }
    line
}

#[track_caller]
fn assert_warns(imported: &Imported, words: &str) {
    assert!(imported.warnings.iter().any(|warning| warning.contains(words)), "{imported:#?}");
}
