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
    // The earlier range is as long on the calendar as the later one. So whole months are compared with
    // whole months, and days with days, even if they have more or fewer hours.
    let first = local(middle);
    let last = local(end);
    let starts_month =
        |time: &jiff::ZonedDateTime| time.time() == Time::midnight() && time.day() == 1;
    let unit = if starts_month(&first) && starts_month(&last) {
        Unit::Month
    } else if first.time() == last.time() {
        Unit::Day
    } else {
        Unit::Hour
    };
    let start = first.until((unit, &last)).ok().and_then(|length| before(middle, length));
    Ok([start.ok_or_else(out_of_range)?, middle, end])
}
