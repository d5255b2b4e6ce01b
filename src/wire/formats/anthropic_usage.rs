//! Anthropic's usage object, whose fields a stream revises one by one.

use super::{
    cost,
    counts::{Exclusive, add_detail, is_usage, sum},
};
use crate::{
    model::{Detail, Name, Unreadable, Usage},
    wire::{Scan, draft::Draft, json::Json},
};

/// The most further models that one response is believed to bill.
const MAX_OTHER_MODELS: usize = 64;

/// Which entries of `usage.iterations` count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Iterations {
    All,
    AdvisorOnly,
}

/// Reads a bare `usage` object from an agent's log, where only an advisor's iterations are added.
#[cfg(feature = "import")]
pub(crate) fn read_anthropic_usage(usage_object: &[u8]) -> Scan {
    use super::{Rules, close_nothing};
    use crate::wire::{End, events::Events, json::Keep};

    const BARE_USAGE: Rules = Rules {
        keep: |_| Keep::Everything,
        read: |draft, object| {
            read(draft, object, true, Iterations::AdvisorOnly).map(|()| Json::default())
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
    cost::read(draft, object);

    let held = &mut draft.memory.anthropic;
    held.answer.revise(WireCounts::read(object)?);
    if object.get("iterations").exists() {
        let mut answer = WireCounts::default();
        (held.beside, draft.scan.other_models) = Default::default();
        for iteration in object.get("iterations").items() {
            let work = WireCounts::read(iteration)?;
            match iteration.get("type").tag() {
                b"advisor_message" => {
                    other_model(&mut draft.scan, iteration.get("model"))?.add(&work.usage());
                }
                _ if iterations == Iterations::AdvisorOnly => {}
                b"message" | b"fallback_message" => answer.add(work),
                _ => held.beside.add(&work.usage()),
            }
        }
        held.answer.revise(answer);
    }
    let mut usage = held.answer.usage();
    usage.add(&held.beside);
    draft.snapshot(usage, is_final);
    Ok(())
}

fn other_model<'a>(scan: &'a mut Scan, model: Json<'_>) -> Result<&'a mut Usage, Unreadable> {
    let (models, model) = (&mut scan.other_models, model.name());
    let model = model.unwrap_or(Name::from_static("unknown"));
    let at = models.iter().position(|(held, _)| *held == model).unwrap_or(models.len());
    if at == models.len() && at < MAX_OTHER_MODELS {
        models.push((model, Usage::default()));
    }
    models.get_mut(at).map(|(_, usage)| usage).ok_or(Unreadable::BadCount)
}

/// What the usage objects of one response have said so far.
#[derive(Default)]
pub(super) struct Snapshot {
    answer: WireCounts,
    /// Work of the same model that the top-level counts leave out, such as compaction.
    beside: Usage,
}

/// The counts as on the wire, in the order of [`WireCounts::read`].
#[derive(Clone, Copy, Default)]
struct WireCounts([Option<u64>; 9]);

impl WireCounts {
    fn read(object: Json<'_>) -> Result<Self, Unreadable> {
        let (lifetimes, tools) = (object.get("cache_creation"), object.get("server_tool_use"));
        Ok(Self([
            object.get("input_tokens").count()?,
            object.get("cache_read_input_tokens").count()?,
            object.get("cache_creation_input_tokens").count()?,
            object.get("output_tokens").count()?,
            object.get("output_tokens_details").get("thinking_tokens").count()?,
            lifetimes.get("ephemeral_5m_input_tokens").count()?,
            lifetimes.get("ephemeral_1h_input_tokens").count()?,
            tools.get("web_search_requests").count()?,
            tools.get("web_fetch_requests").count()?,
        ]))
    }

    /// Replaces the counts that `newer` has, 0 included.
    fn revise(&mut self, newer: Self) {
        self.0.iter_mut().zip(newer.0).for_each(|(held, newer)| *held = newer.or(*held));
        // A delta may lower the cache writes without splitting them again.
        if let [_, _, Some(written), _, _, None, None, ..] = newer.0 {
            let [.., for_5m, for_1h, _, _] = &mut self.0;
            *for_1h = for_1h.map(|count| count.min(written));
            *for_5m = for_5m.map(|count| count.min(written - for_1h.unwrap_or(0)));
        }
    }

    fn add(&mut self, more: Self) {
        self.0.iter_mut().zip(more.0).for_each(|(held, more)| *held = sum([*held, more]));
    }

    fn usage(self) -> Usage {
        let [input, cache_read, cache_write, output, thinking, for_5m, for_1h, searches, fetches] =
            self.0;
        let counts = Exclusive { input, cache_read, cache_write, output };
        let mut usage = Usage { reasoning_tokens: thinking, ..counts.usage() };

        add_detail(&mut usage, Detail::CacheWrite5m, for_5m);
        add_detail(&mut usage, Detail::CacheWrite1h, for_1h);
        add_detail(&mut usage, Detail::WebSearches, searches);
        add_detail(&mut usage, Detail::WebFetches, fetches);
        usage
    }
}
