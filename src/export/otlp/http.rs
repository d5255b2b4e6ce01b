//! OTLP over HTTP.

use std::{
    io::Write,
    sync::{Mutex, OnceLock},
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::{Certificate, Identity};

use super::{
    Destination,
    fault::{Failure, Rejection, Retry},
    request::Request,
};
use crate::{model::Error, plumbing::lock};

const MAX_ANSWER_BYTES: usize = 64 << 10;
const PROTOBUF: &str = "application/x-protobuf";

pub(super) struct Client {
    /// Built on the export thread: it loads certificates.
    builder: Mutex<Option<reqwest::ClientBuilder>>,
    client: OnceLock<Result<reqwest::Client, Rejection>>,
    url: String,
    headers: HeaderMap,
    is_gzipped: bool,
}

/// The part of `google.rpc.Status` that explains an error.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

impl Client {
    pub(super) fn new(destination: &Destination) -> Result<Self, Error> {
        let bad_pem = |_| destination.error("a certificate or a key is not in PEM format");
        let mut builder = reqwest::Client::builder()
            .tls_backend_rustls()
            .user_agent(super::USER_AGENT)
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
        let mut headers = destination.header_map()?;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
        if destination.is_gzipped {
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(Self {
            builder: Mutex::new(Some(builder)),
            client: OnceLock::new(),
            url: destination.url.clone(),
            headers,
            is_gzipped: destination.is_gzipped,
        })
    }

    pub(super) async fn send(&self, request: &Request) -> Result<(), Rejection> {
        let failed = |error: reqwest::Error| Rejection::of_transport(&error);
        let build = || lock(&self.builder).take().unwrap_or_default().build().map_err(failed);
        let client = self.client.get_or_init(build).as_ref().map_err(Rejection::clone)?;
        let mut body = request.encode();
        if self.is_gzipped {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            let packed = packer.write_all(&body).and_then(|()| packer.finish());
            body = packed.map_err(|error| Failure::Other(error.to_string()))?;
        }
        let request = client.post(&self.url).headers(self.headers.clone()).body(body);
        let mut answer = request.send().await.map_err(failed)?;

        let mut body = Vec::new();
        // The status has settled whether the data arrived, whatever becomes of the body.
        while body.len() < MAX_ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        judge(answer.status(), answer.headers(), &body)
    }
}

fn judge(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Result<(), Rejection> {
    let is_of = |kind: &str| {
        headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(kind.as_bytes()))
    };
    let failure = match status.as_u16() {
        200..300 if is_of("text/html") => Failure::WebPage,
        200..300 => {
            // The answer to metrics has the same layout.
            let partial =
                ExportTraceServiceResponse::decode(body).ok().and_then(|it| it.partial_success);
            return Rejection::unless_none(partial.map(|it| (it.rejected_spans, it.error_message)));
        }
        400 if memchr::memmem::find(body, b"HTTPS").is_some() => Failure::OtherProtocol,
        status => Failure::of_status(status),
    };
    let explanation = match () {
        () if is_of(PROTOBUF) => Status::decode(body).unwrap_or_default().message,
        () if is_of("text/html") => String::new(),
        () => String::from_utf8_lossy(body).into_owned(),
    };
    let retry = match status.as_u16() {
        429 | 502..=504 => pause(headers).map_or(Retry::Soon, Retry::After),
        _ => Retry::Never,
    };
    Err(Rejection { failure, explanation, retry })
}

/// `Retry-After` has seconds or a date.
fn pause(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let time = DateTimeParser::new().parse_timestamp(text).ok()?;
        time.duration_since(Timestamp::now()).try_into().ok()
    })
}
