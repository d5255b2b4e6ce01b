//! Finds kinship by counts, where the logs that would name it are missing.
//!
//! A *root* is a thread with no parent. An *orphan* is a fork whose line of ancestors breaks off at a
//! missing log. It still replays their calls, so its first counts are also those of its root, and of
//! other orphans of that root. Equal counts never join two roots: unrelated sessions can have them.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{
    family::{CallHash, Family},
    hash_of_counts,
    schema::RolloutLine,
};
use crate::{
    import::{Log, lines},
    store::lines::trim,
};

/// How many of a log's first calls are compared. Sessions with the same prompt soon part ways.
const COMPARED_CALLS: usize = 8;

/// The calls of the ledger, and the first calls of the logs whose families are settled.
#[derive(Default)]
pub(super) struct KnownCalls {
    by_hash: HashMap<CallHash, Vec<KnownCall>>,
    families_with_root: HashSet<Family>,
}

pub(super) struct KnownCall {
    pub(super) family: Family,
    pub(super) time: Timestamp,
    pub(super) is_in_root: bool,
}

impl KnownCalls {
    pub(super) fn add(&mut self, hash: CallHash, call: KnownCall) {
        if call.is_in_root {
            self.families_with_root.insert(call.family);
        }
        // Nearly every hash is of one call, and a ledger may have millions.
        self.by_hash.entry(hash).or_insert_with(|| Vec::with_capacity(1)).push(call);
    }

    pub(super) fn has_root(&self, family: Family) -> bool {
        self.families_with_root.contains(&family)
    }

    /// The family of orphans whose root is the log with these first calls.
    pub(super) fn kin_of_root(&self, calls: &[(CallHash, Timestamp)]) -> Option<Kin> {
        self.find(calls, |known, time| !self.has_root(known.family) && time <= known.time)
    }

    /// The family of the orphan with these first calls. A replay is never earlier than its original,
    /// but two replays can be in either order.
    pub(super) fn kin_of_orphan(&self, calls: &[(CallHash, Timestamp)]) -> Option<Kin> {
        self.find(calls, |known, time| !known.is_in_root || known.time <= time)
    }

    /// Tries the last of `calls` first, since its running total covers the calls before it too.
    fn find(
        &self,
        calls: &[(CallHash, Timestamp)],
        may_be_kin: impl Fn(&KnownCall, Timestamp) -> bool,
    ) -> Option<Kin> {
        calls.iter().enumerate().rev().find_map(|(place, (hash, time))| {
            let known = self.by_hash.get(hash)?.iter().find(|known| may_be_kin(known, *time))?;
            Some(Kin { family: known.family, shared_calls: place + 1 })
        })
    }
}

/// A family that has some of a log's first calls.
pub(super) struct Kin {
    pub(super) family: Family,
    pub(super) shared_calls: usize,
}

/// The first calls in a log, with their times. Faults are reported when the whole log is read.
pub(super) fn first_calls(log: &Log) -> Vec<(CallHash, Timestamp)> {
    let log = log.without_progress();
    let mut calls = Vec::new();
    let Ok(mut lines) = lines::open(&log) else { return calls };
    while calls.len() < COMPARED_CALLS
        && let Ok(Some(line)) = lines.next()
    {
        if let Some((hash, time)) = call_in(line.bytes)
            && calls.iter().all(|(earlier, _)| *earlier != hash)
        {
            calls.push((hash, time.unwrap_or(log.modified)));
        }
    }
    calls
}

fn call_in(bytes: &[u8]) -> Option<(CallHash, Option<Timestamp>)> {
    // This spares parsing the lines of other types, which are the long ones.
    memchr::memmem::find(bytes, b"token_count")?;
    let text = lines::lossy(trim(bytes));
    let line = RolloutLine::parse(&text).ok()??;
    let count = line.event().ok()??.info?;
    let total = count.total_token_usage?.usage();
    let last = count.last_token_usage?.usage();
    if last.is_blank() {
        return None;
    }
    let time = line.timestamp.and_then(|time| time.parse().ok());
    Some((hash_of_counts(&total, &last), time))
}
