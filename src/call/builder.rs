use std::fmt;

use http::{HeaderMap, header::CONTENT_LENGTH};
use jiff::Timestamp;
use tracing::Dispatch;

use super::{
    Call, CallsLayer, Download, PendingCall, Tap, Transfer,
    address::{Address, Url, warn_of_unreadable_url},
    credentials,
};
use crate::{
    layer::open_call_span,
    model::{Demand, Name, Record, Refusal, Source},
    pipeline::Pipeline,
    plumbing::catch_panic,
    provider::canonical_provider,
    wire::{self, Context, Format, Holds, Order, RequestFacts, Route},
};

/// What is known of a [`Call`] before it is made.
#[must_use = "nothing is measured until `start`"]
pub struct CallBuilder<'a> {
    route: Route,
    address: Option<Address>,
    provider: Option<Name>,
    model: Option<Name>,
    request_body: Option<&'a [u8]>,
    request_headers: Option<&'a HeaderMap>,
    /// The credentials that are not among the headers, such as those in the URL.
    secrets: Vec<String>,
    has_unreadable_url: bool,
    /// The URL asks for a later page of a list.
    is_continued: bool,
    time: Option<Timestamp>,
    hints: Hints,
}

/// What an adapter or a socket knows of a request's size, and its body does not show.
#[derive(Default)]
pub(crate) struct Hints {
    /// The length of a body that was not seen.
    pub(crate) bytes: Option<u64>,
    pub(crate) order: Option<Order>,
    pub(crate) context: Context,
}

impl<'a> CallBuilder<'a> {
    pub(super) fn new(format: Format) -> Self {
        Self::on(Route { fetch: format == Format::Batch, ..Route::new(format) })
    }

    pub(super) fn for_request(method: &str, url: &str) -> Option<Self> {
        let builder = Url::parse(url, |url| Self::for_url(method, url, b""));
        if builder.is_none() {
            warn_of_unreadable_url(&tracing::dispatcher::get_default(Dispatch::clone));
        }
        builder?
    }

    /// Allocates nothing for a request that is no LLM call. A body that was not seen is empty.
    pub(crate) fn for_url(method: &str, url: &Url<'_>, body: &[u8]) -> Option<Self> {
        let host = url.host();
        let route = wire::route(method, &host, url.port, url.path)
            .filter(|_| !wire::is_look_alike(&host, url.path, body))?;
        let mut builder = Self::on(route);
        builder.locate(url);
        Some(builder)
    }

    /// For a response, which does not know its method. No path is a call under two.
    #[cfg(any(feature = "reqwest", feature = "reqwest-012"))]
    pub(crate) fn for_response(url: &Url<'_>) -> Option<Self> {
        let by_method = |method: &&str| {
            Self::for_url(method, url, b"").filter(|builder| builder.route.needs_no_method())
        };
        ["POST", "GET"].iter().find_map(by_method)
    }

    fn on(route: Route) -> Self {
        Self {
            route,
            address: None,
            provider: None,
            model: None,
            request_body: None,
            request_headers: None,
            secrets: Vec::new(),
            has_unreadable_url: false,
            is_continued: false,
            time: None,
            hints: Hints::default(),
        }
    }

    pub(super) fn at_address(self, address: Option<Address>) -> Self {
        Self { address, ..self }
    }

    pub(crate) fn hints(self, hints: Hints) -> Self {
        Self { hints, ..self }
    }

    fn locate(&mut self, url: &Url<'_>) {
        self.address = url.address();
        self.is_continued = url.parameter("pagination_token").is_some();
        self.secrets.extend(credentials::in_url(url).map(str::to_owned));
    }

    /// Names the server, from which the provider follows. Its credentials and its query are never
    /// recorded. It needs no scheme, and one that cannot be read is warned of.
    pub fn url(mut self, url: &str) -> Self {
        self.has_unreadable_url = Url::parse(url, |url| self.locate(url)).is_none();
        self
    }

    /// Masks credentials that are in neither the URL nor the headers that it was given.
    pub(crate) fn secrets(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        self.secrets.extend(secrets);
        self
    }

    /// For the formats that serve several operations.
    #[cfg(feature = "genai")]
    pub(crate) fn operation(mut self, operation: &'static str) -> Self {
        self.route.operation = operation;
        self
    }

    #[cfg(feature = "_adapter")]
    pub(crate) fn format(&self) -> Format {
        self.route.format
    }

    /// Names the provider, whatever the host.
    pub fn provider(mut self, provider: &str) -> Self {
        self.provider = Some(canonical_provider(provider));
        self
    }

    /// Names the model that is asked for.
    pub fn model(mut self, model: &str) -> Self {
        self.model = Name::non_empty(model);
        self
    }

    /// Takes the model and the sampling settings from the request's body.
    pub fn request_body(self, body: &'a [u8]) -> Self {
        Self { request_body: Some(body), ..self }
    }

    /// Masks the credentials among the request's headers, should they turn up in captured
    /// [content](crate::Content). No header is recorded.
    pub fn request_headers(self, headers: &'a HeaderMap) -> Self {
        Self { request_headers: Some(headers), ..self }
    }

