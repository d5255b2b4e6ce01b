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
    if let Some(count @ 1..) = count {
        usage.details.set(detail, count.saturating_add(usage.details.get(detail).unwrap_or(0)));
    }
}

/// Adds the members of `object` that are details.
pub(super) fn add_details(
    usage: &mut Usage,
    object: Json<'_>,
    details: &[(&str, Detail)],
) -> Result<(), Unreadable> {
    if object.exists() {
        for (key, detail) in details {
            add_detail(usage, *detail, object.get(key).count()?);
        }
    }
    Ok(())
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
        let (mut usage, given) = (draft.scan.usage.clone(), self.usage());
        if usage.input_tokens.is_none() {
            usage.input_tokens = given.input_tokens;
            usage.cache_read_tokens = given.cache_read_tokens;
            usage.cache_write_tokens = given.cache_write_tokens;
        }
        if usage.output_tokens.is_none() || !draft.settled {
            usage.output_tokens = given.output_tokens.or(usage.output_tokens);
        }
        if given.has_tokens() {
            draft.snapshot(usage, true);
        }
    }
}
