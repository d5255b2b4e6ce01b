//! Meters [aws-sdk-bedrockruntime](https://docs.rs/aws-sdk-bedrockruntime): `Converse`,
//! `InvokeModel` and their streams.
//!
//! Add a [`MeterInterceptor`] to the client's configuration with `interceptor`. The example `bedrock`
//! shows it.
//!
//! An interceptor cannot wait, so under an enforced budget it refuses a call that others' holds are
//! in the way of. To let such calls wait, also give the client an HTTP client wrapped in [`waiting`].

use std::sync::{Arc, Mutex};

use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        connector_metadata::ConnectorMetadata,
        http::{
            HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings,
            SharedHttpClient, SharedHttpConnector,
        },
        interceptors::{
            Intercept,
            context::{
                BeforeDeserializationInterceptorContextMut, BeforeTransmitInterceptorContextMut,
                Error, FinalizerInterceptorContextRef,
            },
        },
        orchestrator::{HttpRequest, HttpResponse, OrchestratorError},
        result::ConnectorError,
        runtime_components::{RuntimeComponents, RuntimeComponentsBuilder},
    },
    http::Headers,
};
use aws_smithy_types::{
    body::SdkBody,
    config_bag::{ConfigBag, Storable, StoreReplace},
};
use http::{HeaderMap, StatusCode};

use super::{
    body::MeteredBody,
    exchange::{Exchange, Unsent},
    failure,
};
use crate::{call::Call, plumbing::lock};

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

/// An attempt that has no response yet. The interceptor and a [`waiting`] client share it.
#[derive(Clone, Debug)]
struct Attempt(Arc<Mutex<Option<Stage>>>);

#[derive(Debug)]
enum Stage {
    Unsent(Unsent),
    Sent(Exchange),
}

impl Storable for Attempt {
    type Storer = StoreReplace<Self>;
}

impl Attempt {
    fn take(state: &ConfigBag) -> Option<Exchange> {
        let stage = lock(&state.load::<Self>()?.0).take();
        if let Stage::Sent(exchange) = stage? { Some(exchange) } else { None }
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
        // It is open already if the interceptor was added twice.
        let builder = Call::for_request(request.method(), request.uri())
            .filter(|_| request.extension::<Attempt>().is_none());
        let body = request.body().bytes().unwrap_or_default();
        let Some(unsent) = builder.and_then(|it| Unsent::of(it.request_body(body))) else {
            return Ok(());
        };
        let metadata = components.http_client().and_then(|client| client.connector_metadata());
        let stage = match metadata.is_some_and(|client| client.name() == WAITING) {
            true => Stage::Unsent(unsent),
            false => Stage::Sent(unsent.without_waiting()?),
        };
        let attempt = Attempt(Arc::new(Mutex::new(Some(stage))));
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

/// What a [`waiting`] client calls itself, for the interceptor to know it by.
const WAITING: &str = "tracing-llm";

/// Wraps the SDK's HTTP client, so that a call can wait for its budgets, and a refused one gets a
/// response with status 402. It does nothing without the [`MeterInterceptor`].
pub fn waiting(client: impl HttpClient + 'static) -> SharedHttpClient {
    SharedHttpClient::new(Waiting(client))
}

#[derive(Debug)]
struct Waiting<T>(T);

impl<C: HttpClient> HttpClient for Waiting<C> {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        components: &RuntimeComponents,
    ) -> SharedHttpConnector {
        SharedHttpConnector::new(Waiting(self.0.http_connector(settings, components)))
    }

    fn validate_base_client_config(
        &self,
        components: &RuntimeComponentsBuilder,
        state: &ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.validate_base_client_config(components, state)
    }

    fn validate_final_config(
        &self,
        components: &RuntimeComponents,
        state: &ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.validate_final_config(components, state)
    }

    fn connector_metadata(&self) -> Option<ConnectorMetadata> {
        Some(ConnectorMetadata::new(WAITING, None))
    }
}

impl HttpConnector for Waiting<SharedHttpConnector> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (connector, attempt) = (self.0.clone(), request.extension::<Attempt>().cloned());
        HttpConnectorFuture::new(async move {
            let is_unsent = |stage: &mut Stage| matches!(stage, Stage::Unsent(_));
            let stage = attempt.as_ref().and_then(|attempt| lock(&attempt.0).take_if(is_unsent));
            if let Some((attempt, Stage::Unsent(unsent))) = attempt.zip(stage) {
                match unsent.admit().await {
                    Ok(exchange) => *lock(&attempt.0) = Some(Stage::Sent(exchange)),
                    Err(refused) => {
                        let response = HttpResponse::try_from(refused.map(SdkBody::from));
                        return response.map_err(|error| ConnectorError::user(error.into()));
                    }
                }
            }
            connector.call(request).await
        })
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
