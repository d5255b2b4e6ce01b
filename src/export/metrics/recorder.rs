//! Where measurements go: to the application's meter provider, or to the sums that we export ourselves.

use opentelemetry::{KeyValue, metrics::Meter};

use super::instruments::{ByMetric, Metric};

pub(in crate::export) trait Recorder: Send + Sync + 'static {
    /// One set of labels, made ready for many measurements.
    type Series: Send + Sync;

    fn series(&self, labels: Vec<KeyValue>) -> Self::Series;

    /// For the measurements of one call.
    fn open<'a>(&'a self, series: &'a Self::Series) -> impl Measure + 'a;
}

pub(in crate::export) trait Measure {
    /// `more` are labels beside those of the series. A count is far too small to lose digits as a float.
    fn add(&mut self, metric: Metric, value: f64, more: &[KeyValue]);
}

/// Synchronous instruments, since the SDK's observable ones lose usage past their limit on series.
pub(in crate::export) struct Instruments(ByMetric<Instrument>);

type Instrument = Box<dyn Fn(f64, &[KeyValue]) + Send + Sync>;

impl Instruments {
    pub(in crate::export) fn new(meter: &Meter) -> Self {
        Self(ByMetric::from_fn(|metric| -> Instrument {
            let (name, (kind, description)) = (metric.as_str(), metric.about());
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
}

impl Recorder for Instruments {
    type Series = Vec<KeyValue>;

    fn series(&self, labels: Vec<KeyValue>) -> Self::Series {
        labels
    }

    fn open<'a>(&'a self, series: &'a Self::Series) -> impl Measure + 'a {
        let mut labels = Vec::with_capacity(series.len() + 3);
        labels.extend_from_slice(series);
        Labelled { instruments: self, labels }
    }
}

struct Labelled<'a> {
    instruments: &'a Instruments,
    labels: Vec<KeyValue>,
}

impl Measure for Labelled<'_> {
    fn add(&mut self, metric: Metric, value: f64, more: &[KeyValue]) {
        let own = self.labels.len();
        self.labels.extend_from_slice(more);
        self.instruments.0[metric](value, &self.labels);
        self.labels.truncate(own);
    }
}
