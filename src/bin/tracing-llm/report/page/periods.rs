//! Cuts a history into as many equal periods as a chart can show.

use jiff::{
    Span, ToSpan,
    civil::{Date, DateTime},
};
use tracing_llm::{Dimension, Group, Summary};

const MAX_PERIODS: usize = 100;

pub struct Periods {
    /// Such as `week`.
    pub unit: &'static str,
    format: &'static str,
    starts: Vec<DateTime>,
}

/// The first and the last day with a call.
pub fn extent(summary: &Summary) -> Option<(Date, Date)> {
    let days = || summary.groups.iter().filter_map(|group| group.key.get(Dimension::Day));
    Some((days().min()?.parse().ok()?, days().max()?.parse().ok()?))
}

/// Whether the history is short enough, at three days or fewer, for a chart by hour.
pub fn wants_hours(summary: &Summary) -> bool {
    extent(summary).is_some_and(|(first, last)| last.duration_since(first).as_hours() < 72)
}

impl Periods {
    /// The periods of the finest unit that needs no more than [`MAX_PERIODS`] of them.
    pub fn of(summary: &Summary) -> Option<Self> {
        let (first, last) = extent(summary)?;
        let monday = first.saturating_sub(first.weekday().to_monday_zero_offset().days());
        let years_in_period =
            (i32::from(last.year()) - i32::from(first.year())) / MAX_PERIODS as i32 + 1;
        let longest_unit = if years_in_period == 1 { "year" } else { "period" };
        let has_hours = summary.groups.first()?.key.get(Dimension::Hour).is_some();
        let units: [(&str, &str, Date, Span); 5] = [
            ("hour", "%b %-d, %H:00", first, 1.hour()),
            ("day", "%b %-d", first, 1.day()),
            ("week", "%b %-d, %Y", monday, 1.week()),
            ("month", "%b %Y", first.first_of_month(), 1.month()),
            (longest_unit, "%Y", first.first_of_year(), years_in_period.years()),
        ];
        for (unit, format, start, step) in units {
            if unit == "hour" && !has_hours {
                continue;
            }
            let starts = DateTime::from(start).series(step).take_while(|time| time.date() <= last);
            let starts: Vec<_> = starts.take(MAX_PERIODS + 1).collect();
            if starts.len() <= MAX_PERIODS {
                return Some(Self { unit, format, starts });
            }
        }
        None
    }

    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.starts.iter().map(|start| start.strftime(self.format).to_string())
    }

    /// The number of the period that a group falls in.
    pub fn position(&self, group: &Group) -> Option<usize> {
        let time = group.key.get(Dimension::Hour).or(group.key.get(Dimension::Day))?;
        let time: DateTime = time.trim_end_matches('Z').parse().ok()?;
        self.starts.partition_point(|start| *start <= time).checked_sub(1)
    }
}
