//! The calls that have started and not ended, and the settings that they share.

use std::{
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use jiff::Timestamp;
use tracing::{Span, Subscriber};
use tracing_subscriber::Layer;

use super::Tap;
use crate::{
    content::Content,
    layer::{Node, OpenRequest, Tree},
    model::{Ending, Record, Sighting, Source},
    plumbing::{ShardedMap, catch_panic, lock},
};

pub(crate) struct Calls {
    pub(crate) tree: Arc<Tree>,
    pub(super) settings: CallSettings,
    /// The open calls by id number, so that shutdown can cancel them.
    open: ShardedMap<Weak<OpenCall>>,
}

#[derive(Clone)]
pub(crate) struct CallSettings {
    pub(crate) content: Option<Content>,
    /// Whether streams are asked for usage where that is known to be safe.
    pub(crate) ask_for_usage: bool,
    /// Whether every chunk of output is timed, and not just the first.
    pub(crate) time_chunks: bool,
}

/// A layer that does nothing but let a [`Call`](super::Call) find its [`Calls`] in the subscriber.
pub(crate) struct CallsLayer(pub(crate) Arc<Calls>);

impl<S: Subscriber> Layer<S> for CallsLayer {}

/// Shared by its [`Call`](super::Call) and by shutdown, either of which may end it.
pub(super) struct OpenCall {
    pub(super) calls: Arc<Calls>,
    pub(super) node: Arc<Node>,
    /// `None` once it has ended. No code of the application's runs while this is locked.
    tap: Mutex<Option<Box<Tap>>>,
}

/// Chunks of output that arrived together. This is copied out of the tap so that sinks run without its
/// lock.
struct TimedChunks {
    record: Record,
    /// The wait since the chunks before. `None` if these are the first.
    gap: Option<Duration>,
    count: usize,
}

impl Calls {
    pub(crate) fn new(tree: Arc<Tree>, settings: CallSettings) -> Self {
        Self { tree, settings, open: ShardedMap::default() }
    }

    pub(super) fn open(self: &Arc<Self>, node: Arc<Node>, tap: Box<Tap>) -> Arc<OpenCall> {
        let call = Arc::new(OpenCall { calls: Arc::clone(self), node, tap: Mutex::new(Some(tap)) });
        call.node.request.get_or_init(|| Arc::<OpenCall>::downgrade(&call));
        self.open.insert(call.node.id.number, Arc::downgrade(&call));
        call
    }

    /// Has these masked in other crates' spans, which may quote a request's credentials even if we do
    /// not capture that request's content.
    pub(super) fn remember_secrets(&self, secrets: &[String]) {
        if let Some(content) = &self.settings.content {
            for secret in secrets {
                content.remember_secret(secret);
            }
        }
    }

    /// Records every call that is still open as cancelled.
    pub(crate) fn cancel_all(&self) {
        let open = self.open.values();
        for call in open.iter().filter_map(Weak::upgrade) {
            call.end(Some(Ending::Cancelled), Span::none());
        }
    }
}

impl OpenCall {
    /// `None` if the call has ended or `work` panicked. After a panic the call is recorded as unreadable.
    pub(super) fn with_tap<T>(&self, work: impl FnOnce(&mut Tap) -> T) -> Option<T> {
        let mut tap = lock(&self.tap);
        let tap = tap.as_mut()?;
        let result = catch_panic(|| work(tap));
        if result.is_none() {
            tap.give_up();
        }
        result
    }

    /// Runs `read`, which returns how many chunks of output it completed, and times those chunks.
    /// Returns whether the response is over.
    pub(super) fn take_output(&self, read: impl FnOnce(&mut Tap) -> usize) -> bool {
        let times_every_chunk = self.calls.settings.time_chunks;
        let taken = self.with_tap(|tap| {
            let count = read(tap);
            let gap = tap.time_chunks(count, self.node.started, times_every_chunk);
            let timed = if times_every_chunk && count > 0 {
                Some(Box::new(TimedChunks { record: tap.record.clone(), gap, count }))
            } else {
                None
            };
            (tap.is_over(), timed)
        });
        let Some((is_over, timed)) = taken else { return false };
        if let Some(timed) = timed {
            self.report_gaps(&timed);
        }
        is_over
    }

    fn report_gaps(&self, chunks: &TimedChunks) {
        let outlets = &self.calls.tree.pipeline.outlets;
        if let Some(gap) = chunks.gap {
            outlets.each_sink(|sink| sink.chunk_gap(&chunks.record, gap));
        }
        // The others came together with the first, so there was no wait for them.
        for _ in 1..chunks.count {
            outlets.each_sink(|sink| sink.chunk_gap(&chunks.record, Duration::ZERO));
        }
    }

    /// Ends the call, once, and puts its result on `span`. With no `ending` it leaves no record.
    pub(super) fn end(&self, ending: Option<Ending>, span: Span) {
        self.node.end(&self.calls.tree, span, |seen| {
            let tap = self.take_tap()?;
            Some(tap.finish(&self.calls, ending?, seen))
        });
        self.calls.open.remove(self.node.id.number);
    }

    pub(super) fn take_tap(&self) -> Option<Box<Tap>> {
        lock(&self.tap).take()
    }
}

impl OpenRequest for OpenCall {
    fn as_requested(&self, started: Timestamp) -> Option<Sighting> {
        self.with_tap(|tap| {
            let is_billable = tap.record.source == Source::Request && !tap.is_waiting;
            is_billable.then(|| tap.opening(started))
        })
        .flatten()
    }
}
