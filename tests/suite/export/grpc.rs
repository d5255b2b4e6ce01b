//! How export over gRPC fails. `stack` has it succeed, against real receivers.

use std::{net::TcpListener, sync::mpsc, thread, time::Duration};

use axum::Router;
use http::StatusCode;
use tracing_llm::Otlp;

use crate::support::{Receiver, Server};

/// The cause and the mend for traces.
fn fault(otlp: Otlp) -> String {
    let (sender, probed) = mpsc::channel();
    thread::spawn(move || sender.send(otlp.probe().unwrap()));
    let probes = probed.recv_timeout(Duration::from_secs(60)).expect("the export never ends");
    probes[0].fault.as_ref().unwrap().to_string()
}

#[test]
fn a_silent_port_times_out_even_in_the_handshake() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["http", "https"] {
        let otlp = Otlp::grpc(&format!("{scheme}://{}", silent.local_addr().unwrap()));
        let fault = fault(otlp.timeout(Duration::from_millis(200)));
        assert!(fault.contains("within the timeout of 200ms"), "{fault}");
    }
}

#[test]
fn a_port_for_plain_http_is_named_as_the_cause() {
    let receiver = Receiver::start();
    for (scheme, mend) in [("http", "4317 over gRPC"), ("https", "Write http://")] {
        let fault = fault(Otlp::grpc(&format!("{scheme}://{}", receiver.server.host())));
        assert!(fault.contains(mend), "{fault}");
    }
}

#[test]
fn an_export_that_is_too_large_names_the_limit_over_either_protocol() {
    let resource_exhausted = [("content-type", "application/grpc"), ("grpc-status", "8")];
    let grpc = Server::start(Router::new().fallback(async move || resource_exhausted));
    let http = Receiver::answering(|_, _| StatusCode::PAYLOAD_TOO_LARGE);
    for fault in [fault(Otlp::grpc(&grpc.url)), fault(Otlp::http(&http.server.url))] {
        assert!(fault.contains("Raise its limit on a request's size"), "{fault}");
    }
}
