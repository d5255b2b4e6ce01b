//! What export and the store share of TLS.
//!
//! rustls takes its cryptography from a *provider*. If a build turns on both of rustls's own, `ring`
//! and aws-lc, the application's TLS panics. So we turn on neither and install none, and name a
//! provider for each of our own connections.

use std::{error, fmt, fs, sync::Arc};

use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier,
    client::WantsClientCert,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

/// TLS could not be set up.
#[derive(Debug)]
pub(crate) enum SetupError {
    /// The application has installed no provider, and this processor rules ours out.
    NoProvider,
    Unusable(rustls::Error),
}

impl SetupError {
    pub(crate) const NO_PROVIDER: &str =
        "this processor lacks the instructions that tracing-llm's own TLS needs";
    pub(crate) const INSTALL_A_PROVIDER: &str = "Install a provider of rustls at the start of \
        `main`, as with `rustls::crypto::ring::default_provider().install_default()`";
}

/// Begins a configuration. Call it as late as you can: the application may install its provider
/// after it has set us up.
pub(crate) fn config_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, SetupError> {
    let installed = CryptoProvider::get_default().cloned();
    let provider = installed.or_else(own_provider).ok_or(SetupError::NoProvider)?;
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(SetupError::Unusable)
}

/// Graviola needs no C compiler and no feature of rustls, but a processor of the last decade.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn own_provider() -> Option<Arc<CryptoProvider>> {
    graviola::util::is_cpu_supported().then(|| Arc::new(rustls_graviola::default_provider()))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn own_provider() -> Option<Arc<CryptoProvider>> {
    None
}

/// Ends a configuration, with the client's certificate if there is one.
pub(crate) fn finish_config(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    identity: Option<&Identity>,
) -> Result<ClientConfig, SetupError> {
    match identity {
        None => Ok(builder.with_no_client_auth()),
        Some(Identity { chain, key }) => builder
            .with_client_auth_cert(chain.clone(), key.clone_key())
            .map_err(SetupError::Unusable),
    }
}

/// A file in PEM format, and the setting that names it.
pub(crate) struct PemFile {
    pub(crate) setting: String,
    pub(crate) path: String,
}

impl PemFile {
    pub(crate) fn authorities(&self) -> Result<RootCertStore, String> {
        Ok(trusting(self.certificates()?))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let text = self.read()?;
        match CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => Err(format!("{self} has no certificate in PEM format")),
        }
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(&self.read()?)
            .map_err(|_| format!("{self} has no key in PEM format"))
    }

    fn read(&self) -> Result<Vec<u8>, String> {
        let Self { setting, path } = self;
        // That could be a private key, which the next message would quote.
        if path.contains("-----") || path.contains('\n') {
            return Err(format!("{setting} holds the text of a file, and must be its path"));
        }
        fs::read(path)
            .map_err(|error| format!("cannot read {path}, which {setting} names: {error}"))
    }
}

/// A client's certificate, with its key.
pub(crate) struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl Identity {
    pub(crate) fn read(certificate: &PemFile, key: &PemFile) -> Result<Self, String> {
        Ok(Self { chain: certificate.certificates()?, key: key.key()? })
    }
}

/// The authorities that this machine trusts. It reads files.
pub(crate) fn system_authorities() -> RootCertStore {
    trusting(rustls_native_certs::load_native_certs().certs)
}

fn trusting(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(certificates);
    authorities
}

impl fmt::Display for PemFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, which {} names,", self.path, self.setting)
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoProvider => write!(f, "{}. {}", Self::NO_PROVIDER, Self::INSTALL_A_PROVIDER),
            Self::Unusable(error) => write!(f, "TLS cannot be set up as asked: {error}"),
        }
    }
}

impl error::Error for SetupError {}
