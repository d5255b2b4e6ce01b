//! Works out which threads may repeat each other's calls.
//!
//! A `token_count` has no id. Its counts name a call only within a family: a thread with all its
//! forks and sub-agents. So the family is part of the call's id, where later imports find it again
//! even if the logs that showed the kinship are gone.

use std::{
    collections::{HashMap, HashSet},
    iter,
    path::PathBuf,
    sync::OnceLock,
};

use jiff::Timestamp;
use serde::Serialize;

use super::schema::{RolloutLine, SessionMeta};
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

impl Family {
    fn founded_by(thread: &str) -> Self {
        Self(digest(thread) as u64)
    }

    pub(super) fn call_id(self, identity: impl Serialize) -> Name {
        Name::format(format_args!("codex-{:016x}-{:016x}", self.0, digest(identity) as u64))
    }

    fn of_call(id: &str) -> Option<Self> {
        let (family, _) = id.strip_prefix("codex-")?.split_once('-')?;
        u64::from_str_radix(family, 16).ok().map(Self)
    }
}

/// The thread that one rollout describes.
pub(super) struct Thread {
    pub(super) id: Name,
    pub(super) parent: Option<Name>,
    pub(super) conversation: Name,
    pub(super) sub_agent: Option<Name>,
    pub(super) provider: Option<Name>,
    began: Timestamp,
}

/// Each time that a thread's service tier was set, in order.
type Tiers = Vec<(Timestamp, Option<Name>)>;

#[derive(Default)]
pub(in crate::import) struct Families {
    threads: HashMap<PathBuf, Thread>,
    /// By their threads. The tiers are read only of those that have children.
    logs: HashMap<Name, (Log, OnceLock<Tiers>)>,
    parents: HashMap<Name, Name>,
    /// The families in the ledger, and those of its conversations.
    recorded: HashSet<Family>,
    by_conversation: HashMap<Name, Family>,
    /// By the oldest thread, the family under which the ledger has some descendant.
    by_descendant: HashMap<Name, Family>,
}

impl Families {
    /// Takes note of a record that is in the ledger.
    pub(in crate::import) fn learn(&mut self, record: &Record) {
        let family = Family::of_call(&record.id).filter(|_| record.source == Source::Import);
        if let (Some(family), Some(conversation)) = (family, &record.conversation_id) {
            self.recorded.insert(family);
            self.by_conversation.entry(conversation.clone()).or_insert(family);
        }
    }

    /// Reads the head of each log.
    pub(in crate::import) fn survey(&mut self, logs: &[Log]) {
        for log in logs {
            let (metas, began) = head(log);
            let links = metas.iter().filter_map(|meta| Some((meta.id.clone(), meta.parent()?)));
            self.parents.extend(links);
            // The others were copied from its ancestors.
            let own = metas.into_iter().next().unwrap_or_else(|| unnamed(log));
            self.logs.insert(own.id.clone(), (log.unread(), OnceLock::new()));
            let thread = Thread {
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
                self.by_descendant.entry(oldest).or_insert(family);
            }
        }
    }

    pub(super) fn of(&self, log: &Log) -> Option<(&Thread, Family)> {
        let thread = self.threads.get(&log.path)?;
        let oldest = self.oldest(thread);
        let recorded = self.recorded_family(thread).or(self.by_descendant.get(oldest).copied());
        Some((thread, recorded.unwrap_or_else(|| Family::founded_by(oldest))))
    }

    /// Whether the thread's own calls are in the logs or in the ledger.
    pub(super) fn knows(&self, thread: &Name) -> bool {
        self.logs.contains_key(thread) || self.by_conversation.contains_key(thread)
    }

    /// The tier that the thread began in. A sub-agent has its parent's, and its own log does not say so.
    pub(super) fn inherited_tier(&self, thread: &Thread) -> Option<Name> {
        thread.sub_agent.as_ref()?;
        let mut ancestors = self.lineage(thread).skip(1).filter_map(|id| self.logs.get(id));
        let (_, tier) = ancestors.find_map(|(log, tiers)| {
            tiers.get_or_init(|| tiers_in(log)).iter().rfind(|(time, _)| *time <= thread.began)
        })?;
        tier.clone()
    }

    fn recorded_family(&self, thread: &Thread) -> Option<Family> {
        iter::once(&thread.conversation).chain(self.lineage(thread)).find_map(|id| {
            let founded = || self.recorded.get(&Family::founded_by(id));
            self.by_conversation.get(id).or_else(founded).copied()
        })
    }

    fn oldest<'a>(&'a self, thread: &'a Thread) -> &'a Name {
        self.lineage(thread).last().unwrap_or(&thread.id)
    }

    fn lineage<'a>(&'a self, thread: &'a Thread) -> impl Iterator<Item = &'a Name> {
        iter::successors(Some(&thread.id), |id| self.parents.get(*id)).take(MAX_GENERATIONS)
    }
}

fn tiers_in(log: &Log) -> Tiers {
    let setting = |bytes: &[u8]| {
        memchr::memmem::find(bytes, b"thread_settings_applied")?;
        let text = lines::lossy(trim(bytes));
        let line = RolloutLine::parse(&text).ok()??;
        Some((line.timestamp.as_ref()?.parse().ok()?, line.event().ok()??.thread_settings?.tier()))
    };
    let mut tiers = Vec::new();
    let Ok(mut lines) = lines::open(log) else { return tiers };
    while let Ok(Some(line)) = lines.next() {
        tiers.extend(setting(line.bytes));
    }
    tiers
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

/// A rollout's file name ends in the id of its thread.
fn unnamed(log: &Log) -> SessionMeta {
    let stem = log.stem();
    let id =
        stem.strip_prefix("rollout-").and_then(|rest| rest.get("2026-01-31T12-00-00-".len()..));
    SessionMeta::of_thread(id.unwrap_or(&stem).into())
}
