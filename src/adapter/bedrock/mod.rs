//! Meters [aws-sdk-bedrockruntime](https://docs.rs/aws-sdk-bedrockruntime): `Converse`,
//! `InvokeModel` and their streams.
//!
//! Add a [`MeterInterceptor`] to the client's configuration with `interceptor`. The example `bedrock`
//! shows it.
//!
//! Under an enforced budget, the interceptor alone refuses a call when other calls' holds leave no
//! room for it. To let such calls wait, also give the client an HTTP client wrapped in [`waiting`].

mod attempt;
mod held_body;
mod waiting;

use std::task::{Context, Poll, Waker};

use attempt::{Admission, Attempt};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        http::HttpClient,
        interceptors::{
            Intercept,
            context::{
                BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut,
                Error, FinalizerInterceptorContextMut, FinalizerInterceptorContextRef,
            },
        },
        orchestrator::{HttpRequest, OrchestratorError},
        result::ConnectorError,
        runtime_components::RuntimeComponents,
    },
    http::Headers,
};
use aws_smithy_types::{body::SdkBody, config_bag::ConfigBag};
use http::{HeaderMap, StatusCode};
use waiting::WAITING_CLIENT_NAME;
pub use waiting::waiting;

use super::{body::MeteredBody, exchange::Unsent, failure};
use crate::call::Call;

const TOO_LATE: &str = "the attempt ended before its budgets had answered";

/// Makes a call of each attempt at an inference. It never changes a request, and fails one only
/// for an enforced budget.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MeterInterceptor;

impl MeterInterceptor {
    /// The interceptor.
    pub fn new() -> Self {
        Self
    }
}

impl Intercept for MeterInterceptor {
    fn name(&self) -> &'static str {
        "tracing-llm"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        components: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        // The call is open already if the interceptor was added twice.
        if request.extension::<Attempt>().is_some() {
            return Ok(());
        }
        let Some(mut unsent) = open(request) else { return Ok(()) };
        let metadata = components.http_client().and_then(|client| client.connector_metadata());
        let has_waiting_client =
            metadata.is_some_and(|client| client.name() == WAITING_CLIENT_NAME);
        if !has_waiting_client {
            // A held body keeps a connection busy, and the server would soon close it.
            unsent.forgo_waiting();
        }
        let attempt = Attempt::new(unsent);
        if !has_waiting_client {
            admit_or_hold_back(&attempt, request.body_mut())?;
        }
        request.add_extension(attempt.clone());
        state.interceptor_state().store_put(attempt);
        Ok(())
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Some(attempt) = state.load::<Attempt>() else { return Ok(()) };
        let response = context.response_mut();
        let Some(mut exchange) = attempt.take_for_response(response.status().is_success()) else {
            return Ok(());
        };
        if let Ok(status) = StatusCode::from_u16(response.status().as_u16()) {
            exchange.call.head(status, &header_map(response.headers()));
        }
        let body = MeteredBody::new(response.take_body(), Some(exchange));
        *response.body_mut() = SdkBody::from_body_1_x(body);
        Ok(())
    }

    fn modify_before_attempt_completion(
        &self,
        context: &mut FinalizerInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        // Over HTTP/2 a body's error comes back as a bare reset, which does not name the budget.
        if let Some(refusal) = state.load::<Attempt>().and_then(Attempt::take_refusal)
            && let Some(result) = context.output_or_error_mut()
        {
            *result = Err(OrchestratorError::connector(ConnectorError::user(refusal.into())));
        }
        Ok(())
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(mut exchange) = state.load::<Attempt>().and_then(Attempt::end) {
            let error = context.output_or_error().and_then(Result::err);
            exchange.fail(error.map_or(failure::CONNECTION, error_code));
        }
        Ok(())
    }
}

/// `None` if the request is no LLM call, or nothing is metering.
fn open(request: &HttpRequest) -> Option<Unsent> {
    let builder = Call::for_request(request.method(), request.uri())?;
    let headers = header_map(request.headers());
    let body = request.body().bytes().unwrap_or_default();
    Unsent::of(builder.request_headers(&headers).request_body(body))
}

/// Asks the budgets. If they cannot answer at once, as when they must ask the store or read a long
/// ledger, the body is held back until they do.
fn admit_or_hold_back(attempt: &Attempt, body: &mut SdkBody) -> Result<(), BoxError> {
    match attempt.poll_admission(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Admission::Refused(refusal)) => return Err(refusal.into()),
        Poll::Ready(_) => {}
        // An empty body cannot be held back, and gives a model nothing to run on.
        Poll::Pending if body.content_length() == Some(0) => attempt.force(),
        Poll::Pending => held_body::hold_back(body, attempt),
    }
    Ok(())
}

fn error_code(error: &OrchestratorError<Error>) -> &'static str {
    match error.as_connector_error() {
        Some(error) => match failure::code(error) {
            failure::CONNECTION if error.is_timeout() => failure::TIMEOUT,
            code => code,
        },
        None if error.is_timeout_error() => failure::TIMEOUT,
        None => failure::CONNECTION,
    }
}

fn header_map(headers: &Headers) -> HeaderMap {
    let typed = |(name, value): (&str, &str)| Some((name.parse().ok()?, value.parse().ok()?));
    headers.iter().filter_map(typed).collect()
}
