//! Which of the environment's settings reach an endpoint that was named in code.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use axum::Router;
use http::{HeaderMap, StatusCode, Uri};
use tracing_llm::Otlp;

use crate::{
    cli::doctor::ports::{Authority, Port, Protocol},
    support::{
        Receiver, Server,
        process::{child, role, succeed},
        responses::*,
    },
};

const IGNORING: &str = "ignoring the environment";
const URL: &str = "URL_IN_CODE";

/// Exports one call, and says how many spans the endpoint took.
fn program() {
    let mut builder = tracing_llm::builder()
        .otlp(Otlp::http(&env::var(URL).unwrap()))
        .shutdown_deadline(Duration::from_secs(60));
    if role().as_deref() == Some(IGNORING) {
        builder = builder.ignore_env();
    }
    let telemetry = builder.init().unwrap();
    call_chat("", 100, 20);
    eprintln!("took {}", telemetry.shutdown().exported_spans);
}

fn sending_to(url: &str, role: &str) -> Command {
    let mut command = child(role);
    command.env(URL, url);
    command
}

/// A receiver, and the headers of each request that it got.
fn noting_headers() -> (Receiver, Arc<Mutex<Vec<HeaderMap>>>) {
    let all = Arc::<Mutex<Vec<HeaderMap>>>::default();
    let seen = Arc::clone(&all);
    let receiver = Receiver::answering(move |_, headers| {
        seen.lock().unwrap().push(headers.clone());
        StatusCode::OK
    });
    (receiver, all)
}

#[test]
fn ignore_env_ignores_every_variable_of_export() {
    if role().is_some() {
        return program();
    }
    let (receiver, requests) = noting_headers();
    succeed(sending_to(&receiver.server.url, IGNORING).envs([
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=AMBIENT"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "none"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta"),
        ("OTEL_SERVICE_NAME", "AMBIENT"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=AMBIENT"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "1"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "3"),
    ]));

    let exported = receiver.exported();
    assert!(!exported.holds("AMBIENT") && !exported.has_deltas);
    assert_eq!(exported.span("chat").attributes["target"], "tracing_llm::call");
    for headers in requests.lock().unwrap().iter() {
        assert!(!headers.contains_key("authorization") && headers["content-encoding"] == "gzip");
    }
}

#[test]
fn requests_are_gzipped_unless_that_is_turned_off() {
    if role().is_some() {
        return program();
    }
    for (setting, is_gzipped) in [("", true), ("zstd", true), ("None", false)] {
        let (receiver, requests) = noting_headers();
        let mut command = sending_to(&receiver.server.url, "agent");
        succeed(command.env("OTEL_EXPORTER_OTLP_COMPRESSION", setting));

        assert_eq!(receiver.exported().metric("tracing_llm.calls"), 1.0);
        let requests = requests.lock().unwrap();
        assert!(requests.iter().all(|it| it.contains_key("content-encoding") == is_gzipped));
    }
}

