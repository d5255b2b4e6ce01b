//! Works out which threads may repeat each other's calls.
//!
//! A `token_count` has no id. Its counts name a call only within a family: a thread with all its
//! forks and sub-agents. So the family is part of the call's id, where later imports find it again
//! even if the logs that showed the kinship are gone.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    iter,
    path::PathBuf,
    sync::OnceLock,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    orphans::{self, KnownCall, KnownCalls},
    schema::{RolloutLine, SessionMeta},
};
use crate::{
    import::{Log, findings::digest, lines},
    model::{Name, Record, Source},
    store::lines::trim,
};

/// Bounds the walk up a chain of parents, which a damaged log could close to a ring.
const MAX_GENERATIONS: usize = 1024;

/// A hash of the id of the oldest thread that was known when the family was first imported.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Family(u64);

/// What names a call within its family.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CallHash(u64);

impl CallHash {
    pub(super) fn of(identity: impl Serialize) -> Self {
        Self(digest(identity) as u64)
    }
}

impl Family {
    fn founded_by(thread: &str) -> Self {
        Self(digest(thread) as u64)
    }

    pub(super) fn call_id(self, call: CallHash) -> Name {
        Name::format(format_args!("codex-{:016x}-{:016x}", self.0, call.0))
    }
}

/// Takes apart what [`Family::call_id`] made.
fn parse_call_id(id: &str) -> Option<(Family, CallHash)> {
    let (family, call) = id.strip_prefix("codex-")?.split_once('-')?;
    let number = |hex| u64::from_str_radix(hex, 16).ok();
    Some((Family(number(family)?), CallHash(number(call)?)))
}

/// The thread that one rollout describes.
pub(super) struct Thread {
    pub(super) id: Name,
    pub(super) parent: Option<Name>,
    pub(super) conversation: Name,
    pub(super) sub_agent: Option<Name>,
    pub(super) provider: Option<Name>,
    began: Timestamp,
    /// Whether it began as a copy of its parent, so that its log may replay the parent's calls.
    is_fork: bool,
}

/// The two kinds of thread whose family can be found only by their counts. See [`orphans`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum ThreadKind {
    Root,
    Orphan,
}

/// Each time that a thread's service tier was set, in order.
type Tiers = Vec<(Timestamp, Option<Name>)>;

#[derive(Default)]
pub(in crate::import) struct Families {
    threads: HashMap<PathBuf, Thread>,
    /// Each thread's log. Its tiers are read only when a sub-agent asks for them.
    logs: HashMap<Name, (Log, OnceLock<Tiers>)>,
    parents: HashMap<Name, Name>,
    /// The families in the ledger.
    recorded: HashSet<Family>,
    /// The family of each conversation in the ledger.
    by_conversation: HashMap<Name, Family>,
    /// The family of all threads that share this oldest known ancestor. Without an entry here, they
    /// get the family that is named after that ancestor.
    by_oldest_thread: HashMap<Name, Family>,
    known_calls: KnownCalls,
}

impl Families {
    /// Takes note of a record that is in the ledger.
    pub(in crate::import) fn learn(&mut self, record: &Record) {
        if record.source == Source::Import
            && let Some((family, hash)) = parse_call_id(&record.id)
            && let Some(conversation) = &record.conversation_id
        {
            self.recorded.insert(family);
            self.by_conversation.entry(conversation.clone()).or_insert(family);
            let is_in_root = !record.side;
            self.known_calls.add(hash, KnownCall { family, time: record.time, is_in_root });
        }
    }

    /// Reads the head of each log, and settles the family of each thread.
    pub(in crate::import) fn survey(&mut self, logs: &[Log]) {
        for log in logs {
            let (metas, began) = head(log);
            let links = metas.iter().filter_map(|meta| Some((meta.id.clone(), meta.parent()?)));
            self.parents.extend(links);
            // Only the first line is the thread's own. The others were copied from its ancestors.
            let has_copied_lines = metas.len() > 1;
            let own = metas.into_iter().next().unwrap_or_else(|| meta_from_file_name(log));
            self.logs.insert(own.id.clone(), (log.without_progress(), OnceLock::new()));
            let thread = Thread {
                is_fork: has_copied_lines || own.forked_from_id.is_some(),
                parent: own.parent(),
                conversation: own.conversation(),
                sub_agent: own.sub_agent().map(Name::from),
                provider: own.model_provider,
                id: own.id,
                began,
            };
            self.threads.insert(log.path.clone(), thread);
        }
        for thread in logs.iter().filter_map(|log| self.threads.get(&log.path)) {
            if let Some(family) = self.recorded_family(thread) {
                let oldest = self.oldest(thread).clone();
                self.by_oldest_thread.entry(oldest).or_insert(family);
            }
        }
        self.join_across_missing_logs(logs);
    }

    /// Finds the families of [orphans] that are new to the ledger, and of new roots whose orphans
    /// it has already. A family that is in the ledger stays, since it is part of the stored ids.
    fn join_across_missing_logs(&mut self, logs: &[Log]) {
        let mut known = std::mem::take(&mut self.known_calls);
        let mut new_roots = Vec::new();
        let mut new_orphans = Vec::new();
        for log in logs {
            let Some(thread) = self.threads.get(&log.path) else { continue };
            let oldest = self.oldest(thread);
            if self.by_oldest_thread.contains_key(oldest) {
                continue;
            }
            if thread.parent.is_none() {
                new_roots.push((log, oldest.clone()));
            } else if thread.is_fork && !self.logs.contains_key(oldest) {
                new_orphans.push((log, oldest.clone()));
            }
        }
        // With no orphans in the logs or in the ledger, there is nothing to join, and no log need be read.
        if new_orphans.is_empty() && self.recorded.iter().all(|family| known.has_root(*family)) {
            return;
        }

        self.settle_families(ThreadKind::Root, new_roots, &mut known);
        self.settle_families(ThreadKind::Orphan, new_orphans, &mut known);
    }

