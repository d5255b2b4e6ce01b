//! Sends requests to one destination, over either protocol, and tries again as OTLP asks.
//!
//! `opentelemetry-otlp` keeps a receiver's answer to itself, and drops a batch when told to wait.

use std::{
    fmt,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use super::{
    Destination, Protocol,
    fault::{Failure, Rejection, Retry},
    http,
    request::Request,
};
use crate::{
    model::Error,
    plumbing::{Runtime, lock},
};

/// The waits before each further try, when the receiver names none.
const BACKOFF: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

/// How long one request is kept for a receiver that asks us to wait, and the longest single wait.
const MAX_PAUSE: Duration = Duration::from_secs(300);

pub(super) struct Link {
    pub(super) destination: Destination,
    transport: Transport,
    runtime: Runtime,
    /// The receiver wants no request before this.
    not_before: Mutex<Instant>,
}

enum Transport {
    Http(Box<http::Client>),
    #[cfg(feature = "grpc")]
    Grpc(Box<super::grpc::Client>),
}

impl Link {
    pub(super) fn connect(destination: Destination) -> Result<Self, Error> {
        let destination = destination.with_variables();
        let runtime = Runtime::start("tracing-llm-otlp")
            .map_err(|error| destination.cannot_export().because(error))?;
        let transport = match destination.protocol {
            Protocol::Http => Transport::Http(Box::new(http::Client::new(&destination)?)),
            #[cfg(feature = "grpc")]
            Protocol::Grpc => {
                let _entered = runtime.handle.enter();
                Transport::Grpc(Box::new(super::grpc::Client::new(&destination)?))
            }
        };
        Ok(Self { destination, transport, runtime, not_before: Mutex::new(Instant::now()) })
    }

    /// It blocks, so it belongs on a thread that has no runtime. A wait that the receiver asks for
    /// does not count towards the timeout.
    pub(super) fn send(&self, request: &Request) -> Result<(), Rejection> {
        let (mut backoff, mut time_left, started) =
            (BACKOFF.into_iter(), self.destination.timeout, Instant::now());
        loop {
            let not_before = *lock(&self.not_before);
            thread::sleep(not_before.saturating_duration_since(Instant::now()));
            let tried = Instant::now();
            let Err(rejection) = self.send_once(request, time_left) else { return Ok(()) };
            match rejection.retry {
                Retry::After(pause) if pause >= BACKOFF[0] => {
                    *lock(&self.not_before) = Instant::now() + pause.min(MAX_PAUSE);
                    if started.elapsed() > MAX_PAUSE {
                        return Err(rejection);
                    }
                }
                Retry::After(_) | Retry::Soon => {
                    let Some(wait) = backoff.next() else { return Err(rejection) };
                    time_left = time_left.saturating_sub(tried.elapsed() + wait);
                    if time_left < wait {
                        return Err(rejection);
                    }
                    thread::sleep(wait);
                }
                Retry::Never => return Err(rejection),
            }
        }
    }

    pub(super) fn send_once(&self, request: &Request, timeout: Duration) -> Result<(), Rejection> {
        let send = async {
            match &self.transport {
                Transport::Http(client) => client.send(request).await,
                #[cfg(feature = "grpc")]
                Transport::Grpc(client) => client.send(request).await,
            }
        };
        let sent =
            self.runtime.handle.block_on(async { tokio::time::timeout(timeout, send).await });
        sent.unwrap_or(Err(Failure::TimedOut.into()))
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.destination.fmt(f)
    }
}
