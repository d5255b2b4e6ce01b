//! Tests through the module's interface, with a small vocabulary for them.

mod anthropic;
mod bedrock;
mod chat;
mod corpus;
mod cost;
mod fixtures;
mod gemini;
mod limits;
mod mismatch;
mod orders;
mod others;
mod outcomes;
mod outlines;
mod properties;
mod requests;
mod responses;
mod routes;
mod tape;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::{End, Format, Scan, Scanner};
use crate::model::{Detail, OtherModel, Outcome, State, Unreadable, Usage, Usd};

/// A response as a scanner gets it.
#[derive(Clone)]
struct Response {
    format: Format,
    provider: Option<&'static str>,
    head: Option<(u16, HeaderMap)>,
    body: Vec<u8>,
}

/// All that a scanner says of a response.
#[derive(Debug, PartialEq)]
struct Scanned {
    said: Scan,
    outputs: usize,
    is_stream: bool,
}

impl Response {
    fn new(format: Format, body: impl Into<Vec<u8>>) -> Self {
        Self { format, provider: None, head: None, body: body.into() }
    }

    /// A stream in the format's usual framing.
    fn stream(format: Format, events: &[Value]) -> Self {
        Self::new(format, events.iter().flat_map(|event| framed(format, event)).collect::<Vec<_>>())
    }

    fn whole(format: Format, body: Value) -> Self {
        Self::new(format, serde_json::to_vec_pretty(&body).unwrap())
    }

    fn then(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.body.extend(bytes.as_ref());
        self
    }

    fn by(self, provider: &'static str) -> Self {
        Self { provider: Some(provider), ..self }
    }

    fn head(mut self, status: u16, headers: &[(&str, &str)]) -> Self {
        let parse = |(name, value): &(&str, &str)| {
            (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
        };
        self.head = Some((status, headers.iter().map(parse).collect()));
        self
    }

    fn scanner(&self) -> Scanner {
        let mut scanner = Scanner::new(self.format, self.provider);
        if let Some((status, headers)) = &self.head {
            scanner.head(*status, headers);
        }
        scanner
    }

    /// Scans the body in chunks of the lengths that `next_length` gives.
    fn scan_cut(&self, end: End, mut next_length: impl FnMut() -> usize) -> Scanned {
        let (mut scanner, mut outputs, mut rest) = (self.scanner(), 0, self.body.as_slice());
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(next_length().min(rest.len()));
            outputs += scanner.feed(chunk);
        }
        Scanned { is_stream: scanner.is_stream(), outputs, said: scanner.finish(end) }
    }

    fn scan(&self, end: End) -> Scanned {
        self.scan_cut(end, || usize::MAX)
    }

    /// Reads the body, and checks that neither cuts nor line ends make a difference.
    #[track_caller]
    fn ending(&self, end: End) -> Scan {
        let whole = self.scan(end);
        let mut random = fastrand::Rng::with_seed(self.body.len() as u64);
        for longest in [1, 7, 300, 40_000] {
            let cut = self.scan_cut(end, || random.usize(usize::from(longest == 1)..=longest));
            assert_eq!(cut, whole, "in chunks of up to {longest} bytes");
        }
        if let Ok(text) = str::from_utf8(&self.body)
            && !text.starts_with('\0')
        {
            let unix = text.replace("\r\n", "\n");
            for body in [unix.replace('\n', "\r\n"), unix.replace('\n', "\r"), unix] {
                let switched = Self { body: body.into(), ..self.clone() };
                assert_eq!(
                    switched.scan_cut(end, || random.usize(..500)),
                    whole,
                    "other line ends"
                );
            }
        }
        whole.said
    }

    #[track_caller]
    fn read(&self) -> Scan {
        self.ending(End::Complete)
    }
}

fn framed(format: Format, event: &Value) -> Vec<u8> {
    let name = event["type"].as_str().or(event["event_type"].as_str());
    match (format, name) {
        (Format::Ollama, _) => format!("{event}\n").into(),
        (Format::BedrockConverse, _) => {
            let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
            frame(&[(":message-type", "event"), (":event-type", name)], payload)
        }
        (Format::BedrockInvoke, _) => {
            let payload = json!({"bytes": BASE64_STANDARD.encode(event.to_string()), "p": "abcd"});
            frame(&[(":message-type", "event"), (":event-type", "chunk")], &payload)
        }
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n").into(),
        (_, None) => format!("data: {event}\n\n").into(),
    }
}

/// One frame of AWS's binary event stream.
fn frame(headers: &[(&'static str, &str)], payload: &Value) -> Vec<u8> {
    let header = |(name, value): &(&str, &str)| {
        let lengths = ([name.len() as u8], (value.len() as u16).to_be_bytes());
        [&lengths.0, name.as_bytes(), &[7], &lengths.1, value.as_bytes()].concat()
    };
    let checked = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let (headers, payload) = (Vec::from_iter(headers.iter().flat_map(header)), payload.to_string());
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let prelude = checked(lengths.iter().flat_map(|it| (*it as u32).to_be_bytes()).collect());
    checked([prelude, headers, payload.into()].concat())
}

/// Usage as tests spell it: `tokens(100, 20).cached(60)`.
fn tokens(input: u64, output: u64) -> Usage {
    Usage::new(input, output)
}

fn other(model: &str, usage: Usage) -> OtherModel {
    OtherModel { model: model.into(), usage, refusal: None }
}

fn input_only(input: u64) -> Usage {
    Usage { input_tokens: Some(input), ..Usage::default() }
}

impl Usage {
    fn cached(self, count: u64) -> Self {
        Self { cache_read_tokens: Some(count), ..self }
    }

    fn written(self, count: u64) -> Self {
        Self { cache_write_tokens: Some(count), ..self }
    }

    fn reasoned(self, count: u64) -> Self {
        Self { reasoning_tokens: Some(count), ..self }
    }

    fn detailed(mut self, detail: Detail, count: u64) -> Self {
        self.details.set(detail, count);
        self
    }
}

impl Scan {
    /// The usage of a call that must have succeeded with final counts.
    #[track_caller]
    fn measured(self) -> Usage {
        assert_eq!(self.verdict(), (State::Measured, Outcome::Ok, None));
        self.usage
    }

    fn verdict(&self) -> (State, Outcome, Option<&str>) {
        (self.state, self.outcome, self.error_type.as_deref())
    }

    /// Why the response is unreadable, which it must be, with nothing made up in its place.
    #[track_caller]
    fn reason(self) -> Unreadable {
        assert_eq!(self.verdict(), (State::Unreadable, Outcome::Ok, None));
        assert_eq!((self.usage, self.stated_cost), (Usage::default(), None));
        self.unreadable.unwrap()
    }
}
