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

pub fn wants_hours(summary: &Summary) -> bool {
    extent(summary).is_some_and(|(first, last)| last.duration_since(first).as_hours() < 72)
}

impl Periods {
    /// In the finest unit that fits.
    pub fn of(summary: &Summary) -> Option<Self> {
        let (first, last) = extent(summary)?;
        let monday = first.saturating_sub(first.weekday().to_monday_zero_offset().days());
        let years = (i32::from(last.year()) - i32::from(first.year())) / MAX_PERIODS as i32 + 1;
        let has_hours = summary.groups.first()?.key.get(Dimension::Hour).is_some();
        let units: [(&str, &str, Date, Span); 5] = [
            ("hour", "%b %-d, %H:00", first, 1.hour()),
            ("day", "%b %-d", first, 1.day()),
            ("week", "%b %-d, %Y", monday, 1.week()),
            ("month", "%b %Y", first.first_of_month(), 1.month()),
            (
                if years == 1 { "year" } else { "period" },
                "%Y",
                first.first_of_year(),
                years.years(),
            ),
        ];
        units.into_iter().skip(usize::from(!has_hours)).find_map(|(unit, format, start, step)| {
            let starts = DateTime::from(start).series(step).take_while(|time| time.date() <= last);
            let starts: Vec<_> = starts.take(MAX_PERIODS + 1).collect();
            (starts.len() <= MAX_PERIODS).then_some(Self { unit, format, starts })
        })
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