    /// Gives each log the family that shares its first calls, or else a new one. Each log comes with
    /// its thread's oldest known ancestor, which for a root is the thread itself.
    fn settle_families(
        &mut self,
        kind: ThreadKind,
        logs: Vec<(&Log, Name)>,
        known: &mut KnownCalls,
    ) {
        let find_kin = match kind {
            ThreadKind::Root => KnownCalls::kin_of_root,
            ThreadKind::Orphan => KnownCalls::kin_of_orphan,
        };
        let mut unsettled = Vec::new();
        for (log, oldest) in logs {
            unsettled.push((orphans::first_calls(log), oldest));
        }
        // A family has one root, and a missing ancestor one family. So the best matches choose first.
        unsettled.sort_by_cached_key(|(calls, _)| {
            Reverse(find_kin(known, calls).map(|kin| kin.shared_calls))
        });
        for (calls, oldest) in unsettled {
            let best_match = match find_kin(known, &calls) {
                Some(kin) => kin.family,
                None => Family::founded_by(&oldest),
            };
            // Of the logs that share an ancestor, the first decides for all.
            let family = *self.by_oldest_thread.entry(oldest).or_insert(best_match);
            for (hash, time) in calls {
                known.add(hash, KnownCall { family, time, is_in_root: kind == ThreadKind::Root });
            }
        }
    }

    pub(super) fn of(&self, log: &Log) -> Option<(&Thread, Family)> {
        let thread = self.threads.get(&log.path)?;
        let oldest = self.oldest(thread);
        let recorded = self.recorded_family(thread).or(self.by_oldest_thread.get(oldest).copied());
        Some((thread, recorded.unwrap_or_else(|| Family::founded_by(oldest))))
    }

    /// Whether the thread's own calls are in the logs or in the ledger.
    pub(super) fn knows(&self, thread: &Name) -> bool {
        self.logs.contains_key(thread) || self.by_conversation.contains_key(thread)
    }

    /// The tier that the thread began in. A sub-agent has its parent's, and its own log does not say so.
    pub(super) fn inherited_tier(&self, thread: &Thread) -> Option<Name> {
        thread.sub_agent.as_ref()?;
        for ancestor in self.lineage(thread).skip(1) {
            let Some((log, tiers)) = self.logs.get(ancestor) else { continue };
            let tiers = tiers.get_or_init(|| tiers_in(log));
            if let Some((_, tier)) = tiers.iter().rfind(|(time, _)| *time <= thread.began) {
                return tier.clone();
            }
        }
        None
    }

    /// The family that the ledger has for the thread's conversation, or for the thread or an ancestor.
    fn recorded_family(&self, thread: &Thread) -> Option<Family> {
        for id in iter::once(&thread.conversation).chain(self.lineage(thread)) {
            if let Some(family) = self.by_conversation.get(id) {
                return Some(*family);
            }
            let founded = Family::founded_by(id);
            if self.recorded.contains(&founded) {
                return Some(founded);
            }
        }
        None
    }

    fn oldest<'a>(&'a self, thread: &'a Thread) -> &'a Name {
        self.lineage(thread).last().unwrap_or(&thread.id)
    }

    /// The thread's own id, then its parent's, and so on.
    fn lineage<'a>(&'a self, thread: &'a Thread) -> impl Iterator<Item = &'a Name> {
        iter::successors(Some(&thread.id), |id| self.parents.get(*id)).take(MAX_GENERATIONS)
    }
}

fn tiers_in(log: &Log) -> Tiers {
    let mut tiers = Vec::new();
    let Ok(mut lines) = lines::open(log) else { return tiers };
    while let Ok(Some(line)) = lines.next() {
        tiers.extend(tier_set_in(line.bytes));
    }
    tiers
}

/// The time and the tier, if this line changes the thread's settings.
fn tier_set_in(bytes: &[u8]) -> Option<(Timestamp, Option<Name>)> {
    // The search spares parsing the lines of other types.
    memchr::memmem::find(bytes, b"thread_settings_applied")?;
    let text = lines::lossy(trim(bytes));
    let line = RolloutLine::parse(&text).ok()??;
    let time = line.timestamp.as_ref()?.parse().ok()?;
    let settings = line.event().ok()??.thread_settings?;
    Some((time, settings.tier()))
}

/// The `session_meta` lines before any usage, and the time of the first. Faults are reported when the
/// whole log is read.
fn head(log: &Log) -> (Vec<SessionMeta>, Timestamp) {
    let mut metas = Vec::new();
    let mut began = None;
    let Ok(mut lines) = lines::open(log) else { return (metas, log.modified) };
    while let Ok(Some(line)) = lines.next() {
        let text = lines::lossy(trim(line.bytes));
        let Ok(Some(line)) = RolloutLine::parse(&text) else { continue };
        began = began.or_else(|| line.timestamp.as_ref()?.parse().ok());
        match line.r#type.as_str() {
            "session_meta" => metas.extend(line.payload().ok()),
            "event_msg" | "token_usage_record" if !metas.is_empty() => break,
            "assistant" => break,
            _ => {}
        }
    }
    (metas, began.unwrap_or(log.modified))
}

/// Stands in for a missing `session_meta` line. A rollout's file name ends in the id of its thread.
fn meta_from_file_name(log: &Log) -> SessionMeta {
    let stem = log.stem();
    let id =
        stem.strip_prefix("rollout-").and_then(|rest| rest.get("2026-01-31T12-00-00-".len()..));
    SessionMeta::of_thread(id.unwrap_or(&stem).into())
}
