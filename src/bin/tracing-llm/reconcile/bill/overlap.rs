//! Makes one bill of pages that may repeat each other, even in other groupings and formats.
//!
//! Each day of each series is merged on its own. Pages with the same layout and grouping are parts or
//! versions of one *export*, in which the newest version of each row counts. Exports then give their
//! lines in turn, the fullest first, and a line is kept only if it cannot overlap one that is kept already.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ptr,
};

use jiff::{Timestamp, civil::Date};

use super::{Bill, DAY, Day, Line, Page, Series, anthropic::DEFAULT_WORKSPACE, day_of, start_of};
use crate::reconcile::{item::Item, money::Money};

/// What one page has of one series on one day.
struct Excerpt<'a> {
    page: &'a Page,
    lines: Vec<&'a Line>,
    /// The spans of time that the page accounts for, with or without use.
    covered: Vec<(Timestamp, Timestamp)>,
}

/// The lines of pages that have the same layout and grouping, each with its page.
type Export<'a> = Vec<(&'a Page, &'a Line)>;

pub(super) fn merge(mut pages: Vec<Page>) -> Bill {
    // The newest page comes first, since a provider may restate a row. Of two that were saved at the
    // same time, the one that was named last comes first.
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
            let mut lines = distinct(excerpts, date, &mut bill.warnings);
            if provider == "anthropic" && lines.iter().any(|line| line.project.is_some()) {
                for line in &mut lines {
                    line.project.get_or_insert_with(|| DEFAULT_WORKSPACE.to_owned());
                }
            }
            day.series.insert(series, lines);
        }
        if provider == "openrouter" && !day.series.contains_key(&Series::Calls) {
            // The day's total includes any call of it that was also looked up.
            bill.calls.retain(|_, call| day_of(call.start) != date);
        }
        bill.days.insert((provider, date), day);
    }
    bill
}

impl Page {
    /// Cuts the page up by day and series. The series is `None` if the page has no lines to show it.
    fn excerpts(&self) -> BTreeMap<(Date, Option<Series>), Excerpt<'_>> {
        let mut all_series: Vec<_> =
            self.lines.iter().map(|(series, _)| Some(series.clone())).collect();
        all_series.sort();
        all_series.dedup();
        if all_series.is_empty() {
            all_series.push(None);
        }
        let mut buckets = Vec::from_iter(self.buckets.iter().copied());
        if let Some((first, _)) = self.buckets.first()
            && let Some((last, _)) = self.buckets.last()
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

/// Whether `excerpts` together leave out no moment of the day.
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

/// Whether some of the day's rows may be on a page that was not given. That is so if its pages have no
/// buckets, so that a day can continue on the next, and the last page of their export is missing.
fn lacks_a_page(excerpts: &[Excerpt<'_>], pages: &[Page]) -> bool {
    let has_last =
        |page: &Page| pages.iter().any(|other| !other.has_more && other.is_laid_out_like(page));
    !excerpts.is_empty()
        && excerpts
            .iter()
            .all(|Excerpt { page, .. }| page.has_more && !page.has_buckets && !has_last(page))
}

/// The lines that repeat no other. `excerpts` has the newest first.
fn distinct(excerpts: Vec<Excerpt<'_>>, day: Date, warnings: &mut BTreeSet<String>) -> Vec<Line> {
    let mut exports = group_into_exports(excerpts, day, warnings);
    sort_fullest_first(&mut exports);
    let mut kept = Export::new();
    for mut export in exports {
        export.retain(|own| kept.iter().all(|other| are_apart(*own, *other)));
        kept.append(&mut export);
    }
    kept.into_iter().map(|(_, line)| line.clone()).collect()
}

fn group_into_exports<'a>(
    excerpts: Vec<Excerpt<'a>>,
    day: Date,
    warnings: &mut BTreeSet<String>,
) -> Vec<Export<'a>> {
    let mut exports = Vec::new();
    let mut index_by_shape = BTreeMap::new();
    for excerpt in excerpts {
        let lines = &excerpt.lines;
        if lines.is_empty() {
            continue;
        }
        let columns = excerpt.page.layout.map(|layout| layout.required_columns);
        let grouping: BTreeSet<_> =
            lines.iter().flat_map(|line| line.dimensions.keys().copied()).collect();
        let is_daily = lines.iter().any(|line| line.end.duration_since(line.start) > DAY / 24);
        let index = *index_by_shape.entry((columns, grouping, is_daily)).or_insert(exports.len());
        if index == exports.len() {
            exports.push(Export::new());
        }
        add_older_page(&mut exports[index], excerpt, day, warnings);
    }
    exports
}

