use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::{exchange::Exchange, failure};

pin_project! {
    /// A response's body, which is metered as it passes if it is that of an LLM call.
    #[derive(Debug)]
    pub struct MeteredBody<B> {
        // First, so that a tap inside it is dropped, and settled, before ours.
        #[pin]
        body: B,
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
        Self { body, exchange, next: None }
    }
}

impl<B: Body<Data = Bytes, Error: 'static>> Body for MeteredBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let mut this = self.project();
        let Some(exchange) = this.exchange else { return this.body.poll_frame(context) };
        if let Some(next) = this.next.take() {
            return Poll::Ready(next.map(Ok));
        }
        let last = loop {
            match ready!(this.body.as_mut().poll_frame(context))
                .map(|frame| frame.map(Frame::into_data))
            {
                Some(Ok(Ok(bytes))) => {
                    let Some(bytes) = exchange.pass(bytes) else { continue };
                    // A reader that knows the length need not poll again.
                    let is_last =
                        this.body.is_end_stream() || this.body.size_hint().exact() == Some(0);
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
        !self.is_hiding() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.is_hiding() { SizeHint::default() } else { self.body.size_hint() }
    }
}

impl<B> MeteredBody<B> {
    fn is_hiding(&self) -> bool {
        self.exchange.as_ref().is_some_and(Exchange::is_hiding)
    }
}
