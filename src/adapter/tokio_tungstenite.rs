//! Meters a WebSocket of [tokio-tungstenite](https://docs.rs/tokio-tungstenite), or any other stream
//! and sink of tungstenite's messages.
//!
//! ```
//! use tracing_llm::{Socket, tokio_tungstenite::{MeteredSocket, meter}};
//!
//! // `stream` is what `connect_async` gave.
//! fn metered<S>(stream: S) -> MeteredSocket<S> {
//!     meter(stream, Socket::new("wss://api.openai.com/v1/realtime?model=gpt-realtime"))
//! }
//! ```

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use futures_sink::Sink;
use pin_project_lite::pin_project;
use tungstenite::Message;

use crate::call::{Gate, Socket};

/// Shows `socket` every message that passes through `stream`, and changes none.
pub fn meter<S>(stream: S, socket: Socket) -> MeteredSocket<S> {
    MeteredSocket { stream, socket }
}

pin_project! {
    /// The stream and sink that [`meter`] returns. It can be split like the one that it wraps.
    #[derive(Debug)]
    pub struct MeteredSocket<S> {
        #[pin]
        stream: S,
        socket: Socket,
    }
}

impl<S> MeteredSocket<S> {
    /// As [`Socket::gate`].
    pub fn gate(&self) -> Gate {
        self.socket.gate()
    }

    /// The stream that it wraps. Messages that go through that directly are not metered.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.stream
    }
}

impl<S: Stream<Item = Result<Message, E>>, E> Stream for MeteredSocket<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        let item = ready!(this.stream.poll_next(context));
        match &item {
            Some(Ok(Message::Close(_)) | Err(_)) | None => this.socket.close(),
            Some(Ok(message)) => show(this.socket, message),
        }
        Poll::Ready(item)
    }
}

impl<S: Sink<Message>> Sink<Message> for MeteredSocket<S> {
    type Error = S::Error;

    fn poll_ready(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().stream.poll_ready(context)
    }

    fn start_send(self: Pin<&mut Self>, message: Message) -> Result<(), S::Error> {
        let this = self.project();
        // Shown before it is sent, so that the ledger has the call open before its request leaves.
        show(this.socket, &message);
        this.stream.start_send(message)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().stream.poll_flush(context)
    }

    fn poll_close(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.project().stream.poll_close(context)
    }
}

fn show(socket: &mut Socket, message: &Message) {
    match message {
        Message::Text(text) => socket.message(text.as_bytes()),
        Message::Binary(bytes) => socket.message(bytes),
        _ => {}
    }
}
