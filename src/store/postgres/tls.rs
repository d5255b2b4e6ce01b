//! TLS as libpq's `sslmode` describes it.

use std::{
    error,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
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
use x509_cert::{Certificate, der::Decode};

use super::parameters::Parameters;
use crate::plumbing::tls::{self, Identity, PemFile, SetupError};

type Encrypted = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type BoxError = Box<dyn error::Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) mode: SslMode,
    /// `None` if any certificate will do.
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<Identity>>,
    /// Whether the server must prove that it is the host that was named.
    pub(super) checks_name: bool,
    /// Set once a server has agreed to TLS. Clones share it, since the driver takes a clone to connect with.
    was_used: Arc<AtomicBool>,
}

impl Tls {
    pub(super) fn new(parameters: &Parameters) -> Result<Self, String> {
        let authorities = parameters.get("sslrootcert");
        let uses_system_roots = authorities == Some("system");
        let (mode, checks_name) = match sslmode(parameters)? {
            // Anyone can get a certificate from a public authority, so with the system's roots only the
            // name in it proves anything.
            Some("verify-full") | None if uses_system_roots => (SslMode::Require, true),
            _ if uses_system_roots => {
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
        let file = |setting: &str, path: &str| PemFile {
            setting: setting.to_owned(),
            path: path.to_owned(),
        };
        let roots = match authorities {
            Some(path) if !uses_system_roots => Some(file("sslrootcert", path).authorities()?),
            _ => checks_name.then(tls::system_authorities),
        };
        let identity = match (parameters.get("sslcert"), parameters.get("sslkey")) {
            (None, None) => None,
            (Some(certificate), Some(key)) => {
                Some(Identity::read(&file("sslcert", certificate), &file("sslkey", key))?)
            }
            _ => return Err("a client certificate needs both sslcert and sslkey".to_owned()),
        };
        Ok(Self {
            mode,
            roots: roots.map(Arc::new),
            identity: identity.map(Arc::new),
            checks_name,
            was_used: Arc::default(),
        })
    }

    /// A copy with a `was_used` flag of its own.
    pub(super) fn for_one_connection(&self) -> Self {
        Self { was_used: Arc::default(), ..self.clone() }
    }

    /// Whether the connection is encrypted. Asking the server would not do: behind a pooler, it sees the
    /// pooler's connection and not ours.
    pub(super) fn was_used(&self) -> bool {
        self.was_used.load(Relaxed)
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

/// The `sslmode`, or else what the older parameters `ssl` and `requiressl` amount to.
fn sslmode(parameters: &Parameters) -> Result<Option<&str>, String> {
    if let Some(mode) = parameters.get("sslmode") {
        return Ok(Some(mode));
    }
    let ssl = parameters.get("ssl");
    if ssl == Some("true") || parameters.get("requiressl") == Some("1") {
        return Ok(Some("require"));
    }
    if ssl.is_some() {
        return Err("`ssl` can only be true; use `sslmode`".to_owned());
    }
    Ok(None)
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
        self.tls.was_used.store(true, Relaxed);
        Box::pin(async move {
            let mut rustls = MakeRustlsConnect::new(self.tls.config()?);
            let handshake = MakeTlsConnect::<Socket>::make_tls_connect(&mut rustls, &self.host)?;
            Ok(handshake.connect(socket).await?)
        })
    }
}

/// Checks as much as the mode asks for. Without roots it accepts any certificate, which protects
/// against eavesdropping but not against a false server.
#[derive(Debug)]
struct Verifier {
    roots: Option<Arc<RootCertStore>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Checks only that the server has the private key of its certificate.
    ///
    /// rustls has functions for this, but they refuse certificates of X.509 version 1, which the recipes
    /// in PostgreSQL's manual produce.
    fn verify_key_alone(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate =
            Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
        let key = certificate.tbs_certificate.subject_public_key_info.subject_public_key;
        for (scheme, algorithms) in self.algorithms.mapping {
            if *scheme != signed.scheme {
                continue;
            }
            for algorithm in *algorithms {
                if algorithm.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok()
                {
                    return Ok(HandshakeSignatureValid::assertion());
                }
            }
        }
        Err(CertificateError::BadSignature.into())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let end_entity = ParsedCertificate::try_from(end_entity)?;
            verify_server_cert_signed_by_trust_anchor(
                &end_entity,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&end_entity, name)?;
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
        match self.roots {
            Some(_) => {
                crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
            }
            None => self.verify_key_alone(message, certificate, signature),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => {
                crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
            }
            None => self.verify_key_alone(message, certificate, signature),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
