//! The latest requests, and the search among them for the one that a new request follows.
//!
//! That is often not the last one: conversations run side by side, and agents make calls on the side.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::{BuildHasher, Hasher},
    iter,
    sync::Arc,
};

use super::{difference::sum_in_any_order, miss, parts, request::Request, tools::ToolLists};
use crate::{
    model::{CacheMiss, MissCause, Outline, QuickHash, Record, Timing, Usd},
    price::{InputRates, Prices},
};

/// A request is found by the hashes of all its messages, its first block, its last block, its tools
/// with its system prompt, and its conversation.
const KEYS: usize = 5;

/// How many of the latest requests with one key are looked at, and how many in one search.
const MAX_FOR_KEY: usize = 4;
const MAX_PER_SEARCH: usize = 12;

pub(crate) struct Memory {
    /// The oldest first. They are numbered in this order, from `forgotten` on.
    requests: VecDeque<Remembered>,
    /// How many requests have been dropped, which is the number of the oldest that is left.
    forgotten: u64,
    /// The number of the latest request that has each key.
    latest: HashMap<u64, u64, QuickHash>,
    bytes: usize,
    max_bytes: usize,
    tool_lists: ToolLists,
}

struct Remembered {
    request: Request,
    /// Its keys, each with the number of the request that had it before.
    keys: [(u64, Option<u64>); KEYS],
}

impl Memory {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self {
            requests: VecDeque::new(),
            forgotten: 0,
            latest: HashMap::default(),
            bytes: 0,
            max_bytes,
            tool_lists: ToolLists::default(),
        }
    }

    /// Gives a record its cache miss and the parts of its input, and remembers its request.
    pub(crate) fn explain(
        &mut self,
        record: &mut Record,
        outline: Arc<Outline>,
        timing: Timing,
        prices: &Prices,
    ) {
        let Some(mut request) = Request::new(record, outline, timing) else { return };
        let prefix_hashes = prefix_hashes_of(&request);
        let earlier = if request.counts_match_outline {
            self.predecessor(&request, &prefix_hashes)
        } else {
            None
        };
        if let Some(earlier) = earlier {
            request.has_seen_a_hit |= earlier.has_seen_a_hit;
            let verdict = record.cache_miss.take();
            let miss = miss::between(earlier, &request)
                .and_then(|miss| priced(miss, &request, prices.input_rates(record)));
            record.cache_miss = miss.map(|miss| Box::new(with_verdict(miss, verdict)));
        }
        request.parts = parts::of(&request, earlier);
        record.input_parts = parts::for_record(&request);
        self.tool_lists.describe(&request, record);
        if request.counts_match_outline {
            self.remember(request, &prefix_hashes);
        }
    }

    /// The remembered request whose cache `request` was most likely meant to read.
    fn predecessor(&self, request: &Request, prefix_hashes: &[u64]) -> Option<&Request> {
        let with_same_messages = || self.with_keys(prefix_hashes.iter().rev().copied(), request);
        // Most requests only add one turn to the last, which spares the wider search.
        let is_last_turn = |earlier: &&Request| {
            request.turns_after(earlier.outline.messages().len()) <= 1
                && request.extends(earlier)
                && request.difference_from(earlier).is_none()
        };
        if let Some(earlier) = with_same_messages().next().filter(is_last_turn) {
            return Some(earlier);
        }

        let blocks = request.outline.messages().iter().map(|block| block.hash);
        let own_blocks: HashSet<_, QuickHash> = blocks.clone().collect();
        let candidates = with_same_messages().chain(self.with_keys(blocks.rev(), request)).chain(
            self.with_keys(
                [key_of_start(request), key_of_conversation(request)].into_iter(),
                request,
            ),
        );
        let rank = |earlier: &Request| {
            let carried = request.blocks_carried_from(earlier, &own_blocks)?;
            Some((carried, request.difference_from(earlier).is_none(), earlier.started))
        };
        let ranked = candidates.filter_map(|earlier| Some((rank(earlier)?, earlier)));
        ranked.max_by_key(|(rank, _)| *rank).map(|(_, earlier)| earlier)
    }

    /// Some of the requests that have these keys, and whose cache `later` could have read.
    fn with_keys(
        &self,
        keys: impl Iterator<Item = u64>,
        later: &Request,
    ) -> impl Iterator<Item = &Request> {
        let numbered = |number: u64| {
            self.requests.get(usize::try_from(number.checked_sub(self.forgotten)?).ok()?)
        };
        let with_key = move |key: u64| {
            let before = move |newer: &&Remembered| {
                numbered(newer.keys.iter().find(|(own, _)| *own == key)?.1?)
            };
            iter::successors(self.latest.get(&key).copied().and_then(numbered), before)
                .take(MAX_FOR_KEY)
        };
        let requests = keys.flat_map(with_key).map(|remembered| &remembered.request);
        requests.filter(|earlier| later.could_read_from(earlier)).take(MAX_PER_SEARCH)
    }

    fn remember(&mut self, request: Request, prefix_hashes: &[u64]) {
        let messages = request.outline.messages();
        let (Some(history), Some(first), Some(last)) =
            (prefix_hashes.last(), messages.first(), messages.last())
        else {
            return;
        };
        if request.bytes() > self.max_bytes {
            return;
        }
        let number = self.forgotten + self.requests.len() as u64;
        let keys = [
            *history,
            first.hash,
            last.hash,
            key_of_start(&request),
            key_of_conversation(&request),
        ];
        let keys = keys.map(|key| (key, self.latest.insert(key, number)));
        self.bytes += request.bytes();
        self.requests.push_back(Remembered { request, keys });
        while self.bytes > self.max_bytes {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some(oldest) = self.requests.pop_front() else { return };
        for (key, _) in oldest.keys {
            if self.latest.get(&key) == Some(&self.forgotten) {
                self.latest.remove(&key);
            }
        }
        self.bytes -= oldest.request.bytes();
        self.forgotten += 1;
    }
}

