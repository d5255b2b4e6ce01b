//! Imports the saved results of batches.
//!
//! A result never changes, so a hash of its id is enough to tell whether the ledger has it. A *marker*
//! is the record that stands for a whole batch. It keeps totals `partial` until the batch is *settled*,
//! which is when all its results have been seen.

use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead},
    mem,
    path::Path,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{Import, ImportError, Imported, Log, findings::digest, target::Target};
use crate::{
    account::{Entry, Line, Sums},
    model::{BATCH, BatchResult, BatchSize, BatchStatus, Name, Record, Source, Unreadable},
    price::Quote,
    wire::BatchReader,
};

pub(super) struct BatchImport<'a, 'b> {
    settings: &'a mut Import<'b>,
    provider: Name,
    target: Target,
    /// The earliest marker under each id of a batch or a file.
    markers: HashMap<Name, Record>,
    /// The ids of the batches that are settled.
    settled: HashSet<Name>,
    /// How many results each batch is said to have.
    sizes: HashMap<Name, BatchSize>,
    /// The hashes of each batch's results, in the ledger and in these files.
    results_by_batch: HashMap<Name, HashSet<u64>>,
    /// Where each result has been seen, by the hash of its response id.
    results: HashMap<u64, Known>,
    batches: HashMap<Name, Progress>,
    sums: Sums,
    result: Imported,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    /// It was imported before its batch was named.
    WithoutBatch,
    InLedger,
    InTheseFiles,
}

/// What the files so far hold of one batch.
struct Progress {
    marker: Record,
    outcomes: u64,
    failures: u64,
    size: BatchSize,
    has_last_page: bool,
    has_faults: bool,
}

impl<'a, 'b> BatchImport<'a, 'b> {
    pub(super) fn open(
        settings: &'a mut Import<'b>,
        provider: Name,
        ledger: &Path,
        mut result: Imported,
    ) -> Result<Self, ImportError> {
        let mut markers = HashMap::new();
        let mut settled = HashSet::new();
        let mut results = HashMap::new();
        let mut sizes = HashMap::<Name, BatchSize>::new();
        let mut results_by_batch = HashMap::<Name, HashSet<u64>>::new();
        let target = Target::open(ledger, &mut result, |line| {
            let Line::Record(record) = line else { return };
            let Some(id) = record.response_id.clone() else { return };
            if record.is_opening() {
                return;
            }
            if record.is_batch() {
                if record.cost_usd.is_some() {
                    settled.insert(id.clone());
                }
                let size = sizes.entry(record.batch_id.clone().unwrap_or(id.clone())).or_default();
                *size = size.or(BatchSize::of_marker(&record));
                markers.entry(id).or_insert(record);
            } else if record.service_tier.as_deref() == Some(BATCH) {
                let hash = xxh3_64(id.as_bytes());
                if let Some(batch) = &record.batch_id
                    && record.part.is_none()
                {
                    results_by_batch.entry(batch.clone()).or_default().insert(hash);
                }
                let known = results.entry(hash).or_insert(Known::WithoutBatch);
                if record.batch_id.is_some() || record.source != Source::Import {
                    *known = Known::InLedger;
                }
            }
        })?;
        Ok(Self {
            settings,
            provider,
            target,
            markers,
            settled,
            sizes,
            results_by_batch,
            results,
            batches: HashMap::new(),
            sums: Sums::default(),
            result,
        })
    }

    pub(super) fn run(mut self, logs: &[Log]) -> Result<Imported, ImportError> {
        let total = logs.iter().map(|log| log.length).sum();
        let mut done = 0;
        for log in logs {
            self.read(log, done, total)?;
            done += log.length;
        }
        self.settle();
        self.target.write()?;
        self.result.set_total(self.sums.totals());
        Ok(self.result)
    }

    /// `done` and `total` are the bytes of the earlier logs and of all, for showing progress.
    fn read(&mut self, log: &Log, done: u64, total: u64) -> Result<(), ImportError> {
        let mut reader = BatchReader::new(Some(self.provider.clone()));
        let mut batch = None;
        let mut source = log.open();
        let mut failure;
        self.result.files += 1;
        loop {
            let has_more = match &mut source {
                Ok(source) => feed(source, &mut reader).map_err(|error| error.to_string()),
                Err(error) => Err(error.to_string()),
            };
            let is_over = has_more != Ok(true);
            failure = has_more.err();
            if is_over {
                reader.finish();
            }
            if is_over || !reader.holds_results_back() {
                for result in mem::take(&mut reader.found.results) {
                    let first = result.sighting.record.response_id.as_ref();
                    let marker = batch.get_or_insert_with(|| {
                        self.batch_of(log, reader.found.statuses.last(), first)
                    });
                    self.take(result, marker, log)?;
                }
            }
            (self.settings.progress)(done + log.bytes_read(), total);
            if is_over {
                break;
            }
        }
        self.conclude(log, batch, &reader, failure);
        Ok(())
    }

