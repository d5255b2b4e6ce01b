//! What a record says of the tools that its request offered.
//!
//! Each record has a hash of their names, by which processes can be compared. The names are no secret, and
//! nothing else of a prompt is in it. The names themselves are many, so only now and then a record lists them.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{parts, request::Request, rules::HOUR};
use crate::model::{Name, Record};

const MAX_REMEMBERED: usize = 1024;

/// After the first, a list is written at most once an hour, and once in so many calls.
const CALLS_BETWEEN_LISTS: u32 = 16;

/// Two hashes of the names of some tools: in any order, and in the order given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ToolOrder {
    pub(super) set: u32,
    order: u32,
}

impl ToolOrder {
    fn of<'a>(names: impl Iterator<Item = &'a Name>) -> Self {
        let mut set = 0_u64;
        let mut order = 0;
        for name in names {
            set = set.wrapping_add(xxh3_64(name.as_bytes()));
            order = xxh3_64_with_seed(name.as_bytes(), order);
        }
        Self { set: set as u32, order: order as u32 }
    }

    pub(super) fn in_record(record: &Record) -> Option<Self> {
        let (set, order) = record.tool_order.as_ref()?.split_once('.')?;
        Some(Self {
            set: u32::from_str_radix(set, 16).ok()?,
            order: u32::from_str_radix(order, 16).ok()?,
        })
    }
}

/// When each usage id's sets of tools were last listed.
#[derive(Default)]
pub(super) struct ToolLists(HashMap<(Name, u32), LastList>);

#[derive(Default)]
struct LastList {
    time: Option<Timestamp>,
    calls_since: u32,
}

impl ToolLists {
    pub(super) fn describe(&mut self, request: &Request, record: &mut Record) {
        let definitions = || request.outline.definitions();
        if definitions().next().is_none() {
            return;
        }
        let ToolOrder { set, order } = ToolOrder::of(definitions().map(|(name, _)| name));
        record.tool_order = Some(Name::format(format_args!("{set:08x}.{order:08x}")));

        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let last = self.0.entry((record.usage_id.clone(), set)).or_default();
        last.calls_since = last.calls_since.saturating_add(1);
        let is_due = match last.time {
            // A process that makes one call shows no use of any tool, so its list would tell nothing.
            None => last.calls_since > 1,
            Some(time) => {
                last.calls_since >= CALLS_BETWEEN_LISTS && record.time.duration_since(time) >= HOUR
            }
        };
        if is_due {
            *last = LastList { time: Some(record.time), calls_since: 0 };
            let sizes: BTreeMap<_, _> =
                definitions().map(|(name, bytes)| (name.clone(), bytes.into())).collect();
            let tokens = request.parts.get(parts::TOOLS).copied().unwrap_or(0);
            record.tool_definitions = parts::share_out(tokens, sizes).collect();
        }
    }
}
