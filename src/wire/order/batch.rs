//! Adds up the requests of a batch, from the body that creates it or from its file.

use std::{collections::HashMap, sync::Arc};

use super::{Context, Order};
use crate::{
    model::{AlikeRequests, Demand, Limits, Name},
    wire::{
        Format, RequestFacts,
        json::{Json, Tape},
    },
};

/// A batch with more kinds of request than this, or a longer line, counts as one that was not seen.
const MAX_KINDS: usize = 1024;
const MAX_LINE_BYTES: usize = 32 << 20;

/// Rates change with the size of the input only at a multiple of this.
const INPUT_STEP: u64 = 1000;

/// Reads a batch's file as it passes, however it is cut. The form around it does no harm: none of a
/// form's own lines is JSON.
#[derive(Default)]
pub(crate) struct RequestLines {
    sums: Sums,
    /// The start of a line that the last bytes did not finish.
    unfinished: Vec<u8>,
    /// That line is no JSON object, so the rest of it is passed over.
    is_skipping: bool,
}

#[derive(Default)]
struct Sums {
    by_kind: HashMap<Kind, Sum>,
    has_unsized_requests: bool,
}

/// What requests must share for their mean to have the price of each.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    model: Option<Name>,
    is_embedding: bool,
    input_steps: Option<u64>,
    has_output_limit: bool,
    choices: Option<u64>,
}

#[derive(Default)]
struct Sum {
    requests: u64,
    input_tokens: u64,
    output_tokens: u64,
}

/// `creation` is the body of the request that creates a batch.
pub(super) fn read(creation: Json<'_>) -> Order {
    let gemini = creation.get("batch").any(&["inputConfig", "input_config"]);
    let requests = creation.get("requests").or(|| gemini.get("requests").get("requests"));
    if !requests.exists() {
        let files = creation.get("input_files");
        let only_file = if files.items().count() == 1 { files.first() } else { Json::default() };
        let file = creation.get("input_file_id").or(|| gemini.any(&["fileName", "file_name"]));
        return Order::InFile(file.or(|| only_file).name());
    }
    let mut sums = Sums::default();
    for request in requests.items() {
        sums.add(request);
    }
    sums.finish().map_or(Order::InFile(None), Order::Requests)
}

impl RequestLines {
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    /// `None` unless it was a batch's file, and each of its requests could be sized.
    pub(crate) fn finish(mut self) -> Option<Arc<[AlikeRequests]>> {
        self.end_line();
        self.sums.finish()
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        if self.is_skipping {
            return;
        }
        if self.unfinished.len() + bytes.len() > MAX_LINE_BYTES {
            self.sums.has_unsized_requests = true;
            self.is_skipping = true;
            return;
        }
        self.unfinished.extend_from_slice(bytes);
        let start = without_padding(&self.unfinished).first();
        self.is_skipping = start.is_some_and(|byte| *byte != b'{');
    }

    fn end_line(&mut self) {
        let line = without_padding(&self.unfinished);
        if !self.is_skipping && !line.is_empty() {
            match Tape::default().index_request(line) {
                Some(request) => self.sums.add(request.root()),
                None => self.sums.has_unsized_requests = true,
            }
        }
        self.unfinished.clear();
        self.is_skipping = false;
    }
}

/// Without the white space and the byte order mark before it.
fn without_padding(line: &[u8]) -> &[u8] {
    let is_padding = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    &line[line.iter().take_while(|byte| is_padding(byte)).count()..]
}

impl Sums {
    /// `entry` has the request under one of its keys, beside the caller's id for it.
    fn add(&mut self, entry: Json<'_>) {
        let url = entry.get("url").str_bytes();
        let is_embedding = url.ends_with(b"/embeddings");
        let is_billed_by_tokens =
            !(url.starts_with(b"/v1/images") || url.starts_with(b"/v1/videos"));
        let body = entry.any(&["body", "params", "request"]);
        // The formats that batches take differ in nothing that bears on their size.
        let facts = RequestFacts::of_json(Format::OpenAiChat, body);
        let limits = match facts.demand(facts.model.as_deref(), Context::None) {
            Demand::Tokens(tokens) if body.is_object() && is_billed_by_tokens => tokens.limits,
            _ => {
                self.has_unsized_requests = true;
                return;
            }
        };
        let kind = Kind {
            model: facts.model,
            is_embedding,
            input_steps: limits.input_tokens.map(|tokens| tokens.div_ceil(INPUT_STEP)),
            has_output_limit: limits.output_tokens.is_some(),
            choices: limits.choices,
        };
        if self.by_kind.len() >= MAX_KINDS && !self.by_kind.contains_key(&kind) {
            self.has_unsized_requests = true;
            return;
        }
        let sum = self.by_kind.entry(kind).or_default();
        sum.requests += 1;
        sum.input_tokens += limits.input_tokens.unwrap_or(0);
        sum.output_tokens = sum.output_tokens.saturating_add(limits.output_tokens.unwrap_or(0));
    }

    fn finish(self) -> Option<Arc<[AlikeRequests]>> {
        if self.has_unsized_requests || self.by_kind.is_empty() {
            return None;
        }
        let mean = |(kind, sum): (Kind, Sum)| AlikeRequests {
            count: sum.requests,
            model: kind.model,
            is_embedding: kind.is_embedding,
            limits: Limits {
                input_tokens: kind.input_steps.map(|_| sum.input_tokens.div_ceil(sum.requests)),
                output_tokens: kind
                    .has_output_limit
                    .then(|| sum.output_tokens.div_ceil(sum.requests)),
                choices: kind.choices,
            },
        };
        Some(self.by_kind.into_iter().map(mean).collect())
    }
}
