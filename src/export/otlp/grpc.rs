//! OTLP over gRPC: the form of a request, and the meaning of an answer.
//!
//! A request has the same protobuf as over HTTP, after a prefix of five bytes: a flag for
//! compression, and the length.
//!
//! The gRPC exporter of `opentelemetry-otlp` is not used, because it accepts no client of ours. We
//! could not split an export that is too large for a receiver, nor learn what a receiver rejected.

use bytes::Bytes;
use http::{Uri, header};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{
    Signal,
    connection::Answer,
    fault::{Failure, Rejection, Retry},
    request::{Request, gunzip, judge_success},
};

pub(super) fn message(
    receiver: &Uri,
    signal: Signal,
    request: &Request,
) -> http::Result<http::Request<Bytes>> {
    let method = match signal {
        Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    };
    let path = format!("{}{method}", receiver.path().trim_end_matches('/'));
    let mut message = http::Request::builder()
        .uri(http::uri::Builder::from(receiver.clone()).path_and_query(path).build()?)
        .header(header::CONTENT_TYPE, "application/grpc")
        .header(header::TE, "trailers");
    if request.is_gzipped {
        message = message.header("grpc-encoding", "gzip");
    }
    let is_compressed = [u8::from(request.is_gzipped)];
    let length = u32::try_from(request.body.len()).unwrap_or(u32::MAX).to_be_bytes();
    message.body([&is_compressed[..], &length, &request.body].concat().into())
}

pub(super) fn judge(answer: &Answer) -> Result<(), Rejection> {
    let Some(status) = Status::from_header_map(&answer.headers) else {
        return Err(without_status(answer));
    };
    if status.code() != Code::Ok {
        return Err(rejection(&status));
    }
    match answer.body.split_first_chunk::<5>() {
        Some(([0, ..], response)) => judge_success(response),
        Some((_, compressed)) => judge_success(&gunzip(compressed).unwrap_or_default()),
        None => Ok(()),
    }
}

/// A proxy or a server of plain HTTP has answered, or the answer broke off.
fn without_status(answer: &Answer) -> Rejection {
    let content_type = answer.headers.get(header::CONTENT_TYPE);
    let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    match super::http::judge(answer) {
        Ok(()) if is_grpc => {
            Rejection { retry: Retry::Soon, ..Failure::Other("its answer broke off".into()).into() }
        }
        Ok(()) => Failure::OtherProtocol.into(),
        Err(rejection) => rejection,
    }
}

fn rejection(status: &Status) -> Rejection {
    let failure = match status.code() {
        Code::Unauthenticated => Failure::Unauthorized("Unauthenticated"),
        Code::PermissionDenied => Failure::Unauthorized("PermissionDenied"),
        Code::ResourceExhausted => Failure::TooMuch("ResourceExhausted"),
        Code::Unimplemented => Failure::Unsupported("Unimplemented"),
        Code::DeadlineExceeded => Failure::TimedOut,
        code => Failure::Code(code),
    };
    let pause = status.get_details_retry_info().and_then(|info| info.retry_delay);
    let retry = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => pause.map_or(Retry::Soon, Retry::After),
        Code::ResourceExhausted => pause.map_or(Retry::Never, Retry::After),
        _ => Retry::Never,
    };
    Rejection { failure, explanation: status.message().to_owned(), retry }
}
