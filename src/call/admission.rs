//! Holds a call back until the enforced budgets admit it or refuse it.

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

/// A call whose request must not be sent yet. If it is dropped while it waits for a budget, it is
/// recorded as never sent.
pub(crate) struct PendingCall {
    /// `None` once it has been handed on.
    call: Option<Call>,
    /// `None` if no budget has a say.
    admission: Option<Box<Admission>>,
}

impl PendingCall {
    /// `claim` is what the call asks of its budgets. It is `None` if nothing needs to know that the call
    /// begins.
    pub(crate) fn new(call: Call, claim: Option<Claim>) -> Self {
        let is_under_a_budget = claim.as_ref().is_some_and(Claim::is_under_a_budget);
        let admission = claim.map(|claim| Box::new(Admission::new(claim)));
        let mut pending_call = Self { call: Some(call), admission };
        if is_under_a_budget {
            pending_call.set_waiting(true);
        } else {
            pending_call.open_without_asking();
        }
        pending_call
    }

    /// Lets the call go ahead, whatever its budgets say. It still holds its share of them.
    pub(crate) fn force(mut self) -> Call {
        self.set_waiting(false);
        self.open_without_asking();
        self.take_call()
    }

    pub(crate) async fn admit(mut self) -> Result<Call, Refusal> {
        std::future::poll_fn(|context| self.poll(context)).await
    }

    pub(super) fn admit_blocking(self) -> Result<Call, Refusal> {
        // Admission wakes itself at its deadlines, so this needs no runtime with a timer.
        block_on(self.admit())
    }

    /// Asks the budgets. A refused call is recorded before its refusal is returned.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<Call, Refusal>> {
        let open = self.call.as_ref().and_then(|call| call.open.clone());
        let Some((open, admission)) = open.zip(self.admission.as_mut()) else {
            return Poll::Ready(Ok(self.take_call()));
        };
        let was_ended_by_shutdown = open.with_tap(|_| ()).is_none();
        if was_ended_by_shutdown {
            return Poll::Ready(Err(Refusal::shut_down()));
        }
        let pipeline = &open.calls.tree.pipeline;
        // A panic of ours must not stop the call, so it counts as admitted.
        let answer = catch_panic(|| pipeline.poll_admission(admission, context));
        let answer = ready!(answer.unwrap_or(Poll::Ready(Ok(()))));
        self.set_waiting(false);
        let mut call = self.take_call();
        call.mark_as_sent();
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

        /// A store releases a call's hold only when its record arrives there. Without this much waiting,
        /// a call that has just ended would get the next one refused.
        const STORE_DELAY: Duration = Duration::from_secs(1);

        let open = self.call.as_ref().and_then(|call| call.open.as_ref());
        let has_store = open.is_some_and(|open| open.calls.tree.pipeline.spans_machines());
        if let Some(admission) = &mut self.admission {
            let wait = &mut admission.claim.patience.wait;
            *wait = if has_store { STORE_DELAY.min(*wait) } else { Duration::ZERO };
        }
    }

    /// The call, to look at before its request is sent. `None` if nothing is metering it.
    #[cfg(feature = "_adapter")]
    pub(crate) fn call(&self) -> Option<&Call> {
        self.call.as_ref().filter(|call| call.is_open())
    }

    /// Tells the pipeline that the call begins, without giving its budgets the chance to refuse it.
    fn open_without_asking(&mut self) {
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
