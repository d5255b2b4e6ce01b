use std::net::TcpListener;

use axum::{Router, http::StatusCode, response::Html};

use super::ports::{
    Authority, Port,
    Protocol::{self, Grpc, Http},
    grpc,
};
use crate::{
    cli::{Folder, Ran, ledgers::row},
    support::{Receiver, Server},
};

const SECRET: &str = "hunter2";

/// Every run has secrets, and must print none.
fn doctor(protocol: Protocol, endpoint: &str, authority: Option<&Authority>) -> Ran {
    doctor_with(protocol, endpoint, authority, &[])
}

fn doctor_with(
    protocol: Protocol,
    endpoint: &str,
    authority: Option<&Authority>,
    settings: &[(&str, &str)],
) -> Ran {
    let folder = Folder::new();
    let mut command = folder.command(["doctor"]);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", if protocol == Grpc { "grpc" } else { "http/protobuf" })
        .env("OTEL_EXPORTER_OTLP_HEADERS", format!("authorization=Bearer%20{SECRET}"))
        .envs(settings.iter().copied());
    if let Some(authority) = authority {
        folder.write("ca.pem", authority.pem());
        command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem");
    }
    let ran = Ran::of(&mut command);
    assert!(!format!("{ran:?}").contains(SECRET), "{ran:?}");
    ran
}

#[track_caller]
fn assert_fault(ran: Ran, cause: &str, mend: &str) {
    let ran = ran.exits(1);
    assert!(row(&ran.stdout, "FAULT  traces").contains(cause), "no {cause:?} in:\n{}", ran.stdout);
    assert!(ran.stdout.lines().nth(1).unwrap().contains(mend), "no {mend:?} in:\n{}", ran.stdout);
}

#[test]
fn a_receiver_gets_one_span_with_the_users_headers() {
    let receiver =
        Receiver::answering(|_, headers| match headers["authorization"] == "Bearer hunter2" {
            true => StatusCode::OK,
            false => StatusCode::UNAUTHORIZED,
        });
    let ran = doctor(Http, &receiver.server.url, None).exits(0);
    ran.prints("/v1/traces took the probe")
        .prints("/v1/metrics took the probe")
        .prints("No faults");
    assert_eq!(receiver.exported().spans.len(), 1);
}

#[test]
fn with_export_turned_off_nothing_is_contacted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    doctor_with(Http, &url, None, &[("OTEL_SDK_DISABLED", "true")])
        .exits(0)
        .prints("nothing is sent");
    doctor(Http, "", None).exits(0).prints("nothing is sent");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_closed_port_is_named_without_the_urls_credentials() {
    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:{SECRET}@{}/?key={SECRET}", socket.local_addr().unwrap());
    for protocol in [Http, Grpc] {
        assert_fault(doctor(protocol, &url, None), "refused", "Start the collector");
    }
}

#[test]
fn a_port_that_speaks_the_other_protocol_is_told_from_one_that_speaks_ours() {
    for (ours, other) in [(Http, Grpc), (Grpc, Http)] {
        let [right, wrong] = [ours, other].map(|protocol| Port::receiving(protocol, None));
        doctor(ours, &format!("http://{}", right.address), None).exits(0);
        let ran = doctor(ours, &format!("http://{}", wrong.address), None);
        assert_fault(ran, "another protocol", "OTEL_EXPORTER_OTLP_PROTOCOL");
    }
}

#[test]
fn the_wrong_scheme_is_named_either_way() {
    for protocol in [Http, Grpc] {
        let authority = Authority::new();
        let (plain, secure) =
            (Port::receiving(protocol, None), Port::receiving(protocol, Some(authority.tls())));
        let ran = doctor(protocol, &format!("https://{}", plain.address), Some(&authority));
        assert_fault(ran, "TLS failed: the port does not speak it", "http:// instead");
        let ran = doctor(protocol, &format!("http://{}", secure.address), None);
        assert_fault(ran, "another protocol", "write https://");
    }
}

#[test]
fn a_private_certificate_is_refused_until_its_authority_is_named() {
    for protocol in [Http, Grpc] {
        let authority = Authority::new();
        let port = Port::receiving(protocol, Some(authority.tls()));
        let url = format!("https://{}", port.address);
        assert_fault(doctor(protocol, &url, None), "not trusted", "OTEL_EXPORTER_OTLP_CERTIFICATE");
        doctor(protocol, &url, Some(&authority)).exits(0).prints("took the probe");
    }
}

