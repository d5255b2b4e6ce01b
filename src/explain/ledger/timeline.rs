//! The calls of one usage id to one model in the order of time, and the misses that only that order shows.

use std::{collections::HashMap, hash::BuildHasher};

use jiff::{SignedDuration, Timestamp};

use crate::{
    explain::{
        parts::{SYSTEM, TOOLS},
        rules::{CacheKind, CacheRules, HOUR, InputCounts},
        tools::ToolOrder,
    },
    model::{CacheMiss, Detail, MissCause, Name, QuickHash, Record},
    price::{InputRates, is_sum_of_passes},
};

pub(super) struct Timeline {
    pub(super) rules: CacheRules,
    pub(super) turns: Vec<Turn>,
}

pub(super) struct Turn {
    started: Timestamp,
    ended: Timestamp,
    pub(super) conversation: Option<u64>,
    pub(super) counts: InputCounts,
    pub(super) written_for_an_hour: u64,
    pub(super) rates: Option<InputRates>,
    /// The tokens of its tools and system prompt, if its request was seen.
    pub(super) tools_and_system_tokens: Option<u64>,
    tool_order: Option<ToolOrder>,
    pub(super) miss: Option<Box<CacheMiss>>,
    /// Since the call before it in its conversation began.
    pub(super) pause: Option<SignedDuration>,
    /// Since the call before it in any conversation began.
    pub(super) idle: Option<SignedDuration>,
}

/// What a conversation's last call has left in the cache.
#[derive(Clone, Copy)]
struct CacheEntry {
    started: Timestamp,
    ended: Timestamp,
    counts: InputCounts,
    lifetime: Option<SignedDuration>,
}

impl Timeline {
    pub(super) fn with_rules_of(call: &Record) -> Self {
        Self { rules: CacheRules::of(call), turns: Vec::new() }
    }

    pub(super) fn add(&mut self, call: &Record, rates: Option<InputRates>) {
        let Some(counts) = InputCounts::of(call).filter(|_| !is_sum_of_passes(call)) else {
            return;
        };
        let duration = SignedDuration::from_millis(call.duration_ms.unwrap_or(0).cast_signed());
        let size_of_part = |part: &str| call.input_parts.get(part).copied().unwrap_or(0);
        let tools_and_system_tokens = size_of_part(TOOLS).saturating_add(size_of_part(SYSTEM));
        self.turns.push(Turn {
            started: call.time,
            ended: call.time.checked_add(duration).unwrap_or(call.time),
            conversation: call.conversation_id.as_ref().map(|id| QuickHash::default().hash_one(id)),
            counts,
            written_for_an_hour: call.details.count(Detail::CacheWrite1h),
            rates,
            tools_and_system_tokens: (!call.input_parts.is_empty())
                .then_some(tools_and_system_tokens.min(counts.all)),
            tool_order: ToolOrder::in_record(call),
            miss: call.cache_miss.clone(),
            pause: None,
            idle: None,
        });
    }

    pub(super) fn find_misses(&mut self) {
        let rules = self.rules;
        self.turns.sort_by_key(|turn| (turn.started, turn.counts.all, turn.conversation));
        let mut last_by_conversation = HashMap::<Option<u64>, CacheEntry>::new();
        let mut last_by_tool_set = HashMap::<u32, CacheEntry>::new();
        let mut last_by_tool_order = HashMap::<ToolOrder, CacheEntry>::new();
        let mut last_start = None;
        for turn in &mut self.turns {
            turn.idle =
                last_start.replace(turn.started).map(|last| turn.started.duration_since(last));
            let before = last_by_conversation.get(&turn.conversation).copied();
            turn.pause = before.map(|before| turn.started.duration_since(before.started));
            // An unpriced miss may be only the provider's diagnosis, so it is measured from the counts.
            let is_judged = match &turn.miss {
                Some(miss) => miss.usd.is_some(),
                None => turn.has_outline(),
            };
            if !is_judged
                && turn.conversation.is_some()
                && let Some(before) = before
            {
                turn.judge_by_counts(before, rules);
            }

            let lifetime = match turn.counts.written {
                _ if turn.written_for_an_hour > 0 => Some(HOUR),
                Some(0) if turn.counts.read > Some(0) => {
                    before.map_or(rules.lifetime, |before| before.lifetime)
                }
                _ => rules.lifetime,
            };
            let left = CacheEntry {
                started: turn.started,
                ended: turn.ended,
                counts: turn.counts,
                lifetime,
            };
            last_by_conversation.insert(turn.conversation, left);
            if let Some(tools) = turn.tool_order {
                let in_any_order =
                    last_by_tool_set.insert(tools.set, left).filter(|left| turn.can_read(*left));
                let in_this_order = last_by_tool_order
                    .insert(tools, left)
                    .filter(|left| !turn.is_too_late_for(*left));
                if let (Some(before), None, None) = (in_any_order, in_this_order, &turn.miss) {
                    turn.blame_order_of_tools(before, rules);
                }
            }
        }
    }
}

