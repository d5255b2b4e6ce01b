//! The settings of a gRPC exporter.

use opentelemetry_otlp::{
    WithTonicConfig,
    tonic_types::{
        metadata::MetadataMap,
        transport::{Certificate, ClientTlsConfig, Identity},
    },
};

use super::Destination;
use crate::model::Error;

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
