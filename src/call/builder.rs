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
    wire::{self, BatchContent, Context, Format, Order, RequestFacts, Route},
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
    is_later_page: bool,
    time: Option<Timestamp>,
    hints: Hints,
}

/// What an adapter or a socket knows of a request's size that cannot be read from its body.
#[derive(Default)]
pub(crate) struct Hints {
    /// The length of a body that was not seen.
    pub(crate) bytes: Option<u64>,
    /// What the request asks for, in the place of what is read from its body.
    pub(crate) order: Option<Order>,
    /// The earlier turns that the provider puts before the prompt.
    pub(crate) context: Context,
}

impl<'a> CallBuilder<'a> {
    pub(super) fn new(format: Format) -> Self {
        Self::for_route(Route { fetch: format == Format::Batch, ..Route::new(format) })
    }

    pub(super) fn for_request(method: &str, url: &str) -> Option<Self> {
        let Some(builder) = Url::parse(url, |url| Self::for_url(method, url, b"")) else {
            warn_of_unreadable_url(&tracing::dispatcher::get_default(Dispatch::clone));
            return None;
        };
        builder
    }

    /// `None`, with nothing allocated, if the request is no LLM call. `body` is empty if it was not seen.
    pub(crate) fn for_url(method: &str, url: &Url<'_>, body: &[u8]) -> Option<Self> {
        let host = url.host();
        let route = wire::route(method, &host, url.port, url.path)?;
        if wire::is_look_alike(&host, url.path, body) {
            return None;
        }
        let mut builder = Self::for_route(route);
        builder.read_url(url);
        Some(builder)
    }

    /// For a response, which has its request's URL but not its method. Each method is tried, since no
    /// path is a call under both.
    #[cfg(any(feature = "reqwest", feature = "reqwest-012"))]
    pub(crate) fn for_response(url: &Url<'_>) -> Option<Self> {
        for method in ["POST", "GET"] {
            if let Some(builder) = Self::for_url(method, url, b"")
                && builder.route.needs_no_method()
            {
                return Some(builder);
            }
        }
        None
    }

    fn for_route(route: Route) -> Self {
        Self {
            route,
            address: None,
            provider: None,
            model: None,
            request_body: None,
            request_headers: None,
            secrets: Vec::new(),
            has_unreadable_url: false,
            is_later_page: false,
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

    fn read_url(&mut self, url: &Url<'_>) {
        self.address = url.address();
        self.is_later_page = url.parameter("pagination_token").is_some();
        self.secrets.extend(credentials::in_url(url).map(str::to_owned));
    }

    /// Names the server, from which the provider follows. Its credentials and its query are never
    /// recorded. The scheme may be left out. A URL that cannot be read causes a warning.
    pub fn url(mut self, url: &str) -> Self {
        self.has_unreadable_url = Url::parse(url, |url| self.read_url(url)).is_none();
        self
    }

    /// Masks credentials that are in neither the URL nor the headers that it was given.
    pub(crate) fn secrets(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        self.secrets.extend(secrets);
        self
    }

    /// Names the operation, for the formats that serve several.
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
        self.prepare().force()
    }

    /// As [`start`](Self::start), once the [enforced](crate::Builder::enforce) budgets have room for
    /// the call. Give it the [request's body](Self::request_body), so that it holds no more than it can cost.
    ///
    /// # Errors
    ///
    /// If a budget refuses it. The call is then recorded, and its request must not be sent.
    pub async fn admit(self) -> Result<Call, Refusal> {
        self.prepare().admit().await
    }

    /// As [`admit`](Self::admit), for blocking code.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn admit_blocking(self) -> Result<Call, Refusal> {
        self.prepare().admit_blocking()
    }

