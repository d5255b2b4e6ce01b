use std::{
    error, fmt, io,
    path::{Path, PathBuf},
};

use crate::model::{Error, Setting, VERSION};

/// A ledger could not be opened or read. The message names the path and the cause.
#[derive(Debug)]
pub struct LedgerError {
    path: PathBuf,
    cause: Refusal,
}

/// Why a whole file is unusable, as opposed to one of its lines.
#[derive(Debug)]
pub(crate) enum Refusal {
    Io(io::Error),
    NotAFile,
    EmptyFolder,
    Compressed,
    Newer {
        version: u64,
    },
    /// A saved summary, which has totals and no records.
    Summary,
    /// JSON that is indented or in an array, and so not one record a line.
    Reformatted,
    /// A URL, where only a file will do.
    Url,
    /// A store's error. Its message is shown alone, without the path.
    Store(Error),
}

impl LedgerError {
    pub(crate) fn new(path: &Path, cause: impl Into<Refusal>) -> Self {
        Self { path: without_password(path), cause: cause.into() }
    }

    pub(crate) fn of_store(url: &Path, error: Error) -> Self {
        Self::new(url, Refusal::Store(error))
    }

    pub(crate) fn not_a_file(path: &Path) -> Self {
        Self::new(path, Refusal::NotAFile)
    }

    /// The file in question.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file, or its folder, does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(&self.cause, Refusal::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

/// `path` if it was meant as a store's address, well formed or not. It may then hold a password.
pub(crate) fn as_url(path: &Path) -> Option<&str> {
    let text = path.to_str()?.trim();
    let bare = text.trim_start_matches(['"', '\'']).to_ascii_lowercase();
    (looks_like_url(&bare) || looks_like_parameters(&bare)).then_some(text)
}

fn looks_like_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once(':') else { return false };
    // A single letter before the colon is a Windows drive.
    if scheme.len() <= 1 {
        return false;
    }
    // As in `user:password@host`, where the scheme was forgotten.
    let has_credentials = rest.contains('@') && !scheme.contains(['/', '\\']);
    rest.starts_with("//") || scheme == "jdbc" || has_credentials
}

/// Whether `text` has the form `host=… dbname=…`.
fn looks_like_parameters(text: &str) -> bool {
    if !text.contains('=') {
        return false;
    }
    let has_word = |word| text.split([' ', '\t', '\n', ';', '=']).any(|other| other == word);
    // `host` alone is not enough, since a folder may well be called `host=web1`.
    let has_host_and_more = has_word("host") && text.contains(' ');
    has_word("password") || has_word("pwd") || has_word("dbname") || has_host_and_more
}

/// `path` as it may be shown. A store's address is cut down to its scheme.
pub(crate) fn without_password(path: &Path) -> PathBuf {
    let Some(url) = as_url(path) else { return path.to_owned() };
    match url.split_once("://") {
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            format!("{scheme}://…").into()
        }
        _ => "…".into(),
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for LedgerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Refusal::Store(error) => error.fmt(f),
            cause => write!(f, "cannot use the ledger {}: {cause}", self.path.display()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EmptyFolder => f.write_str("it is a folder with no ledger in it"),
            Self::Compressed => f.write_str(
                "it is compressed, and gzip is the only kind that is read; unpack it where it is",
            ),
            Self::Io(error) => write!(f, "{error}"),
            Self::Url => f.write_str(
                "it is a URL, and a ledger is a file. A store is named in TRACING_LLM_STORE, and \
                 `tracing-llm push` adds a ledger to it",
            ),
            Self::Store(error) => error.fmt(f),
            Self::NotAFile => f.write_str("it is not a regular file"),
            Self::Newer { version } => write!(
                f,
                "it holds format version {version}, and this release reads up to version {VERSION}; \
                 upgrade tracing-llm"
            ),
            Self::Summary => f.write_str(
                "it is a summary, which has totals but no records, so its calls could not be told \
                 from duplicates; use the ledger that it was made from",
            ),
            Self::Reformatted => f.write_str(
                "it is indented JSON or an array, and a ledger has one record a line; \
                 `jq -c 'if type == \"array\" then .[] else . end'` turns it back",
            ),
        }
    }
}

impl error::Error for LedgerError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        if let Refusal::Io(error) = &self.cause { Some(error) } else { None }
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        Self::of(Setting::Ledger, error)
    }
}

/// A ledger line that was skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DamagedLine {
    /// The file that holds it.
    pub path: PathBuf,
    /// Its number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub cause: String,
}

impl fmt::Display for DamagedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {} is damaged: {}", self.path.display(), self.line, self.cause)
    }
}