impl Turn {
    pub(super) fn has_outline(&self) -> bool {
        self.tools_and_system_tokens.is_some()
    }

    fn is_too_late_for(&self, left: CacheEntry) -> bool {
        left.lifetime.is_some_and(|lifetime| self.started.duration_since(left.started) > lifetime)
    }

    fn can_read(&self, left: CacheEntry) -> bool {
        left.ended <= self.started && !self.is_too_late_for(left)
    }

    /// `None` if the provider did not say how much it read from the cache.
    fn tokens_read(&self, rules: CacheRules) -> Option<u64> {
        self.counts.read.or(rules.omits_zero.then_some(0))
    }

    /// Finds the miss of a call whose request was not seen, from its counts and those of the turn before.
    fn judge_by_counts(&mut self, before: CacheEntry, rules: CacheRules) {
        // A prompt that has shrunk is another, and two calls that overlap are not two turns.
        let is_next_turn = self.counts.all >= before.counts.all && before.ended <= self.started;
        if !is_next_turn {
            return;
        }
        let Some(read) = self.tokens_read(rules) else { return };
        let is_unmarked =
            rules.kind == CacheKind::Marked && self.counts.cached() + before.counts.cached() == 0;
        if is_unmarked {
            if before.counts.all >= rules.minimum && !self.is_too_late_for(before) {
                self.record_miss(MissCause::NoMarkers, before.counts.all, None);
            }
            return;
        }
        let expected = rules.expected_read(before.counts, self.counts);
        let lost = expected.saturating_sub(read);
        let has_shown_a_cache = rules.kind != CacheKind::Unknown || before.counts.cached() > 0;
        if !has_shown_a_cache || !rules.is_loss(lost, expected) {
            return;
        }
        if let Some(verdict) = self.miss.take() {
            self.record_miss(verdict.cause, lost, verdict.at);
        } else if self.is_too_late_for(before) {
            self.record_miss(MissCause::Expired, lost, None);
        } else if lost > read {
            // A smaller loss may only mean that two agents share the conversation's id.
            self.record_miss(MissCause::Unexplained, lost, None);
        }
    }

    /// For a call whose process had not seen the request before it, which had these tools in another order.
    fn blame_order_of_tools(&mut self, before: CacheEntry, rules: CacheRules) {
        let could_be_read = rules.expected_read(before.counts, self.counts);
        let expected = self.tools_and_system_tokens.unwrap_or(0).min(could_be_read);
        let Some(read) = self.tokens_read(rules) else { return };
        let lost = expected.saturating_sub(read);
        if lost > read && expected >= rules.minimum {
            self.record_miss(MissCause::ToolsReordered, lost, Some(Name::from_static(TOOLS)));
        }
    }

    fn record_miss(&mut self, cause: MissCause, tokens: u64, at: Option<Name>) {
        let usd =
            self.rates.map(|rates| rates.cost_of_losing(tokens, self.counts.written.unwrap_or(0)));
        self.miss = Some(Box::new(CacheMiss { cause, tokens, usd, at }));
    }
}