    fn conclude(
        &mut self,
        log: &Log,
        batch: Option<Record>,
        reader: &BatchReader,
        failure: Option<String>,
    ) {
        let found = &reader.found;
        let has_faults = failure.is_some() || found.unreadable > 0;
        if let Some(cause) = failure {
            self.result.skip_file(&log.path, cause);
        } else if has_faults && !found.is_of_a_batch {
            // A folder may hold the batch's input too.
            if self.result.looked_in.contains(&log.path) {
                self.result.skip_file(&log.path, "it holds no results of a batch".to_owned());
            } else {
                self.result.warn(format!("{}: it holds no results of a batch", log.path.display()));
            }
        } else {
            self.result.unreadable_lines += found.unreadable;
            for (line, fault) in &found.faults {
                self.result.list(&log.path, Some(*line), describe(*fault).to_owned());
            }
        }
        if !found.is_of_a_batch {
            return;
        }
        let status = found.statuses.last();
        let marker = batch.unwrap_or_else(|| self.batch_of(log, status, None));
        let Some(key) = marker.response_id.clone() else { return };
        let blank = Progress {
            marker,
            outcomes: 0,
            failures: 0,
            size: self.sizes.get(&key).copied().unwrap_or_default(),
            has_last_page: false,
            has_faults: false,
        };
        let progress = self.batches.entry(key).or_insert(blank);
        progress.outcomes += found.outcomes;
        progress.failures += found.failures;
        progress.size = progress.size.or(status.map(BatchStatus::size).unwrap_or_default());
        progress.has_last_page |= (found.outcomes > 0 && found.has_more_pages != Some(true))
            || status.is_some_and(BatchStatus::came_to_nothing);
        progress.has_faults |= has_faults;
    }

    /// A marker for a file's results. Its response id is the batch's, or else is made of the `first` result's.
    fn batch_of(&self, log: &Log, status: Option<&BatchStatus>, first: Option<&Name>) -> Record {
        let Import { batch_id, model, tags, usage_id, .. } = &*self.settings;
        let mut marker = Record {
            provider: Some(self.provider.clone()),
            batch_id: batch_id.clone().or(status.and_then(|status| status.id.clone())),
            request_model: model.clone().or(status.and_then(|status| status.model.clone())),
            usage_id: usage_id.clone().unwrap_or(Name::from_static(BATCH)),
            tags: tags.clone(),
            ..Record::batch(None, log.modified)
        };
        let created = match &marker.batch_id {
            Some(id) => self.markers.get(id),
            None => self
                .markers
                .iter()
                .filter(|(id, _)| is_named_after(&log.path, id))
                .max_by_key(|(id, _)| (id.len(), *id))
                .map(|(_, it)| it),
        };
        if let Some(created) = created {
            marker.adopt_batch(created);
            // Plans can be about a host.
            (marker.server_address, marker.server_port) =
                (created.server_address.clone(), created.server_port);
        }
        marker.time = status.and_then(|status| status.ran_at).unwrap_or(marker.time);
        let of_first = || first.map(|id| Name::format(format_args!("{BATCH}-{:032x}", digest(id))));
        marker.response_id = marker
            .batch_id
            .clone()
            .or(created.and_then(|it| it.response_id.clone()))
            .or_else(of_first);
        marker
    }

