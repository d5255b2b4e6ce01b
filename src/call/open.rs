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
    model::{Ending, Sighting, Source},
    plumbing::{ShardedMap, catch_panic, lock},
};

pub(crate) struct Calls {
    pub(crate) tree: Arc<Tree>,
    pub(super) settings: CallSettings,
    /// By the numbers of their ids, for shutdown to find.
    open: ShardedMap<Weak<OpenCall>>,
}

#[derive(Clone)]
pub(crate) struct CallSettings {
    pub(crate) content: Option<Content>,
    /// Whether streams are asked for usage where that is known to be safe.
    pub(crate) ask_for_usage: bool,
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

    /// Another crate's span may quote a request's credentials, whether or not we capture its messages.
    pub(super) fn remember_secrets(&self, secrets: &[String]) {
        if let Some(content) = &self.settings.content {
            secrets.iter().for_each(|secret| content.remember_secret(secret));
        }
    }

    /// Records every call that is still open as cancelled.
    pub(crate) fn cancel_all(&self) {
        let open = self.open.values();
        open.iter()
            .filter_map(Weak::upgrade)
            .for_each(|call| call.end(Some(Ending::Cancelled), Span::none()));
    }
}

impl OpenCall {
    /// `None` if the call has ended, or if `work` panicked, which makes it unreadable.
    pub(super) fn with_tap<T>(&self, work: impl FnOnce(&mut Tap) -> T) -> Option<T> {
        let mut tap = lock(&self.tap);
        let tap = tap.as_mut()?;
        let result = catch_panic(|| work(tap));
        if result.is_none() {
            tap.give_up();
        }
        result
    }

    /// Runs `read`, which returns how many chunks of output it completed, and times those. Says
    /// whether the response is over.
    pub(super) fn take_output(&self, read: impl FnOnce(&mut Tap) -> usize) -> bool {
        let is_timing_all = self.calls.settings.time_chunks;
        let taken = self.with_tap(|tap| {
            let chunks = read(tap);
            let gap = tap.time_chunks(chunks, self.node.started, is_timing_all);
            let timed =
                (is_timing_all && chunks > 0).then(|| Box::new((tap.record.clone(), gap, chunks)));
            (tap.is_over(), timed)
        });
        let Some((is_over, timed)) = taken else { return false };
        if let Some((record, gap, chunks)) = timed.as_deref() {
            // Chunks that came together had no wait between them.
            for gap in gap.iter().copied().chain(std::iter::repeat_n(Duration::ZERO, chunks - 1)) {
                self.calls.tree.pipeline.outlets.each_sink(|sink| sink.chunk_gap(record, gap));
            }
        }
        is_over
    }

    /// Ends the call, once, and puts its result on `span`. With no `ending` it leaves no record.
    pub(super) fn end(&self, ending: Option<Ending>, span: Span) {
        self.node.end(&self.calls.tree, span, |seen| {
            Some(self.take_tap()?.finish(&self.calls, ending?, seen))
        });
        self.calls.open.remove(self.node.id.number);
    }

    pub(super) fn take_tap(&self) -> Option<Box<Tap>> {
        lock(&self.tap).take()
    }
}

impl OpenRequest for OpenCall {
    fn as_requested(&self, started: Timestamp) -> Option<Sighting> {
        let is_billable = |tap: &Tap| tap.record.source == Source::Request && !tap.is_waiting;
        self.with_tap(|tap| is_billable(tap).then(|| tap.opening(started)))?
    }
}
