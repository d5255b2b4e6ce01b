//! Makes one bill of pages that may repeat each other, also in other groupings and formats.

use std::{cmp::Reverse, collections::BTreeMap, ptr};

use jiff::{Timestamp, civil::Date};

use super::{Bill, DAY, Day, Line, Page, Series, anthropic::DEFAULT_WORKSPACE, day_of, start_of};
use crate::reconcile::{item::Item, money::Money};

/// What one page has of one series on one day.
struct Excerpt<'a> {
    page: &'a Page,
    lines: Vec<&'a Line>,
    covered: Vec<(Timestamp, Timestamp)>,
}

pub(super) fn merge(mut pages: Vec<Page>) -> Bill {
    // Where two differ on a row, the provider has restated it. Of two that are as new, the last named wins.
    pages.reverse();
    pages.sort_by_key(|page| Reverse(page.saved_at));
    let mut bill = Bill::default();
    let mut excerpts = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for page in &pages {
        let Some(provider) = page.provider else { continue };
        for (_, line) in &page.lines {
            if let Some(id) = &line.response_id {
                bill.calls.entry(id.clone()).or_insert_with(|| line.clone());
            }
        }
        for ((day, series), excerpt) in page.excerpts() {
            excerpts.entry((provider, day)).or_default().entry(series).or_default().push(excerpt);
        }
    }
    for ((provider, date), mut of_day) in excerpts {
        // A page of idle days does not say which series it is of.
        let idle = of_day.remove(&None).unwrap_or_default();
        if of_day.is_empty() {
            of_day.insert(Some(Series::Cost), Vec::new());
        }
        let mut day = Day { is_finished: true, ..Day::default() };
        for (series, excerpts) in of_day {
            let Some(series) = series else { continue };
            day.is_finished &=
                covers(date, excerpts.iter().chain(&idle)) && !lacks_a_page(&excerpts, &pages);
            let mut lines = distinct(excerpts, date, &mut bill);
            if provider == "anthropic" && lines.iter().any(|line| line.project.is_some()) {
                for line in &mut lines {
                    line.project.get_or_insert_with(|| DEFAULT_WORKSPACE.to_owned());
                }
            }
            day.series.insert(series, lines);
        }
        bill.days.insert((provider, date), day);
    }
    bill
}

impl Page {
    fn excerpts(&self) -> BTreeMap<(Date, Option<Series>), Excerpt<'_>> {
        let mut all_series: Vec<_> =
            self.lines.iter().map(|(series, _)| Some(series.clone())).collect();
        all_series.sort();
        all_series.dedup();
        if all_series.is_empty() {
            all_series.push(None);
        }
        let mut buckets = Vec::from_iter(self.buckets.iter().copied());
        if let Some(((first, _), (last, _))) = self.buckets.first().zip(self.buckets.last())
            && self.layout.is_some_and(|layout| layout.is_sparse)
            && !self.has_buckets
        {
            buckets = vec![(start_of(day_of(*first)), start_of(day_of(*last)) + DAY)];
        }

        let mut excerpts = BTreeMap::new();
        for (start, end) in buckets {
            if start >= end {
                continue;
            }
            let days = day_of(start).series(jiff::Span::new().days(1));
            for day in days.take_while(|day| start_of(*day) < end) {
                for series in &all_series {
                    let blank = || Excerpt { page: self, lines: Vec::new(), covered: Vec::new() };
                    let excerpt = excerpts.entry((day, series.clone())).or_insert_with(blank);
                    excerpt.covered.push((start, end.min(self.saved_at)));
                }
            }
        }
        for (series, line) in &self.lines {
            if *series != Series::Calls
                && !line.is_blank()
                && let Some(excerpt) = excerpts.get_mut(&(day_of(line.start), Some(series.clone())))
            {
                excerpt.lines.push(line);
            }
        }
        excerpts
    }

    fn is_laid_out_like(&self, other: &Self) -> bool {
        self.layout.zip(other.layout).is_some_and(|(own, other)| ptr::eq(own, other))
    }
}

/// Whether they leave out no moment of the day.
fn covers<'a>(day: Date, excerpts: impl Iterator<Item = &'a Excerpt<'a>>) -> bool {
    let mut times: Vec<_> = excerpts.flat_map(|excerpt| &excerpt.covered).collect();
    times.sort();
    let mut reached = start_of(day);
    for &(start, end) in times {
        if start <= reached {
            reached = reached.max(end);
        }
    }
    reached >= start_of(day) + DAY
}

