//! The frame sink that carries a stream's call. genai drops it with the stream, which ends the call.

use std::sync::{Arc, Mutex};

use genai::{
    Error,
    chat::{ChatFrameSink, FrameCtx, RawFrameRef, StreamEnd},
};

use super::outcome;
use crate::{call::Call, plumbing::lock};

pub(super) struct FrameSink {
    call: Mutex<Option<Call>>,
    /// The application's own sink, to which everything is forwarded.
    next: Option<Arc<dyn ChatFrameSink>>,
}

impl FrameSink {
    pub(super) fn new(next: Option<Arc<dyn ChatFrameSink>>) -> Self {
        Self { call: Mutex::default(), next }
    }

    pub(super) fn hold(&self, call: Call) {
        *lock(&self.call) = Some(call);
    }

    /// Takes the call in order to end it. genai's own span is ended first: it stays open until the stream
    /// is dropped, and would hold the record back until then.
    fn take(&self) -> Option<Call> {
        let call = lock(&self.call).take()?;
        call.end_client_span();
        Some(call)
    }
}

impl ChatFrameSink for FrameSink {
    fn on_frame(&self, context: &FrameCtx, frame: RawFrameRef<'_>) {
        if let Some(call) = &mut *lock(&self.call) {
            call.event(frame.data.as_bytes());
        }
        if let Some(next) = &self.next {
            next.on_frame(context, frame);
        }
    }

    fn on_end(&self, context: &FrameCtx, end: &StreamEnd) {
        if let Some(call) = self.take() {
            call.usage(end.captured_usage.as_ref().map(outcome::usage).unwrap_or_default());
        }
        if let Some(next) = &self.next {
            next.on_end(context, end);
        }
    }

    fn on_error(&self, context: &FrameCtx, error: &Error) {
        // After any other error the stream goes on, and its usage may still come.
        if matches!(error, Error::WebStream { .. } | Error::HttpError { .. })
            && let Some(mut call) = self.take()
        {
            outcome::fail(&mut call, error);
        }
        if let Some(next) = &self.next {
            next.on_error(context, error);
        }
    }
}
