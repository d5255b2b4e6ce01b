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
        // First, so that a tap inside it is dropped, and settled, before ours. A request that was
        // refused has none.
        #[pin]
        body: Option<B>,
        exchange: Option<Exchange>,
        // The body's trailers or its end, while bytes that were held back go first.
        next: Option<Option<Frame<Bytes>>>,
    }
}

impl<B: Body> MeteredBody<B> {
    pub(super) fn new(body: B, mut exchange: Option<Exchange>) -> Self {
        if let Some(exchange) = exchange.as_mut().filter(|_| body.is_end_stream()) {
            exchange.finish();
        }
        Self { body: Some(body), exchange, next: None }
    }

    #[cfg(feature = "tower")]
    pub(super) fn of_refusal(text: Bytes) -> Self {
        Self { body: None, exchange: None, next: Some(Some(Frame::data(text))) }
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
            return Poll::Ready(this.next.take().flatten().map(Ok));
        };
        let Some(exchange) = this.exchange else { return body.poll_frame(context) };
        if let Some(next) = this.next.take() {
            return Poll::Ready(next.map(Ok));
        }
        let last = loop {
            match ready!(body.as_mut().poll_frame(context)).map(|frame| frame.map(Frame::into_data))
            {
                Some(Ok(Ok(bytes))) => {
                    let Some(bytes) = exchange.pass(bytes) else { continue };
                    // A reader that knows the length need not poll again.
                    let is_last = body.is_end_stream() || body.size_hint().exact() == Some(0);
                    if is_last && !exchange.is_hiding() {
                        exchange.finish();
                    }
                    return Poll::Ready(Some(Ok(Frame::data(bytes))));
                }
                Some(Ok(Err(trailers))) => break Some(trailers),
                None => break None,
                Some(Err(error)) => {
                    exchange.fail(failure::code_of_any(&error));
                    return Poll::Ready(Some(Err(error)));
                }
            }
        };
        let Some(rest) = exchange.finish() else { return Poll::Ready(last.map(Ok)) };
        *this.next = Some(last);
        Poll::Ready(Some(Ok(Frame::data(rest))))
    }

    fn is_end_stream(&self) -> bool {
        !self.is_hiding() && self.body.as_ref().map_or(self.next.is_none(), B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().filter(|_| !self.is_hiding()).map(B::size_hint).unwrap_or_default()
    }
}

impl<B> MeteredBody<B> {
    fn is_hiding(&self) -> bool {
        self.exchange.as_ref().is_some_and(Exchange::is_hiding)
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
