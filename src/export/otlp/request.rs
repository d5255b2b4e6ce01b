//! One OTLP request, and the cutting of an export into requests that receivers take.

use std::mem;

use opentelemetry_proto::{
    tonic::collector::{
        metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest,
    },
    tonic::metrics::v1::{Metric, ResourceMetrics, ScopeMetrics},
    transform::trace::tonic::group_spans_by_resource_and_scope,
};
use opentelemetry_sdk::{Resource, trace::SpanData};
use prost::Message;

use crate::export::{SCHEMA_URL, scope};

/// gRPC receivers take 4 MiB by default.
const MAX_BYTES: usize = 3 << 20;

#[derive(Clone)]
pub(super) enum Request {
    Traces(ExportTraceServiceRequest),
    Metrics(ExportMetricsServiceRequest),
}

impl Request {
    /// Each with the number of its spans.
    pub(super) fn of_spans(spans: Vec<SpanData>, resource: &Resource) -> Vec<(Self, u64)> {
        let mut requests = Vec::new();
        for mut resource in group_spans_by_resource_and_scope(spans, &resource.into()) {
            for mut scope in mem::take(&mut resource.scope_spans) {
                for spans in pieces(mem::take(&mut scope.spans)) {
                    let (count, mut resource, mut scope) =
                        (spans.len(), resource.clone(), scope.clone());
                    scope.spans = spans;
                    resource.scope_spans = vec![scope];
                    let request = ExportTraceServiceRequest { resource_spans: vec![resource] };
                    requests.push((Self::Traces(request), count as u64));
                }
            }
        }
        requests
    }

    pub(super) fn of_metrics(metrics: Vec<Metric>, resource: &Resource) -> Vec<Self> {
        let request = |metrics| {
            let (scope, schema_url) = (Some((&scope(), None).into()), SCHEMA_URL.to_owned());
            let resource_metrics = vec![ResourceMetrics {
                resource: Some(resource.into()),
                scope_metrics: vec![ScopeMetrics { scope, metrics, schema_url }],
                schema_url: resource.schema_url().unwrap_or_default().to_owned(),
            }];
            Self::Metrics(ExportMetricsServiceRequest { resource_metrics })
        };
        pieces(metrics).into_iter().map(request).collect()
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Traces(request) => request.encode_to_vec(),
            Self::Metrics(request) => request.encode_to_vec(),
        }
    }
}

/// An item that is too large by itself stands alone, so that it takes no other down with it.
fn pieces<T: Message>(items: Vec<T>) -> Vec<Vec<T>> {
    let (mut pieces, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let length = item.encoded_len();
        bytes += length;
        match pieces.last_mut().filter(|_| bytes <= MAX_BYTES) {
            Some(piece) => piece.push(item),
            None => {
                pieces.push(vec![item]);
                bytes = length;
            }
        }
    }
    pieces
}
