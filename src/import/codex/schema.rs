//! The parts of a rollout's lines that bear on usage.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    import::lines::{self, BadLine, Whole},
    model::{Name, Usage},
};

#[derive(Deserialize)]
pub(super) struct RolloutLine<'a> {
    pub(super) r#type: Name,
    pub(super) timestamp: Option<Name>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

impl<'a> RolloutLine<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Option<Self>, BadLine> {
        lines::typed(text, &["session_meta", "turn_context", "token_usage_record", "event_msg"])
    }

    pub(super) fn payload<T: Deserialize<'a>>(&self) -> Result<T, BadLine> {
        lines::object(self.payload.ok_or(BadLine::Unfamiliar)?.get())
            .map_err(|_| BadLine::Unfamiliar)
    }

    pub(super) fn event(&self) -> Result<Option<Event>, BadLine> {
        let payload = self.payload.map(RawValue::get).filter(|text| text.starts_with('{'));
        payload.map_or(Ok(None), |text| lines::typed(text, &["token_count"]))
    }
}

#[derive(Default, Deserialize)]
pub(super) struct SessionMeta {
    pub(super) id: Name,
    pub(super) session_id: Option<Name>,
    pub(super) model_provider: Option<Name>,
    pub(super) forked_from_id: Option<Name>,
    parent_thread_id: Option<Name>,
    thread_source: Option<Value>,
    #[serde(default)]
    source: Value,
}

impl SessionMeta {
    pub(super) fn of_thread(id: Name) -> Self {
        Self { id, ..Self::default() }
    }

    /// The thread that this one was forked from or spawned by.
    pub(super) fn parent(&self) -> Option<Name> {
        let spawner = self.source["subagent"]["thread_spawn"]["parent_thread_id"].as_str();
        let fork = self.forked_from_id.as_deref();
        let parent = self.parent_thread_id.as_deref();
        let mut named = [fork, parent, spawner, self.session_id.as_deref()].into_iter().flatten();
        named.find(|id| !id.is_empty() && self.id != *id).map(Name::from)
    }

    /// The kind of sub-agent that the thread is, if it is one.
    pub(super) fn sub_agent(&self) -> Option<&str> {
        let about = &self.source["subagent"];
        let is_one = !about.is_null()
            || self.parent_thread_id.is_some()
            || self.thread_source.as_ref().is_some_and(|source| source == "subagent");
        let names = [about, &about["thread_spawn"]["agent_role"], &about["other"]];
        let kind = names.into_iter().filter_map(Value::as_str).find(|kind| !kind.is_empty());
        is_one.then_some(kind.unwrap_or("subagent"))
    }

    /// A sub-agent works in its parent's session. A fork is a session of its own.
    pub(super) fn conversation(&self) -> Name {
        let parent = || self.sub_agent().and_then(|_| self.parent());
        self.session_id.clone().or_else(parent).unwrap_or_else(|| self.id.clone())
    }
}

#[derive(Deserialize)]
pub(super) struct TurnContext {
    pub(super) turn_id: Option<Name>,
    pub(super) model: Option<Name>,
}

#[derive(Deserialize)]
pub(super) struct UsageRecord {
    pub(super) response_id: Option<Name>,
    pub(super) turn_id: Option<Name>,
    pub(super) usage: Option<TokenUsage>,
}

#[derive(Deserialize)]
pub(super) struct Event {
    pub(super) r#type: Name,
    pub(super) turn_id: Option<Name>,
    pub(super) info: Option<TokenCount>,
    pub(super) thread_settings: Option<ThreadSettings>,
}

#[derive(Deserialize)]
pub(super) struct TokenCount {
    pub(super) total_token_usage: Option<TokenUsage>,
    pub(super) last_token_usage: Option<TokenUsage>,
}

#[derive(Deserialize)]
pub(super) struct ThreadSettings {
    service_tier: Option<Name>,
}

impl ThreadSettings {
    pub(super) fn tier(self) -> Option<Name> {
        self.service_tier.map(|tier| if tier == "fast" { "priority".into() } else { tier })
    }
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct TokenUsage {
    input_tokens: Option<Whole>,
    cached_input_tokens: Option<Whole>,
    cache_write_input_tokens: Option<Whole>,
    output_tokens: Option<Whole>,
    reasoning_output_tokens: Option<Whole>,
}

impl TokenUsage {
    pub(super) fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input_tokens.map(u64::from),
            cache_read_tokens: self.cached_input_tokens.map(u64::from),
            cache_write_tokens: self.cache_write_input_tokens.map(u64::from),
            output_tokens: self.output_tokens.map(u64::from),
            reasoning_tokens: self.reasoning_output_tokens.map(u64::from),
            ..Usage::default()
        }
    }
}
