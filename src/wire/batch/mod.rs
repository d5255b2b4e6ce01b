//! Reads a batch's results, however the bytes are cut, and holds only one of them at a time.
//!
//! They come as JSON lines, or as a list inside one document. Which provider wrote them, and whether
//! they are results at all, is told by their shape.

mod result;
pub(super) mod status;

use std::collections::HashMap;

use memchr::memchr;
use result::Outcome;
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    Format, formats,
    json::{Json, Keep, Skim, Tape},
};
use crate::model::{BatchResult, BatchStatus, Name, QuickHash, Unreadable};

/// After this many lines, if none was a batch's result or status, the file is read no further.
const MAX_FOREIGN_LINES: u64 = 16;

/// So many different results are remembered, to tell their repeats apart. No provider's batch is as long.
const MAX_COMPARED_RESULTS: usize = 200_000;

/// How many unreadable lines are listed.
const MAX_FAULTS: usize = 100;

pub(crate) struct BatchReader {
    provider: Option<Name>,
    state: ReadState,
    /// Skims a top-level object: one line, or a whole document.
    outer: Skim,
    /// Skims one item of a document's list.
    item: Skim,
    tape: Tape,
    /// Hashes the bytes of the open object, to give an id to a result that has none.
    hasher: Box<Xxh3Default>,
    /// How many lists the open document has had. Only the first is read, since Gemini gives its
    /// results twice.
    lists: u32,
    has_read_an_item: bool,
    repeats: Repeats,
    line: u64,
    is_at_line_start: bool,
    pub(crate) found: Findings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReadState {
    /// Between top-level objects, or in one but outside its list.
    Outside,
    InList,
    /// After a fault. It ends at the next line that starts an object.
    SkippingToNextLine,
}

/// How often each result has come again, by the hash of its bytes.
#[derive(Default)]
struct Repeats(HashMap<u128, u32, QuickHash>);

/// The caller takes the results and statuses out as they come.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) results: Vec<BatchResult>,
    pub(crate) statuses: Vec<BatchStatus>,
    /// How many requests' outcomes were read, failures included.
    pub(crate) outcomes: u64,
    /// How many of those requests failed, or cost nothing for another reason.
    pub(crate) failures: u64,
    /// Whether any result or status was found.
    pub(crate) is_of_a_batch: bool,
    /// Whether a further page follows. `None` unless the results stood in a document's list.
    pub(crate) has_more_pages: Option<bool>,
    /// How many lines or items could not be read.
    pub(crate) unreadable: u64,
    /// The line and the cause of the first few of those. The cause is `None` for valid JSON that
    /// is neither a result nor a status.
    pub(crate) faults: Vec<(u64, Option<Unreadable>)>,
}

/// A result's format is not known until it has been skimmed, so what any of these reads is kept.
const FORMATS: [Format; 5] = [
    Format::OpenAiResponses,
    Format::BedrockInvoke,
    Format::Gemini,
    Format::GeminiEmbeddings,
    Format::Other,
];

fn keep_in_item(key: &[u8]) -> Keep {
    match key {
        b"body" | b"result" | b"batch_result" | b"chat_get_completion" | b"modelOutput" => {
            Keep::Members
        }
        _ => status::keep(key).unwrap_or_else(|| formats::keep_for(&FORMATS, key)),
    }
}

fn keep_in_outer(key: &[u8]) -> Keep {
    match key {
        b"results" | b"outputs" | b"data" => Keep::List(1),
        b"inlinedResponses" | b"inlined_responses" => Keep::List(4),
        _ => keep_in_item(key),
    }
}

impl BatchReader {
    pub(crate) fn new(provider: Option<Name>) -> Self {
        Self {
            provider,
            state: ReadState::Outside,
            outer: Skim::new(keep_in_outer),
            item: Skim::new(keep_in_item),
            tape: Tape::default(),
            hasher: Box::default(),
            lists: 0,
            has_read_an_item: false,
            repeats: Repeats::default(),
            line: 1,
            is_at_line_start: true,
            found: Findings::default(),
        }
    }

    /// Whether it has turned out to be some other file.
    pub(crate) fn is_foreign(&self) -> bool {
        !self.found.is_of_a_batch && self.found.unreadable >= MAX_FOREIGN_LINES
    }

    /// Whether the results so far stand in a document whose end may yet tell their batch and time.
    pub(crate) fn is_in_document(&self) -> bool {
        self.outer.is_open() && self.lists > 0
    }

