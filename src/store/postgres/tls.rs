//! TLS as libpq's `sslmode` describes it.

use std::{fs, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::plumbing::env;

/// The parameters that `tokio-postgres` lacks, or knows only in part.
pub(super) struct Settings {
    mode: Option<String>,
    authorities: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Settings {
    pub(super) fn from_env() -> Self {
        let [mode, authorities, certificate, key] =
            ["PGSSLMODE", "PGSSLROOTCERT", "PGSSLCERT", "PGSSLKEY"].map(env::text);
        Self { mode, authorities, certificate, key }
    }

    pub(super) fn named(&mut self, parameter: &str) -> Option<&mut Option<String>> {
        match parameter {
            "sslmode" => Some(&mut self.mode),
            "sslrootcert" => Some(&mut self.authorities),
            "sslcert" => Some(&mut self.certificate),
            "sslkey" => Some(&mut self.key),
            _ => None,
        }
    }
}

pub(super) struct Tls {
    pub(super) mode: SslMode,
    pub(super) connector: MakeRustlsConnect,
    /// Whether the server must prove that it is the host that was named.
    pub(super) checks_name: bool,
}

impl Tls {
    pub(super) fn new(
        Settings { mode, authorities, certificate, key }: Settings,
    ) -> Result<Self, String> {
        let is_systems = authorities.as_deref() == Some("system");
        let (mode, checks_name) = match mode.as_deref() {
            // Anyone can get some certificate from a public authority, so then the name must count.
            Some("verify-full") | None if is_systems => (SslMode::Require, true),
            _ if is_systems => {
                return Err("sslrootcert=system needs sslmode=verify-full".to_owned());
            }
            Some("disable") => (SslMode::Disable, false),
            Some("allow" | "prefer") | None => (SslMode::Prefer, false),
            Some("verify-ca") if authorities.is_none() => {
                return Err(
                    "sslmode=verify-ca needs the authority's file in sslrootcert".to_owned()
                );
            }
            Some("require" | "verify-ca") => (SslMode::Require, false),
            Some("verify-full") => (SslMode::Require, true),
            Some(_) => {
                return Err(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"
                        .to_owned(),
                );
            }
        };
        let trusted = match authorities.filter(|_| !is_systems) {
            Some(path) => Some(certificates("sslrootcert", &path)?),
            None => checks_name.then(|| rustls_native_certs::load_native_certs().certs),
        };
        let roots = trusted.map(|trusted| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted);
            roots
        });

        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier =
            Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let config = match (certificate, key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(path)) => {
                let key = PrivateKeyDer::from_pem_slice(&read("sslkey", &path)?);
                let key = key
                    .map_err(|_| format!("{path}, which sslkey names, has no key in PEM format"))?;
                let config =
                    builder.with_client_auth_cert(certificates("sslcert", &certificate)?, key);
                config.map_err(|error| format!("sslcert and sslkey cannot be used: {error}"))?
            }
            _ => return Err("a client certificate needs both sslcert and sslkey".to_owned()),
        };
        Ok(Self { mode, connector: MakeRustlsConnect::new(config), checks_name })
    }
}

fn read(parameter: &str, path: &str) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read {path}, which {parameter} names: {error}"))
}

fn certificates(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&read(parameter, path)?).collect();
    let refusal = || format!("{path}, which {parameter} names, has no certificate in PEM format");
    found.ok().filter(|found| !found.is_empty()).ok_or_else(refusal)
}

/// Checks as much as the mode asks for. Without roots, TLS only keeps out those who merely listen.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(
                &own,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
