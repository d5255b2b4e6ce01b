//! The programs of `docker-compose.yml`, on loopback, with the files that it mounts.

use serde_json::{Value, json};

use super::program::{HTTP, Program};
use crate::support::Port;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Grpc,
}

/// Where a program takes OTLP.
pub struct OtlpPorts {
    http: Port,
    grpc: Port,
}

impl OtlpPorts {
    fn claim() -> Self {
        Self { http: Port::claim(), grpc: Port::claim() }
    }

    /// The variables that point an agent here.
    pub fn variables(&self, protocol: Protocol) -> Vec<(&'static str, String)> {
        const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
        match protocol {
            Protocol::Http => vec![(ENDPOINT, self.http.url(""))],
            Protocol::Grpc => {
                vec![(ENDPOINT, self.grpc.url("")), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc".into())]
            }
        }
    }
}

pub struct Stack {
    pub collector: Collector,
    pub jaeger: Jaeger,
    pub prometheus: Prometheus,
}

impl Stack {
    pub fn start() -> Self {
        let (mut jaeger, mut prometheus) = (Jaeger::spawn(), Prometheus::spawn());
        let mut collector = Collector::spawn(&jaeger, &prometheus);
        for program in [&mut jaeger.program, &mut prometheus.program, &mut collector.program] {
            program.wait_until_ready();
        }
        Self { collector, jaeger, prometheus }
    }
}

pub struct Collector {
    pub program: Program,
    pub otlp: OtlpPorts,
}

impl Collector {
    fn spawn(jaeger: &Jaeger, prometheus: &Prometheus) -> Self {
        let otlp = OtlpPorts::claim();
        let ready = HTTP.post(otlp.http.url("/v1/metrics")).json(&json!({}));
        let program = Program::spawn("otelcol", ready, |command, data| {
            command.arg("--config=deploy/collector.yaml").env("COLLECTOR_DATA", data).envs([
                ("COLLECTOR_HTTP_ADDR", otlp.http.address.to_string()),
                ("COLLECTOR_GRPC_ADDR", otlp.grpc.address.to_string()),
                ("TRACES_URL", jaeger.otlp.http.url("")),
                ("METRICS_URL", prometheus.port.url("/api/v1/otlp")),
                ("COLLECTOR_OWN_METRICS_MS", "1000".into()),
            ]);
        });
        Self { program, otlp }
    }
}

pub struct Jaeger {
    pub program: Program,
    pub otlp: OtlpPorts,
    query: Port,
    _query_grpc: Port,
}

impl Jaeger {
    pub fn start() -> Self {
        let mut jaeger = Self::spawn();
        jaeger.program.wait_until_ready();
        jaeger
    }

    fn spawn() -> Self {
        let (otlp, query, query_grpc) = (OtlpPorts::claim(), Port::claim(), Port::claim());
        let ready = HTTP.get(query.url("/api/services"));
        let program = Program::spawn("jaeger", ready, |command, data| {
            command.arg("--config=deploy/jaeger.yaml").env("JAEGER_DATA", data).envs([
                ("JAEGER_OTLP_HTTP_ADDR", otlp.http.address.to_string()),
                ("JAEGER_OTLP_GRPC_ADDR", otlp.grpc.address.to_string()),
                ("JAEGER_QUERY_HTTP_ADDR", query.address.to_string()),
                ("JAEGER_QUERY_GRPC_ADDR", query_grpc.address.to_string()),
            ]);
        });
        Self { program, otlp, query, _query_grpc: query_grpc }
    }

    /// Every span of each trace in which `service` has a span with these attributes.
    pub fn spans(&self, service: &str, attributes: Value) -> Vec<Value> {
        // As the dashboard's links write them.
        let tag =
            |(key, value): (&String, &Value)| ("tag", format!("{key}:{}", value.as_str().unwrap()));
        let search = [("service", service.to_owned()), ("limit", "1000".to_owned())].into_iter();
        let search: Vec<_> =
            search.chain(attributes.as_object().unwrap().iter().map(tag)).collect();
        let answer = HTTP.get(self.query.url("/api/traces")).query(&search).send().unwrap();
        let answer: Value = answer.error_for_status().unwrap().json().unwrap();
        let traces = answer["data"].as_array().into_iter().flatten();
        traces.flat_map(|trace| trace["spans"].as_array().unwrap().clone()).collect()
    }
}

pub struct Prometheus {
    pub program: Program,
    port: Port,
}

impl Prometheus {
    fn spawn() -> Self {
        let port = Port::claim();
        let ready = HTTP.get(port.url("/-/ready"));
        let program = Program::spawn("prometheus", ready, |command, data| {
            command.args([
                "--config.file=deploy/prometheus/prometheus.yml",
                "--web.enable-otlp-receiver",
                &format!("--web.listen-address={}", port.address),
                &format!("--storage.tsdb.path={}", data.display()),
            ]);
        });
        Self { program, port }
    }

    /// The series that `/api/v1/{endpoint}` answers with.
    pub fn ask(&self, endpoint: &str, parameters: &[(&str, &str)]) -> Vec<Value> {
        let request = HTTP.get(self.port.url(&format!("/api/v1/{endpoint}"))).query(parameters);
        let answer: Value = request.send().unwrap().json().unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?} gave {answer}");
        answer["data"]["result"].as_array().unwrap().clone()
    }
}
