//! The exporter's HTTP client.
//!
//! The exporter's own choice depends on features that any crate in the build can turn on, and one of
//! them panics on the export threads. It also keeps the cause of a failure to itself.

use std::{
    error::Error as _,
    fmt,
    sync::{Arc, Mutex, OnceLock},
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, header::CONTENT_TYPE};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::{Certificate, Identity};

use super::{Destination, fault::Failure};
use crate::{model::Error, plumbing::lock};

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// How the latest request failed, if it did.
pub(super) type LastFailure = Arc<Mutex<Option<Failure>>>;

pub(super) struct Client {
    /// Built on the export thread: it loads certificates.
    builder: Mutex<Option<reqwest::ClientBuilder>>,
    client: OnceLock<Result<reqwest::Client, Failure>>,
    headers: HeaderMap,
    last_failure: LastFailure,
}

impl Client {
    pub(super) fn new(destination: &Destination, last_failure: LastFailure) -> Result<Self, Error> {
        let bad_pem = |_| destination.error("a certificate or a key is not in PEM format");
        let mut builder = reqwest::Client::builder()
            .tls_backend_rustls()
            .timeout(destination.timeout)
            // A redirect could take a key in a header to another host.
            .redirect(reqwest::redirect::Policy::none());
        if !destination.uses_tls()? {
            // A machine with no certificates can still speak plain HTTP.
            builder = builder.tls_certs_only([]);
        } else if let Some(pem) = &destination.authorities {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(pem).map_err(bad_pem)?);
        }
        if let Some((certificate, key)) = &destination.identity {
            builder = builder.identity(
                Identity::from_pem(&[certificate, &b"\n"[..], key].concat()).map_err(bad_pem)?,
            );
        }
        let headers = destination.header_map()?;
        Ok(Self {
            builder: Mutex::new(Some(builder)),
            client: OnceLock::new(),
            headers,
            last_failure,
        })
    }

    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, Failure> {
        let build =
            || lock(&self.builder).take().unwrap_or_default().build().map_err(transport_failure);
        let client = self.client.get_or_init(build).as_ref().map_err(Failure::clone)?;
        request.headers_mut().extend(self.headers.clone());
        let request = request.try_into().map_err(transport_failure)?;
        let mut answer = client.execute(request).await.map_err(transport_failure)?;

        let mut body = Vec::new();
        // The status has settled whether the data arrived, whatever becomes of the body.
        while body.len() < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let mut response = Response::new(body.into());
        *response.status_mut() = answer.status();
        *response.headers_mut() = std::mem::take(answer.headers_mut());
        Ok(response)
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.send(request).await;
        *lock(&self.last_failure) =
            response.as_ref().map_or_else(|failure| Some(failure.clone()), failure_in);
        response.map_err(|_| "the request failed".into())
    }
}

fn failure_in(response: &Response<Bytes>) -> Option<Failure> {
    let is_page = |kind: &http::HeaderValue| kind.as_bytes().starts_with(b"text/html");
    match response.status().as_u16() {
        200..300 if response.headers().get(CONTENT_TYPE).is_some_and(is_page) => {
            Some(Failure::WebPage)
        }
        200..300 => {
            // The answer to metrics has the same layout.
            let partial =
                ExportTraceServiceResponse::decode(response.body().clone()).ok()?.partial_success?;
            u64::try_from(partial.rejected_spans)
                .ok()
                .filter(|count| *count > 0)
                .map(Failure::Rejected)
        }
        400 if memchr::memmem::find(response.body(), b"HTTPS").is_some() => {
            Some(Failure::OtherProtocol)
        }
        status => Some(Failure::of_status(status)),
    }
}

fn transport_failure(error: reqwest::Error) -> Failure {
    if error.is_timeout() {
        return Failure::TimedOut;
    }
    let causes: Vec<_> = std::iter::successors(error.source(), |cause| (*cause).source())
        .map(ToString::to_string)
        .collect();
    Failure::of_message(&causes.join(": "))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
