//! A batch is created in one request, and its results come in others, perhaps days later.
//!
//! A *marker* is a record that stands for the batch itself, with the batch's id as its response id.
//! The first is a call with a gap. Another, of no cost, says that all results were seen; the two are
//! one call by their id, and that call is then in no total. A marker with a file's id says whose
//! results that file holds.

use jiff::Timestamp;

use super::{Cost, CostGap, CostSource, Detail, Name, Record, Sighting, Source, Usd};

/// The operation of a marker, and the service tier of a result.
pub(crate) const BATCH: &str = "batch";

/// The service tier of a background response that may take hours, at a discount that is not published.
pub(crate) const DEFERRED: &str = "deferred";

/// How the response id starts that is made of a result's bytes, for want of a real one.
pub(crate) const UNNAMED_RESULT: &str = "result-";

/// One request of a batch that was carried out.
pub(crate) struct BatchResult {
    /// It has a response id that is an identity, and no id, time or names yet.
    pub(crate) sighting: Sighting,
    pub(crate) ran_at: Option<Timestamp>,
}

/// What a provider says of a batch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BatchStatus {
    /// `None` if only the URL or the folder names it.
    pub(crate) id: Option<Name>,
    pub(crate) model: Option<Name>,
    /// When it ended, or failing that, began.
    pub(crate) ran_at: Option<Timestamp>,
    pub(crate) is_over: bool,
    /// The file or the folder that has its results.
    pub(crate) output: Option<Name>,
    /// How many of its requests have succeeded.
    pub(crate) successes: Option<u64>,
    pub(crate) requests: Option<u64>,
}

/// What tells whether a batch's results are all there.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct BatchSize {
    requests: Option<u64>,
    /// Only once it is over.
    successes: Option<u64>,
}

impl BatchSize {
    pub(crate) fn of_marker(marker: &Record) -> Self {
        Self {
            requests: marker.details.get(Detail::BatchRequests),
            successes: marker.details.get(Detail::BatchSuccesses),
        }
    }

    pub(crate) fn write_to(self, marker: &mut Record) {
        marker.details.set(Detail::BatchRequests, self.requests.unwrap_or(0));
        marker.details.set(Detail::BatchSuccesses, self.successes.unwrap_or(0));
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            requests: self.requests.max(other.requests),
            successes: self.successes.max(other.successes),
        }
    }

    /// Whether so many results, beside so many requests that failed, are all. With no count to go by, any
    /// result will do: a file of errors alone never is the whole.
    pub(crate) fn is_reached_by(self, results: u64, failures: u64) -> bool {
        match self {
            Self { successes: Some(successes), .. } => results >= successes,
            Self { requests: Some(requests), .. } => results + failures >= requests,
            _ => results > 0,
        }
    }
}

impl BatchStatus {
    pub(crate) fn size(&self) -> BatchSize {
        BatchSize { requests: self.requests, successes: self.successes.filter(|_| self.is_over) }
    }

    /// Whether it is over, and has nothing to download or to pay for.
    pub(crate) fn came_to_nothing(&self) -> bool {
        self.is_over && self.successes == Some(0)
    }
}

impl BatchResult {
    /// `batch` is a marker, which has the names that the result counts under.
    pub(crate) fn into_sighting(self, batch: &Record) -> Sighting {
        let Self { mut sighting, ran_at } = self;
        let record = &mut sighting.record;
        record.time = ran_at.unwrap_or(batch.time);
        record.batch_id = batch.batch_id.clone();
        record.provider = batch.provider.clone();
        record.project = batch.project.clone();
        record.server_address = batch.server_address.clone();
        record.server_port = batch.server_port;
        record.request_model = batch.request_model.clone();
        record.take_names_of(batch);
        sighting
    }
}

impl Record {
    /// A marker of a batch of which nothing else is known.
    pub(crate) fn batch(id: Option<Name>, time: Timestamp) -> Self {
        let operation = Some(Name::from_static(BATCH));
        Self { operation, response_id: id, ..Self::new(Name::default(), time, Source::Fetch) }
    }

    pub(crate) fn is_batch(&self) -> bool {
        self.operation.as_deref() == Some(BATCH)
            && self.source.is_wire()
            && self.input_tokens.is_none()
    }

    /// Such a result has only the names of whoever fetched it.
    pub(crate) fn is_result_of_unknown_batch(&self) -> bool {
        self.batch_id.is_none()
            && self.source != Source::Request
            && self.service_tier.as_deref() == Some(BATCH)
    }

    /// Whether it is a batch's result whose response id is only a hash of its line. The same request can give
    /// the same line in another batch. On Bedrock the id tells those apart, since it names the job too.
    pub(crate) fn is_known_only_by_its_line(&self) -> bool {
        self.response_id.as_ref().is_some_and(|id| id.starts_with(UNNAMED_RESULT))
            && self.provider.as_deref() != Some("aws.bedrock")
    }

    /// A further marker of this one's batch, under the id of the batch or of its file.
    pub(crate) fn marker(&self, key: &Name, is_settled: bool) -> Self {
        let mut marker = Self { response_id: Some(key.clone()), ..self.clone() };
        marker.set_cost(match is_settled {
            true => Cost::exact(Usd::ZERO, CostSource::Provider),
            false => Cost::unknown(CostGap::Batch),
        });
        marker
    }

    /// Takes what the marker of a batch's creation knows, for a marker of its download.
    pub(crate) fn adopt_batch(&mut self, created: &Self) {
        self.take_names_of(created);
        self.time = created.time;
        BatchSize::of_marker(self).or(BatchSize::of_marker(created)).write_to(self);
        self.batch_id = created.batch_id.clone().or(self.batch_id.take());
        self.request_model = self.request_model.take().or(created.request_model.clone());
        self.project = created.project.clone().or(self.project.take());
    }

    /// Two of Bedrock's jobs can have the very same line, and only the `folder` tells them apart. It is
    /// named after the job, in twelve small letters and digits.
    pub(crate) fn scope_to_job(&mut self, folder: Option<&str>) {
        let Some(job) = folder else { return };
        let is_job_name = job.len() == 12
            && job.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        if is_job_name
            && self.provider.as_deref() == Some("aws.bedrock")
            && let Some(id) = &mut self.response_id
            && id.starts_with(UNNAMED_RESULT)
        {
            *id = Name::format(format_args!("{id}-{job}"));
        }
    }

    fn take_names_of(&mut self, other: &Self) {
        self.usage_id = other.usage_id.clone();
        self.conversation_id = other.conversation_id.clone();
        self.tags = other.tags.clone();
        self.agent = other.agent.clone();
        self.service = other.service.clone();
    }
}
