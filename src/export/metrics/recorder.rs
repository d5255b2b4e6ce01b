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

    /// As [`Instruments::add`] for each value. A histogram needs each, and a counter only their sum.
    pub(super) fn add_all(&self, metric: Metric, values: &[f64], labels: &[KeyValue]) {
        let (kind, _) = metric.about();
        if kind.is_histogram() {
            for value in values {
                self.add(metric, *value, labels);
            }
        } else {
            self.add(metric, values.iter().sum(), labels);
        }
    }
}
