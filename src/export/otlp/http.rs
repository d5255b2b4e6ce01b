//! OTLP over HTTP: the form of a request, and the meaning of an answer.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Uri, header};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use prost::Message;

use super::{
    connection::Answer,
    fault::{Failure, Rejection, Retry},
    request::{Request, judge_success},
};

const PROTOBUF: &str = "application/x-protobuf";

/// The part of `google.rpc.Status` that explains an error.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

pub(super) fn message(receiver: &Uri, request: &Request) -> http::Result<http::Request<Bytes>> {
    let mut message = http::Request::builder()
        .uri(receiver)
        .header(header::CONTENT_TYPE, PROTOBUF)
        .header(header::CONTENT_LENGTH, request.body.len());
    if request.is_gzipped {
        message = message.header(header::CONTENT_ENCODING, "gzip");
    }
    message.body(request.body.clone())
}

pub(super) fn judge(Answer { status, headers, body }: &Answer) -> Result<(), Rejection> {
    let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
    let is_page = content_type.starts_with(b"text/html");
    let failure = match status.as_u16() {
        200..300 if is_page => Failure::WebPage,
        200..300 => return judge_success(body),
        // This is how servers answer plain HTTP on a port that expects TLS.
        400 if memchr::memmem::find(body, b"HTTPS").is_some() => Failure::OtherProtocol,
        status => Failure::of_status(status),
    };
    let explanation = if content_type.starts_with(PROTOBUF.as_bytes()) {
        Status::decode(&body[..]).unwrap_or_default().message
    } else if is_page {
        String::new()
    } else {
        String::from_utf8_lossy(body).into_owned()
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
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let time = DateTimeParser::new().parse_timestamp(text).ok()?;
    time.duration_since(Timestamp::now()).try_into().ok()
}
