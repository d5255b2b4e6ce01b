//! A request that has been answered, and whether a later one carries on from it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    difference::{Difference, are_same, shared_start},
    rules::{CacheKind, CacheRules, InputCounts},
};
use crate::{
    model::{Block, MissCause, Name, Outline, QuickHash, Record, Timing},
    price::is_sum_of_passes,
};

pub(super) struct Request {
    pub(super) outline: Arc<Outline>,
    pub(super) rules: CacheRules,
    pub(super) counts: InputCounts,
    pub(super) started: Timestamp,
    /// From then on, what it cached could be read.
    pub(super) answered: Timestamp,
    server: (Option<Name>, Option<Name>, Option<u16>),
    model: Option<Name>,
    pub(super) usage_id: Name,
    pub(super) conversation_id: Option<Name>,
    /// Whether its counts are those of its own blocks, read once.
    pub(super) counts_match_outline: bool,
    /// Whether it, or a request that it carries on from, has read from a cache.
    pub(super) has_seen_a_hit: bool,
    pub(super) parts: BTreeMap<Name, u64>,
}

impl Request {
    /// `None` if its input was not counted.
    pub(super) fn new(record: &Record, outline: Arc<Outline>, timing: Timing) -> Option<Self> {
        let counts = InputCounts::of(record)?;
        let mut rules = CacheRules::of(record);
        let has_bedrocks_markers =
            record.provider.as_deref() == Some("aws.bedrock") && !outline.markers.is_empty();
        if outline.caches_only_marked || has_bedrocks_markers {
            rules.kind = CacheKind::Marked;
        }
        rules.lifetime = outline.lifetime.or(rules.lifetime);
        let wait = timing.first_chunk.unwrap_or(timing.duration);
        Some(Self {
            rules,
            counts,
            started: record.time,
            answered: record.time.checked_add(wait).unwrap_or(record.time),
            server: (record.provider.clone(), record.server_address.clone(), record.server_port),
            model: record.request_model.as_ref().or(record.model()).cloned(),
            usage_id: record.usage_id.clone(),
            conversation_id: record.conversation_id.clone(),
            counts_match_outline: !outline.has_hidden_input && !is_sum_of_passes(record),
            has_seen_a_hit: counts.read > Some(0),
            parts: BTreeMap::new(),
            outline,
        })
    }

    /// How many of its blocks it has left in the cache.
    pub(super) fn cached_blocks(&self) -> usize {
        match self.outline.markers.last() {
            Some(marked) if self.rules.kind == CacheKind::Marked => *marked,
            _ => self.outline.blocks.len(),
        }
    }

    /// Whether this one could have read what `earlier` cached, were the two alike.
    pub(super) fn could_read_from(&self, earlier: &Self) -> bool {
        self.server == earlier.server && earlier.answered <= self.started
    }

    pub(super) fn difference_from(&self, earlier: &Self) -> Option<Difference> {
        if self.model != earlier.model {
            return Some(Difference::new(MissCause::ModelChanged, "model"));
        }
        // OpenAI's cache is known to outlast a change of `tool_choice`.
        let can_spoil =
            |setting: &str| setting != "tool_choice" || self.rules.kind != CacheKind::Automatic;
        Difference::between(&earlier.outline, &self.outline, earlier.cached_blocks(), can_spoil)
    }

    /// Whether it has all of `earlier`'s blocks, and only adds to them.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        let blocks = &earlier.outline.blocks;
        self.model == earlier.model && shared_start(blocks, &self.outline.blocks) == blocks.len()
    }

    /// How many turns the model has taken in its messages, after the first so many blocks of those.
    pub(super) fn turns_after(&self, blocks: usize) -> usize {
        let is_by_model = |block: &Block| block.part.is_by_model();
        let rest = self.outline.messages().get(blocks..).unwrap_or_default();
        let runs = rest.chunk_by(|one, next| is_by_model(one) == is_by_model(next));
        runs.filter(|run| is_by_model(&run[0])).count()
    }

    /// How many blocks of `earlier`'s messages it has. `None` unless it was meant to read `earlier`'s cache,
    /// as the next turn of a conversation is. `own_blocks` are the hashes of its own messages.
    pub(super) fn blocks_carried_from(
        &self,
        earlier: &Self,
        own_blocks: &HashSet<u64, QuickHash>,
    ) -> Option<usize> {
        let is_carried = |block: &&Block| own_blocks.contains(&block.hash);
        let before = earlier.outline.messages();
        let now = self.outline.messages();
        let carried = before.iter().filter(is_carried).count();
        let has_all_its_messages = shared_start(before, now) == before.len();
        let cached_no_message = earlier.cached_blocks() <= earlier.outline.system_end;
        let Some(difference) = self.difference_from(earlier) else {
            // A new conversation shares the tools and the system prompt too, and is no miss.
            return (has_all_its_messages || !cached_no_message).then_some(carried);
        };

        let conversations = earlier.conversation_id.as_ref().zip(self.conversation_id.as_ref());
        if self.usage_id != earlier.usage_id
            || conversations.is_some_and(|(one, other)| one != other)
        {
            return None;
        }
        let has_grown = now.len() > before.len();
        let is_meant_to_read = if has_all_its_messages {
            // The same first question may have been put to another agent.
            has_grown || self.turns_after(0) > 0 || self.has_a_start_like(earlier)
        } else if cached_no_message {
            // It cached only what conversations share, so its messages do not matter.
            matches!(difference.cause, MissCause::SystemValue | MissCause::ToolsReordered)
        } else {
            let keeps_last_two_blocks =
                before.len() >= 2 && before.iter().rev().take(2).all(|block| is_carried(&block));
            let has_most = 2 * carried >= before.len() && earlier.turns_after(0) > 0;
            let is_next_turn = self.turns_after(0) == earlier.turns_after(0) + 1;
            let only_messages_differ = difference.cause == MissCause::HistoryEdited;
            // After an edit of the only message, nothing but its place shows the turn to be the next.
            let may_follow_an_edit = is_next_turn
                && only_messages_differ
                && (conversations.is_some() || self.turns_after(0) == 1);
            keeps_last_two_blocks || (has_most && has_grown) || may_follow_an_edit
        };
        is_meant_to_read.then_some(carried)
    }

    fn has_a_start_like(&self, other: &Self) -> bool {
        let size = |request: &Self| {
            request
                .outline
                .tools_and_system()
                .iter()
                .map(|block| u64::from(block.bytes))
                .sum::<u64>()
        };
        let system = self.outline.system();
        let has_same_system = !system.is_empty() && are_same(system, other.outline.system());
        has_same_system || size(self).abs_diff(size(other)) <= size(self) / 4
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        /// For its own names, its outline's fields, and its keys in the memory's table.
        const FIXED: usize = 1024;

        let outline = &self.outline;
        let names = outline.tool_names.iter().chain(self.parts.keys());
        FIXED
            + size_of::<Block>() * outline.blocks.capacity()
            + size_of::<usize>() * outline.markers.capacity()
            + names.map(|name| name.len() + 2 * size_of::<Name>()).sum::<usize>()
    }
}
