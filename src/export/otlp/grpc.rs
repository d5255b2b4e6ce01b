//! OTLP over gRPC.

use std::error::Error as _;

use opentelemetry_proto::tonic::collector::{
    metrics::v1::metrics_service_client::MetricsServiceClient,
    trace::v1::trace_service_client::TraceServiceClient,
};
use tonic::{
    Code, Status,
    codec::CompressionEncoding,
    metadata::MetadataMap,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};
use tonic_types::StatusExt;

use super::{
    Destination,
    fault::{Failure, Rejection, Retry},
    request::Request,
};
use crate::model::Error;

pub(super) struct Client {
    traces: TraceServiceClient<Channel>,
    metrics: MetricsServiceClient<Channel>,
    metadata: MetadataMap,
}

impl Client {
    /// Needs a runtime.
    pub(super) fn new(destination: &Destination) -> Result<Self, Error> {
        let (uses_tls, refused) =
            (destination.uses_tls()?, |error| destination.cannot_export().because(error));
        let endpoint = Endpoint::from_shared(destination.url.clone());
        let mut endpoint =
            endpoint.and_then(|it| it.user_agent(super::USER_AGENT)).map_err(refused)?;
        if uses_tls {
            endpoint = endpoint.tls_config(tls(destination)).map_err(refused)?;
        }
        let channel = endpoint.connect_timeout(destination.timeout).connect_lazy();
        let (mut traces, mut metrics) =
            (TraceServiceClient::new(channel.clone()), MetricsServiceClient::new(channel));
        if destination.is_gzipped {
            traces = traces.send_compressed(CompressionEncoding::Gzip);
            metrics = metrics.send_compressed(CompressionEncoding::Gzip);
        }
        Ok(Self { traces, metrics, metadata: MetadataMap::from_headers(destination.header_map()?) })
    }

    pub(super) async fn send(&self, request: &Request) -> Result<(), Rejection> {
        let rejected = match request.clone() {
            Request::Traces(request) => {
                let answer = self.traces.clone().export(self.wrap(request)).await?.into_inner();
                answer.partial_success.map(|it| (it.rejected_spans, it.error_message))
            }
            Request::Metrics(request) => {
                let answer = self.metrics.clone().export(self.wrap(request)).await?.into_inner();
                answer.partial_success.map(|it| (it.rejected_data_points, it.error_message))
            }
        };
        Rejection::unless_none(rejected)
    }

    fn wrap<T>(&self, message: T) -> tonic::Request<T> {
        tonic::Request::from_parts(self.metadata.clone(), Default::default(), message)
    }
}

fn tls(destination: &Destination) -> ClientTlsConfig {
    let tls = match &destination.authorities {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match &destination.identity {
        Some((certificate, key)) => tls.identity(Identity::from_pem(certificate, key)),
        None => tls,
    }
}

impl From<Status> for Rejection {
    fn from(status: Status) -> Self {
        use Code::*;

        // Only a status that the transport made up has a cause.
        if status.source().is_some() {
            return Self::of_transport(&status);
        }
        let failure = match status.code() {
            Unauthenticated => Failure::Unauthorized("Unauthenticated"),
            PermissionDenied => Failure::Unauthorized("PermissionDenied"),
            ResourceExhausted => Failure::TooMuch("ResourceExhausted"),
            Unimplemented => Failure::Unsupported("Unimplemented"),
            DeadlineExceeded => Failure::TimedOut,
            code => Failure::Code(format!("{code:?}")),
        };
        let pause = status.get_details_retry_info().and_then(|info| info.retry_delay);
        let retry = match status.code() {
            Cancelled | DeadlineExceeded | Aborted | OutOfRange | Unavailable | DataLoss => {
                pause.map_or(Retry::Soon, Retry::After)
            }
            ResourceExhausted => pause.map_or(Retry::Never, Retry::After),
            _ => Retry::Never,
        };
        Self { failure, explanation: status.message().to_owned(), retry }
    }
}
