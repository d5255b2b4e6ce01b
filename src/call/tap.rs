//! Watches one response go by, and turns it into a sighting: an account of the call, not yet priced.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::{Calls, attributes};
use crate::{
    content::{Api, Capture, Content},
    layer::Observation,
    model::{
        Demand, Detail, Ending, Headway, Limits, NOT_SENT, Name, Outcome, Record, Sighting, Source,
        State, Timing, Unreadable, Usage, Value,
    },
    pipeline::Topic,
    provider::accepts_include_usage,
    wire::{
        BYTES_PER_TOKEN, End, Format, OTHER_OPERATION, RequestFacts, Scan, Scanner,
        error::CONNECTION,
    },
};

pub(super) struct Tap {
    pub(super) record: Record,
    /// The counts given to [`Call::usage`](super::Call::usage), for a response that has no final ones.
    pub(super) own_counts: Option<Usage>,
    pub(super) doubts: BillingDoubts,
    pub(super) format: Format,
    pub(super) request: RequestFacts,
    /// How much the call may use. `None` for a fetch, which is not billed.
    demand: Option<Demand>,
    /// The time to record the call at, if that is not when it started.
    time: Option<Timestamp>,
    scanner: Scanner,
    body_bytes: u64,
    output_chunks: u64,
    has_body: bool,
    /// The request is being held back until a budget has room.
    pub(super) is_waiting: bool,
    /// How long the request was held back.
    pub(super) waited: Duration,
    /// Reading the response panicked, so the call is recorded as unreadable.
    gave_up: bool,
    pub(super) capture: Option<Box<Capture>>,
    /// When the first chunk of output came, counted from the call's start.
    first_chunk: Option<Duration>,
    /// The same for the latest chunk that was timed.
    last_chunk: Duration,
}

/// A socket's reasons to think that a response is billed for less than its usage says.
#[derive(Clone, Copy, Default)]
pub(super) struct BillingDoubts {
    /// The response only prepared a later response, and may not be billed.
    pub(super) is_warm_up: bool,
    /// The audio seconds of the previous response. This one's may be a running total that includes them.
    pub(super) earlier_seconds: u64,
}

impl BillingDoubts {
    fn apply(self, usage: &mut Usage) {
        if self.is_warm_up {
            usage.details.add(Detail::DoubtfulInput, usage.input_tokens.unwrap_or(0));
        }
        if self.earlier_seconds <= usage.details.count(Detail::InputAudioSeconds) {
            usage.details.add(Detail::DoubtfulSeconds, self.earlier_seconds);
        }
    }
}

impl Tap {
    pub(super) fn new(
        format: Format,
        record: Record,
        request: RequestFacts,
        demand: Option<Demand>,
        time: Option<Timestamp>,
    ) -> Self {
        Self {
            scanner: Scanner::new(format, record.provider.as_deref()),
            record,
            own_counts: None,
            doubts: BillingDoubts::default(),
            format,
            request,
            demand,
            time,
            body_bytes: 0,
            output_chunks: 0,
            has_body: false,
            is_waiting: false,
            waited: Duration::ZERO,
            gave_up: false,
            capture: None,
            first_chunk: None,
            last_chunk: Duration::ZERO,
        }
    }

    /// `None` for a format whose content cannot be captured.
    pub(super) fn start_capture(&mut self, policy: &Content) -> Option<&mut Capture> {
        let api = match self.format {
            Format::OpenAiChat => Api::OpenAiChat,
            Format::OpenAiResponses => Api::OpenAiResponses,
            Format::Anthropic => Api::Anthropic,
            _ => return None,
        };
        Some(self.capture.insert(Box::new(Capture::new(policy.clone(), api))))
    }

    pub(super) fn give_up(&mut self) {
        self.gave_up = true;
        self.capture = None;
    }

    pub(super) fn head(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.record.http_status = Some(status.as_u16());
        self.scanner.head(status.as_u16(), headers);
    }

    /// Reads the body's next bytes, and returns how many chunks of output they completed.
    #[inline]
    pub(super) fn feed(&mut self, bytes: &[u8]) -> usize {
        self.has_body |= !bytes.is_empty();
        self.body_bytes += bytes.len() as u64;
        if let Some(capture) = &mut self.capture {
            capture.feed(bytes);
        }
        if self.gave_up { 0 } else { self.scanner.feed(bytes) }
    }

    /// As [`Tap::feed`], for the JSON of one whole event.
    pub(super) fn event(&mut self, json: &[u8]) -> usize {
        self.has_body = true;
        self.body_bytes += json.len() as u64;
        if let Some(capture) = &mut self.capture {
            capture.event(json);
        }
        if self.gave_up { 0 } else { self.scanner.event(json) }
    }

