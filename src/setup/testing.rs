//! Asserts the calls and the cost of a piece of async code, in your own tests.
//!
//! ```
//! use tracing_llm::{Call, Format, Usage, Usd, testing};
//! # #[tokio::main]
//! # async fn main() {
//! # let ask = || async {
//! #     Call::builder(Format::OpenAiChat).provider("openai").model("gpt-4o").start().usage(Usage::new(100, 20))
//! # };
//!
//! let measured = testing::measure(async { tokio::spawn(ask()).await }).await;
//! measured.assert_calls(1).assert_cost_below(Usd::from_cents(1));
//! # }
//! ```
//!
//! Tests in one process do not see each other's calls, on either tokio runtime. A call belongs to the
//! block whose span it is beneath, or else to the block that is being measured on its runtime.

use std::{
    sync::{Arc, Mutex, OnceLock},
    thread,
};

use tokio::runtime::{Handle, Id};
use tracing::{Dispatch, Instrument, dispatcher};
use tracing_subscriber::{Registry, layer::SubscriberExt};

use super::{Builder, Run, Telemetry};
use crate::{
    account::{Coverage, Summary},
    explain::Difference,
    layer::{MeteringLayer, Node, Tree},
    model::{Record, Usd},
    pipeline::RunHandle,
    plumbing::lock,
    wire::{Format, read_request},
};

/// The blocks that are being measured.
static BLOCKS: Mutex<Vec<Block>> = Mutex::new(Vec::new());

/// A block of code that [`measure`] is running.
#[derive(Clone)]
struct Block {
    /// `None` outside tokio.
    runtime: Option<Id>,
    run: Arc<RunHandle>,
}

/// Never dropped, so that it never shuts down. `None` if the process had a subscriber already.
static INSTALLED: OnceLock<Option<Telemetry>> = OnceLock::new();

/// A block's result, and the calls that it made.
#[derive(Debug)]
#[must_use = "nothing is asserted until you do"]
#[non_exhaustive]
pub struct Measured<T> {
    /// What the block returned.
    pub output: T,
    /// Its calls.
    pub summary: Summary,
    calls_with_misses: Vec<Record>,
}

/// Installs the global subscriber from this builder, as for your own prices. Only the first call of
/// this or of [`measure`] in a process does so: let each test begin with the same one.
///
/// # Panics
///
/// If the builder's settings are wrong.
pub fn install(builder: impl FnOnce() -> Builder) {
    INSTALLED.get_or_init(|| {
        let (layer, telemetry) =
            builder().build::<Registry>().unwrap_or_else(|error| panic!("{error}"));
        let installed = dispatcher::set_global_default(Dispatch::new(
            tracing_subscriber::registry().with(layer),
        ));
        installed.ok().map(|()| telemetry)
    });
}

/// Runs `block`, and gives the calls that it made: in spawned tasks too, with a span or without.
///
/// If there is no global subscriber, it installs one that ignores the environment.
///
/// # Panics
///
/// If the global subscriber lacks this crate's layer, or this thread has another.
pub async fn measure<T>(block: impl Future<Output = T>) -> Measured<T> {
    install(|| super::builder().ignore_env());
    let Some(tree) = global_tree() else {
        panic!("calls can only be measured under a global subscriber that has tracing-llm's layer");
    };
    tree.adoption.get_or_init(|| find_block_of);

    let run = Run::start();
    let handle = run.metering.as_ref().map(|(_, handle)| handle);
    let _guard = handle.map(|handle| BlockGuard::new(handle, &tree));
    let number = handle.map_or(0, |handle| handle.number);
    let output = block.instrument(run.span()).await;
    Measured {
        output,
        summary: run.summary(),
        calls_with_misses: tree.pipeline.take_misses(number),
    }
}

/// The layer's tree of spans. `None` unless this thread's subscriber has the same layer as the global one.
fn global_tree() -> Option<Arc<Tree>> {
    // A new thread has the global subscriber, as spawned tasks do.
    let global = thread::spawn(current_tree).join().ok()??;
    let own = current_tree()?;
    Arc::ptr_eq(&own, &global).then_some(own)
}

fn current_tree() -> Option<Arc<Tree>> {
    dispatcher::get_default(|dispatch| {
        let MeteringLayer(tree) = dispatch.downcast_ref()?;
        Some(Arc::clone(tree))
    })
}

