//! A call between its description and its request: enforced budgets may hold it back there.

use std::{
    fmt,
    sync::atomic::Ordering,
    task::{Context, Poll, ready},
};

use super::Call;
use crate::{
    model::{Ending, REFUSED, Refusal},
    pipeline::{Admission, Claim, Topic},
    plumbing::{block_on, catch_panic},
};

/// A call whose request must not be sent yet. Dropping it records one that was never sent.
pub(crate) struct PendingCall {
    call: Option<Call>,
    /// `None` if no budget has a say.
    admission: Option<Box<Admission>>,
}

impl PendingCall {
    pub(crate) fn new(call: Call, claim: Option<Claim>) -> Self {
        let is_under_a_budget = claim.as_ref().is_some_and(Claim::is_under_a_budget);
        let admission = claim.map(|claim| Box::new(Admission::new(claim)));
        let mut pending_call = Self { call: Some(call), admission };
        if is_under_a_budget {
            pending_call.set_waiting(true);
        } else {
            pending_call.open_unasked();
        }
        pending_call
    }

    /// Lets the call go ahead, whatever its budgets say. It still holds its share of them.
    pub(crate) fn force(mut self) -> Call {
        self.set_waiting(false);
        self.open_unasked();
        self.take_call()
    }

    pub(crate) async fn admit(mut self) -> Result<Call, Refusal> {
        std::future::poll_fn(|context| self.poll(context)).await
    }

    pub(super) fn admit_blocking(self) -> Result<Call, Refusal> {
        // Admission keeps its own deadlines.
        block_on(self.admit())
    }

    /// A refused call has been recorded by the time that this says so.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Call, Refusal>> {
        let open = self.call.as_ref().and_then(|call| call.open.clone());
        let Some((open, admission)) = open.zip(self.admission.as_mut()) else {
            return Poll::Ready(Ok(self.take_call()));
        };
        if open.with_tap(|_| ()).is_none() {
            return Poll::Ready(Err(Refusal::shut_down()));
        }
        // A fault of ours must not stop the call.
        let pipeline = &open.calls.tree.pipeline;
        let answer = catch_panic(|| pipeline.poll_admission(admission, context));
        let answer = ready!(answer.unwrap_or(Poll::Ready(Ok(()))));
        self.set_waiting(false);
        let mut call = self.take_call();
        call.with_tap(|tap| tap.waited = open.node.started.elapsed());
        if let Err(refusal) = &answer {
            pipeline.monitor.refused_calls.fetch_add(1, Ordering::Relaxed);
            pipeline.monitor.warn(Topic::Budgets, "refusal", || {
                format!("{refusal} (further refusals are only counted)")
            });
            call.with_tap(|tap| tap.record.http_status = Some(402));
            call.end(Ending::Failed(REFUSED));
        }
        Poll::Ready(answer.map(|()| call))
    }

    /// Has the call refused if its budgets take longer than this, for any reason.
    #[cfg(feature = "_adapter")]
    pub(crate) fn wait_at_most(&mut self, timeout: std::time::Duration) {
        if let Some(admission) = &mut self.admission {
            admission.claim.patience.timeout = Some(timeout);
        }
    }

    /// Has the call refused, and not kept waiting, if calls in flight hold what it needs.
    #[cfg(feature = "bedrock")]
    pub(crate) fn forgo_waiting(&mut self) {
        use std::time::Duration;

        /// A store keeps the hold of a call that has just ended until its record arrives.
        const STORE_DELAY: Duration = Duration::from_secs(1);

        let open = self.call.as_ref().and_then(|call| call.open.as_ref());
        let has_store = open.is_some_and(|open| open.calls.tree.pipeline.spans_machines());
        if let Some(admission) = &mut self.admission {
            let wait = &mut admission.claim.patience.wait;
            *wait = if has_store { STORE_DELAY.min(*wait) } else { Duration::ZERO };
        }
    }

    /// The call, for what must be settled before its request is sent.
    #[cfg(feature = "_adapter")]
    pub(crate) fn call(&self) -> Option<&Call> {
        self.call.as_ref().filter(|call| call.is_open())
    }

    fn open_unasked(&mut self) {
        let open = self.call.as_ref().and_then(|call| call.open.as_ref());
        if let Some((open, admission)) = open.zip(self.admission.take()) {
            catch_panic(|| open.calls.tree.pipeline.open_call(&admission.claim));
        }
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        if let Some(call) = &mut self.call
            && self.admission.is_some()
        {
            call.with_tap(|tap| tap.is_waiting = is_waiting);
        }
    }

    fn take_call(&mut self) -> Call {
        self.call.take().unwrap_or_else(Call::unmetered)
    }
}

impl fmt::Debug for PendingCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCall").field("call", &self.call).finish_non_exhaustive()
    }
}
