use std::{
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use tracing::{Dispatch, dispatcher::DefaultGuard, subscriber::NoSubscriber};
use tracing_llm::{Builder, Otlp, Record, Summary, Telemetry, Totals};
use tracing_subscriber::{Layer, Registry, layer::SubscriberExt};

use super::{Exported, Receiver};

/// With only one subscriber alive, `tracing` lets a thread that has none disable a callsite for all.
pub static SECOND_SUBSCRIBER: LazyLock<Dispatch> =
    LazyLock::new(|| Dispatch::new(NoSubscriber::new()));

/// The layer as this thread's subscriber, exporting to a receiver of its own.
pub struct Metered {
    pub telemetry: Telemetry,
    /// For other threads and their tasks.
    pub dispatch: Dispatch,
    pub receiver: Receiver,
    records: Arc<Mutex<Vec<Record>>>,
    _default: DefaultGuard,
}

impl Metered {
    pub fn start() -> Self {
        Self::with(|builder| builder)
    }

    pub fn with(configure: impl FnOnce(Builder) -> Builder) -> Self {
        Self::within(configure, |layer| tracing_subscriber::registry().with(layer).into())
    }

    /// `subscriber` puts the layer among others.
    pub fn within(
        configure: impl FnOnce(Builder) -> Builder,
        subscriber: impl FnOnce(Box<dyn Layer<Registry> + Send + Sync>) -> Dispatch,
    ) -> Self {
        LazyLock::force(&SECOND_SUBSCRIBER);
        let (receiver, records) = (Receiver::start(), Arc::<Mutex<Vec<Record>>>::default());
        let seen = Arc::clone(&records);
        let builder = tracing_llm::builder()
            .ignore_env()
            .otlp(Otlp::http(&receiver.server.url))
            .shutdown_deadline(Duration::from_secs(60))
            .on_record(move |record| seen.lock().unwrap().push(record.clone()));
        let (layer, telemetry) = configure(builder).build().unwrap();
        let dispatch = subscriber(layer.boxed());
        let _default = tracing::dispatcher::set_default(&dispatch);
        Self { telemetry, dispatch, receiver, records, _default }
    }

    pub fn summary(&self) -> Summary {
        self.telemetry.reader().summary()
    }

    pub fn total(&self) -> Totals {
        self.summary().total
    }

    /// Calls, input and output.
    pub fn counts(&self) -> (u64, Option<u64>, Option<u64>) {
        let total = self.total();
        (total.calls, total.input_tokens, total.output_tokens)
    }

    /// Every sighting so far, duplicates too.
    pub fn records(&self) -> Vec<Record> {
        self.records.lock().unwrap().clone()
    }

    /// The only record so far.
    #[track_caller]
    pub fn record(&self) -> Record {
        let records = self.records();
        assert_eq!(records.len(), 1, "{records:#?}");
        records[0].clone()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.telemetry.health().warnings
    }

    /// Shuts down, and fails unless the spans, the metrics and the reader all agree.
    #[track_caller]
    pub fn finish(&self) -> Exported {
        let health = self.telemetry.shutdown();
        assert_eq!((health.lost_calls, health.lost_spans), (0, 0), "{health:?}");
        let (exported, total) = (self.receiver.exported(), self.total());
        exported.assert_spans_sum_to(&total);
        exported.assert_metrics_sum_to(&total);
        exported
    }
}
