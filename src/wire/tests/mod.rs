//! Tests through the module's interface, with a small vocabulary for them.

mod corpus;

use http::{HeaderMap, HeaderName};

use super::{End, Format, Reading, Scanner};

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
struct Scan {
    reading: Reading,
    outputs: usize,
    is_stream: bool,
}

impl Response {
    fn new(format: Format, body: impl Into<Vec<u8>>) -> Self {
        Self { format, provider: None, head: None, body: body.into() }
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
    fn scan_cut(&self, end: End, mut next_length: impl FnMut() -> usize) -> Scan {
        let (mut scanner, mut outputs, mut rest) = (self.scanner(), 0, self.body.as_slice());
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(next_length().min(rest.len()));
            outputs += scanner.feed(chunk);
        }
        Scan { is_stream: scanner.is_stream(), outputs, reading: scanner.finish(end) }
    }

    fn scan(&self, end: End) -> Scan {
        self.scan_cut(end, || usize::MAX)
    }

    /// Reads the body, and checks that neither cuts nor line ends make a difference.
    #[track_caller]
    fn ending(&self, end: End) -> Reading {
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
            for body in [unix.replace('\n', "\r\n"), unix] {
                let switched = Self { body: body.into(), ..self.clone() };
                assert_eq!(
                    switched.scan_cut(end, || random.usize(..500)),
                    whole,
                    "other line ends"
                );
            }
        }
        whole.reading
    }

    #[track_caller]
    fn read(&self) -> Reading {
        self.ending(End::Complete)
    }
}
