//! The instruments of one meter provider: the application's, or the one that we export ourselves.

use opentelemetry::{KeyValue, metrics::Meter};

use super::instruments::{ByMetric, Metric};

/// Synchronous instruments, since the SDK's observable ones lose usage past their limit on series.
pub(super) struct Instruments(ByMetric<Instrument>);

type Instrument = Box<dyn Fn(f64, &[KeyValue]) + Send + Sync>;

impl Instruments {
    pub(super) fn new(meter: &Meter) -> Self {
        Self(ByMetric::from_fn(|metric| -> Instrument {
            let name = metric.as_str();
            let (kind, description) = metric.about();
            macro_rules! described {
                ($instrument:ident) => {
                    meter.$instrument(name).with_unit(kind.unit).with_description(description)
                };
            }
            match (kind.bounds(), kind.is_whole) {
                (None, true) => {
                    let counter = described!(u64_counter).build();
                    Box::new(move |value, labels| counter.add(value as u64, labels))
                }
                (None, false) => {
                    let counter = described!(f64_counter).build();
                    Box::new(move |value, labels| counter.add(value, labels))
                }
                (Some(bounds), true) => {
                    let histogram = described!(u64_histogram).with_boundaries(bounds).build();
                    Box::new(move |value, labels| histogram.record(value as u64, labels))
                }
                (Some(bounds), false) => {
                    let histogram = described!(f64_histogram).with_boundaries(bounds).build();
                    Box::new(move |value, labels| histogram.record(value, labels))
                }
            }
        }))
    }

    /// A count is far too small to lose digits as a float.
    pub(super) fn add(&self, metric: Metric, value: f64, labels: &[KeyValue]) {
        self.0[metric](value, labels);
    }

    /// For the measurements of one call, which all have its labels.
    pub(super) fn labelled(&self, of_call: &[KeyValue]) -> Labelled<'_> {
        let mut labels = Vec::with_capacity(of_call.len() + MAX_FURTHER_LABELS);
        labels.extend_from_slice(of_call);
        Labelled { instruments: self, labels }
    }
}

/// The count of calls has the most: a state, an outcome and an error.
const MAX_FURTHER_LABELS: usize = 3;

pub(super) struct Labelled<'a> {
    instruments: &'a Instruments,
    labels: Vec<KeyValue>,
}

impl Labelled<'_> {
    /// `further` are labels beside those of the call.
    pub(super) fn add(&mut self, metric: Metric, value: f64, further: &[KeyValue]) {
        let of_call = self.labels.len();
        self.labels.extend_from_slice(further);
        self.instruments.add(metric, value, &self.labels);
        self.labels.truncate(of_call);
    }
}
