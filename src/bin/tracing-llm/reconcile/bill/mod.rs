//! Reads the files that providers let people download, and tells them apart by their columns.
//!
//! Of a row, only its time, project, model and figures are kept. The names of people and of API keys
//! are kept only as hashes, which is enough to tell two rows apart.

mod anthropic;
mod fields;
mod file;
mod openai;
mod openrouter;
mod overlap;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    rc::Rc,
};

pub use anthropic::DEFAULT_WORKSPACE;
use anyhow::{Context, Result, bail, ensure};
use fields::Fields;
use jiff::{SignedDuration, Timestamp, civil::Date, tz::Offset};

use super::{
    item::{Item, Tokens},
    money::Money,
};

pub const PROVIDERS: [&str; 3] = ["openai", "anthropic", "openrouter"];

pub const DAY: SignedDuration = SignedDuration::from_hours(24);

/// The columns that a provider can group its rows by.
const DIMENSIONS: &str = "project_id line_item model model_version model_family model_permaslug slug api_key_id \
    api_key user_id api_source completion_window service_tier batch token_type workspace_id workspace description \
    cost_type context_window inference_geo speed account_id service_account_id usage_type product actor actor_id \
    actor_user_id actor_api_key_id provider_name endpoint_id source size";

/// What all the files say, each thing once.
#[derive(Default)]
pub struct Bill {
    pub days: BTreeMap<(&'static str, Date), Day>,
    /// OpenRouter's, by their ids.
    pub calls: BTreeMap<String, Line>,
    pub warnings: BTreeSet<String>,
}

/// What the bill has of one provider on one day.
#[derive(Default)]
pub struct Day {
    /// A series with no lines means that the files cover the day, and nothing was used.
    pub series: BTreeMap<Series, Vec<Line>>,
    /// Whether the files cover the whole day.
    pub is_finished: bool,
}

/// The kind of export that a line is from. Only lines of the same series can be duplicates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    Cost,
    /// The usage of one kind of endpoint, or of all kinds if `None`.
    Usage(Option<String>),
    /// Single calls, with their ids.
    Calls,
}

/// One row of a provider's file. What the row does not say is `None`.
#[derive(Clone)]
pub struct Line {
    pub start: Timestamp,
    pub end: Timestamp,
    pub project: Option<String>,
    pub item: Item,
    /// The model as the bill spells it.
    pub model: Option<String>,
    pub tokens: Option<Tokens>,
    pub requests: Option<i64>,
    pub usd: Option<Money>,
    /// Before discounts.
    pub list_usd: Option<Money>,
    /// How far the provider's rounding can have moved the amount.
    pub slack: Money,
    pub response_id: Option<String>,
    /// It is in the tier of the tokens that OpenAI gives for shared data.
    pub is_free: bool,
    /// What it is grouped by, with the hashes of its values.
    dimensions: BTreeMap<&'static str, u64>,
}

/// One way of laying a bill out.
struct Layout {
    provider: &'static str,
    /// A row that has all these columns is of this layout.
    required_columns: &'static [&'static str],
    /// Whether it has no rows for times without use. Such a page is taken to cover the whole days from
    /// its first row to its last, unless it lists its buckets.
    is_sparse: bool,
    read: fn(&Fields) -> Result<(Series, Line)>,
}

/// One answer of an API, or one CSV file.
#[derive(Clone)]
struct Page {
    path: Rc<Path>,
    /// When the provider's data was fetched. The page has nothing of what happened later.
    saved_at: Timestamp,
    /// Whether the API said that a further page follows.
    has_more: bool,
    /// Whether its rows are nested in spans of time, which are listed even if nothing was used in them.
    has_buckets: bool,
    provider: Option<&'static str>,
    layout: Option<&'static Layout>,
    /// The times that it covers.
    buckets: BTreeSet<(Timestamp, Timestamp)>,
    lines: Vec<(Series, Line)>,
}

