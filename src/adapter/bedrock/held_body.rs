//! A request's body that gives no byte until the budgets have admitted its call.
//!
//! An interceptor cannot await anything, and this is the one part of a request that the SDK does await.
//! Without its body, a request runs no model and is not billed.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::attempt::{Admission, Attempt, WeakAttempt};

pub(super) fn hold_back(body: &mut SdkBody, attempt: &Attempt) {
    let attempt = attempt.downgrade();
    let held =
        move |body| SdkBody::from_body_1_x(HeldBody { body, attempt: Some(attempt.clone()) });
    *body = mem::replace(body, SdkBody::taken()).map_preserve_contents(held);
}

struct HeldBody {
    body: SdkBody,
    /// `None` once it is admitted.
    attempt: Option<WeakAttempt>,
}

impl Body for HeldBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(attempt) = &self.attempt {
            match ready!(attempt.poll_admission(context)) {
                Admission::Granted => self.attempt = None,
                Admission::Refused(refusal) => return Poll::Ready(Some(Err(refusal.into()))),
                Admission::TooLate => return Poll::Ready(Some(Err(super::TOO_LATE.into()))),
            }
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        Body::is_end_stream(&self.body)
    }

    fn size_hint(&self) -> SizeHint {
        Body::size_hint(&self.body)
    }
}
