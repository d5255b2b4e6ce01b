//! One attempt at an inference, from its admission to its response.
//!
//! The interceptor shares it with whatever goes on asking the budgets: a held body or a waiting
//! client. A held body is polled in the connection's task, so the attempt can end at any moment.
//! Admission runs the application's code, so the request is taken out of the lock while it is polled.

use std::{
    mem,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll},
};

use aws_smithy_types::config_bag::{Storable, StoreReplace};

use crate::{
    adapter::exchange::{Exchange, Unsent},
    call::Topic,
    model::{NOT_SENT, Refusal},
    plumbing::lock,
};

const UNHELD_WARNING: &str = "the AWS SDK's HTTP client sent a request before its budgets had \
    answered, so they could not stop it. Wrap that client in `tracing_llm::bedrock::waiting`";

#[derive(Clone, Debug)]
pub(super) struct Attempt(Arc<Mutex<Stage>>);

/// A held body's handle, which does not keep the attempt alive once the application has dropped it.
#[derive(Clone)]
pub(super) struct WeakAttempt(Weak<Mutex<Stage>>);

#[derive(Debug)]
enum Stage {
    Unsent(Unsent),
    /// The request has been taken out of the lock, and its budgets are being asked.
    Asking,
    Admitted(Exchange),
    Refused(Refusal),
    /// A response came, and its body has taken over the call.
    Answered,
    Over,
}

pub(super) enum Admission {
    Granted,
    Refused(Refusal),
    /// The attempt ended before the budgets answered.
    TooLate,
}

impl Storable for Attempt {
    type Storer = StoreReplace<Self>;
}

impl Attempt {
    pub(super) fn new(unsent: Unsent) -> Self {
        Self(Arc::new(Mutex::new(Stage::Unsent(unsent))))
    }

    pub(super) fn downgrade(&self) -> WeakAttempt {
        WeakAttempt(Arc::downgrade(&self.0))
    }

    /// Only one task at a time may call this.
    pub(super) fn poll_admission(&self, context: &mut Context<'_>) -> Poll<Admission> {
        let mut stage = lock(&self.0);
        let mut unsent = match mem::replace(&mut *stage, Stage::Asking) {
            Stage::Unsent(unsent) => unsent,
            decided => {
                *stage = decided;
                return stage.admission();
            }
        };
        drop(stage);

        let next = match unsent.poll_budgets(context) {
            Poll::Pending => Stage::Unsent(unsent),
            Poll::Ready(Ok(exchange)) => Stage::Admitted(exchange),
            Poll::Ready(Err(refusal)) => Stage::Refused(refusal),
        };
        let mut stage = lock(&self.0);
        if matches!(*stage, Stage::Asking) {
            *stage = next;
            return stage.admission();
        }
        // The attempt ended while the lock was released, so its request will never be sent.
        drop(stage);
        if let Stage::Admitted(mut exchange) = next {
            exchange.fail(NOT_SENT);
        }
        Poll::Ready(Admission::TooLate)
    }

    /// Lets the call go ahead, whatever its budgets would say.
    pub(super) fn force(&self) {
        let next = match self.replace(Stage::Asking) {
            Stage::Unsent(unsent) => Stage::Admitted(unsent.force()),
            decided => decided,
        };
        self.replace(next);
    }

    /// Notes that a response has come, and hands over the call to read it.
    pub(super) fn take_for_response(&self, is_success: bool) -> Option<Exchange> {
        let mut stage = lock(&self.0);
        if !matches!(*stage, Stage::Admitted(_) | Stage::Unsent(_)) {
            return None;
        }
        let earlier = mem::replace(&mut *stage, Stage::Answered);
        drop(stage);
        match earlier {
            Stage::Admitted(exchange) => Some(exchange),
            // The response came before the budgets answered. Either the server rejected the request by
            // its headers alone, or the HTTP client copied the held body's bytes without polling it.
            Stage::Unsent(unsent) => {
                let exchange = unsent.force();
                if is_success {
                    exchange.call.warn(Topic::Budgets, UNHELD_WARNING);
                }
                Some(exchange)
            }
            _ => None,
        }
    }

    /// Ends an attempt that a budget has refused, and gives the reason.
    pub(super) fn take_refusal(&self) -> Option<Refusal> {
        let mut stage = lock(&self.0);
        let Stage::Refused(refusal) = &*stage else { return None };
        let refusal = refusal.clone();
        *stage = Stage::Over;
        Some(refusal)
    }

    /// Ends the attempt, and gives the call if its request was admitted and got no response.
    pub(super) fn end(&self) -> Option<Exchange> {
        match self.replace(Stage::Over) {
            Stage::Admitted(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// Returns the old stage, since dropping that can record a call, which must happen outside the lock.
    fn replace(&self, next: Stage) -> Stage {
        mem::replace(&mut lock(&self.0), next)
    }
}

impl WeakAttempt {
    pub(super) fn poll_admission(&self, context: &mut Context<'_>) -> Poll<Admission> {
        match self.0.upgrade() {
            Some(stage) => Attempt(stage).poll_admission(context),
            None => Poll::Ready(Admission::TooLate),
        }
    }
}

impl Stage {
    fn admission(&self) -> Poll<Admission> {
        match self {
            Self::Unsent(_) | Self::Asking => Poll::Pending,
            Self::Admitted(_) | Self::Answered => Poll::Ready(Admission::Granted),
            Self::Refused(refusal) => Poll::Ready(Admission::Refused(refusal.clone())),
            Self::Over => Poll::Ready(Admission::TooLate),
        }
    }
}
