//! Meters [aws-sdk-bedrockruntime](https://docs.rs/aws-sdk-bedrockruntime): `Converse`,
//! `InvokeModel` and their streams.
//!
//! ```
//! let config = aws_sdk_bedrockruntime::Config::builder()
//!     .interceptor(tracing_llm::bedrock::MeterInterceptor::new())
//!     .build();
//! ```

use std::sync::Mutex;

use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{
            Intercept,
            context::{
                BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextRef,
                Error, FinalizerInterceptorContextRef,
            },
        },
        orchestrator::OrchestratorError,
        runtime_components::RuntimeComponents,
    },
    http::Headers,
};
use aws_smithy_types::{
    body::SdkBody,
    config_bag::{ConfigBag, Storable, StoreReplace},
};
use http::{HeaderMap, StatusCode};

use super::{body::MeteredBody, exchange::Exchange, failure};
use crate::{call::Call, plumbing::lock};

/// Makes a call of each attempt at an inference. It never changes a request, and never fails one.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MeterInterceptor;

impl MeterInterceptor {
    /// The interceptor.
    pub fn new() -> Self {
        Self
    }
}

/// An attempt that has been sent and has no response yet.
#[derive(Debug)]
struct Attempt(Mutex<Option<Exchange>>);

impl Storable for Attempt {
    type Storer = StoreReplace<Self>;
}

impl Attempt {
    fn take(state: &ConfigBag) -> Option<Exchange> {
        lock(&state.load::<Self>()?.0).take()
    }
}

impl Intercept for MeterInterceptor {
    fn name(&self) -> &'static str {
        "tracing-llm"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request();
        let open = || {
            let builder = Call::for_request(request.method(), request.uri())?;
            Exchange::of(builder.request_body(request.body().bytes().unwrap_or_default()).start())
        };
        // It is open already if the interceptor was added twice.
        if let Some(exchange) = Attempt::take(state).or_else(open) {
            state.interceptor_state().store_put(Attempt(Mutex::new(Some(exchange))));
        }
        Ok(())
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Some(mut exchange) = Attempt::take(state) else { return Ok(()) };
        let response = context.response_mut();
        if let Ok(status) = StatusCode::from_u16(response.status().as_u16()) {
            exchange.call.head(status, &header_map(response.headers()));
        }
        let body = MeteredBody::new(response.take_body(), Some(exchange));
        *response.body_mut() = SdkBody::from_body_1_x(body);
        Ok(())
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        state: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(mut exchange) = Attempt::take(state) {
            let error = context.output_or_error().and_then(Result::err);
            exchange.fail(error.map_or(failure::CONNECTION, code));
        }
        Ok(())
    }
}

fn code(error: &OrchestratorError<Error>) -> &'static str {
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
