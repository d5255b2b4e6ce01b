//! Times as people type them. One without an offset is in the report's zone, as its days are.

use jiff::{
    Span, Timestamp, ToSpan,
    civil::{Date, DateTime},
    tz::TimeZone,
};

const EXPECTED: &str = "expected a date (2026-12-31), a month (2026-12), a time \
                        (2026-12-31T09:30:00+01:00), a span back from now (90m, 24h, 7d, 2w, 1mo), \
                        `today` or `yesterday`";

/// What was typed. It becomes an instant once the zone is known.
#[derive(Clone)]
pub struct Typed(Kind);

#[derive(Clone)]
enum Kind {
    /// A day or a month: its first day, and its length.
    Days(Date, Span),
    /// One whole day: 0 is today, and 1 is yesterday.
    DaysAgo(i32),
    Local(DateTime),
    Instant(Timestamp),
    Ago(Span),
}

pub fn parse(text: &str) -> Result<Typed, &'static str> {
    let typed = kind(&text.trim().to_ascii_lowercase()).map(Typed).ok_or(EXPECTED)?;
    // A span such as `19000y` parses, but leads outside the range of times.
    if typed.start(&TimeZone::UTC, Timestamp::now()).is_none() {
        return Err(EXPECTED);
    }
    Ok(typed)
}

/// The instant, or the start of the day in UTC.
pub fn start(text: &str) -> Result<Timestamp, &'static str> {
    parse(text)?.start(&TimeZone::UTC, Timestamp::now()).ok_or(EXPECTED)
}

pub fn zone(name: &str) -> Result<TimeZone, &'static str> {
    TimeZone::get(name.trim()).map_err(|_| "expected a time zone such as Europe/Berlin or UTC")
}

pub fn name_of(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("UTC")
}

/// A time as the zone's clocks show it.
pub fn show(time: Timestamp, zone: &TimeZone) -> String {
    if *zone == TimeZone::UTC {
        format!("{time:.0}")
    } else {
        format!("{:.0}", time.display_with_offset(zone.to_offset(time)))
    }
}

impl Typed {
    /// The instant, or the start of the day or the month.
    pub fn start(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        Some(self.bounds(zone, now)?.0)
    }

    /// The instant, or the end of the day or the month.
    pub fn end(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        Some(self.bounds(zone, now)?.1)
    }

    fn bounds(&self, zone: &TimeZone, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let now = now.to_zoned_datetime(zone.clone());
        let at = |time| zone.to_timestamp(time).ok();
        let days = |first: Date, length| {
            let end = first.checked_add(length).ok().and_then(|next| at(next.into()));
            Some((at(first.into())?, end.unwrap_or(Timestamp::MAX)))
        };
        let instant = match self.0 {
            Kind::Days(first, length) => return days(first, length),
            Kind::DaysAgo(count) => {
                return days(now.date().checked_sub(count.days()).ok()?, 1.day());
            }
            Kind::Local(time) => at(time)?,
            Kind::Instant(instant) => instant,
            Kind::Ago(span) => now.checked_sub(span).ok()?.timestamp(),
        };
        Some((instant, instant))
    }
}

fn kind(text: &str) -> Option<Kind> {
    match text {
        "now" => return Some(Kind::Ago(Span::new())),
        "today" => return Some(Kind::DaysAgo(0)),
        "yesterday" => return Some(Kind::DaysAgo(1)),
        _ => {}
    }
    if let Ok(instant) = text.parse() {
        Some(Kind::Instant(instant))
    } else if let Ok(span) = text.parse::<Span>() {
        Some(Kind::Ago(span.abs()))
    } else if text.contains('[') {
        // A time such as `2026-12-31T09:30[Asia/Tokyo]` is refused. Parsing it as a local time would
        // ignore its zone, and use the report's.
        None
    } else if text.contains(['t', ' ']) {
        text.parse().ok().map(Kind::Local)
    } else if let Ok(first) = format!("{text}-01").parse::<Date>()
        && text.len() == "2026-12".len()
    {
        Some(Kind::Days(first, 1.month()))
    } else {
        text.parse().ok().map(|day| Kind::Days(day, 1.day()))
    }
}
