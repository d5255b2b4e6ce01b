//! What adapters need of a call beyond its public methods.

use super::Call;
use crate::wire::Format;

impl Call {
    /// Whether the call has a layer to report to, and has not ended.
    pub(crate) fn is_open(&self) -> bool {
        self.node.is_some()
    }

    /// Whether this is a stream that has usage only on request, and its host may be asked.
    pub(crate) fn may_ask_for_usage(&self) -> bool {
        let Some(node) = self.node.as_ref().filter(|node| node.tree().ask_for_usage) else {
            return false;
        };
        let mut may_ask = false;
        node.with_tap(|tap, _| {
            if matches!(tap.format, Format::OpenAiChat | Format::OpenAiCompletions)
                && tap.request.stream == Some(true)
                && let (Some(host), port) = (&tap.record.server_address, tap.record.server_port)
            {
                let listed = node.tree().meter.prices.include_usage(host, port);
                may_ask =
                    listed.unwrap_or_else(|| crate::provider::accepts_include_usage(host, port));
            }
        });
        may_ask
    }

    /// Ends the call with no record, since another tap has its response.
    pub(crate) fn withdraw(&mut self) {
        self.node.take().into_iter().for_each(|node| node.withdraw());
        self.span = tracing::Span::none();
    }
}

/// genai shows neither its request nor its response's bytes.
#[cfg(feature = "genai")]
impl Call {
    /// Takes one event's JSON.
    pub(crate) fn event(&mut self, json: &[u8]) {
        self.take_output(|tap| tap.event(json));
    }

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
        self.node.iter().for_each(|node| node.end_last_child());
    }

    pub(crate) fn warn_once(&self, message: &'static str) {
        if let Some(node) = &self.node {
            node.tree().meter.vitals.warn_once(message, || message.to_owned());
        }
    }
}
