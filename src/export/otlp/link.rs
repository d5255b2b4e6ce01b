//! Makes one try at a request to one destination, over either protocol.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use opentelemetry_http::HttpClient;
use opentelemetry_otlp::{Compression, RetryPolicy, WithExportConfig, WithHttpConfig};
use tokio::time::{Instant, timeout_at};

use super::{
    Destination, Protocol, USER_AGENT, Variables,
    connection::{Answer, Connection},
    connector::{BoxError, Connector},
    fault::{Failure, Rejection, Retry},
    request::Request,
};
use crate::{
    model::Error,
    pipeline::Monitor,
    plumbing::{Env, Runtime, lock},
};

/// A connection that has been idle for longer is not reused. A router may have dropped it in
/// silence, and a request on it would hang for longer than shutdown waits.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// Caps the user's timeout, since adding a huge one to an `Instant` would panic.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Link {
    pub(super) destination: Destination,
    headers: HeaderMap,
    is_gzipped: bool,
    connector: Connector,
    /// The connection that last gave an answer, and when. The time is a `SystemTime` because an
    /// `Instant` may stand still while a laptop sleeps.
    idle: Mutex<Option<(Connection, SystemTime)>>,
    runtime: Runtime,
}

impl Link {
    /// Checks the settings. It connects only when it is first used.
    pub(super) fn new(
        destination: Destination,
        env: Env,
        monitor: &Monitor,
    ) -> Result<Self, Error> {
        let variables = Variables::new(env, destination.signal);
        let destination = destination.with_variables(variables, monitor);
        let connector = Connector::new(destination.uri()?, destination.protocol, variables)
            .map_err(|cause| destination.error(cause))?;
        let mut headers = destination.header_map()?;
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let runtime =
            Runtime::without_thread("tracing-llm-otlp").map_err(|it| destination.error(it))?;
        Ok(Self {
            destination,
            headers,
            is_gzipped: variables.is_gzipped(),
            connector,
            idle: Mutex::new(None),
            runtime,
        })
    }

    /// Sets an exporter of `opentelemetry-otlp` up to hand each request to `client`, once.
    ///
    /// Only the body of such a request is used. The exporter would give it the environment's
    /// headers even where we have been told to ignore those.
    pub(super) fn configure<B>(&self, exporter: B, client: Arc<dyn HttpClient>) -> B
    where
        B: WithExportConfig + WithHttpConfig,
    {
        let exporter = exporter
            .with_shared_http_client(client)
            .with_endpoint(self.connector.receiver.to_string())
            .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
            .with_retry_policy(RetryPolicy::disabled())
            .with_max_request_body_size(usize::MAX);
        if self.is_gzipped { exporter.with_compression(Compression::Gzip) } else { exporter }
    }

    /// Blocks for up to the timeout, so it must not be called from within an async runtime.
    pub(super) fn send(&self, request: &Request) -> Result<(), Rejection> {
        let deadline = Instant::now() + self.destination.timeout().min(MAX_TIMEOUT);
        let exchange = async { timeout_at(deadline, self.exchange(request, deadline)).await };
        let answer = match self.runtime.block_on(exchange) {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => return Err(Rejection::of_transport(&*error)),
            Err(_) => return Err(Rejection { retry: Retry::Soon, ..Failure::TimedOut.into() }),
        };
        match self.destination.protocol {
            Protocol::Http => super::http::judge(&answer),
            #[cfg(feature = "grpc")]
            Protocol::Grpc => super::grpc::judge(&answer),
        }
    }

    async fn exchange(&self, request: &Request, deadline: Instant) -> Result<Answer, BoxError> {
        let idle = lock(&self.idle).take();
        // The receiver may have closed the idle connection, which shows only when it is used. So
        // any failure on it is followed by a try on a new one.
        if let Some((connection, since)) = idle
            && since.elapsed().is_ok_and(|idle| idle < MAX_IDLE)
            && let Ok(answer) = self.exchange_on(connection, request, deadline).await
        {
            return Ok(answer);
        }
        self.exchange_on(Connection::open(&self.connector).await?, request, deadline).await
    }

    async fn exchange_on(
        &self,
        mut connection: Connection,
        request: &Request,
        deadline: Instant,
    ) -> Result<Answer, BoxError> {
        let answer = connection.send(self.message(request)?, &self.connector, deadline).await?;
        if Instant::now() < deadline {
            *lock(&self.idle) = Some((connection, SystemTime::now()));
        }
        Ok(answer)
    }

    fn message(&self, request: &Request) -> Result<http::Request<Bytes>, BoxError> {
        let receiver = &self.connector.receiver;
        let mut message = match self.destination.protocol {
            Protocol::Http => super::http::message(receiver, request)?,
            #[cfg(feature = "grpc")]
            Protocol::Grpc => super::grpc::message(receiver, self.destination.signal, request)?,
        };
        *message.method_mut() = Method::POST;
        // The protocol's own headers replace any of the same name.
        let mut headers = self.headers.clone();
        headers.extend(std::mem::take(message.headers_mut()));
        *message.headers_mut() = headers;
        Ok(message)
    }
}
