//! The adapter for reqwest. It is compiled once for each version, which its parent calls `client`.

use std::time::Instant;

use bytes::Bytes;

use super::client::{self, Body, Request, RequestBuilder, Response, ResponseBuilderExt};
use crate::{
    adapter::{
        body::{MeteredBody, UploadBody},
        exchange::{Exchange, Outgoing, Tapped, Unsent, restate_length},
        failure,
    },
    call::{CallBuilder, Url},
    model::REFUSAL_MARK,
};

/// Adds [`send_metered`](Self::send_metered) to reqwest's requests.
pub trait RequestBuilderExt: sealed::Sealed {
    /// As [`RequestBuilder::send`], and meters the request if it is an LLM call.
    fn send_metered(self) -> impl Future<Output = client::Result<Response>> + Send;
}

impl RequestBuilderExt for RequestBuilder {
    async fn send_metered(self) -> client::Result<Response> {
        let (client, request) = self.build_split();
        execute(request?, |request| client.execute(request), |error| failure::code(error)).await
    }
}

/// Adds [`metered`](Self::metered) to reqwest's responses.
pub trait ResponseExt: sealed::Sealed {
    /// Meters the response of an LLM call whose request other code sent. One that is metered
    /// already, or whose URL is no LLM endpoint, is handed back as it is.
    ///
    /// The call is timed from here, and its span lacks the request's model and settings. Where
    /// you have the request, [`send_metered`](RequestBuilderExt::send_metered) sees more.
    #[must_use = "the response is metered as its body is read"]
    fn metered(self) -> Self;
}

impl ResponseExt for Response {
    fn metered(self) -> Self {
        if self.extensions().get::<Tapped>().is_some() {
            return self;
        }
        let Some(builder) = CallBuilder::for_response(&url_parts(self.url())) else { return self };
        match Exchange::of(builder.start()) {
            Some(exchange) => meter_response(self, exchange),
            None => self,
        }
    }
}

/// Has `send` make the request, as a metered call if it is one. `error_code` gives the code
/// that is recorded for an error.
pub(in crate::adapter) async fn execute<F, E>(
    mut request: Request,
    send: impl FnOnce(Request) -> F,
    error_code: impl FnOnce(&E) -> &'static str,
) -> Result<Response, E>
where
    F: Future<Output = Result<Response, E>>,
{
    let opened = Unsent::open(&Outgoing {
        method: request.method(),
        url: url_parts(request.url()),
        headers: request.headers(),
        body: request.body().and_then(Body::as_bytes),
    });
    let Some((mut unsent, new_body)) = opened else { return send(request).await };
    if let Some(file) = unsent.file.take()
        && let Some(streamed) = request.body_mut().take_if(|body| body.as_bytes().is_none())
    {
        *request.body_mut() = Some(Body::wrap(UploadBody::new(streamed, file)));
    }
    // The wait for the budgets counts against the request's own timeout.
    let timed = request.timeout().map(|timeout| (*timeout, Instant::now()));
    if let Some((timeout, _)) = timed {
        unsent.wait_at_most(timeout);
    }
    let mut exchange = match unsent.admit().await {
        Ok(exchange) => exchange,
        Err(refused) => return Ok(refusal_response(*refused, request.url().clone())),
    };
    if let Some((timeout, since)) = timed {
        *request.timeout_mut() = Some(timeout.saturating_sub(since.elapsed()));
    }
    if let Some(body) = new_body {
        restate_length(request.headers_mut(), &body);
        *request.body_mut() = Some(body.into());
    }
    match exchange.call.run(async { send(request).await }).await {
        Ok(response) => Ok(meter_response(response, exchange)),
        Err(error) => {
            exchange.fail(error_code(&error));
            Err(error)
        }
    }
}

fn meter_response(response: Response, mut exchange: Exchange) -> Response {
    let url = response.url().clone();
    let (mut head, body) = http::Response::from(response).into_parts();
    exchange.head(&mut head);
    assemble(head, url, Body::wrap(MeteredBody::new(body, Some(exchange))))
}

fn refusal_response(refused: http::Response<Bytes>, mut url: client::Url) -> Response {
    // The mark goes in the URL, since `error_for_status` keeps nothing else that could carry it.
    url.set_fragment(Some(REFUSAL_MARK));
    let (head, body) = refused.into_parts();
    assemble(head, url, body.into())
}

fn assemble(mut head: http::response::Parts, url: client::Url, body: Body) -> Response {
    // reqwest keeps the URL outside the head, and takes it back only as this extension.
    let mut with_url = http::Response::builder().url(url);
    if let Some(extensions) = with_url.extensions_mut() {
        head.extensions.extend(std::mem::take(extensions));
    }
    http::Response::from_parts(head, body).into()
}

fn url_parts(url: &client::Url) -> Url<'_> {
    Url {
        password: url.password(),
        host: url.host_str().unwrap_or_default(),
        port: url.port_or_known_default(),
        path: url.path(),
        query: url.query().unwrap_or_default(),
    }
}

mod sealed {
    #[allow(unreachable_pub, reason = "it keeps other crates from implementing the traits")]
    pub trait Sealed {}

    impl Sealed for super::RequestBuilder {}
    impl Sealed for super::Response {}
}
