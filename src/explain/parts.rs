//! Shares a call's input out among the parts of its request. No tokenizer is used, so it is approximate.

use std::{cmp::Reverse, collections::BTreeMap};

use super::request::Request;
use crate::model::{Block, Name, Outline, Part};

pub(super) const TOOLS: &str = "tools";
pub(super) const SYSTEM: &str = "system";
pub(super) const RESULTS_PREFIX: &str = "results.";
const MEDIA: Name = Name::from_static("media");
const OTHER: Name = Name::from_static("other");

/// Used only beside input whose bytes say nothing of its tokens.
const BYTES_PER_TOKEN: u64 = 4;

/// A record names the results of so many tools, besides those that are new in its request.
const MAX_RESULTS: usize = 8;

/// The parts add up to the request's input. If it only adds to `earlier`, the growth of the provider's
/// count is the exact size of what it added, and only that need be shared out by bytes.
pub(super) fn of(request: &Request, earlier: Option<&Request>) -> BTreeMap<Name, u64> {
    let only_grew =
        |earlier: &&Request| request.extends(earlier) && request.counts.all >= earlier.counts.all;
    let (mut parts, known_blocks, known_tokens) = match earlier.filter(only_grew) {
        Some(earlier) => (earlier.parts.clone(), earlier.outline.blocks.len(), earlier.counts.all),
        None => (BTreeMap::new(), 0, 0),
    };
    let added = &request.outline.blocks[known_blocks..];
    let tokens = request.counts.all - known_tokens;

    let mut sizes = BTreeMap::<Part, u64>::new();
    for block in added.iter().filter(|block| block.part != Part::Reasoning) {
        let part =
            if let Part::Definition(_) = block.part { Part::Definition(None) } else { block.part };
        *sizes.entry(part).or_default() += u64::from(block.bytes);
    }
    let has_media = added.iter().any(|block| block.has_media);
    let has_reasoning = added.iter().any(|block| block.part == Part::Reasoning);
    let bytes: u64 = sizes.values().sum();
    let of_text = if has_media || has_reasoning || !request.counts_match_outline {
        tokens.min(bytes / BYTES_PER_TOKEN)
    } else {
        tokens
    };

    let mut rest = tokens;
    for (part, share) in share_out(of_text, sizes) {
        *parts.entry(name_of(part, &request.outline)).or_default() += share;
        rest -= share;
    }
    if rest > 0 {
        *parts.entry(if has_media { MEDIA } else { OTHER }).or_default() += rest;
    }
    parts
}

/// In proportion to the sizes. The shares add up to `tokens`, unless every size is 0.
pub(super) fn share_out<K>(tokens: u64, sizes: BTreeMap<K, u64>) -> impl Iterator<Item = (K, u64)> {
    let mut size_left: u64 = sizes.values().sum();
    let mut tokens_left = tokens;
    sizes.into_iter().map(move |(key, size)| {
        let share =
            (u128::from(tokens_left) * u128::from(size) / u128::from(size_left.max(1))) as u64;
        size_left -= size;
        tokens_left -= share;
        (key, share)
    })
}

/// The request's parts, with small results under `other` so that a record stays short.
/// Each tool is still named
/// when its result is new, which shows that it is used.
pub(super) fn for_record(request: &Request) -> BTreeMap<Name, u64> {
    let mut parts = request.parts.clone();
    let mut results: Vec<_> =
        request.parts.iter().filter(|(name, _)| name.starts_with(RESULTS_PREFIX)).collect();
    if results.len() <= MAX_RESULTS {
        return parts;
    }
    let is_since_last_turn = |block: &&Block| !block.part.is_by_model();
    let newest = request.outline.blocks.iter().rev().take_while(is_since_last_turn);
    let newest: Vec<_> = newest.map(|block| name_of(block.part, &request.outline)).collect();
    results.sort_by_key(|(_, tokens)| Reverse(**tokens));
    for (name, tokens) in results.into_iter().skip(MAX_RESULTS) {
        if !newest.contains(name) {
            parts.remove(name);
            *parts.entry(OTHER).or_default() += tokens;
        }
    }
    parts
}

fn name_of(part: Part, outline: &Outline) -> Name {
    match part {
        Part::Definition(_) => Name::from_static(TOOLS),
        Part::System => Name::from_static(SYSTEM),
        Part::User => Name::from_static("user"),
        Part::Assistant => Name::from_static("assistant"),
        Part::Reasoning => OTHER,
        Part::Result(tool) => match outline.tool_name(tool) {
            Some(tool) => Name::format(format_args!("{RESULTS_PREFIX}{tool}")),
            None => OTHER,
        },
    }
}