#[test]
fn a_trusted_certificate_can_still_be_expired_or_for_another_name() {
    let authority = Authority::new();
    for protocol in [Http, Grpc] {
        for (tls, cause, mend) in [
            (authority.tls_as("collector.example", 3000), "for another name", "host"),
            (authority.tls_as("127.0.0.1", 2001), "expired", "Renew"),
        ] {
            let port = Port::receiving(protocol, Some(tls));
            let ran = doctor(protocol, &format!("https://{}", port.address), Some(&authority));
            assert_fault(ran, cause, mend);
        }
    }
}

#[test]
fn a_server_that_wants_a_client_certificate_takes_the_one_that_is_named() {
    let (authority, folder) = (Authority::new(), Folder::new());
    let (certificate, key) = authority.issue("agent.example", 3000);
    folder.write("certificate", certificate.pem()).write("key", key.serialize_pem());
    let [certificate, key] = ["certificate", "key"].map(|name| folder.path(name));
    let identity = [
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", certificate.to_str().unwrap()),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", key.to_str().unwrap()),
    ];
    for protocol in [Http, Grpc] {
        let port = Port::receiving(protocol, Some(authority.mutual_tls()));
        let url = format!("https://{}", port.address);
        doctor(protocol, &url, Some(&authority))
            .exits(1)
            .prints("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE");
        doctor_with(protocol, &url, Some(&authority), &identity).exits(0);
    }
}

#[test]
fn a_web_page_that_answers_200_is_no_receiver() {
    let site = Server::start(Router::new().fallback(async || Html("<!doctype html>")));
    assert_fault(doctor(Http, &site.url, None), "web site", "receiver's port");
}

#[test]
fn a_refused_key_and_a_wrong_path_have_their_own_mends() {
    for (status, code, mend) in [
        (StatusCode::UNAUTHORIZED, "401", "OTEL_EXPORTER_OTLP_HEADERS"),
        (StatusCode::NOT_FOUND, "404", "/v1/traces is added"),
    ] {
        let receiver = Receiver::answering(move |_, _| status);
        let ran = doctor(Http, &receiver.server.url, None).prints("2 faults");
        assert!(!ran.stdout.contains("Traces are sent all the same"));
        assert_fault(ran, code, mend);
    }
}

#[test]
fn a_grpc_answer_that_quotes_the_key_is_not_repeated() {
    fn quoting(headers: &axum::http::HeaderMap) -> String {
        format!("bad certificate or key {}", headers["authorization"].to_str().unwrap())
    }
    for (router, cause, mend) in [
        (
            grpc(|_, headers| (16, quoting(headers))),
            "Unauthenticated",
            "OTEL_EXPORTER_OTLP_HEADERS",
        ),
        (grpc(|_, headers| (3, quoting(headers))), "InvalidArgument", "log"),
    ] {
        let port = Port::serving(router, Grpc, None);
        assert_fault(doctor(Grpc, &format!("http://{}", port.address), None), cause, mend);
    }
}

#[test]
fn a_timeout_is_given_with_its_length() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    for protocol in [Http, Grpc] {
        let ran = doctor_with(protocol, &url, None, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "300")]);
        assert_fault(ran, "timeout of 300ms", "OTEL_EXPORTER_OTLP_TIMEOUT");
    }
}

#[test]
fn a_backend_that_takes_only_traces_is_a_note() {
    let over_http = Receiver::answering(|path, _| match path {
        "/v1/traces" => StatusCode::OK,
        _ => StatusCode::NOT_FOUND,
    });
    let only_traces = grpc(|path, _| (if path.contains("Trace") { 0 } else { 12 }, String::new()));
    let over_grpc = Port::serving(only_traces, Grpc, None);
    for (protocol, address) in [(Http, over_http.server.host()), (Grpc, &over_grpc.address)] {
        let ran = doctor(protocol, &format!("http://{address}"), None).exits(0);
        assert!(row(&ran.stdout, "note   metrics").contains("takes no metrics"));
    }
}

#[test]
fn a_setting_that_would_stop_export_is_a_fault() {
    let receiver = Receiver::start();
    let host = receiver.server.host();
    doctor(Http, &format!("me:{SECRET}@{host}"), None).exits(1).prints("starts with http://");
    for protocol in [Http, Grpc] {
        doctor(protocol, &format!("http://me:{SECRET}@{host}/a b"), None).exits(1);
        // What is left of the host is the loopback address, with no valid port.
        for slip in ['/', '?', '#'] {
            let url = format!("http://127.0.0.1:{SECRET}{slip}{SECRET}@{host}");
            doctor(protocol, &url, None).exits(1).prints("is not a URL");
        }
    }
    for (variable, cause) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "use `http/protobuf` or `grpc`"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "cannot read nonsense"),
    ] {
        doctor_with(Http, &format!("https://{host}"), None, &[(variable, "nonsense")])
            .exits(1)
            .prints(cause);
    }
}