    /// Dates and prices the call at `time` instead of now, for a response that was saved.
    pub fn at(mut self, time: Timestamp) -> Self {
        self.time = Some(time);
        self
    }

    /// Opens the call's span, beneath the current one.
    ///
    /// No budget refuses or delays a call that starts this way. For that, use [`admit`](Self::admit).
    pub fn start(self) -> Call {
        self.apply().force()
    }

    /// As [`start`](Self::start), once the [enforced](crate::Builder::enforce) budgets have room for
    /// the call. Give it the [request's body](Self::request_body), so that it holds no more than it can cost.
    ///
    /// # Errors
    ///
    /// If a budget refuses it. The call is then recorded, and its request must not be sent.
    pub async fn admit(self) -> Result<Call, Refusal> {
        self.apply().admit().await
    }

    /// As [`admit`](Self::admit), for blocking code.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn admit_blocking(self) -> Result<Call, Refusal> {
        self.apply().admit_blocking()
    }

    pub(crate) fn apply(self) -> PendingCall {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let Some(CallsLayer(calls)) = dispatch.downcast_ref() else {
            return PendingCall::new(Call::unmetered(), None);
        };
        let Self {
            route,
            address,
            provider,
            model,
            request_body,
            request_headers,
            mut secrets,
            has_unreadable_url,
            is_continued,
            time,
            hints,
        } = self;
        let tree = &calls.tree;
        let parent = calls.tree.current(&dispatch);
        if has_unreadable_url {
            warn_of_unreadable_url(&dispatch);
        }
        if calls.settings.content.is_some() {
            secrets.extend(request_headers.into_iter().flat_map(credentials::in_headers));
            calls.remember_secrets(&secrets);
        }

        let body = request_body.unwrap_or_default();
        let stated_bytes = || request_headers?.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let bytes = hints.bytes.or_else(stated_bytes).unwrap_or(0);
        let read = || wire::read_request(route.format, body, bytes, tree.pipeline.outline_key());
        let mut request = catch_panic(read).unwrap_or_default();
        request.order = hints.order.unwrap_or(request.order);
        request.stream = request.stream.or(route.stream.then_some(true));
        let by_host = |at: &Address| tree.pipeline.prices.provider_at(&at.host, at.port, &at.path);
        let (operation, source) = match route.fetch {
            true if route.format == Format::Batch => (route.operation, Source::Fetch),
            true => ("fetch_response", Source::Fetch),
            false => (route.operation, Source::Request),
        };
        let mut record = Record {
            operation: Some(Name::from_static(operation)),
            provider: provider
                .or_else(|| by_host(address.as_ref()?))
                .or(route.batch.provider.map(Name::from_static)),
            server_address: address.as_ref().map(|address| address.host.clone()),
            server_port: address.as_ref().and_then(|address| address.port),
            url_path: address.as_ref().and_then(Address::masked_path),
            request_model: model.or(route.model).or(request.model.take()),
            ..Record::new(Name::default(), Timestamp::UNIX_EPOCH, source)
        };
        if record.is_batch() {
            record.batch_id = route
                .batch
                .place
                .clone()
                .filter(|_| matches!(route.batch.holds, Holds::Status | Holds::Results));
            record.response_id.clone_from(&record.batch_id);
        }
        if record.is_batch() && route.fetch {
            record.time = time.unwrap_or_else(Timestamp::now);
            record.url_path = None;
            let runs = tree.attribute(parent.as_deref(), &mut record);
            let download = Download::new(calls, (record, runs), route.batch, !is_continued);
            return PendingCall::new(Call::of_transfer(Transfer::Download(download)), None);
        }

        let span = open_call_span(operation, &record);
        if span.is_disabled() {
            tree.warn_of_global_filter();
        }
        let demand = (source == Source::Request)
            .then(|| demand_of(&request, &record, hints.context, &tree.pipeline));
        let mut tap = Box::new(Tap::new(route.format, record, request, demand, time));
        if let Some(capture) =
            calls.settings.content.as_ref().and_then(|policy| tap.capture(policy))
        {
            secrets.iter().for_each(|secret| capture.secret(secret));
            request_body.into_iter().for_each(|body| capture.request(body));
        }
        let node = tree.open_call(parent, span.id(), operation);
        let is_opened = source == Source::Request && tree.opens_calls();
        let claim =
            is_opened.then(|| catch_panic(|| node.claim(tree, tap.opening(node.time)))?).flatten();
        PendingCall::new(
            Call { span, open: Some(calls.open(node, tap)), transfer: None, json: Vec::new() },
            claim,
        )
    }
}

/// Adds what this process remembers of the stored response or the file that the request names.
fn demand_of(
    request: &RequestFacts,
    call: &Record,
    context: Context,
    pipeline: &Pipeline,
) -> Demand {
    if let Order::InFile(Some(file)) = &request.order {
        return Demand::Batch(pipeline.requests_in(file));
    }
    let previous = request.previous_response_id.as_ref();
    let stored = previous.and_then(|id| pipeline.tokens_of_response(id));
    request.demand(call.request_model.as_deref(), stored.map_or(context, Context::Exactly))
}

impl fmt::Debug for CallBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallBuilder")
            .field("format", &self.route.format)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
