//! Adds the usage in a coding agent's own logs, or in a batch's saved results, to a ledger.
//!
//! ```no_run
//! use tracing_llm::import::{Import, Tool};
//!
//! let imported = Import::new(Tool::ClaudeCode).usage_id("reviewer").run("ledger.jsonl")?;
//! println!("{} calls, {} of them new", imported.calls, imported.added);
//! assert!(imported.read_everything());
//! # Ok::<(), tracing_llm::import::ImportError>(())
//! ```
//!
//! Imported calls get the identity rules and the prices of live ones, so a call counts once however
//! often it is imported, and also if it was metered live. They show in a [`Report`](crate::Report)
//! and in the [`Reader`](crate::Reader) of a process that uses the ledger, and are never exported.
//! Only usage is kept, never content.

mod batch;
mod claude_code;
mod codex;
mod error;
mod files;
mod findings;
mod imported;
mod intake;
mod lines;
mod live_calls;
mod memo;
mod openhands;
mod target;
mod tool;
mod workers;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use batch::BatchImport;
use error::Cause;
pub use error::ImportError;
use files::Log;
use findings::Findings;
pub use imported::{Imported, OwnTotal, Skipped};
use intake::Intake;
pub use tool::Tool;

use crate::{
    model::{Name, Record, Tags},
    price::Prices,
    provider::canonical_provider,
};

/// An import of one tool's logs.
#[must_use = "nothing is imported until `run`"]
pub struct Import<'a> {
    tool: Tool,
    path: Option<PathBuf>,
    usage_id: Option<Name>,
    provider: Option<Name>,
    batch_id: Option<Name>,
    model: Option<Name>,
    tags: Tags,
    has_cut_tags: bool,
    prices: Prices,
    progress: Box<dyn FnMut(u64, u64) + Send + 'a>,
}

impl<'a> Import<'a> {
    /// Asks for the logs in the tool's usual folders, at the catalog's prices.
    pub fn new(tool: Tool) -> Self {
        Self {
            tool,
            path: None,
            usage_id: None,
            provider: None,
            batch_id: None,
            model: None,
            tags: Tags::default(),
            has_cut_tags: false,
            prices: Prices::default(),
            progress: Box::new(|_, _| {}),
        }
    }

    /// Reads this file, or the logs anywhere under this folder, instead.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Puts the main agent's calls under `prefix`, and a sub-agent's under `prefix/<its kind>`.
    /// The default is the tool's name. Calls that the ledger has already stay where they are.
    pub fn usage_id(mut self, prefix: &str) -> Self {
        self.usage_id = Name::non_empty(prefix.trim().trim_end_matches('/'));
        self
    }

    /// Tags the calls. `key` is without `tag.`. Calls that the ledger has already keep their tags.
    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.has_cut_tags |= !self.tags.set_text(key, value);
        self
    }

    /// For [`Tool::Batch`]: names who ran the batch, in any usual spelling.
    pub fn provider(self, provider: &str) -> Self {
        Self { provider: Some(canonical_provider(provider)), ..self }
    }

    /// For [`Tool::Batch`]: names the batch, where neither the results nor their path do. If the ledger
    /// saw it created, the results get that call's usage id and tags, and close its gap.
    pub fn batch_id(self, id: &str) -> Self {
        Self { batch_id: id.trim().rsplit('/').next().and_then(Name::non_empty), ..self }
    }

    /// For [`Tool::Batch`]: names the model of results that name none, as Bedrock's often do.
    pub fn model(self, model: &str) -> Self {
        Self { model: Name::non_empty(model.trim()), ..self }
    }

    /// Prices the calls whose log states no cost.
    pub fn prices(mut self, prices: Prices) -> Self {
        self.prices = prices;
        self
    }

    /// Calls `progress` with the bytes of logs read so far, and the bytes that there are.
    pub fn on_progress(mut self, progress: impl FnMut(u64, u64) + Send + 'a) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Reads the logs, and appends to `ledger` what it lacks. The file is created if need be.
    ///
    /// This blocks. Other processes may write to the ledger meanwhile, and an import that was
    /// interrupted can be run again.
    ///
    /// # Errors
    ///
    /// If the [`path`](Self::path) does not exist, or the ledger cannot be read or written. A log or
    /// a line that cannot be read is not an error: see [`Imported::read_everything`].
    pub fn run(mut self, ledger: impl AsRef<Path>) -> Result<Imported, ImportError> {
        let tool = self.tool;
        let ledger = ledger.as_ref();
        let mut result = Imported::new(tool, tool.places(self.path.as_deref())?);
        if self.has_cut_tags {
            result.warn(format!(
                "there are more than {} tags, or one is too long and is cut",
                Tags::MAX
            ));
        }
        let logs = files::find(&mut result, ledger);
        if tool == Tool::Batch {
            let provider = self
                .provider
                .clone()
                .ok_or(ImportError(Cause::Unnamed("the provider of the batch")))?;
            return BatchImport::open(&mut self, provider, ledger, result)?.run(&logs);
        }

        let mut families = codex::Families::default();
        let learn = (tool == Tool::Codex).then_some(|known: &Record| families.learn(known));
        let mut intake = Intake::open(ledger, self.prices, result, learn)?;
        if tool == Tool::Codex {
            families.survey(&logs);
        }

        let prefix = self.usage_id.unwrap_or(Name::from_static(tool.as_str()));
        let read_log = |log: &Log| {
            let mut found = Findings::new(tool, prefix.clone());
            let outcome = match tool {
                Tool::ClaudeCode => claude_code::read(log, &mut found),
                Tool::Codex => codex::read(log, &families, &mut found),
                Tool::OpenHands => openhands::read(log, &mut found),
                Tool::Batch => Ok(()),
            };
            found.failure = outcome.err().map(|error| error.to_string());
            found.set_tags(&self.tags);
            found
        };
        let unchanged: Vec<_> = logs.iter().map(|log| intake.recall(log)).collect();
        let recall_or_read = |index: usize| match &unchanged[index] {
            Some(summary) => Found::Unchanged(summary.clone()),
            None => Found::Read(Box::new(read_log(&logs[index]))),
        };
        workers::read_in_order(&logs, recall_or_read, &mut self.progress, |log, found| {
            match found {
                Found::Unchanged(summary) => intake.take_unchanged(log, summary),
                Found::Read(found) => intake.take(log, *found)?,
            }
            Ok(())
        })?;
        intake.finish()
    }
}

enum Found {
    Unchanged(memo::LogSummary),
    Read(Box<Findings>),
}

impl fmt::Debug for Import<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import")
            .field("tool", &self.tool)
            .field("path", &self.path)
            .field("usage_id", &self.usage_id)
            .finish_non_exhaustive()
    }
}
