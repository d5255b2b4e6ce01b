//! Opens a stream of bytes to a receiver: through a proxy if one applies, and with TLS if its URL says so.

use std::{
    error::Error,
    future::{self, Ready},
    net::IpAddr,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use http::Uri;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::{RootCertStore, pki_types::ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::{Protocol, Variables};
use crate::plumbing::tls::{self, Identity};

pub(super) type BoxError = Box<dyn Error + Send + Sync>;
pub(super) type Stream = Box<dyn ReadAndWrite>;

pub(super) trait ReadAndWrite: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ReadAndWrite for T {}

pub(super) struct Connector {
    pub(super) receiver: Uri,
    pub(super) protocol: Protocol,
    proxy: Option<Intercept>,
    /// The trusted authorities: from `…_CERTIFICATE`, else the system's, which the first handshake reads.
    authorities: OnceLock<Arc<RootCertStore>>,
    identity: Option<Identity>,
}

impl Connector {
    /// Fails if the receiver has TLS, and a file of certificates cannot be used.
    pub(super) fn new(
        receiver: Uri,
        protocol: Protocol,
        variables: Variables,
    ) -> Result<Self, String> {
        let mut proxy = None;
        // To a proxy, `localhost` would be the proxy's own machine. And few proxies pass gRPC.
        if protocol == Protocol::Http && !is_this_machine(&receiver) {
            proxy = Matcher::from_env().intercept(&receiver);
        }
        let mut authorities = OnceLock::new();
        let mut identity = None;
        if uses_tls(&receiver) {
            if let Some(file) = variables.file("CERTIFICATE") {
                authorities = Arc::new(file.authorities()?).into();
            }
            identity = match (variables.file("CLIENT_CERTIFICATE"), variables.file("CLIENT_KEY")) {
                (Some(certificate), Some(key)) => Some(Identity::read(&certificate, &key)?),
                (None, None) => None,
                _ => return Err("a client certificate needs its variable and its key's".to_owned()),
            };
        }
        Ok(Self { receiver, protocol, proxy, authorities, identity })
    }

    /// The proxy that is handed each request, as opposed to one that passes on the bytes of TLS.
    pub(super) fn forwarding_proxy(&self) -> Option<&Intercept> {
        if uses_tls(&self.receiver) { None } else { self.proxy.as_ref() }
    }

    pub(super) async fn connect(&self) -> Result<Stream, BoxError> {
        let Some(proxy) = &self.proxy else { return self.open(&self.receiver).await };
        if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
            return Err("the proxy that the environment names is not an HTTP proxy".into());
        }
        let to_proxy = self.open(proxy.uri()).await?;
        if !uses_tls(&self.receiver) {
            return Ok(to_proxy);
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), AlreadyOpen(Some(to_proxy)));
        if let Some(authorization) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        let through_proxy = tunnel.call(self.receiver.clone()).await?.into_inner();
        self.encrypt(through_proxy, &self.receiver).await
    }

    async fn open(&self, server: &Uri) -> Result<Stream, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let stream = Box::new(tcp.call(server.clone()).await?.into_inner());
        if uses_tls(server) { self.encrypt(stream, server).await } else { Ok(stream) }
    }

    async fn encrypt(&self, stream: Stream, server: &Uri) -> Result<Stream, BoxError> {
        let builder = tls::config_builder()?;
        let authorities = self.authorities.get_or_init(|| Arc::new(tls::system_authorities()));
        let builder = builder.with_root_certificates(Arc::clone(authorities));
        let mut config = tls::finish_config(builder, self.identity.as_ref())?;
        let http_version: &[u8] = if self.protocol == Protocol::Http { b"http/1.1" } else { b"h2" };
        config.alpn_protocols = vec![http_version.to_vec()];

        let name = ServerName::try_from(host_of(server).to_owned())?;
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
    }
}

/// Hands a [`Tunnel`] the stream to its proxy, which it expects to open itself.
struct AlreadyOpen(Option<Stream>);

impl Service<Uri> for AlreadyOpen {
    type Response = TokioIo<Stream>;
    type Error = &'static str;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        future::ready(self.0.take().map(TokioIo::new).ok_or("the stream has been used"))
    }
}

fn uses_tls(server: &Uri) -> bool {
    server.scheme_str() == Some("https")
}

/// Without the brackets around an IPv6 address.
fn host_of(server: &Uri) -> &str {
    server.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_this_machine(server: &Uri) -> bool {
    let host = host_of(server).trim_end_matches('.').to_ascii_lowercase();
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_goes_past_the_proxy() {
        let is_local =
            |host: &str| is_this_machine(&format!("http://{host}:4318").parse().unwrap());
        for host in ["localhost", "LocalHost.", "otel.localhost", "127.0.0.2", "[::1]", "0.0.0.0"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["collector", "localhost.example.com", "128.0.0.1", "[::2]"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
