//! Reads ledgers and totals the union of their calls.

mod budgets;
mod calls;
mod of_store;
mod pricing;
mod release;

use std::{
    collections::{BTreeSet, HashSet},
    convert::Infallible,
    fmt, fs,
    path::PathBuf,
};

pub use budgets::{AllowanceStatus, Budgets, Standing, Standings};
use jiff::{Timestamp, tz::TimeZone};
use pricing::{PriceCheck, Pricing};
pub use release::Released;

use crate::{
    account::{Books, Breakdown, Dimension, Filter, MAX_TAG_KEYS, Summary, Tally},
    model::{Name, Record, Usd, WriterId},
    price::Prices,
    provider::canonical_provider,
    store::{
        DamagedLine, FileAlreadyRead, IndexReading, LedgerError, Surroundings, bytes_in,
        digest_ledgers, sample_records, total_period, without_password,
    },
};

/// A shorter ledger is read in a moment, and then every list price in it can be checked.
const MIN_BYTES_FOR_INDEX: u64 = 16 << 20;

/// About what a call takes up in a ledger, with its opening or without.
const BYTES_PER_CALL: u64 = 800;

/// A file's length is only a hint, so it cannot make a report take more than about 80 MB in advance.
const MAX_EXPECTED_CALLS: u64 = 7_000_000;

/// A question about one or more ledgers. Calls that stand in several count once.
///
/// A ledger stands for its rotated files too. A path may also be a `.gz` file, or a folder of ledgers.
/// With the feature `postgres`, the only one may be the URL of a store.
///
/// ```no_run
/// use tracing_llm::{Dimension, Report};
///
/// let reading = Report::new(["agent.jsonl", "fork.jsonl"]).by([Dimension::Model]).read()?;
/// println!("{}", reading.summary);
/// # Ok::<(), tracing_llm::LedgerError>(())
/// ```
#[must_use = "nothing is read until `read` or `read_calls`"]
pub struct Report<'a> {
    paths: Vec<PathBuf>,
    by: Vec<Dimension>,
    filter: Filter,
    zone: TimeZone,
    pricing: Pricing,
    /// Its totals also say what is drawn on a budget.
    is_for_budgets: bool,
    lists_calls_in_flight: bool,
    progress: Box<dyn FnMut(u64) + Send + 'a>,
}

/// The answer to a [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The totals of the calls that were asked for.
    pub summary: Summary,
    /// The first [`Reading::MAX_DAMAGED_LINES`] lines that were skipped. The summary counts them all.
    pub damaged_lines: Vec<DamagedLine>,
    /// The first [`Reading::MAX_TAG_KEYS`] keys of tags in the ledgers, whatever the filter.
    pub tag_keys: BTreeSet<Name>,
    /// The total's cost if the lists' prices were applied anew, where that was
    /// [checked](Report::check_list_prices) and differs. Of a long ledger that has an index, only samples
    /// are checked. A pipe, and a period that is read from an index, are not.
    pub cost_at_todays_lists_usd: Option<Usd>,
}

/// A reading of files, with what it takes to go back to the lines of its calls.
struct Totalled {
    reading: Reading,
    books: Books,
    files: Vec<FileAlreadyRead>,
}

impl Reading {
    fn of(summary: Summary, damaged_lines: Vec<DamagedLine>, tag_keys: BTreeSet<Name>) -> Self {
        Self { summary, damaged_lines, tag_keys, cost_at_todays_lists_usd: None }
    }

    /// How many damaged lines are listed.
    pub const MAX_DAMAGED_LINES: usize = 100;

    /// How many keys of tags are listed.
    pub const MAX_TAG_KEYS: usize = MAX_TAG_KEYS;
}