pub fn read(paths: &[PathBuf]) -> Result<Bill> {
    let mut pages = Vec::new();
    for path in paths {
        let now = Timestamp::now();
        let saved_at = modified_at(path).map_or(now, |modified| modified.min(now));
        let blank = Page {
            path: path.as_path().into(),
            saved_at,
            has_more: false,
            has_buckets: false,
            provider: None,
            layout: None,
            buckets: BTreeSet::new(),
            lines: Vec::new(),
        };
        pages.extend(
            file::pages(path, &blank)
                .with_context(|| format!("cannot read the bill {}", path.display()))?,
        );
    }
    let has_days = pages.iter().any(|page| !page.buckets.is_empty());
    ensure!(has_days, "the bill has no rows, so it names no day to compare");
    Ok(overlap::merge(pages))
}

fn modified_at(path: &Path) -> Option<Timestamp> {
    let modified = path.metadata().ok()?.modified().ok()?;
    modified.try_into().ok()
}

pub fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

pub fn start_of(day: Date) -> Timestamp {
    Offset::UTC.to_timestamp(day.into()).unwrap_or_default()
}

fn layout_of(fields: &Fields) -> Result<&'static Layout> {
    let mut all =
        [&openai::LAYOUTS[..], &anthropic::LAYOUTS, &openrouter::LAYOUTS].into_iter().flatten();
    match all.find(|layout| layout.required_columns.iter().all(|column| fields.has(column))) {
        Some(layout) => Ok(layout),
        None if fields.has("v") && fields.has("id") => {
            bail!("it is a ledger; put ledgers before --bill")
        }
        None => {
            bail!("it is none of OpenAI's or Anthropic's usage or costs, nor OpenRouter's activity")
        }
    }
}

impl Page {
    fn add_bucket(&mut self, bucket: &Fields) -> Result<()> {
        let (provider, start, end) = if bucket.has("start_time") {
            ("openai", "start_time", "end_time")
        } else {
            ("anthropic", "starting_at", "ending_at")
        };
        self.provider = Some(provider);
        self.has_buckets = true;
        self.buckets.insert((bucket.time(start)?, bucket.time(end)?));
        Ok(())
    }

    fn add(&mut self, row: &Fields) -> Result<()> {
        let layout = layout_of(row)?;
        let (series, mut line) = (layout.read)(row)?;
        let lacks_amount = line.usd.is_none() && !matches!(series, Series::Usage(_));
        // Only CSV has a blank row for an idle day. In JSON, the day's bucket has no rows at all.
        let is_idle_day = line.is_blank() && line.item == Item::All && !self.has_buckets;
        ensure!(!lacks_amount || is_idle_day, "its amount is empty");
        line.is_free =
            row.text("service_tier").is_some_and(|tier| tier.starts_with("incentivized"));
        for name in DIMENSIONS.split_whitespace() {
            let grouped = format!("group_{name}");
            let mut value = row.first(&[name, &grouped]);
            // Anthropic's newer API has a `group_` field only if the rows are grouped by it. So there, a
            // null is one of the groups.
            if value.is_none() && row.has(&grouped) {
                value = Some("");
            }
            if let Some(value) = value {
                let mut hasher = DefaultHasher::new();
                value.to_lowercase().hash(&mut hasher);
                line.dimensions.insert(name, hasher.finish());
            }
        }
        self.provider = Some(layout.provider);
        self.layout = Some(layout);
        self.buckets.insert((line.start, line.end));
        self.lines.push((series, line));
        Ok(())
    }
}

impl Line {
    fn during(start: Timestamp, end: Timestamp) -> Self {
        Self {
            start,
            end,
            project: None,
            item: Item::All,
            model: None,
            tokens: None,
            requests: None,
            usd: None,
            list_usd: None,
            slack: Money::ZERO,
            response_id: None,
            is_free: false,
            dimensions: BTreeMap::new(),
        }
    }

    fn of_model(self, model: Option<&str>) -> Self {
        Self { item: model.map_or(Item::All, Item::model), model: model.map(str::to_owned), ..self }
    }

    /// Marks it as a line whose name we do not know. The name gets printed, so email addresses are removed.
    fn unreadable(self, name: &str) -> Self {
        let words = name.split_whitespace().map(|word| if word.contains('@') { "…" } else { word });
        Self { item: Item::Unreadable(words.collect::<Vec<_>>().join(" ")), model: None, ..self }
    }

    /// An idle day of OpenAI's is a row of empty cells.
    fn is_blank(&self) -> bool {
        self.usd.is_none() && self.tokens.is_none() && self.requests.is_none()
    }
}
