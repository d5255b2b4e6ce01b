use std::{fmt, sync::Arc};

use tracing::{Dispatch, Span, error_span, field::Empty};

use crate::{
    account::{Breakdown, Budget, Summary, Tally},
    layer::{MeteringLayer, RUN_TARGET},
    pipeline::{Pipeline, RunHandle},
};

/// One request or one run of an agent: a span, and the totals of all the calls beneath it.
///
/// ```
/// use tracing::Instrument;
/// use tracing_llm::{Budget, Run, Usd};
/// # async fn answer() {}
/// # futures::executor::block_on(async {
///
/// let run = Run::with_budget(Budget::cost(Usd::from_cents(25)));
/// answer().instrument(run.span()).await;
/// println!("it cost {}", run.summary().total.display_cost());
/// # });
/// ```
///
/// A spawned task is beneath it if it is given the span, as with `in_current_span`. A child
/// process's calls are not: calling [`child_env`](crate::child_env) in a run makes its coverage
/// `partial`. Its memory is freed once the handle is dropped and the span has closed.
#[derive(Clone)]
#[must_use = "only what runs in its span is counted"]
pub struct Run {
    span: Span,
    /// `None` if nothing is metering.
    pub(super) metering: Option<(Arc<Pipeline>, Arc<RunHandle>)>,
}

impl Run {
    /// Opens a span called `run` beneath the current one.
    pub fn start() -> Self {
        Self::open(None)
    }

    /// As [`Run::start`], and [enforces](crate::Builder::enforce) `budget` on this run's calls alone.
    pub fn with_budget(budget: Budget) -> Self {
        Self::open(Some(budget))
    }

    /// The span to run in. `usage_id` and `gen_ai.conversation.id` can be [recorded](Span::record) on it.
    pub fn span(&self) -> Span {
        self.span.clone()
    }

    /// The calls so far, each once, by usage id. It never reads the ledger, so async code may call it.
    pub fn summary(&self) -> Summary {
        match &self.metering {
            Some((pipeline, handle)) => pipeline.summary_of(handle),
            None => Tally::new(Breakdown::by_usage_id()).summary(),
        }
    }

    fn open(budget: Option<Budget>) -> Self {
        // The level is ERROR so that a global filter does not hide the span. The run's budget would then
        // see none of its calls.
        let span = error_span!(target: RUN_TARGET, "run", usage_id = Empty, gen_ai.conversation.id = Empty);
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let Some(MeteringLayer(tree)) = dispatch.downcast_ref() else {
            return Self { span, metering: None };
        };
        let handle = tree.pipeline.start_run(budget);
        let layer_saw_span = tree.start_run(span.id(), &handle);
        if !layer_saw_span {
            handle.miss_calls();
            tree.warn_of_global_filter();
        }
        Self { span, metering: Some((Arc::clone(&tree.pipeline), handle)) }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("span", &self.span).finish_non_exhaustive()
    }
}
