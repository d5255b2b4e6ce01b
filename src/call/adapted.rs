//! What adapters need of a call beyond its public methods.

use http::HeaderMap;
use tracing::Dispatch;

use super::{Call, CallsLayer, Transfer, UploadedFile, Url, upload::Upload};
use crate::{
    provider,
    wire::{self, Format},
};

impl Call {
    /// Watches a request that uploads a file, if a budget may need to know what is in that. The rest of
    /// a `body` that is streamed is to be given to the file.
    pub(crate) fn for_upload(
        method: &str,
        url: &Url<'_>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<(Self, UploadedFile)> {
        // Gemini takes a long file in pieces, of which each would pass for the whole.
        let is_later_piece =
            headers.get("x-goog-upload-offset").is_some_and(|offset| offset != "0");
        if is_later_piece || !wire::is_upload(method, &url.host(), url.port, url.path) {
            return None;
        }
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let CallsLayer(calls) = dispatch.downcast_ref()?;
        let upload = calls.tree.watches_uploads().then(|| Upload::new(calls, body))?;
        let file = upload.file.clone();
        Some((Self::of_transfer(Transfer::Upload(Box::new(upload))), file))
    }

    /// Whether the call has a layer to report to, and has not ended.
    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some() || self.transfer.is_some()
    }

    /// Whether this is a stream that has usage only on request, and its host may be asked.
    pub(crate) fn may_ask_for_usage(&self) -> bool {
        let Some(open) = self.open.as_ref().filter(|open| open.calls.settings.ask_for_usage) else {
            return false;
        };
        let may_ask = open.with_tap(|tap| {
            let host = tap.record.server_address.as_deref();
            let port = tap.record.server_port;
            let allows = |host| {
                let listed = open.calls.tree.pipeline.prices.include_usage(host, port);
                listed.unwrap_or_else(|| provider::accepts_include_usage(host, port))
            };
            matches!(tap.format, Format::OpenAiChat | Format::OpenAiCompletions)
                && tap.request.stream == Some(true)
                && host.is_some_and(allows)
        });
        may_ask == Some(true)
    }

    #[cfg(any(feature = "bedrock", feature = "genai"))]
    pub(crate) fn warn(&self, topic: super::Topic, message: &'static str) {
        if let Some(open) = &self.open {
            open.calls.tree.pipeline.monitor.warn(topic, message, || message.to_owned());
        }
    }
}

/// genai shows neither its request nor its response's bytes.
#[cfg(feature = "genai")]
impl Call {
    /// Runs `work` if content is being captured.
    pub(crate) fn with_capture(&mut self, work: impl FnOnce(&mut crate::content::Capture)) {
        self.with_tap(|tap| _ = tap.capture.as_deref_mut().map(work));
    }

    /// Ends the client's own span for this call, which would otherwise hold the record back.
    pub(crate) fn end_client_span(&self) {
        self.open.iter().for_each(|open| open.node.end_last_child(&open.calls.tree));
    }
}