#[test]
fn a_urls_user_and_password_become_a_header() {
    let (receiver, requests) = noting_headers();
    let url = receiver.server.url.replace("//", "//me:p%40ss@");
    Otlp::http(&url).probe().unwrap();

    let headers = &requests.lock().unwrap()[0];
    // `me:p@ss` in Base64.
    assert_eq!(headers["authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(headers["host"], receiver.server.host());
}

#[test]
fn the_variables_for_the_timeout_and_certificates_apply() {
    if role().is_some() {
        return program();
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = sending_to(&format!("http://{}", silent.local_addr().unwrap()), "agent");
    let log = succeed(command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "150"));
    assert!(log.contains("timeout of 150ms"), "{log}");

    let authority = Authority::new();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.pem()).unwrap();
    let port = Port::receiving(Protocol::Http, Some(authority.tls()));
    let mut command = sending_to(&format!("https://{}", port.address), "agent");
    assert!(succeed(&mut command).contains("not trusted"));
    assert_eq!(succeed(command.env("OTEL_EXPORTER_OTLP_CERTIFICATE", file.path())), "took 1\n");
}

#[test]
fn a_proxy_is_used_for_other_machines_and_not_for_this_one() {
    if role().is_some() {
        return program();
    }
    let (sender, proxied) = mpsc::channel();
    let note = async move |uri: Uri, headers: HeaderMap| {
        sender.send((uri.to_string(), headers["proxy-authorization"].clone())).unwrap();
    };
    let proxy = Server::start(Router::new().fallback(note));
    let proxy_url = proxy.url.replace("//", "//me:pw@");

    let receiver = Receiver::start();
    succeed(sending_to(&receiver.server.url, "agent").env("HTTP_PROXY", &proxy_url));
    assert_eq!((receiver.exported().spans.len(), proxied.try_iter().count()), (1, 0));

    // Only the proxy is given this name, and it answers by itself.
    succeed(sending_to("http://collector.invalid:4318", "agent").env("HTTP_PROXY", &proxy_url));
    let traces = proxied.try_iter().find(|(url, _)| url.ends_with("traces")).unwrap();
    assert_eq!(traces.0, "http://collector.invalid:4318/v1/traces");
    assert_eq!(traces.1, "Basic bWU6cHc=");
}

/// Answers each `CONNECT` by joining the client to `server`, whatever it names.
fn tunnel_to(server: String) -> String {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in proxy.incoming().flatten().take(2) {
            let mut head = BufReader::new(&client).lines().map(Result::unwrap);
            assert_eq!(head.next().unwrap(), "CONNECT collector.invalid:443 HTTP/1.1");
            head.find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

#[test]
fn tls_goes_through_a_proxys_tunnel() {
    if role().is_some() {
        return program();
    }
    let authority = Authority::new();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.pem()).unwrap();
    let port = Port::receiving(Protocol::Http, Some(authority.tls_as("collector.invalid", 3000)));

    let log = succeed(
        sending_to("https://collector.invalid", "agent")
            .env("HTTPS_PROXY", tunnel_to(port.address.clone()))
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", file.path()),
    );
    assert_eq!(log, "took 1\n");
}

#[test]
fn a_key_that_is_put_in_the_wrong_place_is_in_no_warning() {
    use crate::support::process::{child, role, succeed};

    if role().is_some() {
        let telemetry = tracing_llm::builder().without_log().init().unwrap();
        return eprint!("{:?}", telemetry.health().warnings);
    }
    let receiver = crate::support::Receiver::start();
    let endpoint = receiver.server.url.replace("http:", "https:");
    let pem = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----";
    for (variables, cause) in [
        (&[("HEADERS", "Authorization: Basic c2VjcmV0==")][..], "the name of header 1"),
        (&[("CLIENT_CERTIFICATE", pem), ("CLIENT_KEY", pem)], "must be its path"),
    ] {
        let mut command = child("agent");
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint);
        command.envs(variables.iter().map(|(name, it)| (format!("OTEL_EXPORTER_OTLP_{name}"), it)));
        let warnings = succeed(command.env("OTEL_BSP_MAX_QUEUE_SIZE", "2147483647"));
        assert!(warnings.contains(cause) && !warnings.contains("c2VjcmV0"), "{warnings}");
    }
}

#[test]
fn each_value_that_cannot_be_read_is_warned_of_once_and_export_goes_on() {
    if role().is_some() {
        return program();
    }
    let unreadable = [
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "4k"),
        ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "-1"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1,000"),
        ("OTEL_BSP_SCHEDULE_DELAY", "0.5"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "5s"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "1m"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "deltas"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%"),
    ];
    let receiver = Receiver::start();
    let run = |role| {
        let mut command = sending_to(&receiver.server.url, role);
        succeed(command.envs(unreadable).env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"))
    };

    let log = run("agent");
    for (variable, value) in unreadable {
        let warning = format!("{variable} is {value:?}, which is ignored");
        assert_eq!(log.matches(&warning).count(), 1, "{variable}: {log}");
    }
    assert!(log.ends_with("took 1\n"), "{log}");
    assert_eq!(run(IGNORING), "took 1\n");
}