    /// As [`Tap::event`], for an event that is known to hold only output, and so is not parsed for usage.
    pub(super) fn output(&mut self, json: &[u8]) -> usize {
        self.has_body = true;
        self.body_bytes += json.len() as u64;
        if let Some(capture) = &mut self.capture {
            capture.event(json);
        }
        self.scanner.skip_output();
        1
    }

    /// Whether the response's last event has passed.
    pub(super) fn is_over(&mut self) -> bool {
        self.scanner.has_ended()
    }

    pub(super) fn tokens_so_far(&mut self) -> u64 {
        self.scanner.tokens_so_far()
    }

    /// Notes that `chunks` of output have just come, and returns the wait since the previous ones.
    /// Unless `times_every_chunk`, the clock is read only for the call's first chunk.
    pub(super) fn time_chunks(
        &mut self,
        chunks: usize,
        started: Instant,
        times_every_chunk: bool,
    ) -> Option<Duration> {
        self.output_chunks += chunks as u64;
        if chunks == 0 || (self.first_chunk.is_some() && !times_every_chunk) {
            return None;
        }
        let now = started.elapsed();
        let gap = self.first_chunk.map(|_| now.saturating_sub(self.last_chunk));
        self.first_chunk.get_or_insert(now);
        self.last_chunk = now;
        gap
    }

    /// The call as its request alone describes it.
    pub(super) fn opening(&self, started: Timestamp) -> Sighting {
        let mut record = self.record.clone();
        let mut scan = Scan::default();
        amend_from_request(&mut scan, &self.request, &record, self.format, false);
        record.update_from(&scan.facts);
        // The limits count only tokens, so they do not bound a call that is billed for more than that.
        let limits = if scan.usage.details.is_empty() { self.limits() } else { None };
        let record = Record { time: self.time.unwrap_or(started), limits, ..record };
        Sighting { demand: self.demand.clone(), ..Sighting::new(record, Timing::default()) }
    }

    /// `None` if nothing bounds the call.
    fn limits(&self) -> Option<Limits> {
        match self.demand {
            Some(Demand::Tokens(tokens)) if tokens.is_bounded => Some(tokens.limits),
            _ => None,
        }
    }

    /// How far the response got, from which the charge of an interrupted call is estimated.
    fn headway(&self, duration: Duration) -> Headway {
        let has_stream = self.scanner.is_stream();
        let output_seen = match self.record.http_status {
            Some(300..) => 0,
            _ if has_stream => self.output_chunks,
            _ => self.body_bytes / BYTES_PER_TOKEN,
        };
        Headway {
            ran: duration.saturating_sub(self.waited),
            is_stream: has_stream || self.request.stream == Some(true),
            output_seen,
            is_in_background: self.request.runs_in_background,
        }
    }

    /// Makes the call's sighting. This can run the application's redaction hooks and log layers, so no
    /// lock may be held.
    pub(super) fn finish(
        self: Box<Self>,
        calls: &Calls,
        ending: Ending,
        seen: &Observation,
    ) -> Box<Sighting> {
        let limits = self.limits();
        let mut headway = self.headway(seen.duration);
        let is_unsent = self.is_waiting && ending == Ending::Cancelled;
        let ending = if is_unsent { Ending::Failed(NOT_SENT) } else { ending };
        let Self { mut record, mut request, format, scanner, capture, demand, .. } = *self;
        let outline = request.outline.take();
        let is_stream = scanner.is_stream();
        let saw_response = self.has_body || record.http_status.is_some();
        let mut scan = if self.gave_up {
            Scan {
                state: State::Unreadable,
                unreadable: Some(Unreadable::Other),
                ..Scan::default()
            }
        } else {
            match ending {
                Ending::Complete if !saw_response => Scan::default(),
                Ending::Complete => scanner.finish(End::Complete),
                Ending::Cancelled => scanner.finish(End::Dropped),
                Ending::Failed(_) => scanner.finish(End::Broken),
            }
        };

        amend_from_request(&mut scan, &request, &record, format, is_stream);
        let is_unfinished = matches!(scan.status.as_deref(), Some("queued" | "in_progress"));
        headway.is_in_background |= is_unfinished && !is_stream;

        if is_stream {
            request.stream.get_or_insert(true);
        }
        let attributes = if seen.is_exported {
            let is_openai = saw_response && record.provider.as_deref() == Some("openai");
            Some(span_attributes(request, &mut scan, is_openai.then_some(format), capture))
        } else {
            None
        };

        record.time = self.time.unwrap_or(seen.time);
        self.doubts.apply(&mut scan.usage);
        let other_models = scan.describe(&mut record);
        // The scanner only knows that the response broke off. The caller's code says why.
        if let Ending::Failed(code) = ending
            && record.error_type.as_deref() == Some(CONNECTION)
        {
            record.error_type = Some(Name::from_static(code));
        }
        if let Some(usage) = self.own_counts
            && usage.has_tokens()
            && record.state != State::Measured
        {
            record.set_claimed_usage(usage);
            if !saw_response {
                record.source = Source::Span;
            }
        }
        // The limits bound the cost of a call whose usage is not known.
        let has_unknown_cost = record.state != State::Measured && record.may_have_been_billed();
        record.limits = if has_unknown_cost { limits } else { None };
        if is_stream && format == Format::OpenAiChat {
            warn_if_usage_was_not_sent(&record, calls);
        }

        let first_chunk = if is_stream { self.first_chunk } else { None };
        let sighting = Sighting::new(record, Timing { duration: seen.duration, first_chunk });
        Box::new(Sighting { other_models, demand, headway, outline, attributes, ..sighting })
    }
}

