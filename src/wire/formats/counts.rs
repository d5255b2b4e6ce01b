//! Arithmetic on counts that may be missing.

use crate::{
    model::{Detail, Unreadable, Usage},
    wire::{draft::Draft, json::Json},
};

/// The sum of the counts that are known, if any is.
pub(super) fn sum(counts: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    counts.into_iter().flatten().reduce(u64::saturating_add)
}

pub(super) fn add_detail(usage: &mut Usage, detail: Detail, count: Option<u64>) {
    usage.details.add(detail, count.unwrap_or(0));
}

/// Reads a finer count that can change the price. A bad one is noted, and leaves the totals alone.
pub(super) fn finer(usage: &mut Usage, value: Json<'_>) -> Option<u64> {
    match value.count() {
        Ok(count) => count,
        Err(_) => {
            usage.details.add(Detail::BadCounts, 1);
            None
        }
    }
}

/// Reads a count that the price does not depend on. A bad one is unknown.
pub(super) fn incidental(value: Json<'_>) -> Option<u64> {
    value.count().ok()?
}

/// Adds a count that is a detail.
pub(super) fn read_detail(usage: &mut Usage, detail: Detail, value: Json<'_>) {
    let is_text = matches!(detail, Detail::InputText | Detail::CacheReadText | Detail::OutputText);
    let count = if is_text { incidental(value) } else { finer(usage, value) };
    add_detail(usage, detail, count);
}

/// Adds the members of `object` that are details.
pub(super) fn add_details(usage: &mut Usage, object: Json<'_>, details: &[(&str, Detail)]) {
    if object.exists() {
        details.iter().for_each(|(key, detail)| read_detail(usage, *detail, object.get(key)));
    }
}

/// Notes the output that a response's own total has no room for. A total of 0 is a placeholder.
pub(super) fn doubt_beyond(usage: &mut Usage, total: Option<u64>) {
    let (Some(total @ 1..), Some(stated)) = (total, sum([usage.input_tokens, usage.output_tokens]))
    else {
        return;
    };
    let beyond = stated.saturating_sub(total);
    let of_output = beyond.min(usage.output_tokens.unwrap_or(0));
    usage.details.add(Detail::DoubtfulOutput, of_output);
    usage.details.add(Detail::DoubtfulInput, beyond - of_output);
}

/// Whether a usage object is there. Anything else in its place cannot be believed.
pub(super) fn is_usage(object: Json<'_>) -> Result<bool, Unreadable> {
    if object.exists() && !object.is_object() {
        return Err(Unreadable::BadCount);
    }
    Ok(object.exists())
}

/// Counts in which the input leaves out the cache, as Anthropic's and Bedrock's do.
#[derive(Clone, Copy, Default)]
pub(in crate::wire) struct Exclusive {
    pub input: Option<u64>,
    pub cache_read: Option<u64>,
    pub cache_write: Option<u64>,
    pub output: Option<u64>,
}

impl Exclusive {
    pub(super) fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input.and(sum([self.input, self.cache_read, self.cache_write])),
            cache_read_tokens: self.cache_read,
            cache_write_tokens: self.cache_write,
            output_tokens: self.output,
            ..Usage::default()
        }
    }

    /// Takes these as a second source of final counts. The model's own final ones come first.
    pub(in crate::wire) fn complete(self, draft: &mut Draft) {
        let mut usage = draft.scan.usage.clone();
        let given = self.usage();
        if usage.input_tokens.unwrap_or(0) == 0 && given.input_tokens.is_some() {
            usage.input_tokens = given.input_tokens;
            usage.cache_read_tokens = given.cache_read_tokens;
            usage.cache_write_tokens = given.cache_write_tokens;
        }
        if usage.output_tokens.unwrap_or(0) == 0 || !draft.settled {
            usage.output_tokens = given.output_tokens.or(usage.output_tokens);
        }
        if given.has_tokens() {
            draft.snapshot(usage, true);
        }
    }
}
