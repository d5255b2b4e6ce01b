//! Loopback ports that speak one version of HTTP, with or without TLS.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Uri},
    response::Response,
};
use http_body_util::{BodyExt, Full};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    runtime::Runtime,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::PrivateKeyDer,
        server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Grpc,
}

/// Serves until it is dropped.
pub struct Port {
    /// Such as `127.0.0.1:1234`.
    pub address: String,
    _runtime: Runtime,
}

impl Port {
    /// A receiver that takes everything.
    pub fn receiving(protocol: Protocol, tls: Option<TlsAcceptor>) -> Self {
        match protocol {
            Protocol::Http => Self::serving(Router::new().fallback(async || ()), protocol, tls),
            Protocol::Grpc => Self::serving(grpc(|_, _| (0, String::new())), protocol, tls),
        }
    }

    pub fn serving(router: Router, protocol: Protocol, tls: Option<TlsAcceptor>) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let http = auto::Builder::new(TokioExecutor::new());
        let http = if protocol == Protocol::Grpc { http.http2_only() } else { http.http1_only() };
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (http, tls) = (http.clone(), tls.clone());
                let service = TowerToHyperService::new(router.clone());
                tokio::spawn(async move {
                    match tls {
                        None => http.serve_connection(TokioIo::new(stream), service).await,
                        Some(tls) => {
                            let stream = match tls.accept(stream).into_fallible().await {
                                Ok(stream) => stream,
                                // Closing with input unread would reset the alert away.
                                Err((error, mut stream)) => {
                                    stream.shutdown().await?;
                                    stream.read_to_end(&mut Vec::new()).await?;
                                    return Err(error.into());
                                }
                            };
                            http.serve_connection(TokioIo::new(stream), service).await
                        }
                    }
                });
            }
        });
        Self { address, _runtime: runtime }
    }
}

/// `answer` gets each request's path and headers, and gives a gRPC status and its message.
pub fn grpc(answer: fn(&str, &HeaderMap) -> (u8, String)) -> Router {
    Router::new().fallback(async move |uri: Uri, headers: HeaderMap, _: Bytes| {
        let (status, message) = answer(uri.path(), &headers);
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", u16::from(status).into());
        trailers.insert("grpc-message", message.parse().unwrap());
        let empty_message = Full::new(Bytes::from_static(&[0; 5]));
        let body = empty_message.with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
        Response::builder()
            .header("content-type", "application/grpc")
            .body(Body::new(body))
            .unwrap()
    })
}

/// A certificate authority that nobody trusts until told to.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str, until_year: i32) -> (Certificate, KeyPair) {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    /// TLS for a server on the loopback address.
    pub fn tls(&self) -> TlsAcceptor {
        acceptor(self.issue("127.0.0.1", 3000), WebPkiClientVerifier::no_client_auth())
    }

    /// As [`Authority::tls`], for clients that have a certificate of this authority's.
    pub fn mutual_tls(&self) -> TlsAcceptor {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
                .build()
                .unwrap();
        acceptor(self.issue("127.0.0.1", 3000), clients)
    }

    pub fn tls_as(&self, name: &str, until_year: i32) -> TlsAcceptor {
        acceptor(self.issue(name, until_year), WebPkiClientVerifier::no_client_auth())
    }
}

fn acceptor(
    (certificate, key): (Certificate, KeyPair),
    clients: Arc<dyn ClientCertVerifier>,
) -> TlsAcceptor {
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(clients);
    let mut config = config.with_single_cert(vec![certificate.into()], key).unwrap();
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
    Arc::new(config).into()
}
