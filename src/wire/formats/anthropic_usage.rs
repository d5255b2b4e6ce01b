//! Anthropic's usage object, whose fields a stream revises one by one.

use super::{
    cost,
    counts::{Exclusive, add_detail, finer, incidental, is_usage, sum},
    openai_usage::has_other_lifetime,
    tool_counts,
};
use crate::{
    model::{Detail, Name, OtherModel, Unreadable, Usage},
    wire::{
        Scan,
        draft::{Draft, update_name},
        json::Json,
    },
};

/// The most further models that one response is believed to bill.
const MAX_OTHER_MODELS: usize = 64;

/// Which entries of `usage.iterations` count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Iterations {
    All,
    #[cfg(feature = "import")]
    OtherModels,
}

/// Reads a bare `usage` object from an agent's log, where only other models' iterations are added.
#[cfg(feature = "import")]
pub(crate) fn read_anthropic_usage(usage_object: &[u8]) -> Scan {
    use super::{Rules, close_nothing};
    use crate::wire::{End, events::Events, json::Keep};

    const BARE_USAGE: Rules = Rules {
        keep: |_| Keep::Everything,
        read: |draft, object| {
            read(draft, object, true, Iterations::OtherModels).map(|()| Json::default())
        },
        close: close_nothing,
    };
    let mut events = Events::new(&BARE_USAGE, Draft::default());
    events.whole_payload(usage_object);
    events.into_draft().finish(End::Complete)
}

pub(super) fn read(
    draft: &mut Draft,
    object: Json<'_>,
    is_final: bool,
    iterations: Iterations,
) -> Result<(), Unreadable> {
    if !is_usage(object)? {
        return Ok(());
    }
    draft.tier(object.get("service_tier"));
    if let Some(speed) = object.get("speed").name() {
        draft.scan.facts.speed = Some(speed).filter(|speed| *speed != "standard");
    }
    if let Some(region) = object.get("inference_geo").name() {
        draft.scan.facts.region =
            Some(region).filter(|region| !matches!(region.as_str(), "global" | "not_available"));
    }
    cost::read(draft, object);
    tool_counts::read(draft, object.get("server_tool_use"));
    if has_other_lifetime(object.get("cache_creation")) {
        draft.fees().once(Detail::UnknownFees, "lifetime");
    }

    draft.memory.anthropic.answer.revise(WireCounts::read(object)?);
    if object.get("iterations").exists() {
        read_iterations(draft, object.get("iterations"), iterations)?;
    }
    let held = &draft.memory.anthropic;
    let mut usage = held.answer.usage();
    usage.add(&held.beside);
    draft.scan.facts.refusal = held.refusal.clone().filter(|_| usage.output_tokens == Some(0));
    draft.may_be_canned |= draft.scan.facts.refusal.is_some();
    draft.snapshot(usage, is_final);
    Ok(())
}

/// Each iteration is billed at its own model. Before a fallback, a `message` is one that declined.
fn read_iterations(
    draft: &mut Draft,
    list: Json<'_>,
    wanted: Iterations,
) -> Result<(), Unreadable> {
    let held = &mut draft.memory.anthropic;
    let scan = &mut draft.scan;
    let fallback =
        list.items().filter(|entry| entry.get("type").str_bytes() == b"fallback_message").last();
    update_name(&mut scan.facts.response_model, fallback.unwrap_or_default().get("model"));

    let mut answer = WireCounts::default();
    let mut passes = 0_u64;
    // Each list of iterations is complete, and replaces what an earlier event's list said.
    held.beside = Usage::default();
    scan.other_models.clear();
    for iteration in list.items() {
        let work = WireCounts::read(iteration)?;
        let model = iteration.get("model").name();
        let kind = iteration.get("type").str_bytes();
        let is_answer = matches!(kind, b"message" | b"fallback_message");
        let has_declined = is_answer
            && fallback.is_some()
            && model.as_ref().map_or(kind == b"message", |model| {
                Some(model) != scan.facts.response_model.as_ref()
            });
        if has_declined {
            let (model, category) = held.declined(model);
            let attempt = other_model(scan, model)?;
            attempt.usage.add(&work.usage());
            attempt.refusal = (attempt.usage.output_tokens == Some(0)).then_some(category);
        } else if kind == b"advisor_message" {
            other_model(scan, model)?.usage.add(&work.usage());
        } else if wanted == Iterations::All {
            passes += 1;
            if is_answer { answer.add(work) } else { held.beside.add(&work.usage()) }
        }
    }
    held.answer.replace(answer);
    held.beside.details.add(Detail::FurtherPasses, passes.saturating_sub(1));
    Ok(())
}

fn other_model(scan: &mut Scan, model: Option<Name>) -> Result<&mut OtherModel, Unreadable> {
    let others = &mut scan.other_models;
    let model = model.unwrap_or(OtherModel::UNNAMED);
    let at = others.iter().position(|other| other.model == model).unwrap_or(others.len());
    if at == others.len() && at < MAX_OTHER_MODELS {
        others.push(OtherModel { model, usage: Usage::default(), refusal: None });
    }
    others.get_mut(at).ok_or(Unreadable::BadCount)
}

