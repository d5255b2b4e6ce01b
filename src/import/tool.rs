//! The tools, and where they keep their logs.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::error::{Cause, ImportError};
use crate::plumbing::env;

codes! {
    /// What can be imported.
    #[non_exhaustive]
    pub enum Tool {
        /// Usually in `projects` under each folder that `$CLAUDE_CONFIG_DIR` lists, else
        /// `~/.claude` and `~/.config/claude`.
        ClaudeCode = "claude-code",
        /// Usually in `sessions` and `archived_sessions` under `$CODEX_HOME`, else `~/.codex`.
        Codex = "codex",
        /// Usually in `$OPENHANDS_CONVERSATIONS_DIR`, else in `conversations` under
        /// `$OPENHANDS_PERSISTENCE_DIR` or `~/.openhands`.
        OpenHands = "openhands",
        /// The saved results of a provider's batches. They have no usual place, and need a
        /// [`provider`](super::Import::provider).
        Batch = "batch",
    }
}

impl Tool {
    /// The files or folders to search. The usual ones need not exist.
    pub(super) fn places(self, given: Option<&Path>) -> Result<Vec<PathBuf>, ImportError> {
        let Some(given) = given else { return self.usual_places() };
        let refuse = |error| ImportError(Cause::Logs(given.to_owned(), error));
        let kind = given.metadata().map_err(refuse)?;
        if !kind.is_file() && !kind.is_dir() {
            return Err(refuse(io::Error::other("it is neither a regular file nor a folder")));
        }
        // The rest of a tool's own folder holds other JSON lines, such as the prompt history.
        let inside: Vec<_> = self.log_folders(given).filter(|folder| folder.is_dir()).collect();
        Ok(if inside.is_empty() { vec![given.to_owned()] } else { inside })
    }

    pub(super) fn is_log(self, file_name: &str) -> bool {
        match self {
            Self::ClaudeCode => file_name.ends_with(".jsonl") && file_name != "journal.jsonl",
            Self::Codex => file_name.ends_with(".jsonl") || file_name.ends_with(".jsonl.zst"),
            Self::OpenHands => file_name == "base_state.json",
            Self::Batch => file_name.contains(".json") || file_name.starts_with("prediction"),
        }
    }

    fn usual_places(self) -> Result<Vec<PathBuf>, ImportError> {
        let (variable, defaults): (_, &[&str]) = match self {
            Self::ClaudeCode => ("CLAUDE_CONFIG_DIR", &[".claude", ".config/claude"]),
            Self::Batch => {
                return Err(ImportError(Cause::Unnamed("the file or folder of the results")));
            }
            Self::Codex => ("CODEX_HOME", &[".codex"]),
            Self::OpenHands => match env::path("OPENHANDS_CONVERSATIONS_DIR") {
                Some(conversations) => return Ok(vec![conversations]),
                None => ("OPENHANDS_PERSISTENCE_DIR", &[".openhands"]),
            },
        };
        let roots = match env::path(variable) {
            Some(roots) if self == Self::ClaudeCode && !roots.exists() => listed_folders(&roots),
            Some(root) => vec![root],
            None => {
                let home = std::env::home_dir().ok_or(ImportError(Cause::NoHome))?;
                defaults.iter().map(|folder| home.join(folder)).collect()
            }
        };
        Ok(roots.iter().flat_map(|root| self.log_folders(root)).collect())
    }

    fn log_folders(self, root: &Path) -> impl Iterator<Item = PathBuf> {
        let names: &[&str] = match self {
            Self::ClaudeCode => &["projects"],
            Self::Codex => &["sessions", "archived_sessions"],
            Self::OpenHands => &["conversations"],
            Self::Batch => &[],
        };
        names.iter().map(|name| root.join(name))
    }
}

/// People separate folders by commas, or as in `PATH`.
fn listed_folders(list: &Path) -> Vec<PathBuf> {
    let list = list.to_string_lossy();
    let items = list.split(',').map(str::trim).flat_map(std::env::split_paths);
    items.filter(|folder| !folder.as_os_str().is_empty()).collect()
}
