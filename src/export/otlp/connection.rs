//! One connection to a receiver, which takes one request at a time.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, timeout_at};

use super::{
    Protocol,
    connector::{BoxError, Connector},
};

const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    #[cfg(feature = "grpc")]
    Http2(hyper::client::conn::http2::SendRequest<Full<Bytes>>),
}

pub(super) struct Answer {
    pub(super) status: StatusCode,
    /// The trailers are here too, since gRPC puts its status in them.
    pub(super) headers: HeaderMap,
    /// Empty if it was too long, or broke off.
    pub(super) body: Bytes,
}

impl Connection {
    pub(super) async fn open(connector: &Connector) -> Result<Self, BoxError> {
        let stream = TokioIo::new(connector.connect().await?);
        match connector.protocol {
            Protocol::Http => {
                let (sender, driver) = http1::handshake(stream).await?;
                tokio::spawn(driver);
                Ok(Self::Http1(sender))
            }
            #[cfg(feature = "grpc")]
            Protocol::Grpc => {
                let executor = hyper_util::rt::TokioExecutor::new();
                let (sender, driver) =
                    hyper::client::conn::http2::handshake(executor, stream).await?;
                tokio::spawn(driver);
                Ok(Self::Http2(sender))
            }
        }
    }

    /// `request` has a whole URL. A redirect is not followed: it could take a key to another host.
    pub(super) async fn send(
        &mut self,
        request: http::Request<Bytes>,
        connector: &Connector,
        deadline: Instant,
    ) -> Result<Answer, BoxError> {
        let response = match self {
            Self::Http1(sender) => {
                let request = addressed_for_http1(request, connector)?;
                sender.ready().await?;
                sender.send_request(request.map(Full::new)).await?
            }
            #[cfg(feature = "grpc")]
            Self::Http2(sender) => sender.send_request(request.map(Full::new)).await?,
        };
        let (mut head, body) = response.into_parts();
        // The status has settled whether the data arrived, whatever becomes of the body.
        let body = timeout_at(deadline, Limited::new(body, MAX_ANSWER_BYTES).collect()).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(Answer { status: head.status, headers: head.headers, body: body.to_bytes() })
    }
}

/// HTTP/1 names the host in a header, and only a proxy is given the whole URL.
fn addressed_for_http1(
    request: http::Request<Bytes>,
    connector: &Connector,
) -> Result<http::Request<Bytes>, BoxError> {
    let (mut head, body) = request.into_parts();
    if let Some(host) = head.uri.authority() {
        head.headers.entry(header::HOST).or_insert(HeaderValue::from_str(host.as_str())?);
    }
    match connector.forwarding_proxy() {
        Some(proxy) => {
            if let Some(authorization) = proxy.basic_auth() {
                head.headers.insert(header::PROXY_AUTHORIZATION, authorization.clone());
            }
        }
        None => {
            let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            head.uri = format!("{}{query}", head.uri.path()).parse()?;
        }
    }
    Ok(http::Request::from_parts(head, body))
}
