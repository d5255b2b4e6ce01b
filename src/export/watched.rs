//! Spans that a bridge may end before our layer sees them close. The processor sets those aside.

use std::sync::{Arc, LazyLock, Mutex};

use opentelemetry::{
    Context,
    trace::{SpanId, TraceContextExt},
};
use opentelemetry_sdk::trace::SpanData;

use crate::plumbing::{ShardedMap, lock};

/// By OpenTelemetry's id. A processor is built before the layer, so it can reach only a static.
static WATCHED: LazyLock<ShardedMap<Arc<Watched>>> = LazyLock::new(ShardedMap::default);

/// A span that has ended, and the processor that is to have it.
type SetAside = (SpanData, Box<dyn FnOnce(SpanData) + Send>);

pub(super) struct Watched {
    pub(super) context: Context,
    ended: Mutex<Option<SetAside>>,
}

impl Watched {
    pub(super) fn start(context: Context) -> Arc<Self> {
        let watched = Arc::new(Self { context, ended: Mutex::new(None) });
        if watched.context.span().is_recording() {
            WATCHED.insert(watched.key(), Arc::clone(&watched));
        }
        watched
    }

    pub(super) fn find(span: SpanId) -> Option<Arc<Self>> {
        WATCHED.get(u64::from_be_bytes(span.to_bytes()))
    }

    pub(super) fn set_aside(
        &self,
        span: SpanData,
        process: impl FnOnce(SpanData) + Send + 'static,
    ) {
        *lock(&self.ended) = Some((span, Box::new(process)));
    }

    pub(super) fn is_set_aside(&self) -> bool {
        lock(&self.ended).is_some()
    }

    /// Stops watching, and gives the span if it has ended.
    pub(super) fn stop(&self) -> Option<SetAside> {
        WATCHED.remove(self.key());
        lock(&self.ended).take()
    }

    fn key(&self) -> u64 {
        u64::from_be_bytes(self.context.span().span_context().span_id().to_bytes())
    }
}
