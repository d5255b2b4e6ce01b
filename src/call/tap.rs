//! Watches one response go by, and turns it into a sighting.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    content::{Capture, Content, Dialect},
    layer::{Ending, Tree},
    meter::{Description, Sighting, Timing},
    model::{CostSource, Name, Outcome, Record, Source, State, Unreadable, Usage},
    provider::accepts_include_usage,
    wire::{End, Format, Reading, RequestFacts, Scanner, error::CONNECTION},
};

pub(crate) struct Tap {
    pub(crate) record: Record,
    pub(super) url_path: Option<Name>,
    pub(super) own_counts: Option<Usage>,
    pub(super) format: Format,
    pub(super) request: RequestFacts,
    time: Option<Timestamp>,
    scanner: Scanner,
    has_body: bool,
    /// Our own reading failed.
    gave_up: bool,
    pub(super) capture: Option<Box<Capture>>,
    /// Reused for each typed chunk.
    json: Vec<u8>,
    first_chunk: Option<Duration>,
    last_chunk: Duration,
}

impl Tap {
    pub(super) fn new(
        format: Format,
        record: Record,
        request: RequestFacts,
        time: Option<Timestamp>,
    ) -> Self {
        Self {
            scanner: Scanner::new(format, record.provider.as_deref()),
            record,
            url_path: None,
            own_counts: None,
            format,
            request,
            time,
            has_body: false,
            gave_up: false,
            capture: None,
            json: Vec::new(),
            first_chunk: None,
            last_chunk: Duration::ZERO,
        }
    }

    pub(super) fn capture(&mut self, policy: &Content) -> Option<&mut Capture> {
        let dialect = match self.format {
            Format::OpenAiChat => Dialect::OpenAiChat,
            Format::OpenAiResponses => Dialect::OpenAiResponses,
            Format::Anthropic => Dialect::Anthropic,
            _ => return None,
        };
        Some(self.capture.insert(Box::new(Capture::new(policy.clone(), dialect))))
    }

    pub(crate) fn give_up(&mut self) {
        (self.gave_up, self.capture) = (true, None);
    }

    pub(super) fn head(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.record.http_status = Some(status.as_u16());
        self.scanner.head(status.as_u16(), headers);
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) -> usize {
        self.has_body |= !bytes.is_empty();
        if let Some(capture) = &mut self.capture {
            capture.feed(bytes);
        }
        if self.gave_up { 0 } else { self.scanner.feed(bytes) }
    }

    pub(super) fn chunk(&mut self, chunk: &impl Serialize) -> usize {
        let mut json = std::mem::take(&mut self.json);
        json.clear();
        // What was written of a chunk that fails to serialize is then a malformed event.
        let _ = serde_json::to_writer(&mut json, chunk);
        let outputs = self.event(&json);
        self.json = json;
        outputs
    }

    pub(super) fn event(&mut self, json: &[u8]) -> usize {
        self.has_body = true;
        if let Some(capture) = &mut self.capture {
            capture.event(json);
        }
        if self.gave_up { 0 } else { self.scanner.event(json) }
    }

    /// Whether the response's last event has passed.
    pub(super) fn is_over(&mut self) -> bool {
        self.scanner.has_ended()
    }

    /// Reads the clock only for the first chunk, unless every gap is wanted.
    pub(super) fn time_chunks(&mut self, chunks: usize, started: Instant, tree: &Tree) {
        if chunks == 0 || (self.first_chunk.is_some() && !tree.time_chunks) {
            return;
        }
        let now = started.elapsed();
        let earlier = self.first_chunk.map(|_| now.saturating_sub(self.last_chunk));
        self.first_chunk.get_or_insert(now);
        self.last_chunk = now;
        if let Some(sink) = tree.meter.sink.as_ref().filter(|_| tree.time_chunks) {
            let together = std::iter::repeat_n(Duration::ZERO, chunks - 1);
            earlier.into_iter().chain(together).for_each(|gap| sink.chunk_gap(&self.record, gap));
        }
    }

    pub(crate) fn finish(
        self: Box<Self>,
        tree: &Tree,
        ending: Ending,
        time: Timestamp,
        duration: Duration,
    ) -> (Box<Sighting>, Option<Box<Description>>) {
        let Self { mut record, mut request, format, scanner, .. } = *self;
        let is_stream = scanner.is_stream();
        let saw_response = self.has_body || record.http_status.is_some();
        let reading = match ending {
            _ if self.gave_up => Reading {
                state: State::Unreadable,
                unreadable: Some(Unreadable::Other),
                ..Reading::default()
            },
            Ending::Complete if !saw_response => Reading::default(),
            Ending::Complete => scanner.finish(End::Complete),
            Ending::Cancelled => scanner.finish(End::Dropped),
            Ending::Failed(_) => scanner.finish(End::Broken),
        };

        record.time = self.time.unwrap_or(time);
        record.set_usage(reading.state, reading.usage);
        record.unreadable = record.unreadable.or(reading.unreadable);
        record.response_id = reading.response_id.or(record.response_id);
        record.response_model = reading.response_model.or(record.response_model);
        (record.service_tier, record.speed) = (reading.service_tier, reading.speed);
        (record.outcome, record.error_type) = (reading.outcome, reading.error_type);
        if let (Ending::Failed(code), Some(CONNECTION)) = (ending, record.error_type.as_deref()) {
            record.error_type = Some(Name::from_static(code));
        }
        if reading.replay {
            record.source = Source::Replay;
        }
        if let Some(cost) = reading.stated_cost {
            record.set_cost(cost, CostSource::Provider);
        }
        if let Some(usage) =
            self.own_counts.filter(|usage| usage.has_tokens() && record.state != State::Measured)
        {
            record.set_claimed_usage(usage);
            if !saw_response {
                record.source = Source::Span;
            }
        }
        if is_stream && format == Format::OpenAiChat {
            warn_if_usage_was_not_sent(&record, tree);
        }

        request.stream = request.stream.or(is_stream.then_some(true));
        let description = Description {
            format: saw_response.then_some(format),
            request,
            finish_reasons: reading.finish_reasons,
            system_fingerprint: reading.system_fingerprint,
            status: reading.status,
            content: self.capture.map(|capture| capture.finish()).unwrap_or_default(),
        };
        let timing = Timing { duration, first_chunk: self.first_chunk.filter(|_| is_stream) };
        let mut sighting = Sighting::new(record, timing);
        (sighting.other_models, sighting.url_path) = (reading.other_models, self.url_path);
        (sighting, Some(Box::new(description)))
    }
}

fn warn_if_usage_was_not_sent(record: &Record, tree: &Tree) {
    if (record.state, record.outcome) != (State::Unreported, Outcome::Ok) {
        return;
    }
    let (host, port) = (record.server_address.as_deref(), record.server_port);
    tree.meter.vitals.advise_once(("no usage", host), || {
        let cause = "a stream ended without usage, so the call is `unreported`. Send `stream_options.include_usage`";
        let would_listing_help = |host: &&str| {
            tree.ask_for_usage
                && tree.meter.prices.include_usage(host, port).is_none()
                && !accepts_include_usage(host, port)
        };
        match host.filter(would_listing_help) {
            Some(host) => format!(
                "{cause}, or let the adapter do so: add this to the file that TRACING_LLM_PRICES names:\n\
                 [[plan]]\nhost = {host:?}\ninclude_usage = true"
            ),
            None => cause.to_owned(),
        }
    });
}
