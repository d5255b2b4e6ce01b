//! Anthropic Messages.

use super::{
    Output, Rules, close_nothing, cost,
    counts::{Exclusive, add_detail, add_usage},
    keep_usage,
};
use crate::{
    record::{Detail, Name, Unreadable, Usage},
    wire::{
        End, Reading, error,
        events::Events,
        json::{Json, Keep},
        tally::Tally,
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

/// The most further models that one response is believed to bill.
const MAX_OTHER_MODELS: usize = 64;

pub(super) fn keep(key: &[u8]) -> Keep {
    match key {
        b"message" | b"delta" | b"content_block" => Keep::Members,
        _ => keep_usage(key),
    }
}

/// Reads a bare `usage` object from an agent's log, where compaction iterations are not added.
pub(crate) fn read_anthropic_usage(usage_object: &[u8]) -> Reading {
    const BARE_USAGE: Rules = Rules {
        keep: |_| Keep::Everything,
        read: |tally, object| {
            read_usage(tally, object, true, Compaction::Ignored).map(|()| Json::default())
        },
        close: close_nothing,
    };
    let mut events = Events::new(&BARE_USAGE, Tally::default());
    events.whole_payload(usage_object);
    events.into_tally().finish(End::Complete)
}

pub(super) fn read<'a>(tally: &mut Tally, event: Json<'a>) -> Output<'a> {
    match event.get("type").tag() {
        b"content_block_delta" => {
            return Ok(event.get("delta").filled(&["text", "thinking", "partial_json", "content"]));
        }
        b"content_block_start" => {
            return Ok(event.get("content_block").filled(&["text", "thinking", "name"]));
        }
        b"message_start" => {
            tally.whole_body = false;
            read_message(tally, event.get("message"), false)?;
        }
        b"message_delta" => {
            tally.choice(0, event.get("delta").get("stop_reason").name());
            let usage = event.get("usage");
            tally.memory.anthropic.revised |= usage.get("output_tokens").exists();
            let is_final = tally.memory.anthropic.revised && tally.all_choices_finished();
            read_usage(tally, usage, is_final, Compaction::Added)?;
        }
        b"message_stop" => {
            tally.end();
            if tally.memory.anthropic.revised {
                tally.settle();
            }
        }
        b"error" => tally.fail(error::PROVIDER_ERROR),
        kind if kind == b"message" || tally.whole_body => read_message(tally, event, true)?,
        _ => {}
    }
    Ok(Json::default())
}

fn read_message(tally: &mut Tally, message: Json<'_>, is_final: bool) -> Result<(), Unreadable> {
    tally.identify(message.get("id"), message.get("model"));
    tally.choice(0, message.get("stop_reason").name());
    read_usage(tally, message.get("usage"), is_final, Compaction::Added)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Compaction {
    Added,
    Ignored,
}

fn read_usage(
    tally: &mut Tally,
    object: Json<'_>,
    is_final: bool,
    compaction: Compaction,
) -> Result<(), Unreadable> {
    if !object.is_object() {
        return if object.exists() { Err(Unreadable::BadCount) } else { Ok(()) };
    }
    tally.tier(object.get("service_tier"));
    if let Some(speed) = object.get("speed").name() {
        tally.reading.speed = Some(speed).filter(|speed| *speed != "standard");
    }
    cost::read(tally, object);

    let fields = &mut tally.memory.anthropic;
    fields.revise(object)?;
    // The top level is the sum of the `message` iterations only.
    if object.get("iterations").exists() {
        (fields.compaction, tally.reading.other_models) = Default::default();
    }
    for iteration in object.get("iterations").items() {
        let total = match iteration.get("type").tag() {
            b"compaction" if compaction == Compaction::Added => &mut fields.compaction,
            b"advisor_message" => other_model(&mut tally.reading, iteration.get("model"))?,
            _ => continue,
        };
        let mut work = Fields::default();
        work.revise(iteration)?;
        add_usage(total, &work.usage());
    }
    let usage = fields.usage();
    tally.snapshot(usage, is_final);
    Ok(())
}

fn other_model<'a>(reading: &'a mut Reading, model: Json<'_>) -> Result<&'a mut Usage, Unreadable> {
    let (models, model) = (&mut reading.other_models, model.name());
    let model = model.unwrap_or(Name::from_static("unknown"));
    let at = models.iter().position(|(held, _)| *held == model).unwrap_or(models.len());
    if at == models.len() && at < MAX_OTHER_MODELS {
        models.push((model, Usage::default()));
    }
    models.get_mut(at).map(|(_, usage)| usage).ok_or(Unreadable::BadCount)
}

/// The counts as on the wire. A later event replaces those that it has, 0 included.
#[derive(Default)]
pub(super) struct Fields {
    counts: Exclusive,
    thinking: Option<u64>,
    written_5m: Option<u64>,
    written_1h: Option<u64>,
    searches: Option<u64>,
    fetches: Option<u64>,
    compaction: Usage,
    /// Whether a `message_delta` has replaced the token or two of output that a stream starts with.
    revised: bool,
}

impl Fields {
    fn revise(&mut self, object: Json<'_>) -> Result<(), Unreadable> {
        let (lifetimes, tools) = (object.get("cache_creation"), object.get("server_tool_use"));
        for (field, value) in [
            (&mut self.counts.input, object.get("input_tokens")),
            (&mut self.counts.cache_read, object.get("cache_read_input_tokens")),
            (&mut self.counts.cache_write, object.get("cache_creation_input_tokens")),
            (&mut self.counts.output, object.get("output_tokens")),
            (&mut self.thinking, object.get("output_tokens_details").get("thinking_tokens")),
            (&mut self.written_5m, lifetimes.get("ephemeral_5m_input_tokens")),
            (&mut self.written_1h, lifetimes.get("ephemeral_1h_input_tokens")),
            (&mut self.searches, tools.get("web_search_requests")),
            (&mut self.fetches, tools.get("web_fetch_requests")),
        ] {
            *field = value.count()?.or(*field);
        }
        // A delta may lower the cache writes without splitting them again.
        if !lifetimes.exists()
            && let Some(written) = self.counts.cache_write
        {
            self.written_1h = self.written_1h.map(|count| count.min(written));
            let left = written - self.written_1h.unwrap_or(0);
            self.written_5m = self.written_5m.map(|count| count.min(left));
        }
        Ok(())
    }

    fn usage(&self) -> Usage {
        let mut usage = Usage { reasoning_tokens: self.thinking, ..self.counts.usage() };
        add_detail(&mut usage, Detail::CacheWrite5m, self.written_5m);
        add_detail(&mut usage, Detail::CacheWrite1h, self.written_1h);
        add_detail(&mut usage, Detail::WebSearches, self.searches);
        add_detail(&mut usage, Detail::WebFetches, self.fetches);
        add_usage(&mut usage, &self.compaction);
        usage
    }
}
