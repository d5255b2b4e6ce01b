//! An HTTP client that sends a request only once its budgets have admitted it.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        connector_metadata::ConnectorMetadata,
        http::{
            HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings,
            SharedHttpClient, SharedHttpConnector,
        },
        orchestrator::{HttpRequest, HttpResponse},
        result::ConnectorError,
        runtime_components::{RuntimeComponents, RuntimeComponentsBuilder},
    },
};
use aws_smithy_types::{body::SdkBody, config_bag::ConfigBag};
use http_body::Body;

use super::attempt::{Admission, Attempt};
use crate::{adapter::refused, wire::Format};

/// The SDK fails an upload as stalled once its body has not been read for a second. That check is
/// turned off for a call that has waited this long.
const LONG_WAIT: Duration = Duration::from_millis(500);

/// What a [`waiting`] client calls itself, for the interceptor to know it by.
pub(super) const WAITING_CLIENT_NAME: &str = "tracing-llm";

/// Wraps the SDK's HTTP client, so that a call can wait for its budgets, and a refused one gets a
/// response with status 402. It does nothing without the [`MeterInterceptor`](super::MeterInterceptor).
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
        Some(ConnectorMetadata::new(WAITING_CLIENT_NAME, None))
    }
}

impl HttpConnector for Waiting<SharedHttpConnector> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.0.clone();
        let Some(attempt) = request.extension::<Attempt>().cloned() else {
            return connector.call(request);
        };
        HttpConnectorFuture::new(async move {
            match admit(&attempt, request.body()).await {
                Admission::Granted => connector.call(request).await,
                Admission::Refused(refusal) => {
                    // The 402 response reports the refusal. Taking it keeps the interceptor from
                    // replacing that response with an error.
                    attempt.take_refusal();
                    let response = refused::response(&refusal, Format::BedrockConverse);
                    HttpResponse::try_from(response.map(SdkBody::from))
                        .map_err(|error| ConnectorError::user(error.into()))
                }
                Admission::TooLate => Err(ConnectorError::user(super::TOO_LATE.into())),
            }
        })
    }
}

async fn admit(attempt: &Attempt, body: &SdkBody) -> Admission {
    let started = Instant::now();
    let mut has_stall_check = true;
    poll_fn(|context| {
        let admission = attempt.poll_admission(context);
        // A call that waits is polled many times a second, so this needs no timer.
        if admission.is_pending() && has_stall_check && started.elapsed() >= LONG_WAIT {
            disable_stall_check(body, context);
            has_stall_check = false;
        }
        admission
    })
    .await
}

/// Keeps the SDK's stalled-stream protection from ending a call that is only waiting.
///
/// It is too late to change the SDK's settings. But the SDK stops watching an upload once any copy of
/// the body has been read to its end, so this reads one. The response is still watched.
fn disable_stall_check(body: &SdkBody, context: &mut Context<'_>) {
    if let Some(mut copy) = body.try_clone() {
        while let Poll::Ready(Some(Ok(_))) = Pin::new(&mut copy).poll_frame(context) {}
    }
}
