//! The range that was asked for, and the one before it.

use jiff::{Span, Timestamp, ToSpan, Unit, civil::Time};

use crate::{exit::BadUsage, filters::Filters};

const DEFAULT_DAYS: i32 = 7;

/// The start of the earlier, the border between them, and the end of the later.
pub(super) fn of(filters: &Filters, now: Timestamp) -> Result<[Timestamp; 3], BadUsage> {
    let local = |time: Timestamp| time.to_zoned_datetime(filters.zone.clone());
    let out_of_range = || BadUsage("there is no range before that one".to_owned());
    let end = filters.until.unwrap_or(now);
    let before = |time: Timestamp, span: Span| {
        local(time).checked_sub(span).ok().map(|time| time.timestamp())
    };
    let middle =
        filters.since.or_else(|| before(end, DEFAULT_DAYS.days())).ok_or_else(out_of_range)?;
    if middle >= end {
        return Err(BadUsage(format!("`since` ({middle}) is not in the past")));
    }
    // Whole months are set beside whole months, and days beside days, whatever their hours.
    let first = local(middle);
    let last = local(end);
    let is_midnight = |time: &jiff::ZonedDateTime| time.time() == Time::midnight();
    let unit = match [&first, &last] {
        both if both.iter().all(|time| is_midnight(time) && time.day() == 1) => Unit::Month,
        _ if first.time() == last.time() => Unit::Day,
        _ => Unit::Hour,
    };
    let start = first.until((unit, &last)).ok().and_then(|length| before(middle, length));
    Ok([start.ok_or_else(out_of_range)?, middle, end])
}
