//! HTTP bodies that show their bytes to a call as they pass.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::{exchange::Exchange, failure};
use crate::call::UploadedFile;

pin_project! {
    /// A response's body, which is metered as it passes if it is that of an LLM call.
    #[derive(Debug)]
    pub struct MeteredBody<B> {
        // Declared before `exchange`, so that a metered call inside the body is dropped and recorded
        // first. `None` for the response to a refused request.
        #[pin]
        body: Option<B>,
        exchange: Option<Exchange>,
        // What the next poll gives, without polling `body`. It is a refusal's text, or the trailers or
        // the end (`Some(None)`) that had to wait while held-back bytes went first.
        queued: Option<Option<Frame<Bytes>>>,
    }
}

impl<B: Body> MeteredBody<B> {
    pub(super) fn new(body: B, mut exchange: Option<Exchange>) -> Self {
        // An empty body may never be polled.
        if let Some(exchange) = &mut exchange
            && body.is_end_stream()
        {
            exchange.finish();
        }
        Self { body: Some(body), exchange, queued: None }
    }

    #[cfg(feature = "tower")]
    pub(super) fn of_refusal(text: Bytes) -> Self {
        Self { body: None, exchange: None, queued: Some(Some(Frame::data(text))) }
    }
}

impl<B: Body<Data = Bytes, Error: 'static>> Body for MeteredBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let Some(mut body) = this.body.as_pin_mut() else {
            return Poll::Ready(this.queued.take().flatten().map(Ok));
        };
        let Some(exchange) = this.exchange else { return body.poll_frame(context) };
        if let Some(queued) = this.queued.take() {
            return Poll::Ready(queued.map(Ok));
        }
        let trailers = loop {
            let frame = match ready!(body.as_mut().poll_frame(context)) {
                Some(Ok(frame)) => frame,
                Some(Err(error)) => {
                    exchange.fail(failure::code_of_any(&error));
                    return Poll::Ready(Some(Err(error)));
                }
                None => break None,
            };
            let bytes = match frame.into_data() {
                Ok(bytes) => bytes,
                Err(trailers) => break Some(trailers),
            };
            let Some(bytes) = exchange.pass(bytes) else { continue };
            // A reader that knows the length may not poll again, so the call must end with these bytes.
            let is_last = body.is_end_stream() || body.size_hint().exact() == Some(0);
            if is_last && !exchange.hides_usage_chunk() {
                exchange.finish();
            }
            return Poll::Ready(Some(Ok(Frame::data(bytes))));
        };
        let Some(held_back) = exchange.finish() else { return Poll::Ready(trailers.map(Ok)) };
        *this.queued = Some(trailers);
        Poll::Ready(Some(Ok(Frame::data(held_back))))
    }

    fn is_end_stream(&self) -> bool {
        match &self.body {
            Some(body) => !self.hides_usage_chunk() && body.is_end_stream(),
            None => self.queued.is_none(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.body {
            Some(body) if !self.hides_usage_chunk() => body.size_hint(),
            _ => SizeHint::default(),
        }
    }
}

impl<B> MeteredBody<B> {
    fn hides_usage_chunk(&self) -> bool {
        self.exchange.as_ref().is_some_and(Exchange::hides_usage_chunk)
    }
}

pin_project! {
    /// A request's body, which is shown to `file` as it is sent.
    pub(super) struct UploadBody<B> {
        #[pin]
        body: B,
        file: UploadedFile,
    }
}

impl<B> UploadBody<B> {
    pub(super) fn new(body: B, file: UploadedFile) -> Self {
        Self { body, file }
    }
}

impl<B: Body<Data = Bytes>> Body for UploadBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let frame = ready!(this.body.poll_frame(context));
        if let Some(Ok(frame)) = &frame
            && let Some(bytes) = frame.data_ref()
        {
            this.file.feed(bytes);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
