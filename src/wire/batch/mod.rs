//! Reads a batch's results, however the bytes are cut, and holds only one of them at a time.
//!
//! They come as JSON lines, or as a list inside one document. Which provider wrote them, and whether
//! they are results at all, is told by their shape.

mod result;
pub(super) mod status;

use memchr::memchr;
use result::Outcome;
use std::collections::HashMap;

use xxhash_rust::xxh3::Xxh3Default;

use super::{
    Format, formats,
    json::{Json, Keep, Skim, Tape},
};
use crate::model::{BatchResult, BatchStatus, Name, QuickHash, Unreadable};

/// After this many lines, if none was a batch's result or status, the file is read no further.
const MAX_FOREIGN_LINES: u64 = 16;

/// So many different items of one list are remembered. No provider's list is as long.
const MAX_COMPARED_ITEMS: usize = 200_000;

/// How many unreadable lines are listed.
const MAX_FAULTS: usize = 100;

pub(crate) struct BatchReader {
    provider: Option<Name>,
    place: Place,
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
    /// How often each item has stood in the open document's list again, by the hash of its bytes.
    repeats: HashMap<u128, u32, QuickHash>,
    line: u64,
    is_at_line_start: bool,
    pub(crate) found: Findings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Between top-level objects, or in one but outside its list.
    Outside,
    InList,
    /// After a fault, until the next line that starts an object.
    Lost,
}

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
            place: Place::Outside,
            outer: Skim::new(keep_in_outer),
            item: Skim::new(keep_in_item),
            tape: Tape::default(),
            hasher: Box::default(),
            lists: 0,
            repeats: HashMap::default(),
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
            if self.is_at_line_start && line.starts_with(b"{") && self.place != Place::InList {
                if self.outer.is_open() {
                    // The fault is in the line before this one.
                    self.line -= 1;
                    self.fail(Unreadable::Malformed);
                    self.line += 1;
                }
                self.place = Place::Outside;
            }
            self.read(line);
            self.is_at_line_start = line.ends_with(b"\n");
            self.line += u64::from(self.is_at_line_start);
        }
    }

    /// Notes that the bytes have ended, so an object that is still open was cut short.
    pub(crate) fn finish(&mut self) {
        if self.outer.is_open() {
            self.line -= u64::from(self.is_at_line_start);
            self.fail(Unreadable::Malformed);
        }
    }

    fn read(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_foreign() {
            let read = match self.place {
                Place::Outside => self.read_outer(bytes),
                Place::InList => self.read_item(bytes),
                Place::Lost => return,
            };
            match read {
                Ok(rest) => bytes = rest,
                Err(fault) => return self.fail(fault),
            }
        }
    }

    fn read_outer<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8], Unreadable> {
        if !self.outer.is_open() {
            // People also save results as one array, and editors add a byte order mark.
            bytes = skip(bytes, b"[],\xef\xbb\xbf");
            self.lists = 0;
            self.repeats.clear();
            match bytes.first() {
                None => return Ok(bytes),
                Some(b'{') => self.hasher.reset(),
                Some(_) => return Err(Unreadable::Malformed),
            }
        }
        let Some(rest) = push(&mut self.outer, &mut self.hasher, bytes)? else { return Ok(&[]) };
        if self.outer.take_list() {
            self.place = Place::InList;
            self.lists += 1;
            return Ok(rest);
        }
        let object = self.tape.index(self.outer.kept()).ok_or(Unreadable::Malformed)?;
        if self.lists == 0 {
            self.found.take(object, self.line, &self.hasher, self.provider.as_deref());
        } else {
            self.found.take_document(object);
        }
        Ok(rest)
    }

    fn read_item<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8], Unreadable> {
        if !self.item.is_open() {
            bytes = skip(bytes, b",");
            match bytes.first() {
                None => return Ok(bytes),
                Some(b']') => {
                    self.place = Place::Outside;
                    return Ok(bytes);
                }
                Some(_) => self.hasher.reset(),
            }
        }
        let Some(rest) = push(&mut self.item, &mut self.hasher, bytes)? else { return Ok(&[]) };
        if self.lists == 1 {
            self.tell_repeats_apart();
            let item = self.tape.index(self.item.kept()).ok_or(Unreadable::Malformed)?;
            self.found.take(item, self.line, &self.hasher, self.provider.as_deref());
        }
        Ok(rest)
    }

    /// A list has one item for each request, so equal items are different calls. The first keeps the hash of
    /// its bytes, and each further one gets a hash of its own.
    fn tell_repeats_apart(&mut self) {
        let hash = self.hasher.digest128();
        if let Some(repeats) = self.repeats.get_mut(&hash) {
            *repeats += 1;
            self.hasher.update(&repeats.to_le_bytes());
        } else if self.repeats.len() < MAX_COMPARED_ITEMS {
            self.repeats.insert(hash, 0);
        }
    }

    fn fail(&mut self, fault: Unreadable) {
        self.found.skip(self.line, Some(fault));
        self.outer.reset();
        self.item.reset();
        self.place = Place::Lost;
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
            return self.skip(line, None);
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

    fn skip(&mut self, line: u64, fault: Option<Unreadable>) {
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
fn skip<'a>(bytes: &'a [u8], others: &[u8]) -> &'a [u8] {
    let is_skipped = |byte: &&u8| byte.is_ascii_whitespace() || others.contains(byte);
    &bytes[bytes.iter().take_while(is_skipped).count()..]
}
