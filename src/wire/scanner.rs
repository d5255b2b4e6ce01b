use super::{
    End, Format, Scan,
    draft::Draft,
    error::tells_of_overload,
    events::Events,
    formats::{self, Memory},
    framing::Framing,
    headers::Head,
};
use crate::model::{Name, Outcome, State, Unreadable, Usd};

/// How much of a 503's body is kept, to see whether it says that the provider is overloaded.
const MAX_ERROR_PAGE: usize = 4096;

/// Reads one response as it passes, however it is cut into chunks.
///
/// It never fails and never holds a large body. If it cannot read one, its [`Scan`] says why.
pub(crate) struct Scanner {
    format: Format,
    head: Head,
    framing: Framing,
    events: Events,
    error_page: Vec<u8>,
}

impl Scanner {
    /// `provider` is needed because a few providers give the same usage fields another meaning.
    pub(crate) fn new(format: Format, provider: Option<&str>) -> Self {
        let mut draft = Draft::default();
        draft.memory = Memory::new(provider);
        let events = Events::of_format(format, draft);
        Self {
            format,
            head: Head::default(),
            framing: Framing::Undecided,
            events,
            error_page: Vec::new(),
        }
    }

    /// Takes the status and headers, if there are any.
    pub(crate) fn head(&mut self, status: u16, headers: &http::HeaderMap) {
        self.head = Head::read(self.format, status, headers);
        if self.head.is_audio {
            self.framing = Framing::Foreign;
        }
    }

    /// Takes the next bytes of the body. Returns how many events with output they completed.
    #[inline]
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> usize {
        if self.head.status == Some(503) {
            let room = MAX_ERROR_PAGE - self.error_page.len();
            self.error_page.extend(bytes.iter().take(room));
        }
        self.framing.feed(self.format, bytes, &mut self.events);
        self.events.take_outputs()
    }

    /// Takes one event that is already out of its framing. Returns 1 if it holds output.
    pub(crate) fn event(&mut self, json: &[u8]) -> usize {
        if matches!(self.framing, Framing::Undecided) {
            self.framing = Framing::Done { stream: true };
        }
        self.events.whole_payload(json);
        self.events.take_outputs()
    }

    /// Notes that output has come which was not read.
    pub(crate) fn skip_output(&mut self) {
        self.framing = Framing::Done { stream: true };
        self.events.draft().has_output = true;
    }

    /// Whether the body is a series of events. Until its bytes tell, the content type does.
    pub(crate) fn is_stream(&self) -> bool {
        self.framing.is_stream().unwrap_or(self.head.promises_stream)
    }

    /// Whether the response has said that it is over, so that later bytes would change nothing.
    pub(crate) fn has_ended(&mut self) -> bool {
        // Each image of a stream has a `completed` event of its own.
        self.events.draft().ended && self.format != Format::OpenAiImages
    }

    /// The input and output that the response has counted so far.
    pub(crate) fn tokens_so_far(&mut self) -> u64 {
        self.events.draft().scan.usage.counts().total()
    }

    pub(crate) fn finish(mut self, end: End) -> Scan {
        self.framing.flush(&mut self.events);
        let is_stream = self.is_stream();
        let is_unread = match self.framing {
            Framing::Object => true,
            // Speech and plain transcripts are not JSON by design.
            Framing::Undecided | Framing::Foreign
                if matches!(self.format, Format::OpenAiAudio | Format::Other) =>
            {
                self.head.promises_json
            }
            Framing::Undecided | Framing::Foreign => !is_stream,
            _ => false,
        };

        let mut draft = self.events.into_draft();
        draft.may_be_canned |= self.head.replay;
        if is_unread {
            draft.fault(Unreadable::Malformed);
        }
        // Bedrock also gives counts in headers.
        match self.head.counts.take() {
            Some(Ok(counts)) if !is_stream => counts.complete(&mut draft),
            Some(Err(fault)) if !draft.settled => draft.fault(fault),
            _ => {}
        }
        (formats::rules(self.format).close)(&mut draft, end);
        let mut scan = apply_head(draft.finish(end), &self.head, is_stream);
        scan.facts.request_id = self.head.request_id;
        scan.facts.project = self.head.project;
        scan.is_overloaded = self.head.status == Some(529)
            || (!self.error_page.is_empty() && tells_of_overload(&self.error_page));
        scan
    }

    /// The bytes of all its buffers.
    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.framing.capacity() + self.events.capacity()
    }
}

fn apply_head(mut scan: Scan, head: &Head, is_stream: bool) -> Scan {
    if head.encoded && scan.unreadable == Some(Unreadable::Malformed) {
        scan.unreadable = Some(Unreadable::Compressed);
    }
    if let Some(status @ 300..) = head.status {
        if scan.state < State::Partial {
            // An error page is not a response, and any id in it is the error's own.
            scan = Scan { outcome: scan.outcome, error_type: scan.error_type, ..Scan::default() };
        }
        if status >= 400 {
            scan.outcome = Outcome::Error;
            scan.error_type = Some(Name::format(format_args!("{status}")));
        }
        return scan;
    }
    let model = head.served_model.clone().or(scan.facts.response_model.take());
    scan.facts.response_model = match (model, &head.seller) {
        // This is how a request to Hugging Face names a model at one seller.
        (Some(model), Some(seller)) => Some(Name::format(format_args!("{model}:{seller}"))),
        (model, _) => model,
    };
    scan.facts.service_tier = scan.facts.service_tier.or(head.tier.clone());
    scan.facts.speed = scan.facts.speed.or(head.speed.clone());
    scan.replay = head.replay;
    if head.replay {
        scan.stated_cost = Some(Usd::ZERO);
    } else if !is_stream {
        // A stream's headers are sent before its usage is known, so a cost in them is ignored.
        scan.stated_cost = head.cost.or(scan.stated_cost);
    }
    scan
}
