//! The sums behind the metrics that we export ourselves.
//!
//! The SDK hashes all of a call's labels anew for each of its dozen measurements, which takes longer
//! than all else that we do. Here a call finds its series once.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::BuildHasher,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::{
    self as proto, AggregationTemporality as Temporality, HistogramDataPoint, NumberDataPoint,
    metric::Data, number_data_point::Value,
};

use crate::{
    export::metrics::{ByMetric, MAX_LABEL_SETS, Measure, Metric, Recorder},
    model::QuickHash,
    plumbing::lock,
};

/// One set of labels makes several points of a metric: by modality, state or error type.
const MAX_POINTS: usize = MAX_LABEL_SETS * 5;

pub(super) struct Sums {
    series: Mutex<Vec<Arc<Series>>>,
    /// For the measurements past [`MAX_POINTS`].
    overflow: Arc<Series>,
    points: ByMetric<AtomicUsize>,
    /// `None` for a counter.
    bounds: ByMetric<Option<Vec<f64>>>,
}

pub(super) struct Series {
    labels: Vec<KeyValue>,
    points: Mutex<Points>,
}

/// By the hash of the metric and the further labels.
type Points = HashMap<u64, Point, QuickHash>;

#[derive(Clone)]
struct Point {
    metric: Metric,
    more: Vec<KeyValue>,
    sum: f64,
    min: f64,
    max: f64,
    buckets: Vec<u64>,
}

/// The time that an export covers, in nanoseconds since the Unix epoch.
#[derive(Clone, Copy)]
pub(super) struct Period {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Sums {
    pub(super) fn new() -> Self {
        let labels = vec![KeyValue::new("otel.metric.overflow", true)];
        let overflow = Arc::new(Series { labels, points: Mutex::default() });
        let bounds = ByMetric::from_fn(|metric| metric.about().0.bounds());
        Self {
            series: vec![Arc::clone(&overflow)].into(),
            overflow,
            points: ByMetric::default(),
            bounds,
        }
    }

    /// The metrics that have any points. As deltas, they start again from nothing.
    pub(super) fn collect(&self, temporality: Temporality, period: Period) -> Vec<proto::Metric> {
        let mut by_metric = ByMetric::<Vec<Point>>::default();
        let all = lock(&self.series).clone();
        for series in all {
            let points = match temporality {
                Temporality::Delta => std::mem::take(&mut *lock(&series.points)),
                _ => lock(&series.points).clone(),
            };
            for mut point in points.into_values() {
                if temporality == Temporality::Delta {
                    self.points[point.metric].fetch_sub(1, Relaxed);
                }
                point.more.extend_from_slice(&series.labels);
                by_metric[point.metric].push(point);
            }
        }
        let measured = by_metric.entries().filter(|(_, points)| !points.is_empty());
        measured.map(|(metric, points)| self.encode(metric, &points, temporality, period)).collect()
    }

    fn encode(
        &self,
        metric: Metric,
        points: &[Point],
        temporality: Temporality,
        period: Period,
    ) -> proto::Metric {
        let ((kind, description), aggregation_temporality) = (metric.about(), temporality.into());
        let data = match &self.bounds[metric] {
            Some(bounds) => Data::Histogram(proto::Histogram {
                data_points: points
                    .iter()
                    .map(|point| point.as_histogram(bounds, period))
                    .collect(),
                aggregation_temporality,
            }),
            None => Data::Sum(proto::Sum {
                data_points: points
                    .iter()
                    .map(|point| point.as_number(kind.is_whole, period))
                    .collect(),
                aggregation_temporality,
                is_monotonic: true,
            }),
        };
        proto::Metric {
            name: metric.as_str().to_owned(),
            description: description.to_owned(),
            unit: kind.unit.to_owned(),
            data: Some(data),
            metadata: Vec::new(),
        }
    }
}

impl Recorder for Sums {
    type Series = Arc<Series>;

    fn series(&self, labels: Vec<KeyValue>) -> Self::Series {
        let series = Arc::new(Series { labels, points: Mutex::default() });
        lock(&self.series).push(Arc::clone(&series));
        series
    }

    fn open<'a>(&'a self, series: &'a Self::Series) -> impl Measure + 'a {
        OpenSeries { sums: self, points: lock(&series.points), limit: MAX_POINTS }
    }
}

/// It holds the lock, so an export has all of a call's measurements or none.
struct OpenSeries<'a> {
    sums: &'a Sums,
    points: MutexGuard<'a, Points>,
    limit: usize,
}