/// Adds the lines of which `export` has no newer version, and warns where a newer version differs.
fn add_older_page<'a>(
    export: &mut Export<'a>,
    excerpt: Excerpt<'a>,
    day: Date,
    warnings: &mut BTreeSet<String>,
) {
    // Lines of one page are never versions of each other, so only the earlier pages' are searched.
    let from_newer_pages = export.len();
    for line in excerpt.lines {
        let versions: Vec<_> = export[..from_newer_pages]
            .iter()
            .filter(|(_, other)| other.dimensions == line.dimensions && is_same_bucket(line, other))
            .collect();
        let Some((newest_page, _)) = versions.first() else {
            export.push((excerpt.page, line));
            continue;
        };
        let has_same_figures =
            versions.iter().any(|(_, other)| other.usd == line.usd && other.tokens == line.tokens);
        if !has_same_figures {
            let newer = newest_page.path.display();
            let older = excerpt.page.path.display();
            warnings.insert(format!(
                "{newer} and {older} differ on {day}; the first is newer, and is used"
            ));
        }
    }
}

/// Puts the export with the highest total first. Of those whose totals differ only by rounding, the one
/// with the most detail comes first, and then the one that was rounded least.
fn sort_fullest_first(exports: &mut [Export<'_>]) {
    let highest = exports.iter().map(total_of).max().unwrap_or_default();
    let slack = exports.iter().map(slack_of).sum::<Money>() + Money::MILLIONTH;
    exports.sort_by_cached_key(|export| {
        let total = total_of(export);
        let total = if highest - total <= slack { highest } else { total };
        let has_items = export.iter().any(|(_, line)| line.item != Item::All);
        let has_projects = export.iter().any(|(_, line)| line.project.is_some());
        let has_tokens = export.iter().any(|(_, line)| line.tokens.is_some());
        (Reverse((total, has_items, has_projects, has_tokens)), slack_of(export))
    });
}

/// An export of usage has no money, so each token counts as a dollar. The total serves only for ranking.
fn total_of(export: &Export<'_>) -> Money {
    let mut total = Money::ZERO;
    for (_, line) in export {
        let tokens = line.tokens.unwrap_or_default().total();
        total += line.usd.unwrap_or_else(|| Money::CENT.times(100.0 * tokens as f64));
    }
    total
}

/// How far the provider's rounding can have moved the export's total.
fn slack_of(export: &Export<'_>) -> Money {
    export.iter().map(|(_, line)| line.slack).sum()
}

/// One equal end is enough, since OpenAI clips its first bucket to the time that was asked for, and its
/// last to the present.
fn is_same_bucket(a: &Line, b: &Line) -> bool {
    a.start == b.start || a.end == b.end
}

/// Whether no spend can be in both.
fn are_apart((a_page, a): (&Page, &Line), (b_page, b): (&Page, &Line)) -> bool {
    let are_at_other_times = a.end <= b.start || b.end <= a.start;
    let are_of_other_projects = matches!((&a.project, &b.project), (Some(a), Some(b)) if a != b);
    let are_of_other_models =
        matches!((&a.item, &b.item), (Item::Model(a), Item::Model(b)) if a != b);
    if are_at_other_times || are_of_other_projects || are_of_other_models {
        return true;
    }
    // Two layouts may spell the same value differently, so other columns count only within one layout.
    a_page.is_laid_out_like(b_page)
        && a.dimensions
            .iter()
            .any(|(name, value)| b.dimensions.get(name).is_some_and(|other| other != value))
}
