//! Sends our sums: at an interval, soon after a call, and once more at shutdown.

use std::{
    io,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use opentelemetry_proto::tonic::metrics::v1::AggregationTemporality as Temporality;
use opentelemetry_sdk::Resource;

use super::{
    GATHERING,
    counted::warn_of,
    fault::{Failure, Rejection},
    link::Link,
    request::Request,
    sums::{Period, Sums},
};
use crate::{
    export::shutdown::Finisher,
    model::{Record, Timing},
    pipeline::{Increase, Loss, Monitor, Sink},
    plumbing::lock,
};

pub(super) struct MetricsExport {
    pub(super) sums: Arc<Sums>,
    link: Link,
    temporality: Temporality,
    resource: Resource,
    monitor: Arc<Monitor>,
    /// Where the next export's period starts, or `None` after the last. It is held while one is sent.
    start: Mutex<Option<u64>>,
    /// The latest export failed, where one might have succeeded.
    is_behind: AtomicBool,
    has_news: AtomicBool,
}

impl MetricsExport {
    pub(super) fn new(
        link: Link,
        temporality: Temporality,
        resource: Resource,
        monitor: Arc<Monitor>,
    ) -> Arc<Self> {
        let (sums, start, is_behind, has_news) =
            (Arc::new(Sums::new()), Some(now()).into(), false.into(), false.into());
        Arc::new(Self { sums, link, temporality, resource, monitor, start, is_behind, has_news })
    }

    /// Gives the sink that has metrics sent soon after each call.
    pub(super) fn start(self: &Arc<Self>, interval: Duration) -> io::Result<impl Sink + use<>> {
        let this = Arc::downgrade(self);
        let thread = thread::Builder::new().name("tracing-llm-metrics".to_owned());
        let thread = thread.spawn(move || keep_sending(&this, interval))?;
        Ok(Prompter { export: Arc::clone(self), thread: thread.thread().clone() })
    }

    pub(super) fn finisher(self: Arc<Self>) -> Finisher {
        let this = Arc::clone(&self);
        let deliver = move || {
            this.monitor.is_closed.store(true, Ordering::SeqCst);
            this.send(true);
            Ok(())
        };
        let report = move |is_finished: bool| {
            self.monitor.lose(Loss::MetricExport, (!is_finished).into());
            let is_lost = !is_finished || self.is_behind.load(Ordering::Relaxed);
            is_lost.then(|| "the last metrics were not delivered".to_owned())
        };
        Finisher { deliver: Box::new(deliver), report: Box::new(report) }
    }

    fn send(&self, is_last: bool) {
        let mut next_start = lock(&self.start);
        let Some(period) = next_start.map(|start| Period { start, end: now() }) else { return };
        let metrics = self.sums.collect(self.temporality, period);
        let start = if self.temporality == Temporality::Delta { period.end } else { period.start };
        *next_start = (!is_last).then_some(start);
        if metrics.is_empty() {
            return;
        }
        let (started, requests) = (Instant::now(), Request::of_metrics(metrics, &self.resource));
        let sent = requests.iter().map(|it| self.link.send(it)).fold(Ok(()), Result::and);
        // Prometheus keeps one sample a millisecond, and the export at shutdown can follow at once.
        thread::sleep(Duration::from_millis(1).saturating_sub(started.elapsed()));
        let might_succeed = |it: &Rejection| !matches!(it.failure, Failure::Unsupported(_));
        self.is_behind.store(sent.as_ref().is_err_and(might_succeed), Ordering::Relaxed);
        self.monitor.metric_exports.fetch_add(sent.is_ok().into(), Ordering::Relaxed);
        self.monitor.lose(Loss::MetricExport, sent.is_err().into());
        drop(next_start);
        sent.unwrap_or_else(|rejection| warn_of(&rejection, &self.link.destination, &self.monitor));
    }
}

fn keep_sending(export: &Weak<MetricsExport>, interval: Duration) {
    let mut last_timed = Instant::now();
    loop {
        thread::park_timeout(interval.saturating_sub(last_timed.elapsed()));
        let Some(export) = export.upgrade() else { return };
        let (is_due, has_news) =
            (last_timed.elapsed() >= interval, export.has_news.load(Ordering::SeqCst));
        if is_due {
            last_timed = Instant::now();
        } else if has_news {
            thread::sleep(GATHERING);
        }
        if export.monitor.is_closed.load(Ordering::SeqCst) {
            return;
        }
        if is_due || has_news {
            export.has_news.store(false, Ordering::SeqCst);
            export.send(false);
        }
        // Waiting for the receiver may have used up the wake-up of a call that came meanwhile.
        if export.has_news.load(Ordering::SeqCst) {
            thread::current().unpark();
        }
    }
}

struct Prompter {
    export: Arc<MetricsExport>,
    thread: Thread,
}

impl Sink for Prompter {
    fn counted(&self, _: &Record, _: &Increase, _: Option<&Timing>) {
        if !self.export.has_news.swap(true, Ordering::SeqCst) {
            self.thread.unpark();
        }
    }
}

fn now() -> u64 {
    Timestamp::now().as_nanosecond().try_into().unwrap_or_default()
}