    /// Whether the caller should leave the results where they are until the document ends. Their
    /// number is limited, to bound memory.
    pub(crate) fn holds_results_back(&self) -> bool {
        const MAX_HELD: usize = 16_384;
        self.is_in_document() && self.found.results.len() < MAX_HELD
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_foreign() {
            let line_end = memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1);
            let (line, rest) = bytes.split_at(line_end);
            bytes = rest;
            // A line that was cut short must not swallow the next.
            if self.is_at_line_start && line.starts_with(b"{") && self.state != ReadState::InList {
                if self.outer.is_open() {
                    self.fail_at(self.line - 1, Unreadable::Malformed);
                }
                self.state = ReadState::Outside;
            }
            self.read(line);
            self.is_at_line_start = line.ends_with(b"\n");
            self.line += u64::from(self.is_at_line_start);
        }
    }

    /// Notes that the bytes have ended, so an object that is still open was cut short.
    pub(crate) fn finish(&mut self) {
        if self.outer.is_open() {
            let last_line = if self.is_at_line_start { self.line - 1 } else { self.line };
            self.fail_at(last_line, Unreadable::Malformed);
        }
    }

    fn read(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_foreign() {
            let read = match self.state {
                ReadState::Outside => self.read_outer(bytes),
                ReadState::InList => self.read_item(bytes),
                ReadState::SkippingToNextLine => return,
            };
            match read {
                Ok(rest) => bytes = rest,
                Err(fault) => self.fail_at(self.line, fault),
            }
        }
    }

    fn read_outer<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8], Unreadable> {
        if !self.outer.is_open() {
            // People also save results as one array, and editors add a byte order mark.
            bytes = trim_start(bytes, b"[],\xef\xbb\xbf");
            self.lists = 0;
            self.has_read_an_item = false;
            match bytes.first() {
                None => return Ok(bytes),
                Some(b'{') => self.hasher.reset(),
                Some(_) => return Err(Unreadable::Malformed),
            }
        }
        let Some(rest) = push(&mut self.outer, &mut self.hasher, bytes)? else { return Ok(&[]) };
        if self.outer.take_list() {
            self.state = ReadState::InList;
            self.lists += 1;
            return Ok(rest);
        }
        let outer = self.tape.index(self.outer.kept()).ok_or(Unreadable::Malformed)?;
        let object = outer.root();
        // A result may have an empty member with the name of a document's list.
        let is_document = self.has_read_an_item || (self.lists > 0 && !result::is_outcome(object));
        if is_document {
            self.found.take_document(object);
            return Ok(rest);
        }
        // A line that comes again with the name of its request is a copy.
        if !result::names_its_request(object) {
            self.repeats.tell_apart(&mut self.hasher);
        }
        self.found.take(object, self.line, &self.hasher, self.provider.as_deref());
        Ok(rest)
    }

    fn read_item<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8], Unreadable> {
        if !self.item.is_open() {
            bytes = trim_start(bytes, b",");
            match bytes.first() {
                None => return Ok(bytes),
                Some(b']') => {
                    self.state = ReadState::Outside;
                    return Ok(bytes);
                }
                Some(_) => self.hasher.reset(),
            }
        }
        let Some(rest) = push(&mut self.item, &mut self.hasher, bytes)? else { return Ok(&[]) };
        if !self.has_read_an_item {
            // A document that comes again holds the same results again.
            self.repeats.clear();
            self.has_read_an_item = true;
        }
        if self.lists == 1 {
            self.repeats.tell_apart(&mut self.hasher);
            let item = self.tape.index(self.item.kept()).ok_or(Unreadable::Malformed)?;
            self.found.take(item.root(), self.line, &self.hasher, self.provider.as_deref());
        }
        Ok(rest)
    }

    fn fail_at(&mut self, line: u64, fault: Unreadable) {
        self.found.note_unreadable(line, Some(fault));
        self.outer.reset();
        self.item.reset();
        self.state = ReadState::SkippingToNextLine;
    }
}

impl Repeats {
    /// A batch has one result for each request, so equal results are different calls. The first keeps the
    /// hash of its bytes, and each further one gets a hash of its own.
    fn tell_apart(&mut self, hasher: &mut Xxh3Default) {
        let hash = hasher.digest128();
        if let Some(repeats) = self.0.get_mut(&hash) {
            *repeats += 1;
            hasher.update(&repeats.to_le_bytes());
        } else if self.0.len() < MAX_COMPARED_RESULTS {
            self.0.insert(hash, 0);
        }
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl Findings {
    fn take(&mut self, object: Json<'_>, line: u64, hasher: &Xxh3Default, provider: Option<&str>) {
        if let Some(outcome) = result::read(object, hasher, provider) {
            self.outcomes += 1;
            match outcome {
                Outcome::Billed(result) => self.results.push(result),
                Outcome::Free => self.failures += 1,
            }
        } else if let Some(status) = status::read(object) {
            self.statuses.push(status);
        } else {
            self.note_unreadable(line, None);
            return;
        }
        self.is_of_a_batch = true;
    }

    /// Takes what is left of a document once its list has been read.
    fn take_document(&mut self, document: Json<'_>) {
        let status = status::read(document);
        if self.outcomes > 0 || document.get("results").exists() {
            let is_running = status.as_ref().is_some_and(|status| !status.is_over);
            self.has_more_pages = Some(is_running || document.get("pagination_token").is_filled());
        }
        self.is_of_a_batch |= status.is_some();
        self.statuses.extend(status);
    }

    fn note_unreadable(&mut self, line: u64, fault: Option<Unreadable>) {
        self.unreadable += 1;
        if self.faults.len() < MAX_FAULTS {
            self.faults.push((line, fault));
        }
    }
}

/// As [`Skim::push`], and also hashes the bytes that the skim took.
fn push<'a>(
    skim: &mut Skim,
    hasher: &mut Xxh3Default,
    bytes: &'a [u8],
) -> Result<Option<&'a [u8]>, Unreadable> {
    let rest = skim.push(bytes)?;
    hasher.update(&bytes[..bytes.len() - rest.map_or(0, <[u8]>::len)]);
    Ok(rest)
}

/// The bytes after any white space and any of `others`.
fn trim_start<'a>(bytes: &'a [u8], others: &[u8]) -> &'a [u8] {
    let is_skipped = |byte: &&u8| byte.is_ascii_whitespace() || others.contains(byte);
    &bytes[bytes.iter().take_while(is_skipped).count()..]
}
