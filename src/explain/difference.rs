//! The first place at which a request does not extend an earlier one.

use crate::model::{Block, MissCause, Name, Outline};

pub(crate) struct Difference {
    pub(crate) cause: MissCause,
    pub(crate) at: Name,
}

impl Difference {
    pub(super) fn new(cause: MissCause, at: &'static str) -> Self {
        Self { cause, at: Name::from_static(at) }
    }

    /// Looks at the first `cached_blocks` of `earlier`, and at the settings that `can_spoil` the cache.
    pub(crate) fn between(
        earlier: &Outline,
        later: &Outline,
        cached_blocks: usize,
        can_spoil: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let shared = shared_start(&earlier.blocks, &later.blocks);
        let differs_within_cache = shared < cached_blocks;
        if differs_within_cache && !are_same(earlier.tools(), later.tools()) {
            let is_reordered = sum_in_any_order(earlier.tools()) == sum_in_any_order(later.tools());
            let cause =
                if is_reordered { MissCause::ToolsReordered } else { MissCause::ToolsChanged };
            return Some(Self::new(cause, "tools"));
        }
        if differs_within_cache && !are_same(earlier.system(), later.system()) {
            let is_value = earlier.system_without_values == later.system_without_values;
            let cause = if is_value { MissCause::SystemValue } else { MissCause::SystemChanged };
            return Some(Self::new(cause, "system"));
        }
        let is_in_both = |setting: &&(&str, u64)| {
            earlier.settings.contains(setting) && later.settings.contains(setting)
        };
        let mut changed =
            earlier.settings.iter().chain(&later.settings).filter(|setting| !is_in_both(setting));
        if let Some((name, _)) = changed.find(|(name, _)| can_spoil(name)) {
            return Some(Self::new(MissCause::SettingChanged, name));
        }
        if !differs_within_cache {
            return None;
        }
        let differing =
            [earlier, later].into_iter().filter_map(|outline| outline.blocks.get(shared));
        let message = differing.map(|block| block.message).min()?;
        Some(Self {
            cause: MissCause::HistoryEdited,
            at: Name::format(format_args!("messages[{message}]")),
        })
    }
}

/// How many blocks both begin with.
pub(super) fn shared_start(one: &[Block], other: &[Block]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one.hash == other.hash).count()
}

pub(super) fn are_same(one: &[Block], other: &[Block]) -> bool {
    one.len() == other.len() && shared_start(one, other) == one.len()
}

pub(super) fn sum_in_any_order(blocks: &[Block]) -> u64 {
    blocks.iter().fold(0, |sum, block| sum.wrapping_add(block.hash))
}
