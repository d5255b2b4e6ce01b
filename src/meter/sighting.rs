//! One look at one call, and what its span is told about the outcome.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use crate::{
    content::Content,
    model::{CostSource, Name, Record, Usage, Usd},
    plumbing::lock,
    wire::{Format, RequestFacts},
};

/// A record that has no id and no price yet, with what only export needs.
pub(crate) struct Sighting {
    pub(crate) record: Record,
    pub(crate) other_models: Vec<(Name, Usage)>,
    /// Some hosts are priced by path.
    pub(crate) url_path: Option<Name>,
    pub(crate) timing: Timing,
    /// Present if the span is being exported.
    pub(crate) annotation: Option<Arc<Annotation>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    pub(crate) duration: Duration,
    pub(crate) first_chunk: Option<Duration>,
}

impl Sighting {
    /// Boxed, since it is large and changes hands many times.
    pub(crate) fn new(mut record: Record, timing: Timing) -> Box<Self> {
        record.duration_ms = timing.duration.as_millis().try_into().ok();
        Box::new(Self {
            record,
            other_models: Vec::new(),
            url_path: None,
            timing,
            annotation: None,
        })
    }

    /// Releases the span for export. `increase` is `None` if this was no call of its own.
    pub(crate) fn conclude(mut self: Box<Self>, increase: Option<Increase>) {
        if let Some(annotation) = self.annotation.take() {
            annotation.conclude(Verdict { sighting: self, increase });
        }
    }
}

/// What a sighting added to the totals.
pub(crate) struct Increase {
    pub(crate) is_new_call: bool,
    /// The call's own usage id, which a later sighting does not change.
    pub(crate) usage_id: Name,
    pub(crate) usage: Usage,
    pub(crate) cost: Option<(Usd, CostSource)>,
}

impl Increase {
    pub(super) fn add(&mut self, other: &Self) {
        self.usage.add(&other.usage);
        let costs = self.cost.into_iter().chain(other.cost);
        self.cost = costs.reduce(|(sum, source), (cost, _)| (sum + cost, source));
    }
}

pub(crate) struct Verdict {
    pub(crate) sighting: Box<Sighting>,
    pub(crate) increase: Option<Increase>,
}

/// The attributes of a tapped call that have no place in its record.
#[derive(Default)]
pub(crate) struct Description {
    pub(crate) format: Option<Format>,
    pub(crate) request: RequestFacts,
    pub(crate) finish_reasons: Vec<Name>,
    pub(crate) system_fingerprint: Option<Name>,
    pub(crate) status: Option<Name>,
    pub(crate) content: Vec<(&'static str, String)>,
}

/// All that the span processor needs to know about a span.
///
/// The verdict can come after the span has ended: a wrapper may still complete the call, or the
/// ledger may still show it to be a duplicate.
pub(crate) struct Annotation {
    pub(crate) is_call: bool,
    pub(crate) description: Option<Box<Description>>,
    pub(crate) content: Option<Content>,
    verdict: OnceLock<Verdict>,
    waiting: Mutex<Vec<Waiter>>,
}

type Waiter = Box<dyn FnOnce(&Annotation, &Verdict) + Send>;

impl Annotation {
    pub(crate) fn new(
        is_call: bool,
        description: Option<Box<Description>>,
        content: Option<Content>,
    ) -> Self {
        Self { is_call, description, content, verdict: OnceLock::new(), waiting: Mutex::default() }
    }

    pub(crate) fn verdict(&self) -> Option<&Verdict> {
        self.verdict.get()
    }

    /// Runs `waiter` as soon as there is a verdict.
    pub(crate) fn when_concluded(&self, waiter: Waiter) {
        let mut waiting = lock(&self.waiting);
        let Some(verdict) = self.verdict() else { return waiting.push(waiter) };
        drop(waiting);
        waiter(self, verdict);
    }

    fn conclude(&self, verdict: Verdict) {
        let verdict = self.verdict.get_or_init(|| verdict);
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.into_iter().for_each(|waiter| waiter(self, verdict));
    }
}
