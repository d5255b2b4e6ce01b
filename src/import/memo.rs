//! What the last import of the same place found in each log, so that one that has not changed need not
//! be read again.
//!
//! It is only a cache. A log is passed over only if the ledger still has each of its calls as it was.

use std::{
    collections::HashMap,
    fs,
    hash::BuildHasher,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Imported, Log, findings::digest};
use crate::{
    account::{Books, Key, Label, Position},
    model::{QuickHash, Usd},
    plumbing::unique_number,
    store::hidden_folder,
};

pub(super) struct Memo {
    path: PathBuf,
    /// By the logs' stamps.
    earlier: HashMap<u64, Saved>,
}

/// What a log adds to an import's result, once the ledger has its calls.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct LogSummary {
    #[serde(skip)]
    pub(super) calls: Vec<Position>,
    pub(super) copies: u64,
    pub(super) own_totals: Vec<(Label, Usd)>,
    pub(super) is_unfinished: bool,
    /// The ids of its notes of spend that it has no calls for.
    pub(super) unlogged: Vec<Key>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    summary: LogSummary,
    ids: Vec<Key>,
    fingerprint: u64,
}

impl Memo {
    pub(super) fn load(ledger: &Path, import: &Imported) -> Self {
        // Another release may find more in the same logs.
        let places: Vec<_> = import.looked_in.iter().map(|place| absolute_text(place)).collect();
        let name = format!("{:032x}", digest((env!("CARGO_PKG_VERSION"), import.tool, places)));
        let path = hidden_folder(ledger, "imports").join(name);
        let earlier = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { path, earlier: earlier.unwrap_or_default() }
    }

    /// `None` if the log must be read.
    pub(super) fn recall(&self, log: &Log, books: &Books) -> Option<LogSummary> {
        let Saved { summary, ids, fingerprint } = self.earlier.get(&stamp(log))?;
        if !summary.unlogged.iter().all(|note| books.has_id(*note)) {
            return None;
        }
        let calls: Vec<_> = ids.iter().map(|id| books.position_of(*id)).collect::<Option<_>>()?;
        (fingerprint_of(&calls, books)? == *fingerprint)
            .then(|| LogSummary { calls, ..summary.clone() })
    }

    /// `summaries` are of the logs that had no fault and gave no warning. A failure costs only time.
    pub(super) fn save(&self, summaries: Vec<(u64, LogSummary)>, books: &Books) {
        let saved = |(stamp, summary): (u64, LogSummary)| {
            let ids = summary.calls.iter().map(|call| books.id_at(*call)).collect::<Option<_>>()?;
            Some((
                stamp,
                Saved { fingerprint: fingerprint_of(&summary.calls, books)?, ids, summary },
            ))
        };
        let saved: HashMap<_, _> = summaries.into_iter().filter_map(saved).collect();
        let draft = self.path.with_extension(format!("{:016x}", unique_number()));
        let write = || -> io::Result<()> {
            if let Some(folder) = self.path.parent() {
                fs::create_dir_all(folder)?;
            }
            fs::write(&draft, serde_json::to_vec(&saved)?)?;
            fs::rename(&draft, &self.path)
        };
        if write().is_err() {
            let _ = fs::remove_file(draft);
        }
    }
}

/// Changes with the log's place, length or time.
pub(super) fn stamp(log: &Log) -> u64 {
    digest((absolute_text(&log.path), log.length, log.modified)) as u64
}

fn absolute_text(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_default().to_string_lossy().into_owned()
}

/// A hash of what the ledger says of these calls.
///
/// `None` if one is unpriced, since today's prices may cover it.
fn fingerprint_of(calls: &[Position], books: &Books) -> Option<u64> {
    calls.iter().try_fold(0, |sum, call| {
        let (_, entry) = books.call_at(*call);
        if entry.is_unpriced() {
            return None;
        }
        let worth = (entry.measure.state, entry.counts().known().sum::<u64>(), entry.cost().least);
        Some(QuickHash::default().hash_one((sum, worth, entry.origin.timestamp())))
    })
}
