//! What all the nodes of one layer share.

use std::{
    path::PathBuf,
    ptr,
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use slab::Slab;
use tracing::{
    Dispatch, Level,
    dispatcher::{self, WeakDispatch},
};

use super::{Ending, MeteringLayer, Names, Node};
use crate::{content::Content, meter::Meter, plumbing::lock};

const SHARDS: usize = 16;

pub(crate) struct Tree {
    pub(crate) meter: Arc<Meter>,
    pub(crate) content: Option<Content>,
    /// Whether streams are asked for usage where that is known to be safe.
    pub(crate) ask_for_usage: bool,
    pub(crate) time_chunks: bool,
    /// What a parent process handed down.
    pub(crate) inherited: Names,
    /// To be handed to child processes.
    pub(crate) plans_path: Option<PathBuf>,
    pub(crate) dispatch: OnceLock<WeakDispatch>,
    /// The spans that have not ended, for shutdown to find.
    pub(crate) open: OpenNodes,
}

#[derive(Default)]
pub(crate) struct OpenNodes([Shard; SHARDS]);

/// Each on a cache line of its own, and mostly used by one thread.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Slab<Weak<Node>>>);

#[derive(Clone, Copy)]
pub(super) struct Ticket {
    shard: usize,
    key: usize,
}

impl Tree {
    /// The subscriber that holds the layer.
    pub(crate) fn dispatch(&self) -> Option<Dispatch> {
        // A subscriber in a `Box` or an `Arc` does not tell its layers.
        if self.dispatch.get().is_none() && self.is_in_default_subscriber() {
            self.dispatch.get_or_init(|| dispatcher::get_default(Dispatch::downgrade));
        }
        self.dispatch.get()?.upgrade()
    }

    pub(crate) fn is_in_default_subscriber(&self) -> bool {
        let is_ours = |MeteringLayer(tree): &MeteringLayer| ptr::eq(&**tree, self);
        dispatcher::get_default(|dispatch| dispatch.downcast_ref().is_some_and(is_ours))
    }

    pub(super) fn register(&self, node: Weak<Node>) -> Ticket {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS);

        let shard = SHARD.try_with(|shard| *shard).unwrap_or(0);
        Ticket { shard, key: lock(&self.open.0[shard].0).insert(node) }
    }

    pub(super) fn forget(&self, ticket: Ticket) {
        lock(&self.open.0[ticket.shard].0).try_remove(ticket.key);
    }

    /// Records every call that is still open as cancelled.
    pub(crate) fn end_open_spans(&self) {
        for Shard(shard) in &self.open.0 {
            let open: Vec<_> = lock(shard).iter().filter_map(|(_, node)| node.upgrade()).collect();
            open.iter().for_each(|node| node.end(Ending::Cancelled, |_| {}));
        }
    }

    /// Finds out whether a global filter has been hiding spans, in case no call of ours noticed.
    pub(crate) fn probe_global_filter(&self) {
        let Some(dispatch) = self.dispatch() else { return };
        dispatcher::with_default(&dispatch, || {
            if !tracing::span_enabled!(target: "tracing_llm::probe", Level::INFO, usage_id) {
                self.warn_of_global_filter();
            }
        });
    }

    pub(crate) fn warn_of_global_filter(&self) {
        self.meter.vitals.warn_once("global filter", || {
            "a global filter hides INFO spans. Calls made through an adapter are still counted, but \
             hidden spans are not exported, their `usage_id` is not seen, and calls that only a \
             client's own span reports are missed. Put the filter on your log layer instead: \
             `registry().with(llm_layer).with(fmt::layer().with_filter(filter))`"
                .to_owned()
        });
    }
}
