//! What adapters need of a call beyond its public methods.

use http::HeaderMap;
use tracing::Dispatch;

use super::{Call, CallsLayer, Transfer, UploadedFile, Url, upload::Upload};
use crate::{
    provider,
    wire::{self, Format},
};

impl Call {
    /// Watches a request that uploads a file, since a budget may need the size of a batch made from it.
    ///
    /// `body` is what is in memory. The caller feeds a streamed body to the returned [`UploadedFile`].
    pub(crate) fn for_upload(
        method: &str,
        url: &Url<'_>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<(Self, UploadedFile)> {
        // Gemini takes a long file in several requests. A later one would be mistaken for the whole file.
        let is_later_piece =
            headers.get("x-goog-upload-offset").is_some_and(|offset| offset != "0");
        if is_later_piece || !wire::is_upload(method, &url.host(), url.port, url.path) {
            return None;
        }
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let CallsLayer(calls) = dispatch.downcast_ref()?;
        if !calls.tree.watches_uploads() {
            return None;
        }
        let upload = Upload::new(calls, body);
        let file = upload.file.clone();
        Some((Self::of_transfer(Transfer::Upload(Box::new(upload))), file))
    }

    /// Whether the call has a layer to report to, and has not ended.
    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some() || self.transfer.is_some()
    }

    /// Whether `stream_options.include_usage` may be added to the request: the stream reports no usage
    /// without that option, and its host is known to accept it.
    pub(crate) fn may_ask_for_usage(&self) -> bool {
        let Some(open) = &self.open else { return false };
        if !open.calls.settings.ask_for_usage {
            return false;
        }
        let may_ask = open.with_tap(|tap| {
            let has_option = matches!(tap.format, Format::OpenAiChat | Format::OpenAiCompletions);
            if !has_option || tap.request.stream != Some(true) {
                return false;
            }
            let Some(host) = tap.record.server_address.as_deref() else { return false };
            let port = tap.record.server_port;
            let set_by_plan = open.calls.tree.pipeline.prices.include_usage(host, port);
            set_by_plan.unwrap_or_else(|| provider::accepts_include_usage(host, port))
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

/// For the genai adapter, which sees neither the request's bytes nor the response's.
#[cfg(feature = "genai")]
impl Call {
    /// Runs `work` if content is being captured.
    pub(crate) fn with_capture(&mut self, work: impl FnOnce(&mut crate::content::Capture)) {
        self.with_tap(|tap| {
            if let Some(capture) = &mut tap.capture {
                work(capture);
            }
        });
    }

    /// Ends the client's own span for this call, which would otherwise hold the record back.
    pub(crate) fn end_client_span(&self) {
        if let Some(open) = &self.open {
            open.node.end_last_child(&open.calls.tree);
        }
    }
}
