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
pub(super) struct Share {
    #[serde(skip)]
    pub(super) calls: Vec<Position>,
    pub(super) copies: u64,
    pub(super) own_totals: Vec<(Label, Usd)>,
    pub(super) is_unfinished: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    share: Share,
    ids: Vec<Key>,
    fingerprint: u64,
}

impl Memo {
    pub(super) fn load(ledger: &Path, import: &Imported) -> Self {
        // Another release may find more in the same logs.
        let places: Vec<_> = import.looked_in.iter().map(|place| whole(place)).collect();
        let name = format!("{:032x}", digest((env!("CARGO_PKG_VERSION"), import.tool, places)));
        let path = hidden_folder(ledger, "imports").join(name);
        let earlier = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { path, earlier: earlier.unwrap_or_default() }
    }

    /// `None` if the log must be read.
    pub(super) fn recall(&self, log: &Log, books: &Books) -> Option<Share> {
        let Saved { share, ids, fingerprint } = self.earlier.get(&stamp(log))?;
        let calls: Vec<_> = ids.iter().map(|id| books.position_of(*id)).collect::<Option<_>>()?;
        (fingerprint_of(&calls, books)? == *fingerprint).then(|| Share { calls, ..share.clone() })
    }

    /// `shares` are of the logs that had no fault and gave no warning. A failure costs only time.
    pub(super) fn save(&self, shares: Vec<(u64, Share)>, books: &Books) {
        let saved = |(stamp, share): (u64, Share)| {
            let ids = share.calls.iter().map(|call| books.id_at(*call)).collect::<Option<_>>()?;
            Some((stamp, Saved { fingerprint: fingerprint_of(&share.calls, books)?, ids, share }))
        };
        let saved: HashMap<_, _> = shares.into_iter().filter_map(saved).collect();
        let draft = self.path.with_extension(format!("{:016x}", unique_number()));
        let write = || -> io::Result<()> {
            self.path.parent().map(fs::create_dir_all).transpose()?;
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
    digest((whole(&log.path), log.length, log.modified)) as u64
}

fn whole(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_default().to_string_lossy().into_owned()
}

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
