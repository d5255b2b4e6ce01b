//! Times as people type them. One without an offset is in UTC, as the days of a report are.

use jiff::{
    Span, Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};

const EXPECTED: &str = "expected a date (2026-12-31), a time (2026-12-31T09:30:00+01:00), \
                        a span back from now (90m, 24h, 7d, 2w, 1mo), `today` or `yesterday`";

enum Typed {
    Day(Date),
    Instant(Timestamp),
}

/// The instant, or the start of the day.
pub fn start(text: &str) -> Result<Timestamp, &'static str> {
    match parse(text, Timestamp::now()).ok_or(EXPECTED)? {
        Typed::Day(day) => in_utc(day.into()).ok_or(EXPECTED),
        Typed::Instant(instant) => Ok(instant),
    }
}

/// The instant, or the end of the day.
pub fn end(text: &str) -> Result<Timestamp, &'static str> {
    match parse(text, Timestamp::now()).ok_or(EXPECTED)? {
        Typed::Day(day) => {
            Ok(day.tomorrow().ok().and_then(|next| in_utc(next.into())).unwrap_or(Timestamp::MAX))
        }
        Typed::Instant(instant) => Ok(instant),
    }
}

fn parse(text: &str, now: Timestamp) -> Option<Typed> {
    let (text, now) = (text.trim().to_ascii_lowercase(), now.to_zoned_datetime(TimeZone::UTC));
    match text.as_str() {
        "now" => return Some(Typed::Instant(now.timestamp())),
        "today" => return Some(Typed::Day(now.date())),
        "yesterday" => return now.date().yesterday().ok().map(Typed::Day),
        _ => {}
    }
    if let Ok(instant) = text.parse() {
        Some(Typed::Instant(instant))
    } else if let Ok(span) = text.parse::<Span>() {
        Some(Typed::Instant(now.checked_sub(span.abs()).ok()?.timestamp()))
    } else if text.contains('[') {
        // A named zone without its offset would be taken for UTC.
        None
    } else if text.contains(['t', ' ']) {
        in_utc(text.parse().ok()?).map(Typed::Instant)
    } else {
        text.parse().ok().map(Typed::Day)
    }
}

fn in_utc(time: DateTime) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(time).ok()
}
