//! gRPC on a runtime of its own, which works whether the application has one or not, and outlives it.

use std::time::Duration;

use opentelemetry_otlp::{
    WithTonicConfig,
    tonic_types::{
        metadata::MetadataMap,
        transport::{Certificate, ClientTlsConfig, Identity},
    },
};
use tokio::runtime::{self, Handle};

use super::Destination;
use crate::model::Error;

pub(super) struct Runtime {
    pub(super) handle: Handle,
    runtime: Option<runtime::Runtime>,
}

impl Runtime {
    pub(super) fn start(destination: &Destination) -> Result<Self, Error> {
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).thread_name("tracing-llm-grpc").enable_all().build();
        let runtime = runtime.map_err(|error| destination.cannot_export().because(error))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// `None` if it took too long. The exporter's own timeout starts only once it has connected.
    pub(super) fn run<F: Future>(&self, export: F, timeout: Duration) -> Option<F::Output> {
        self.handle.block_on(async { tokio::time::timeout(timeout, export).await.ok() })
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // A plain drop panics inside the application's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) fn configure<B: WithTonicConfig>(
    builder: B,
    destination: &Destination,
) -> Result<B, Error> {
    let builder = builder.with_metadata(MetadataMap::from_headers(destination.header_map()?));
    if !destination.uses_tls()? {
        return Ok(builder);
    }
    let mut tls = match &destination.authorities {
        Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((certificate, key)) = &destination.identity {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    Ok(builder.with_tls_config(tls))
}