    /// Opens the call and its span. Its budgets are yet to be asked.
    pub(crate) fn prepare(mut self) -> PendingCall {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let Some(CallsLayer(calls)) = dispatch.downcast_ref() else {
            return PendingCall::new(Call::unmetered(), None);
        };
        let tree = &calls.tree;
        let parent = tree.current(&dispatch);
        if self.has_unreadable_url {
            warn_of_unreadable_url(&dispatch);
        }
        if calls.settings.content.is_some() {
            if let Some(headers) = self.request_headers {
                self.secrets.extend(credentials::in_headers(headers));
            }
            calls.remember_secrets(&self.secrets);
        }

        let mut request = self.read_request(&tree.pipeline);
        let operation = self.recorded_operation();
        let mut record = self.begin_record(request.model.take(), &tree.pipeline);

        // Fetching a batch's status or results is no call itself, so it gets no span.
        if record.is_batch() && self.route.fetch {
            record.time = self.time.unwrap_or_else(Timestamp::now);
            record.url_path = None;
            let runs = tree.attribute(parent.as_deref(), &mut record);
            let is_first_page = !self.is_later_page;
            let download = Download::new(calls, record, runs, self.route.batch, is_first_page);
            return PendingCall::new(Call::of_transfer(Transfer::Download(download)), None);
        }

        let span = open_call_span(operation, &record);
        if span.is_disabled() {
            tree.warn_of_global_filter();
        }
        // Fetching a stored response costs nothing, so it asks nothing of the budgets.
        let is_billable = !self.route.fetch;
        let demand =
            is_billable.then(|| demand_of(&request, &record, self.hints.context, &tree.pipeline));
        let mut tap = Box::new(Tap::new(self.route.format, record, request, demand, self.time));
        if let Some(policy) = &calls.settings.content
            && let Some(capture) = tap.start_capture(policy)
        {
            for secret in &self.secrets {
                capture.secret(secret);
            }
            if let Some(body) = self.request_body {
                capture.request(body);
            }
        }
        let node = tree.open_call(parent, span.id(), operation);
        let claim = if is_billable && tree.opens_calls() {
            catch_panic(|| node.claim(tree, tap.opening(node.time))).flatten()
        } else {
            None
        };
        let open = calls.open(node, tap);
        PendingCall::new(Call { span, open: Some(open), transfer: None, json: Vec::new() }, claim)
    }

    /// What the request's body says, with what the hints and the path add.
    fn read_request(&mut self, pipeline: &Pipeline) -> RequestFacts {
        let format = self.route.format;
        let body = self.request_body.unwrap_or_default();
        let length =
            self.hints.bytes.or_else(|| content_length(self.request_headers?)).unwrap_or(0);
        let read = || wire::read_request(format, body, length, pipeline.outline_key());
        let mut request = catch_panic(read).unwrap_or_default();
        if let Some(order) = self.hints.order.take() {
            request.order = order;
        }
        if self.route.stream {
            request.stream.get_or_insert(true);
        }
        request
    }

    fn recorded_operation(&self) -> &'static str {
        if self.route.fetch && self.route.format != Format::Batch {
            "fetch_response"
        } else {
            self.route.operation
        }
    }

    /// The record as far as the request tells it. The provider and the model are moved into it.
    fn begin_record(&mut self, model_in_body: Option<Name>, pipeline: &Pipeline) -> Record {
        let address = self.address.as_ref();
        let provider_of_host = || {
            let address = address?;
            pipeline.prices.provider_at(&address.host, address.port, &address.path)
        };
        let provider_of_route = self.route.batch.provider.map(Name::from_static);
        let source = if self.route.fetch { Source::Fetch } else { Source::Request };
        let mut record = Record {
            operation: Some(Name::from_static(self.recorded_operation())),
            provider: self.provider.take().or_else(provider_of_host).or(provider_of_route),
            server_address: address.map(|address| address.host.clone()),
            server_port: address.and_then(|address| address.port),
            url_path: address.and_then(Address::masked_path),
            request_model: self.model.take().or(self.route.model.take()).or(model_in_body),
            ..Record::new(Name::default(), Timestamp::UNIX_EPOCH, source)
        };
        if record.is_batch() {
            // Other paths have the id of a file or a folder there.
            let path_names_batch =
                matches!(self.route.batch.content, BatchContent::Status | BatchContent::Results);
            if path_names_batch {
                record.batch_id.clone_from(&self.route.batch.place);
            }
            record.response_id.clone_from(&record.batch_id);
        }
        record
    }
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// How much the call may use, which decides what it holds of its budgets.
///
/// A request may only name its input: an uploaded file, or a stored response to go on from. The size
/// of that comes from what this process remembers of it.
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
    let context = match previous.and_then(|id| pipeline.tokens_of_response(id)) {
        Some(tokens) => Context::Exactly(tokens),
        None => context,
    };
    request.demand(call.request_model.as_deref(), context)
}

impl fmt::Debug for CallBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallBuilder")
            .field("format", &self.route.format)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
