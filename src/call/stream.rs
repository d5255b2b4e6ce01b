//! Streams that pass every item through, and end their call exactly once.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use pin_project_lite::pin_project;
use serde::Serialize;

use super::Call;
use crate::{model::Ending, wire::error::CONNECTION};

pin_project! {
    /// The stream that [`Call::bytes`] returns.
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct MeteredBytes<S> {
        // Declared before `call`, so that a metered call inside the stream is dropped and recorded first.
        #[pin]
        stream: S,
        call: Call,
        has_yielded: bool,
    }
}

impl<S> MeteredBytes<S> {
    pub(super) fn new(call: Call, stream: S) -> Self {
        Self { stream, call, has_yielded: false }
    }
}

impl<S, B, E> Stream for MeteredBytes<S>
where
    S: Stream<Item = Result<B, E>>,
    B: AsRef<[u8]>,
{
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        // A lazy stream sends its request when first polled, which must happen inside the span. After
        // the first item, entering the span would cost more than reading the chunk.
        let item = if *this.has_yielded {
            ready!(this.stream.poll_next(context))
        } else {
            ready!(this.call.in_scope(|| this.stream.poll_next(context)))
        };
        *this.has_yielded = true;
        match &item {
            Some(Ok(bytes)) => this.call.pass(bytes.as_ref()),
            Some(Err(_)) => this.call.end(Ending::Failed(CONNECTION)),
            None => this.call.end(Ending::Complete),
        }
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stream.size_hint()
    }
}

pin_project! {
    /// The stream that [`Call::chunks`] returns.
    #[derive(Debug)]
    #[must_use = "streams do nothing unless polled"]
    pub struct MeteredChunks<S> {
        #[pin]
        stream: S,
        chunked: ChunkedCall,
    }
}

/// Typed streams can carry on after an error, so the call fails only if an error is the last item.
#[derive(Debug)]
struct ChunkedCall {
    call: Call,
    last_was_error: bool,
}

impl ChunkedCall {
    fn end(&mut self, otherwise: Ending) {
        self.call.end(if self.last_was_error { Ending::Failed("stream_error") } else { otherwise });
    }
}

impl Drop for ChunkedCall {
    fn drop(&mut self) {
        self.end(Ending::Cancelled);
    }
}

impl<S> MeteredChunks<S> {
    pub(super) fn new(call: Call, stream: S) -> Self {
        Self { stream, chunked: ChunkedCall { call, last_was_error: false } }
    }
}

impl<S, T, E> Stream for MeteredChunks<S>
where
    S: Stream<Item = Result<T, E>>,
    T: Serialize,
{
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        let item = ready!(this.chunked.call.in_scope(|| this.stream.poll_next(context)));
        match &item {
            Some(Ok(chunk)) => {
                this.chunked.last_was_error = false;
                let is_over = this.chunked.call.take_chunk(chunk);
                if is_over {
                    this.chunked.end(Ending::Complete);
                }
            }
            Some(Err(_)) => this.chunked.last_was_error = true,
            None => this.chunked.end(Ending::Complete),
        }
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.stream.size_hint()
    }
}
