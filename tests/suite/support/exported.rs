//! OTLP requests, decoded into what tests ask about.

use std::collections::{BTreeMap, BTreeSet};

use opentelemetry_proto::tonic::{
    collector::{metrics::v1::ExportMetricsServiceRequest, trace::v1::ExportTraceServiceRequest},
    common::v1::{AnyValue, KeyValue, any_value},
    metrics::v1::{AggregationTemporality, NumberDataPoint, metric::Data, number_data_point},
    trace::v1::Span,
};
use prost::Message;
use serde_json::{Map, Value, json};
use tracing_llm::Totals;

#[derive(Clone, Default)]
pub struct Exported {
    pub spans: Vec<ExportedSpan>,
    /// The points of each process's latest export, by `service.instance.id`.
    pub metrics: BTreeMap<String, Vec<Point>>,
    pub has_deltas: bool,
    /// Of metrics, in bytes without compression.
    pub largest_request: usize,
    bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct ExportedSpan {
    /// A JSON object, in which a missing key reads as `null`.
    pub attributes: Value,
    pub has_repeated_key: bool,
    pub proto: Span,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub metric: String,
    pub labels: Value,
    /// A counter's value or a histogram's sum.
    pub sum: f64,
    /// Of a histogram's values.
    pub count: u64,
}

impl Exported {
    pub(super) fn take_traces(&mut self, body: &[u8]) {
        self.bytes.extend(body);
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        let spans = resources
            .into_iter()
            .flat_map(|resource| resource.scope_spans)
            .flat_map(|scope| scope.spans);
        self.spans.extend(spans.map(|proto| {
            let attributes = object(&proto.attributes);
            let has_repeated_key = attributes.as_object().unwrap().len() < proto.attributes.len();
            ExportedSpan { attributes, has_repeated_key, proto }
        }));
    }

    pub(super) fn take_metrics(&mut self, body: &[u8]) {
        self.bytes.extend(body);
        self.largest_request = self.largest_request.max(body.len());
        for resource in ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics {
            let mut points = Vec::new();
            for metric in resource.scope_metrics.iter().flat_map(|scope| &scope.metrics) {
                let mut add = |labels, sum, count| {
                    points.push(Point {
                        metric: metric.name.clone(),
                        labels: object(labels),
                        sum,
                        count,
                    });
                };
                match metric.data.as_ref().unwrap() {
                    Data::Sum(sum) => {
                        self.has_deltas |=
                            sum.aggregation_temporality() == AggregationTemporality::Delta;
                        sum.data_points.iter().for_each(|it| add(&it.attributes, value_of(it), 0));
                    }
                    Data::Gauge(gauge) => {
                        gauge.data_points.iter().for_each(|it| add(&it.attributes, value_of(it), 0))
                    }
                    Data::Histogram(histogram) => {
                        histogram
                            .data_points
                            .iter()
                            .for_each(|point| add(&point.attributes, point.sum(), point.count));
                    }
                    other => panic!("{other:?} is of no kind that we export"),
                }
            }
            let instance =
                &object(&resource.resource.unwrap_or_default().attributes)["service.instance.id"];
            // A large export comes in several requests.
            let known = self.metrics.entry(instance.to_string()).or_default();
            let sent: BTreeSet<_> = points.iter().map(|point| point.metric.clone()).collect();
            known.retain(|point| !sent.contains(&point.metric));
            known.extend(points);
        }
    }

    /// Whether any exported byte holds `text`.
    pub fn holds(&self, text: &str) -> bool {
        memchr::memmem::find(&self.bytes, text.as_bytes()).is_some()
    }

    /// The only span of this name.
    #[track_caller]
    pub fn span(&self, name: &str) -> &ExportedSpan {
        let named: Vec<_> = self.spans.iter().filter(|span| span.proto.name == name).collect();
        let names: Vec<_> = self.spans.iter().map(|span| &span.proto.name).collect();
        assert_eq!(named.len(), 1, "spans named {name:?} among {names:?}");
        named[0]
    }

    pub fn points(&self, metric: &str) -> impl Iterator<Item = &Point> {
        self.metrics.values().flatten().filter(move |point| point.metric == metric)
    }

    pub fn metric(&self, metric: &str) -> f64 {
        self.points(metric).map(|point| point.sum).sum()
    }