/// What an exported span has beyond the record. `openai_format` is `None` unless OpenAI itself answered.
fn span_attributes(
    mut request: RequestFacts,
    scan: &mut Scan,
    openai_format: Option<Format>,
    capture: Option<Box<Capture>>,
) -> Vec<(&'static str, Value)> {
    // Stop sequences are the user's text, so they are exported only with content, and scrubbed like it.
    request.stop_sequences = match &capture {
        Some(capture) => {
            request.stop_sequences.iter().map(|stop| capture.scrub(stop).into()).collect()
        }
        None => Vec::new(),
    };
    let of_request = attributes::of_request(request);
    let of_response = attributes::of_response(scan, openai_format);
    let mut all = Vec::new();
    for (key, value) in of_request.into_iter().chain(of_response) {
        if let Some(value) = value {
            all.push((key, value));
        }
    }
    if let Some(capture) = capture {
        for (key, json) in capture.finish() {
            all.push((key, Value::Text(json)));
        }
    }
    all
}

/// Adds the facts that affect the price, and that only the request or its URL shows.
fn amend_from_request(
    scan: &mut Scan,
    request: &RequestFacts,
    record: &Record,
    format: Format,
    is_stream: bool,
) {
    request.billing.amend(scan, format);
    if scan.facts.service_tier.is_none() {
        scan.facts.service_tier = request.service_tier.clone().filter(|tier| *tier != "auto");
    }
    if record.operation.as_deref() == Some(OTHER_OPERATION) && scan.outcome != Outcome::Error {
        scan.usage.details.add(Detail::UnknownFees, 1);
    }
    if record.request_model.as_ref().is_some_and(|arn| arn.contains(":provisioned-model/")) {
        scan.facts.service_tier = Some(Name::from_static("provisioned"));
    }
    // For OpenAI's models, Bedrock's `ConverseStream` is reported to count cached tokens as input too.
    // The input would then have them twice.
    let is_openai = || record.model().is_some_and(|model| model.contains("openai."));
    let cached = scan.usage.counts().cached();
    if format == Format::BedrockConverse
        && is_stream
        && is_openai()
        && scan.usage.input_tokens >= Some(2 * cached)
    {
        scan.usage.details.set(Detail::DoubtfulInput, cached);
    }
}

fn warn_if_usage_was_not_sent(record: &Record, calls: &Calls) {
    if record.state != State::Unreported || record.outcome != Outcome::Ok {
        return;
    }
    let host = record.server_address.as_deref();
    let port = record.server_port;
    let pipeline = &calls.tree.pipeline;
    pipeline.monitor.warn(Topic::Calls, ("no usage", host), || {
        let cause = "a stream ended without usage, so the call is `unreported`. Send `stream_options.include_usage`";
        let would_a_plan_help = |host: &&str| {
            calls.settings.ask_for_usage
                && pipeline.prices.include_usage(host, port).is_none()
                && !accepts_include_usage(host, port)
        };
        match host.filter(would_a_plan_help) {
            Some(host) => format!(
                "{cause}, or let the adapter do so: add this to the file that TRACING_LLM_PRICES names:\n\
                 [[plan]]\nhost = {host:?}\ninclude_usage = true"
            ),
            None => cause.to_owned(),
        }
    });
}
