//! Prometheus refuses a second value for a series in one millisecond.

use std::{sync::mpsc, time::Duration};

use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest, metrics::v1::metric::Data,
};
use prost::Message;
use tracing_llm::Otlp;

use crate::support::{Metered, Server, unpacked};

fn millisecond(export: Vec<u8>) -> u64 {
    let request = ExportMetricsServiceRequest::decode(&*export).unwrap();
    match &request.resource_metrics[0].scope_metrics[0].metrics[0].data {
        Some(Data::Histogram(histogram)) => histogram.data_points[0].time_unix_nano / 1_000_000,
        other => panic!("{other:?}"),
    }
}

#[test]
fn exports_that_follow_at_once_never_share_a_millisecond() {
    let (sender, exports) = mpsc::channel();
    let take = async move |headers, body: Bytes| drop(sender.send(unpacked(&headers, &body)));
    let server =
        Server::start(Router::new().route("/v1/metrics", post(take)).fallback(async || ()));
    let otlp = Otlp::http(&server.url).metrics_interval(Duration::from_micros(1));
    let _metered = Metered::with(|builder| builder.otlp(otlp));
    drop(tracing_llm::tool_span("search"));

    let next = |_| millisecond(exports.recv_timeout(Duration::from_secs(60)).unwrap());
    let times: Vec<_> = (0..300).map(next).collect();
    assert!(times.windows(2).all(|pair| pair[0] != pair[1]), "{times:?}");
}
