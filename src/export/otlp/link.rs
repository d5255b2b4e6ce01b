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
};
use crate::{model::Error, plumbing::lock};

pub(super) struct Link<E> {
    pub(super) exporter: E,
    pub(super) destination: Destination,
    transport: Transport,
}

enum Transport {
    Http(LastFailure),
    #[cfg(feature = "grpc")]
    Grpc(super::grpc::Runtime),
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
                let (exporter, transport) = match destination.protocol {
                    Protocol::Http => {
                        let last_failure = LastFailure::default();
                        let client = Client::new(&destination, Arc::clone(&last_failure))?;
                        let builder = <$exporter>::builder().with_http().with_http_client(client);
                        let builder =
                            builder.with_protocol(opentelemetry_otlp::Protocol::HttpBinary);
                        let builder = builder
                            .with_retry_policy(retries)
                            .with_endpoint(url)
                            .with_timeout(timeout);
                        (builder.build(), Transport::Http(last_failure))
                    }
                    #[cfg(feature = "grpc")]
                    Protocol::Grpc => {
                        use opentelemetry_otlp::WithTonicConfig;

                        let runtime = super::grpc::Runtime::start(&destination)?;
                        let builder = super::grpc::configure(
                            <$exporter>::builder().with_tonic(),
                            &destination,
                        )?;
                        let builder = builder
                            .with_retry_policy(retries)
                            .with_endpoint(url)
                            .with_timeout(timeout);
                        let entered = runtime.handle.enter();
                        let exporter = builder.build();
                        drop(entered);
                        (exporter, Transport::Grpc(runtime))
                    }
                };
                let exporter =
                    exporter.map_err(|error| destination.cannot_export().because(error))?;
                Ok(Self { exporter, destination, transport })
            }
        }
    };
}

connect!(SpanExporter);
connect!(MetricExporter);

impl<E> Link<E> {
    /// Runs one export of this link's. It blocks, so it belongs on a thread that has no runtime.
    pub(super) async fn send(
        &self,
        export: impl Future<Output = OTelSdkResult>,
    ) -> Result<(), Failure> {
        let (result, failure) = match &self.transport {
            Transport::Http(last_failure) => (export.await, lock(last_failure).take()),
            #[cfg(feature = "grpc")]
            Transport::Grpc(runtime) => match runtime.run(export, self.destination.timeout) {
                Some(result) => (result, None),
                None => return Err(Failure::TimedOut),
            },
        };
        failure.map_or_else(|| result.map_err(|error| Failure::of_message(&error.to_string())), Err)
    }
}

impl<E> fmt::Debug for Link<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.destination.fmt(f)
    }
}
