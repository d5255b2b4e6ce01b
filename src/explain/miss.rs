//! What a request lost of the cache that an earlier one left it, and why.

use super::{request::Request, rules::CacheKind};
use crate::model::{CacheMiss, MissCause};

/// From each marker, Claude looks for a cached prompt over so many blocks.
const LOOKBACK_BLOCKS: usize = 20;

/// Automatic caches often fall a little short for no reason. A loss that nothing explains must be larger.
const MIN_UNEXPLAINED_SHARE: f64 = 0.25;

/// `None` if nothing was lost, or if that cannot be told. The miss has no price yet.
pub(super) fn between(earlier: &Request, later: &Request) -> Option<CacheMiss> {
    let rules = later.rules;
    let counts = later.counts;
    let pause = later.started.duration_since(earlier.started);
    let miss = |cause, tokens, at| CacheMiss { cause, tokens, usd: None, at };

    if rules.kind == CacheKind::Marked && later.outline.markers.is_empty() && counts.cached() == 0 {
        let tokens = earlier.counts.all.min(counts.all);
        let would_have_read =
            tokens >= rules.minimum && rules.lifetime.is_none_or(|lifetime| pause <= lifetime);
        return would_have_read.then(|| miss(MissCause::NoMarkers, tokens, None));
    }

    let read = counts.read.or((rules.omits_zero || later.has_seen_a_hit).then_some(0))?;
    let expected = earlier.rules.left_in_cache(earlier.counts).min(rules.left_in_cache(counts));
    let lost = expected.saturating_sub(read);
    if !rules.is_loss(lost, expected) {
        return None;
    }
    let is_known_to_cache = rules.kind != CacheKind::Unknown || later.has_seen_a_hit;
    let difference = later.difference_from(earlier);
    if earlier.rules.lifetime.is_some_and(|lifetime| pause > lifetime) {
        let at = difference.map(|difference| difference.at);
        return is_known_to_cache.then(|| miss(MissCause::Expired, lost, at));
    }
    if let Some(difference) = difference {
        return Some(miss(difference.cause, lost, Some(difference.at)));
    }
    if rules.kind == CacheKind::Marked && is_beyond_lookback(earlier, later) {
        return Some(miss(MissCause::Lookback, lost, None));
    }
    let is_large =
        rules.kind == CacheKind::Marked || lost as f64 > expected as f64 * MIN_UNEXPLAINED_SHARE;
    (is_known_to_cache && is_large).then(|| miss(MissCause::Unexplained, lost, None))
}

fn is_beyond_lookback(earlier: &Request, later: &Request) -> bool {
    let in_reach = earlier.cached_blocks()..earlier.cached_blocks() + LOOKBACK_BLOCKS;
    let markers = &later.outline.markers;
    markers.last() >= Some(&in_reach.end) && !markers.iter().any(|marker| in_reach.contains(marker))
}