/// Whether the day is known only from flat rows, whose last page was not given.
fn lacks_a_page(excerpts: &[Excerpt<'_>], pages: &[Page]) -> bool {
    let has_last =
        |page: &Page| pages.iter().any(|other| !other.has_more && other.is_laid_out_like(page));
    !excerpts.is_empty()
        && excerpts
            .iter()
            .all(|Excerpt { page, .. }| page.has_more && !page.has_buckets && !has_last(page))
}

/// The lines that repeat no other. `excerpts` has the newest first.
fn distinct(excerpts: Vec<Excerpt<'_>>, day: Date, bill: &mut Bill) -> Vec<Line> {
    // Pages that group alike are parts or versions of one export.
    let mut exports = Vec::<Vec<(&Page, &Line)>>::new();
    let mut place_of = BTreeMap::new();
    for Excerpt { page, lines, .. } in
        excerpts.into_iter().filter(|excerpt| !excerpt.lines.is_empty())
    {
        let mut grouping: Vec<_> = lines.iter().flat_map(|line| line.dimensions.keys()).collect();
        grouping.sort();
        grouping.dedup();
        let is_daily = lines.iter().any(|line| line.end.duration_since(line.start) > DAY / 24);
        let place = *place_of
            .entry((page.layout.map(|layout| layout.marks), grouping, is_daily))
            .or_insert(exports.len());
        if place == exports.len() {
            exports.push(Vec::new());
        }
        let earlier = exports[place].len();
        for line in lines {
            let newer = &exports[place][..earlier];
            let is_same =
                |other: &Line| other.dimensions == line.dimensions && is_same_bucket(line, other);
            let mut versions = newer.iter().filter(|(_, other)| is_same(other)).peekable();
            match versions.peek().map(|(page, _)| *page) {
                None => exports[place].push((page, line)),
                Some(newest)
                    if versions
                        .all(|(_, other)| (other.usd, other.tokens) != (line.usd, line.tokens)) =>
                {
                    let newer = newest.path.display();
                    let older = page.path.display();
                    bill.warnings.insert(format!(
                        "{newer} and {older} differ on {day}; the first is newer, and is used"
                    ));
                }
                Some(_) => {}
            }
        }
    }

    // The export that has the most comes first, and of those that agree, the one that says the most.
    let most = exports.iter().map(|export| size(export).0).max().unwrap_or_default();
    let slack = exports.iter().map(|export| size(export).1).sum::<Money>() + Money::MILLIONTH;
    exports.sort_by_cached_key(|export| {
        let has = |test: fn(&Line) -> bool| export.iter().any(|(_, line)| test(line));
        let (size, own_slack) = size(export);
        let detail = (
            has(|line| line.item != Item::All),
            has(|line| line.project.is_some()),
            has(|line| line.tokens.is_some()),
        );
        Reverse((if most - size <= slack { most } else { size }, detail, Reverse(own_slack)))
    });
    let mut kept = Vec::<(&Page, &Line)>::new();
    for mut export in exports {
        export.retain(|own| kept.iter().all(|other| are_apart(*own, *other)));
        kept.append(&mut export);
    }
    kept.into_iter().map(|(_, line)| line.clone()).collect()
}

/// Its total, with a dollar for each token where it has no money, and how far rounding can have moved that.
fn size(export: &[(&Page, &Line)]) -> (Money, Money) {
    let of_tokens =
        |line: &Line| Money::CENT.times(100.0 * line.tokens.unwrap_or_default().total() as f64);
    let lines = || export.iter().map(|(_, line)| line);
    (
        lines().map(|line| line.usd.unwrap_or_else(|| of_tokens(line))).sum(),
        lines().map(|line| line.slack).sum(),
    )
}

/// OpenAI clips its first bucket to the time that was asked for, and its last to the present.
fn is_same_bucket(a: &Line, b: &Line) -> bool {
    a.start == b.start || a.end == b.end
}

/// Whether no spend can be in both.
fn are_apart((a_page, a): (&Page, &Line), (b_page, b): (&Page, &Line)) -> bool {
    let differs =
        |(name, value): (&&str, &u64)| b.dimensions.get(name).is_some_and(|other| other != value);
    a.end <= b.start
        || b.end <= a.start
        || a.project.as_ref().zip(b.project.as_ref()).is_some_and(|(a, b)| a != b)
        || matches!((&a.item, &b.item), (Item::Model(a), Item::Model(b)) if a != b)
        || (a_page.is_laid_out_like(b_page) && a.dimensions.iter().any(differs))
}
