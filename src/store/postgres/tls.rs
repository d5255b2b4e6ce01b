//! TLS as libpq's `sslmode` describes it.

use std::{error, pin::Pin, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio_postgres::{
    Socket,
    config::SslMode,
    tls::{MakeTlsConnect, TlsConnect},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::plumbing::{
    env,
    tls::{self, Identity, PemFile, SetupError},
};

type Encrypted = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type BoxError = Box<dyn error::Error + Send + Sync>;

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

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) mode: SslMode,
    /// `None` if any certificate will do.
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<Identity>>,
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
        let file = |setting: &str, path| PemFile { setting: setting.to_owned(), path };
        let roots = match authorities {
            Some(path) if !is_systems => Some(file("sslrootcert", path).authorities()?),
            _ => checks_name.then(tls::system_authorities),
        };
        let identity = match (certificate, key) {
            (None, None) => None,
            (Some(certificate), Some(key)) => {
                Some(Identity::read(&file("sslcert", certificate), &file("sslkey", key))?)
            }
            _ => return Err("a client certificate needs both sslcert and sslkey".to_owned()),
        };
        Ok(Self { mode, roots: roots.map(Arc::new), identity: identity.map(Arc::new), checks_name })
    }

    fn config(&self) -> Result<ClientConfig, SetupError> {
        let builder = tls::config_builder()?;
        let verifier = Verifier {
            roots: self.roots.clone(),
            checks_name: self.checks_name,
            algorithms: builder.crypto_provider().signature_verification_algorithms,
        };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        tls::finish_config(builder, self.identity.as_deref())
    }
}

impl MakeTlsConnect<Socket> for Tls {
    type Stream = Encrypted;
    type TlsConnect = Handshake;
    type Error = BoxError;

    fn make_tls_connect(&mut self, host: &str) -> Result<Handshake, BoxError> {
        Ok(Handshake { tls: self.clone(), host: host.to_owned() })
    }
}

/// Sets TLS up only once a server has agreed to it. A server without TLS then needs no provider of
/// cryptography, and one with TLS is never spoken to in the clear for lack of one.
pub(super) struct Handshake {
    tls: Tls,
    host: String,
}

impl TlsConnect<Socket> for Handshake {
    type Stream = Encrypted;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Encrypted, BoxError>> + Send>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(async move {
            let mut rustls = MakeRustlsConnect::new(self.tls.config()?);
            let handshake = MakeTlsConnect::<Socket>::make_tls_connect(&mut rustls, &self.host)?;
            Ok(handshake.connect(socket).await?)
        })
    }
}

/// Checks as much as the mode asks for. Without roots, TLS only keeps out those who merely listen.
#[derive(Debug)]
struct Verifier {
    roots: Option<Arc<RootCertStore>>,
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