    /// Fails unless summing the spans gives `totals`, with integer counts and each key once.
    #[track_caller]
    pub fn assert_spans_sum_to(&self, totals: &Totals) {
        assert!(!self.spans.iter().any(|span| span.has_repeated_key), "a key is repeated");
        let values =
            |key: String| self.spans.iter().filter_map(move |span| span.attributes.get(&key));
        for (name, total) in counts(totals) {
            let sum = values(format!("gen_ai.usage.{name}"))
                .map(|count| count.as_u64().expect("an integer"))
                .reduce(|sum, count| sum + count);
            assert_eq!(sum, count_on_spans(name, total), "{name} on spans");
        }
        let costs: Vec<f64> = values("gen_ai.usage.cost.amount".to_owned())
            .map(|cost| cost.as_f64().unwrap())
            .collect();
        assert_eq!(costs.is_empty(), totals.cost_usd.is_none(), "whether the cost is unknown");
        assert_cost(costs.iter().sum(), totals, "on spans");
    }

    /// Fails unless the latest metrics add up to `totals`.
    #[track_caller]
    pub fn assert_metrics_sum_to(&self, totals: &Totals) {
        for (name, total) in counts(totals) {
            let inference = self.metric(&format!("gen_ai.client.inference.usage.{name}"));
            let embeddings = self.metric(&format!("gen_ai.client.embeddings.operation.{name}"));
            // A counter cannot say "unknown". It only stays at zero.
            assert_eq!(inference + embeddings, total.unwrap_or(0) as f64, "{name} in metrics");
        }
        let calls = self.metric("tracing_llm.calls") - self.metric("tracing_llm.withdrawn_calls");
        assert_eq!(calls, totals.calls as f64, "calls in metrics");
        assert_eq!(
            self.metric("tracing_llm.duplicates"),
            totals.duplicates as f64,
            "duplicates in metrics"
        );
        assert_cost(self.metric("tracing_llm.cost"), totals, "in metrics");
    }
}

impl ExportedSpan {
    pub fn is_error(&self) -> bool {
        self.proto.status.as_ref().is_some_and(|status| status.code == 2)
    }

    pub fn is_child_of(&self, parent: &Self) -> bool {
        (&self.proto.trace_id, &self.proto.parent_span_id)
            == (&parent.proto.trace_id, &parent.proto.span_id)
    }
}

/// What spans have for a count. They leave out a part of the input or the output that is 0.
pub fn count_on_spans(name: &str, count: Option<u64>) -> Option<u64> {
    match (name, count) {
        ("input_tokens" | "output_tokens", _) => count,
        (_, Some(0)) => None,
        _ => count,
    }
}

fn counts(totals: &Totals) -> [(&'static str, Option<u64>); 5] {
    [
        ("input_tokens", totals.input_tokens),
        ("cache_read.input_tokens", totals.cache_read_tokens),
        ("cache_write.input_tokens", totals.cache_write_tokens),
        ("output_tokens", totals.output_tokens),
        ("reasoning.output_tokens", totals.reasoning_tokens),
    ]
}

#[track_caller]
fn assert_cost(sum: f64, totals: &Totals, place: &str) {
    let cost = totals.cost_usd.map_or(0.0, |cost| cost.to_dollars());
    assert!((sum - cost).abs() <= cost * 1e-9, "the cost {place} is {sum}, not {cost}");
}

fn object(attributes: &[KeyValue]) -> Value {
    let entry =
        |attribute: &KeyValue| (attribute.key.clone(), json(attribute.value.as_ref().unwrap()));
    attributes.iter().map(entry).collect::<Map<_, _>>().into()
}

fn json(value: &AnyValue) -> Value {
    match value.value.as_ref().unwrap() {
        any_value::Value::StringValue(text) => json!(text),
        any_value::Value::BoolValue(flag) => json!(flag),
        any_value::Value::IntValue(number) => json!(number),
        any_value::Value::DoubleValue(number) => json!(number),
        any_value::Value::ArrayValue(array) => array.values.iter().map(json).collect(),
        other => panic!("{other:?} is not a value that a span can hold"),
    }
}

fn value_of(point: &NumberDataPoint) -> f64 {
    match point.value.unwrap() {
        number_data_point::Value::AsInt(value) => value as f64,
        number_data_point::Value::AsDouble(value) => value,
    }
}