/// For each block of its messages, a hash of all those up to there.
fn prefix_hashes_of(request: &Request) -> Vec<u64> {
    let messages = request.outline.messages();
    let mut hashes = Vec::with_capacity(messages.len());
    let mut history = QuickHash::default().build_hasher();
    for block in messages {
        history.write_u64(block.hash);
        hashes.push(history.finish());
    }
    hashes
}

/// A hash of the tools and the system prompt, which ignores the order of tools, and digits and ids.
fn key_of_start(request: &Request) -> u64 {
    request.outline.system_without_values.wrapping_add(sum_in_any_order(request.outline.tools()))
}

fn key_of_conversation(request: &Request) -> u64 {
    QuickHash::default().hash_one((&request.usage_id, &request.conversation_id))
}

/// `None` for a model that gives no discount for cached input, and has shown no sign of a cache.
fn priced(miss: CacheMiss, request: &Request, rates: Option<InputRates>) -> Option<CacheMiss> {
    let usd =
        rates.map(|rates| rates.cost_of_losing(miss.tokens, request.counts.written.unwrap_or(0)));
    let has_no_discount = usd == Some(Usd::ZERO) && rates.is_some_and(|rates| rates.plain > 0.0);
    (!has_no_discount || request.has_seen_a_hit).then_some(CacheMiss { usd, ..miss })
}

/// The provider may know of a difference that we cannot see. Its size is only an estimate, so ours stays.
fn with_verdict(miss: CacheMiss, verdict: Option<Box<CacheMiss>>) -> CacheMiss {
    match verdict {
        Some(verdict) if miss.cause == MissCause::Unexplained => {
            CacheMiss { cause: verdict.cause, at: verdict.at, ..miss }
        }
        _ => miss,
    }
}
