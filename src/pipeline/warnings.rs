//! Warnings: each is given once, as one line, in [`Health`](super::Health) and as a `tracing` event.
//!
//! We never print one ourselves. A warning that comes while this thread has no subscriber, as those
//! of the set-up do, is logged later, by a thread that has.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use tracing::{dispatcher, subscriber::NoSubscriber};

use crate::plumbing::{catch_panic, lock};

/// Some warnings name a host or a model, of which there can be any number.
const MAX_OPEN_ENDED: usize = 256;

/// With this many warnings kept, those that are [announced](Warnings::announce) are only logged.
const MAX_ANNOUNCED: usize = 64;

/// How many warnings that are only logged may wait for a thread that has a subscriber.
const MAX_LOG_ONLY: usize = 1024;

codes! {
    /// What a warning is about. Each has a section of that name in `docs/reference/warnings.md`.
    pub(crate) enum Topic {
        Settings = "settings",
        GlobalFilter = "global-filter",
        Calls = "calls",
        Prices = "prices",
        Cache = "cache",
        Tags = "tags",
        Budgets = "budgets",
        Ledger = "ledger",
        Store = "store",
        Export = "export",
        SpanProcessor = "span-processor",
        Shutdown = "shutdown",
    }
}

impl Topic {
    fn is_open_ended(self) -> bool {
        matches!(self, Self::Calls | Self::Prices)
    }
}

#[derive(Default)]
pub(super) struct Warnings {
    given: Mutex<Given>,
    /// Spares each call a look at the list.
    has_unlogged: AtomicBool,
}

#[derive(Default)]
struct Given {
    /// The hash of each warning's topic and subject.
    subjects: HashSet<u64>,
    lines: Vec<String>,
    /// How many of those have been logged.
    logged: usize,
    /// Further lines, which are forgotten once they have been logged.
    log_only: Vec<String>,
}

impl Warnings {
    /// Keeps the first warning on each subject of a topic. `message` may decline with `None`.
    /// Says whether it kept this one.
    pub(super) fn add(
        &self,
        topic: Topic,
        subject: impl Hash,
        message: impl FnOnce() -> Option<String>,
    ) -> bool {
        let mut hasher = DefaultHasher::new();
        (topic, subject).hash(&mut hasher);
        let subject = hasher.finish();

        let mut given = lock(&self.given);
        let is_full = topic.is_open_ended() && given.lines.len() >= MAX_OPEN_ENDED;
        if is_full || given.subjects.contains(&subject) {
            return false;
        }
        let Some(message) = message() else { return false };
        given.subjects.insert(subject);
        given.lines.push(line(topic, &message));
        self.has_unlogged.store(true, Ordering::Relaxed);
        true
    }

    pub(super) fn announce(&self, topic: Topic, message: &str) {
        let mut given = lock(&self.given);
        if given.lines.len() < MAX_ANNOUNCED {
            given.lines.push(line(topic, message));
        } else if given.log_only.len() < MAX_LOG_ONLY {
            given.log_only.push(line(topic, message));
        }
        self.has_unlogged.store(true, Ordering::Relaxed);
    }

    /// Runs the application's log layers, so no lock may be held.
    pub(super) fn log_new(&self) {
        if !self.has_unlogged.load(Ordering::Relaxed)
            || dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>())
        {
            return;
        }
        let mut given = lock(&self.given);
        let mut new = given.lines[given.logged..].to_vec();
        new.append(&mut given.log_only);
        given.logged = given.lines.len();
        self.has_unlogged.store(false, Ordering::Relaxed);
        drop(given);
        for line in new {
            catch_panic(|| tracing::warn!(target: "tracing_llm", parent: None, "{line}"));
        }
    }

    pub(super) fn all(&self) -> Vec<String> {
        lock(&self.given).lines.clone()
    }
}

/// A message has several lines if it quotes a plan. They are joined with semicolons.
fn line(topic: Topic, message: &str) -> String {
    let joined = message.trim().replace(":\n", ": ").replace('\n', "; ");
    let printable = joined.replace(char::is_control, " ");
    format!("{printable} (see tracing-llm's docs/reference/warnings.md#{topic})")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Code;

    #[test]
    fn a_warning_is_one_line_that_says_where_to_read_more() {
        assert_eq!(
            line(Topic::Prices, "Add this:\n[[plan]]\nhost = \"a\"\r\u{1b}"),
            "Add this: [[plan]]; host = \"a\"   (see tracing-llm's docs/reference/warnings.md#prices)"
        );
    }

    #[test]
    fn every_topic_has_its_section() {
        let page = include_str!("../../docs/reference/warnings.md");
        let headings = page.lines().filter_map(|line| line.strip_prefix("## "));
        let anchors: Vec<_> = headings.map(|it| it.to_lowercase().replace(' ', "-")).collect();
        let topics: Vec<_> = Topic::ALL.iter().map(|topic| topic.as_str()).collect();
        assert_eq!(anchors, topics);
    }

    #[test]
    fn warnings_about_models_are_bounded_and_crowd_out_no_other() {
        let warnings = Warnings::default();
        for model in 0..2 * MAX_OPEN_ENDED {
            warnings.add(Topic::Prices, model, || Some("unpriced".to_owned()));
        }
        warnings.add(Topic::Ledger, (), || Some("full".to_owned()));
        warnings.add(Topic::Ledger, (), || Some("full again".to_owned()));
        assert_eq!(warnings.all().len(), MAX_OPEN_ENDED + 1);
    }
}