/// Checks that each of a conversation's requests only adds to the one before, as a provider's cache needs.
/// It takes their bodies, and needs no provider and no subscriber.
///
/// ```
/// use tracing_llm::{Format, testing::assert_requests_extend};
///
/// let first = r#"{"messages": [{"role": "user", "content": "Hi"}]}"#;
/// let second = r#"{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}"#;
/// assert_requests_extend(Format::OpenAiChat, [first, second]);
/// ```
///
/// # Panics
///
/// If one does not, saying where the two first differ. Also if there are not two, or one has no messages.
#[track_caller]
pub fn assert_requests_extend(format: Format, bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let mut requests = Vec::new();
    for (number, body) in (1..).zip(bodies) {
        let request = read_request(format, body.as_ref(), 0, Some(0));
        let Some(outline) = request.outline else {
            panic!("request {number} has no messages in the format {format:?}")
        };
        requests.push((request.model, outline));
    }
    assert!(requests.len() > 1, "there must be two requests to compare");

    for (number, pair) in (2..).zip(requests.windows(2)) {
        let (model, earlier) = &pair[0];
        let (next_model, later) = &pair[1];
        assert!(model == next_model, "request {number} asks for another model than the one before");
        if let Some(Difference { cause, at }) =
            Difference::between(earlier, later, earlier.blocks.len(), |_| true)
        {
            panic!(
                "request {number} parts from the one before at `{at}`: {}. {}",
                cause.description(),
                cause.remedy()
            );
        }
    }
}

impl<T> Measured<T> {
    /// # Panics
    ///
    /// Unless the block made exactly so many calls, and they have all ended.
    #[track_caller]
    pub fn assert_calls(&self, calls: u64) -> &Self {
        self.assert_settled();
        assert!(
            self.summary.total.calls == calls,
            "expected {calls} calls, and got:\n{}",
            self.summary
        );
        self
    }

    /// # Panics
    ///
    /// Unless the block made a call, and the most that its calls can have cost is below `limit`. A
    /// cost that is unknown is not below anything.
    #[track_caller]
    pub fn assert_cost_below(&self, limit: Usd) -> &Self {
        self.assert_settled();
        let summary = &self.summary;
        assert!(summary.coverage != Coverage::NoData, "no call was seen. Is the client metered?");
        let is_below = summary.total.cost_max_usd.is_some_and(|most| most < limit);
        assert!(is_below, "expected a cost below {limit}, and got:\n{summary}");
        self
    }

    /// # Panics
    ///
    /// If the block made no call, or if by the provider's counts one [missed the cache](Record::cache_miss).
    /// Where a mock's counts are made up, use [`assert_requests_extend`].
    #[track_caller]
    pub fn assert_no_cache_misses(&self) -> &Self {
        self.assert_settled();
        assert!(
            self.summary.coverage != Coverage::NoData,
            "no call was seen. Is the client metered?"
        );
        let describe = |call: &Record| {
            let miss = call.cache_miss.as_ref()?;
            Some(format!("{}: {miss}. {}", call.usage_id, miss.cause.remedy()))
        };
        let misses: Vec<_> = self.calls_with_misses.iter().filter_map(describe).collect();
        assert!(misses.is_empty(), "calls missed the cache:\n{}", misses.join("\n"));
        self
    }

    #[track_caller]
    fn assert_settled(&self) {
        let total = &self.summary.total;
        assert!(
            total.in_flight == 0,
            "the block ended with calls still in flight:\n{}",
            self.summary
        );
        assert!(
            total.lost_records == 0,
            "calls that may be this block's could not be tied to it: they were made in a child process, \
             or with no span on a thread outside its runtime. Give such a thread `Span::current()`"
        );
    }
}

/// Keeps a block in [`BLOCKS`], and its misses watched, until it ends, panics or is dropped.
struct BlockGuard<'a> {
    run_number: u64,
    tree: &'a Tree,
}

impl<'a> BlockGuard<'a> {
    fn new(handle: &Arc<RunHandle>, tree: &'a Tree) -> Self {
        tree.pipeline.watch_misses(handle.number);
        lock(&BLOCKS).push(Block { runtime: runtime(), run: Arc::clone(handle) });
        Self { run_number: handle.number, tree }
    }
}

impl Drop for BlockGuard<'_> {
    fn drop(&mut self) {
        self.tree.pipeline.take_misses(self.run_number);
        lock(&BLOCKS).retain(|block| block.run.number != self.run_number);
    }
}

fn runtime() -> Option<Id> {
    Handle::try_current().ok().map(|handle| handle.id())
}

/// Finds the block of a call that is beneath no block's span: the only one on the call's runtime.
///
/// If that does not settle it, each block that the call could belong to is marked as missing calls, so
/// that its assertions fail.
fn find_block_of(call: &Node) -> Option<Arc<RunHandle>> {
    let mut candidates = lock(&BLOCKS).clone();
    if candidates.iter().any(|block| call.is_beneath(&block.run)) {
        return None;
    }
    if let Some(runtime) = runtime() {
        candidates.retain(|block| block.runtime == Some(runtime));
        if let [only] = candidates.as_slice() {
            return Some(Arc::clone(&only.run));
        }
    }
    for block in &candidates {
        block.run.miss_calls();
    }
    None
}