impl<'a> Report<'a> {
    /// Asks for all calls, by usage id.
    pub fn new(ledgers: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: ledgers.into_iter().map(Into::into).collect(),
            by: vec![Dimension::UsageId],
            filter: Filter::default(),
            zone: TimeZone::UTC,
            pricing: Pricing::AsStored,
            is_for_budgets: false,
            lists_calls_in_flight: false,
            progress: Box::new(|_| {}),
        }
    }

    /// Groups by these dimensions instead.
    pub fn by(mut self, dimensions: impl IntoIterator<Item = Dimension>) -> Self {
        let mut seen = HashSet::new();
        self.by = dimensions.into_iter().filter(|dimension| seen.insert(*dimension)).collect();
        self
    }

    /// Cuts hours, days, weeks and months in this zone, and not in UTC.
    pub fn time_zone(self, zone: TimeZone) -> Self {
        Self { zone, ..self }
    }

    /// Keeps the calls that started at or after `time`.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.filter.since = Some(time);
        self
    }

    /// Keeps the calls that started before `time`.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.filter.until = Some(time);
        self
    }

    /// Keeps the calls that have this value, or another that was given for the same dimension.
    ///
    /// A provider may be spelled as in a plan: `Bedrock` is `aws.bedrock`.
    pub fn only(mut self, dimension: Dimension, value: &str) -> Self {
        let wanted = self.filter.only.entry(dimension).or_default();
        wanted.push(value.into());
        if dimension == Dimension::Provider {
            wanted.push(canonical_provider(value));
        }
        self
    }

    /// Prices the records that have no cost, and those whose range it narrows to an exact cost.
    /// Exact costs, and the files, stay as they are.
    ///
    /// Of this, [`reprice`](Self::reprice), [`as_model`](Self::as_model) and
    /// [`check_list_prices`](Self::check_list_prices), only the one that is called last applies.
    pub fn prices(mut self, prices: Prices) -> Self {
        self.pricing = Pricing::Late(prices);
        self
    }

    /// Prices every call anew at the rates of its own day, as after a discount that came later or
    /// a corrected list. A cost that the provider stated stays, and so do the files.
    pub fn reprice(mut self, prices: Prices) -> Self {
        self.pricing = Pricing::Anew(prices);
        self
    }

    /// Gives each call what its counts would cost at another model's rates of today. That model
    /// may well have counted the same text otherwise. Embeddings, pictures and the like keep their costs.
    pub fn as_model(mut self, prices: Prices, provider: &str, model: &str) -> Self {
        self.pricing = Pricing::AsModel {
            prices,
            provider: canonical_provider(provider),
            model: model.into(),
        };
        self
    }

    /// Keeps every cost, and has [`read`](Self::read) find out what the total would be at these
    /// lists' prices. Where that differs, it reads twice.
    pub fn check_list_prices(mut self, prices: Prices) -> Self {
        self.pricing = Pricing::Checked(PriceCheck::new(prices));
        self
    }

    /// Calls `progress` with the number of bytes read since its last call.
    pub fn on_progress(mut self, progress: impl FnMut(u64) + Send + 'a) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// About how many bytes one reading of the ledgers goes through.
    pub fn bytes(&self) -> u64 {
        bytes_in(&self.paths)
    }

    /// Reads the ledgers. The index is used for a single ledger that has one, if no call is priced anew,
    /// and the ledger is long or only a period is asked for.
    ///
    /// # Errors
    ///
    /// If one is missing or unreadable, is of a newer version, or is a summary. A damaged line is not
    /// an error.
    pub fn read(mut self) -> Result<Reading, LedgerError> {
        let mut reading = self.read_once()?;
        if let Pricing::Checked(check) = std::mem::take(&mut self.pricing)
            && check.has_found_a_difference()
            && !self.paths.iter().any(|path| is_readable_only_once(path))
        {
            self.pricing = Pricing::ListsAnew(check.prices);
            let stored = &reading.summary.total;
            let anew = self.read_once()?.summary.total;
            // Calls that came in between would pass for a difference.
            if anew.calls == stored.calls && anew.cost_usd != stored.cost_usd {
                reading.cost_at_todays_lists_usd = anew.cost_usd;
            }
        }
        Ok(reading)
    }

    fn read_once(&mut self) -> Result<Reading, LedgerError> {
        match self.read_store(None) {
            Some(reading) => reading,
            None => Ok(self.total(&Tally::new(self.breakdown()))?.reading),
        }
    }

    /// Totals the ledgers in a copy of the empty `tally`.
    fn total(&mut self, tally: &Tally) -> Result<Totalled, LedgerError> {
        match self.total_from_index(Books::for_report(tally.emptied())) {
            Some(totalled) => Ok(totalled),
            None => self.total_from_lines(Books::for_report(tally.emptied())),
        }
    }

    /// `None` unless the ledger's index can spare it most of the lines.
    fn total_from_index(&self, mut books: Books) -> Option<Totalled> {
        let [ledger] = &self.paths[..] else { return None };
        let Filter { since, until, .. } = self.filter;
        let is_of_all_time = since.is_none() && until.is_none();
        if !self.pricing.changes_nothing() || (is_of_all_time && self.bytes() < MIN_BYTES_FOR_INDEX)
        {
            return None;
        }
        let times = since.map_or(i64::MIN, Timestamp::as_microsecond)
            ..until.map_or(i64::MAX, Timestamp::as_microsecond);
        let IndexReading { alive, tag_keys, files } = total_period(ledger, times, &mut books)?;
        // The index lacks much that a price depends on, so the check has to see some lines.
        if is_of_all_time && matches!(self.pricing, Pricing::Checked(_)) {
            sample_records(ledger, |record| _ = self.pricing.apply(record));
        }
        let summary = finish_totals(&mut books, &alive);
        Some(Totalled { reading: Reading::of(summary, Vec::new(), tag_keys), books, files })
    }

    fn breakdown(&self) -> Breakdown {
        Breakdown::new(&self.by, self.filter.clone())
            .in_zone(self.zone.clone())
            .for_budgets(self.is_for_budgets)
    }

    fn total_from_lines(&mut self, mut books: Books) -> Result<Totalled, LedgerError> {
        books.reserve((self.bytes() / BYTES_PER_CALL).min(MAX_EXPECTED_CALLS) as usize);
        let mut damaged_lines = Vec::new();
        let mut tag_keys = BTreeSet::new();
        let pricing = &self.pricing;
        let prepare = |record: &mut Record| pricing.apply(record);
        let Surroundings { alive, mut inventory, files } =
            digest_ledgers(&self.paths, &mut self.progress, &prepare, |line| match line {
                Ok(digests) => {
                    books.prefetch(digests);
                    for (digest, arrival) in digests {
                        books.enter_digest(digest, *arrival);
                        digest.list_tag_keys(&mut tag_keys);
                    }
                }
                Err(line) => {
                    books.tally.missing.damaged_lines += 1;
                    if damaged_lines.len() < Reading::MAX_DAMAGED_LINES {
                        damaged_lines.push(line);
                    }
                }
            })?;
        let Ok(()) =
            inventory.forget_files_that_are_read(|id| Ok::<_, Infallible>(books.has_id(id)));
        books.tally.missing_files = inventory.times();
        let summary = finish_totals(&mut books, &alive);
        Ok(Totalled { reading: Reading::of(summary, damaged_lines, tag_keys), books, files })
    }
}

/// Counts what can be counted only after the last line. An open call is in flight if its writer is `alive`,
/// and else interrupted.
fn finish_totals(books: &mut Books, alive: &HashSet<WriterId>) -> Summary {
    books.count_by_best_lines();
    for call in books.open.take_interrupted(|writer| alive.contains(&writer)) {
        books.tally.count(1, &call);
    }
    for call in books.open.iter() {
        books.tally.add_in_flight(call);
    }
    books.tally.summary()
}

/// True for a pipe or a device.
fn is_readable_only_once(path: &std::path::Path) -> bool {
    fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
}

impl fmt::Debug for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("paths", &Vec::from_iter(self.paths.iter().map(|path| without_password(path))))
            .field("by", &self.by)
            .field("filter", &self.filter)
            .finish_non_exhaustive()
    }
}