impl Measure for OpenSeries<'_> {
    fn add(&mut self, metric: Metric, value: f64, more: &[KeyValue]) {
        let (sums, bounds) = (self.sums, self.sums.bounds[metric].as_deref());
        let point = match self.points.entry(QuickHash::default().hash_one((metric, more))) {
            Entry::Occupied(point) => point.into_mut(),
            Entry::Vacant(_) if sums.points[metric].load(Relaxed) >= self.limit => {
                let points = lock(&sums.overflow.points);
                return OpenSeries { sums, points, limit: usize::MAX }.add(metric, value, &[]);
            }
            Entry::Vacant(place) => {
                sums.points[metric].fetch_add(1, Relaxed);
                let buckets = vec![0; bounds.map_or(0, |bounds| bounds.len() + 1)];
                place.insert(Point {
                    metric,
                    more: more.to_vec(),
                    sum: 0.0,
                    min: value,
                    max: value,
                    buckets,
                })
            }
        };
        point.sum += value;
        if let Some(bounds) = bounds {
            (point.min, point.max) = (point.min.min(value), point.max.max(value));
            point.buckets[bounds.partition_point(|bound| *bound < value)] += 1;
        }
    }
}

impl Point {
    fn as_number(&self, is_whole: bool, period: Period) -> NumberDataPoint {
        NumberDataPoint {
            attributes: self.more.iter().map(Into::into).collect(),
            start_time_unix_nano: period.start,
            time_unix_nano: period.end,
            value: Some(if is_whole {
                Value::AsInt(self.sum as i64)
            } else {
                Value::AsDouble(self.sum)
            }),
            ..NumberDataPoint::default()
        }
    }

    fn as_histogram(&self, bounds: &[f64], period: Period) -> HistogramDataPoint {
        HistogramDataPoint {
            attributes: self.more.iter().map(Into::into).collect(),
            start_time_unix_nano: period.start,
            time_unix_nano: period.end,
            count: self.buckets.iter().sum(),
            sum: Some(self.sum),
            min: Some(self.min),
            max: Some(self.max),
            bucket_counts: self.buckets.clone(),
            explicit_bounds: bounds.to_vec(),
            ..HistogramDataPoint::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Period = Period { start: 1, end: 2 };

    fn counters(sums: &Sums, temporality: Temporality) -> Vec<NumberDataPoint> {
        let points = |metric: proto::Metric| match metric.data {
            Some(Data::Sum(sum)) => sum.data_points,
            _ => Vec::new(),
        };
        sums.collect(temporality, PERIOD).into_iter().flat_map(points).collect()
    }

    #[test]
    fn a_value_on_a_bound_is_in_the_bucket_below() {
        let sums = Sums::new();
        let series = sums.series(Vec::new());
        for tokens in [4.0, 5.0, 16.0, 1e9] {
            sums.open(&series).add(Metric::InputSize, tokens, &[]);
        }
        let Some(Data::Histogram(histogram)) =
            sums.collect(Temporality::Cumulative, PERIOD).remove(0).data
        else {
            panic!("not a histogram");
        };
        let point = &histogram.data_points[0];
        assert_eq!(point.explicit_bounds[..3], [1.0, 4.0, 16.0]);
        assert_eq!(point.bucket_counts, [0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
        assert_eq!(
            (point.count, point.sum, point.min, point.max),
            (4, Some(1e9 + 25.0), Some(4.0), Some(1e9))
        );
    }

    #[test]
    fn points_past_the_limit_share_one_and_deltas_free_their_places() {
        let sums = Sums::new();
        let series = sums.series(Vec::new());
        for temporality in [Temporality::Delta, Temporality::Cumulative] {
            for number in 0..MAX_POINTS as i64 + 7 {
                sums.open(&series).add(Metric::Calls, 1.0, &[KeyValue::new("number", number)]);
            }
            let points = counters(&sums, temporality);
            let overflow =
                points.iter().find(|point| point.attributes[0].key == "otel.metric.overflow");
            assert_eq!(
                (points.len(), overflow.unwrap().value),
                (MAX_POINTS + 1, Some(Value::AsInt(7)))
            );
        }
        assert_eq!(counters(&sums, Temporality::Cumulative).len(), MAX_POINTS + 1);
    }
}