/// What one response has said so far that bears on its usage.
#[derive(Default)]
pub(super) struct Snapshot {
    answer: WireCounts,
    /// Work of the same model that the top-level counts leave out, such as compaction.
    beside: Usage,
    /// Each model that handed the request on, with the category of its refusal.
    declined: Vec<(Option<Name>, Name)>,
    /// The category, if the last model refused too.
    pub(super) refusal: Option<Name>,
}

impl Snapshot {
    pub(super) fn note_declined(&mut self, model: Option<Name>, category: Name) {
        if self.declined.len() < MAX_OTHER_MODELS {
            self.declined.push((model, category));
        }
    }

    /// The model of an attempt that declined, and its category.
    fn declined(&self, model: Option<Name>) -> (Option<Name>, Name) {
        let noted = self.declined.iter().find(|(noted, _)| model.is_none() || *noted == model);
        noted.cloned().unwrap_or((model, Name::from_static("unknown")))
    }
}

/// The counts as on the wire.
#[derive(Clone, Copy, Default)]
struct WireCounts {
    /// Input, cache reads, cache writes, output, thinking, and the writes for five minutes and for an hour.
    counts: [Option<u64>; 7],
    /// Whether the cache reads came under OpenAI's name, whose input would include them.
    is_read_doubtful: bool,
    has_bad_count: bool,
}

impl WireCounts {
    fn read(object: Json<'_>) -> Result<Self, Unreadable> {
        let mut noted = Usage::default();
        let mut finer = |value| finer(&mut noted, value);
        let usual_read = finer(object.get("cache_read_input_tokens"));
        let in_details = || object.get("input_tokens_details").get("cached_tokens");
        let other_read = finer(object.get("cached_tokens").or(in_details))
            .filter(|read| *read > 0 && usual_read.unwrap_or(0) == 0);
        let read = other_read.or(usual_read);
        let input = object.get("input_tokens");
        let lifetimes = object.get("cache_creation");
        let counts = [
            // Kimi's way to say that all of it was cached.
            if input.integer() == Some(-1) && read > Some(0) { Some(0) } else { input.count()? },
            read,
            finer(object.get("cache_creation_input_tokens")),
            object.get("output_tokens").count()?,
            incidental(object.get("output_tokens_details").get("thinking_tokens")),
            finer(lifetimes.get("ephemeral_5m_input_tokens")),
            finer(lifetimes.get("ephemeral_1h_input_tokens")),
        ];
        Ok(Self {
            counts,
            is_read_doubtful: other_read.is_some(),
            has_bad_count: !noted.details.is_empty(),
        })
    }

    /// Takes a later event's counts. Its zeros are believed only if their tokens have moved to
    /// another count: the prompt cannot shrink.
    fn revise(&mut self, mut newer: Self) {
        let mut revised = *self;
        revised.replace(newer);
        if revised.prompt() < self.prompt() {
            for count in &mut newer.counts {
                if *count == Some(0) {
                    *count = None;
                }
            }
        }
        self.replace(newer);
    }

    /// Replaces the counts that `newer` has.
    fn replace(&mut self, newer: Self) {
        for (held, newer) in self.counts.iter_mut().zip(newer.counts) {
            *held = newer.or(*held);
        }
        self.is_read_doubtful |= newer.is_read_doubtful;
        self.has_bad_count |= newer.has_bad_count;
        // A delta may lower the cache writes without splitting them again.
        if let [_, _, Some(written), _, _, None, None] = newer.counts {
            let [.., for_5m, for_1h] = &mut self.counts;
            *for_1h = for_1h.map(|count| count.min(written));
            *for_5m = for_5m.map(|count| count.min(written - for_1h.unwrap_or(0)));
        }
    }

    fn add(&mut self, more: Self) {
        for (held, more) in self.counts.iter_mut().zip(more.counts) {
            *held = sum([*held, more]);
        }
        self.has_bad_count |= more.has_bad_count;
    }

    fn prompt(&self) -> Option<u64> {
        let [input, cache_read, cache_write, ..] = self.counts;
        sum([input, cache_read, cache_write])
    }

    fn usage(self) -> Usage {
        let [input, cache_read, cache_write, output, thinking, for_5m, for_1h] = self.counts;
        let counts = Exclusive { input, cache_read, cache_write, output };
        let mut usage = Usage { reasoning_tokens: thinking, ..counts.usage() };

        add_detail(&mut usage, Detail::CacheWrite5m, for_5m);
        add_detail(&mut usage, Detail::CacheWrite1h, for_1h);
        if self.is_read_doubtful && input >= cache_read {
            add_detail(&mut usage, Detail::DoubtfulInput, cache_read);
        }
        usage.details.add(Detail::BadCounts, self.has_bad_count.into());
        usage
    }
}
