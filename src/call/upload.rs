//! Watches the upload of a file, in case a batch is later made of it. It is no call, and has no span.

use std::{
    fmt, mem,
    sync::{Arc, Mutex},
};

use http::StatusCode;
use serde_json::Value;

use super::Calls;
use crate::{
    model::Name,
    plumbing::{catch_panic, lock},
    wire::RequestLines,
};

/// The response only describes the file, so it is short.
const MAX_RESPONSE_BYTES: usize = 64 << 10;

pub(super) struct Upload {
    calls: Arc<Calls>,
    pub(super) file: UploadedFile,
    is_accepted: bool,
    response: Vec<u8>,
}

/// Measures the requests in the file as it is sent. It is shared, since a streamed body is sent on
/// another task than the one that reads the response.
#[derive(Clone, Default)]
pub(crate) struct UploadedFile(Arc<Mutex<RequestLines>>);

impl UploadedFile {
    pub(crate) fn feed(&self, bytes: &[u8]) {
        catch_panic(|| lock(&self.0).feed(bytes));
    }
}

impl fmt::Debug for UploadedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UploadedFile").finish_non_exhaustive()
    }
}

impl Upload {
    pub(super) fn new(calls: &Arc<Calls>, body: &[u8]) -> Self {
        let file = UploadedFile::default();
        file.feed(body);
        Self { calls: Arc::clone(calls), file, is_accepted: true, response: Vec::new() }
    }

    pub(super) fn head(&mut self, status: StatusCode) {
        self.is_accepted = status.is_success();
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        if self.response.len() + bytes.len() <= MAX_RESPONSE_BYTES {
            self.response.extend_from_slice(bytes);
        }
    }

    pub(super) fn end(self) {
        let lines = mem::take(&mut *lock(&self.file.0));
        if self.is_accepted
            && let Some(id) = file_id(&self.response)
            && let Some(requests) = catch_panic(|| lines.finish()).flatten()
        {
            self.calls.tree.pipeline.remember_upload(id, requests);
        }
    }
}

fn file_id(response: &[u8]) -> Option<Name> {
    let response: Value = serde_json::from_slice(response).ok()?;
    let gemini_name = || response["file"]["name"].as_str();
    Name::non_empty(response["id"].as_str().or_else(gemini_name)?)
}
