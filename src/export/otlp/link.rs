//! An OTLP exporter over either protocol, whose failures have causes.

use std::{fmt, sync::Arc};

use opentelemetry_otlp::{
    MetricExporter, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::error::OTelSdkResult;

use super::{
    Destination, Protocol,
    fault::Failure,
    http::{Client, LastFailure},
    runtime::Runtime,
};
use crate::{model::Error, plumbing::lock};

pub(super) struct Link<E> {
    pub(super) exporter: E,
    pub(super) destination: Destination,
    runtime: Runtime,
    /// Only the HTTP client sets it.
    last_failure: LastFailure,
}

/// The two exporters' builders have the same methods, but no trait for starting or ending with them.
macro_rules! connect {
    ($exporter:ty) => {
        impl Link<$exporter> {
            pub(super) fn connect(
                destination: Destination,
                retries: RetryPolicy,
            ) -> Result<Self, Error> {
                let (url, timeout) = (destination.url.as_str(), destination.timeout);
                let (runtime, last_failure) =
                    (Runtime::start(&destination)?, LastFailure::default());
                let exporter = match destination.protocol {
                    Protocol::Http => {
                        let client = Client::new(&destination, Arc::clone(&last_failure))?;
                        let builder = <$exporter>::builder().with_http().with_http_client(client);
                        let builder =
                            builder.with_protocol(opentelemetry_otlp::Protocol::HttpBinary);
                        let builder = builder
                            .with_retry_policy(retries)
                            .with_endpoint(url)
                            .with_timeout(timeout);
                        builder.build()
                    }
                    #[cfg(feature = "grpc")]
                    Protocol::Grpc => {
                        use opentelemetry_otlp::WithTonicConfig;

                        let builder = super::grpc::configure(
                            <$exporter>::builder().with_tonic(),
                            &destination,
                        )?;
                        let builder = builder
                            .with_retry_policy(retries)
                            .with_endpoint(url)
                            .with_timeout(timeout);
                        let _entered = runtime.handle.enter();
                        builder.build()
                    }
                };
                let exporter =
                    exporter.map_err(|error| destination.cannot_export().because(error))?;
                Ok(Self { exporter, destination, runtime, last_failure })
            }
        }
    };
}

connect!(SpanExporter);
connect!(MetricExporter);

impl<E> Link<E> {
    /// Runs one export of this link's. It blocks, so it belongs on a thread that has no runtime.
    pub(super) fn send(&self, export: impl Future<Output = OTelSdkResult>) -> Result<(), Failure> {
        let result = self.runtime.run(export, self.destination.timeout);
        // If time ran out during a retry, the attempt before it has the cause.
        let failure = lock(&self.last_failure).take();
        let Some(result) = result else { return Err(failure.unwrap_or(Failure::TimedOut)) };
        failure.map_or_else(|| result.map_err(|error| Failure::of_message(&error.to_string())), Err)
    }
}

impl<E> fmt::Debug for Link<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.destination.fmt(f)
    }
}