    fn take(&mut self, result: BatchResult, batch: &Record, log: &Log) -> Result<(), ImportError> {
        let sighting = result.into_sighting(batch);
        let mut record = Record { source: Source::Import, ..sighting.record };
        record.scope_to_job(
            log.path.parent().and_then(Path::file_name).and_then(|name| name.to_str()),
        );
        let identity = record.response_id.clone().unwrap_or_default();
        let was_known = self.results.insert(xxh3_64(identity.as_bytes()), Known::InTheseFiles);
        if let Some(batch) = batch.response_id.clone() {
            self.results_by_batch.entry(batch).or_default().insert(xxh3_64(identity.as_bytes()));
        }
        if was_known == Some(Known::InTheseFiles) {
            self.result.duplicates += 1;
            return Ok(());
        }
        let id =
            |part: u32| Name::format(format_args!("{BATCH}-{:032x}", digest((&identity, part))));
        record.id = id(0);
        let parts = sighting
            .other_models
            .into_iter()
            .zip(1..)
            .map(|(work, part)| record.other_model(id(part), part, work));
        for mut record in parts.collect::<Vec<_>>().into_iter().chain([record]) {
            let Quote { cost, lack } = self.settings.prices.quote(&record);
            record.set_cost(cost);
            let advice = lack.and_then(|lack| match record.model() {
                Some(_) => lack.advice(&record),
                None => Some(
                    "a result is unpriced: it names no model. Give one with --model".to_owned(),
                ),
            });
            if let Some(advice) = advice.filter(|advice| !self.result.warnings.contains(advice)) {
                self.result.warn(advice);
            }
            self.sums.apply(1, &Entry::of(&record));
            let gains_its_batch =
                was_known == Some(Known::WithoutBatch) && record.batch_id.is_some();
            if was_known.is_none() {
                self.result.added += 1;
                self.target.unwritten.record(&record);
            } else if gains_its_batch {
                self.result.updated += 1;
                self.target.unwritten.record(&record);
            }
        }
        Ok(self.target.write_if_due()?)
    }

    /// Closes the gap of each batch that was read whole, and opens one for each that was not.
    fn settle(&mut self) {
        let mut has_stray_results = false;
        for (key, progress) in mem::take(&mut self.batches) {
            let Progress { marker, outcomes, failures, size, has_last_page, has_faults } = progress;
            let results = self.results_by_batch.get(&key).map_or(0, |it| it.len() as u64);
            let has_enough = size.is_reached_by(results, failures);
            let is_whole = has_last_page && !has_faults && has_enough;
            if has_last_page && !has_enough && !self.settled.contains(&key) {
                self.result.warn(format!(
                    "the batch {key} stays open, as only {results} of its results were seen. If that is all, \
                     import them together with its file of errors, or with its last status"
                ));
            }
            let is_known = self.markers.contains_key(&key);
            has_stray_results |= !is_known && outcomes > 0;
            let needs_marker = if is_whole {
                is_known
            } else {
                !is_known && (has_faults || outcomes > 0 && marker.batch_id.is_some())
            };
            if needs_marker && !self.settled.contains(&key) {
                let id = Name::format(format_args!("{BATCH}-{:032x}", digest((&key, is_whole))));
                self.target.unwritten.record(&Record { id, ..marker.marker(&key, is_whole) });
                if is_whole {
                    self.settled.insert(key);
                }
            }
        }
        let is_open = |(id, marker): &(&Name, &Record)| {
            marker.source == Source::Request
                && marker.provider.as_ref() == Some(&self.provider)
                && !self.settled.contains(*id)
        };
        let mut open: Vec<_> =
            self.markers.iter().filter(is_open).map(|(id, _)| id.as_str()).collect();
        open.sort_unstable();
        if has_stray_results && !open.is_empty() {
            let open = open[..open.len().min(10)].join(", ");
            self.result.warn(format!("these results do not name their batch. If it is one of those that the ledger waits for ({open}), import them again with --batch ID"));
        }
    }
}

/// Says whether there may be more.
fn feed(source: &mut impl BufRead, reader: &mut BatchReader) -> io::Result<bool> {
    let bytes = source.fill_buf()?;
    let length = bytes.len();
    reader.feed(bytes);
    source.consume(length);
    Ok(length > 0 && !reader.is_foreign())
}

/// Providers name a download after its batch or its file, and clouds name the folder after the job.
fn is_named_after(path: &Path, id: &str) -> bool {
    let is_whole = |name: &str, at: usize| {
        !name[at + id.len()..].starts_with(|next: char| next.is_alphanumeric())
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.match_indices(id).any(|(at, _)| is_whole(&name, at))
        || path.parent().and_then(Path::file_name).is_some_and(|folder| folder == id)
}

fn describe(fault: Option<Unreadable>) -> &'static str {
    match fault {
        None => "it is no result of a batch",
        Some(Unreadable::TooLarge) => "it is longer than 256 MiB",
        Some(Unreadable::TooDeep) => "it is nested too deeply",
        Some(_) => "its JSON is broken or cut short",
    }
}
