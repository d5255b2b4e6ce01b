use std::fmt;

use http::Uri;
use jiff::Timestamp;
use tracing::{Dispatch, Span, field::Empty};

use super::{Call, Tap};
use crate::{
    layer::{CALL_TARGET, Node, Position},
    price::canonical_provider,
    record::{Name, Record, Source},
    wire::{self, Format, RequestFacts, Route},
};

/// What is known of a [`Call`] before it is made.
#[must_use = "nothing is measured until `start`"]
pub struct CallBuilder<'a> {
    route: Route,
    address: Option<Address>,
    provider: Option<Name>,
    model: Option<Name>,
    request_body: Option<&'a [u8]>,
    time: Option<Timestamp>,
}

/// A URL without its credentials and its query, which we never keep.
pub(crate) struct Address {
    pub(crate) host: Name,
    pub(crate) port: Option<u16>,
    pub(crate) path: String,
}

impl Address {
    fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.split(['?', '#']).next()?.parse().ok()?;
        let usual_port = match uri.scheme_str() {
            Some("https") => Some(443),
            Some("http") => Some(80),
            _ => None,
        };
        let host = uri.host()?.trim_matches(['[', ']']).trim_end_matches('.');
        Some(Self {
            host: host.to_ascii_lowercase().into(),
            port: uri.port_u16().or(usual_port),
            path: uri.path().to_owned(),
        })
    }
}

impl<'a> CallBuilder<'a> {
    pub(super) fn new(format: Format) -> Self {
        let operation = format.operation();
        Self::on(Route { format, operation, fetch: false, stream: false, model: None }, None)
    }

    pub(super) fn for_request(method: &str, url: &str) -> Option<Self> {
        let address = Address::parse(url)?;
        Some(Self::on(wire::route(method, &address.host, &address.path)?, Some(address)))
    }

    fn on(route: Route, address: Option<Address>) -> Self {
        Self { route, address, provider: None, model: None, request_body: None, time: None }
    }

    /// Names the server, from which the provider follows. Only the host and the port are recorded.
    pub fn url(mut self, url: &str) -> Self {
        self.address = Address::parse(url);
        self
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
    pub fn request_body<'b>(self, body: &'b [u8]) -> CallBuilder<'b> {
        let Self { route, address, provider, model, time, .. } = self;
        CallBuilder { route, address, provider, model, request_body: Some(body), time }
    }

    /// Dates and prices the call at `time` instead of now, for a response that was saved.
    pub fn at(mut self, time: Timestamp) -> Self {
        self.time = Some(time);
        self
    }

    /// Opens the call's span, beneath the current one.
    pub fn start(self) -> Call {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let Some(position) = Position::current(&dispatch) else {
            return Call { span: Span::none(), node: None };
        };
        let Self { route, address, provider, model, request_body, time } = self;
        let tree = position.tree;

        let read = |body| wire::read_request(route.format, body);
        let mut request: RequestFacts = request_body.map(read).unwrap_or_default();
        request.stream = request.stream.or(route.stream.then_some(true));
        let by_host = |at: &Address| tree.meter.provider_at(&at.host, at.port, &at.path);
        let (operation, source) = match route.fetch {
            true => ("fetch_response", Source::Fetch),
            false => (route.operation, Source::Request),
        };
        let record = Record {
            operation: Some(Name::from_static(operation)),
            provider: provider.or_else(|| by_host(address.as_ref()?)),
            server_address: address.as_ref().map(|address| address.host.clone()),
            server_port: address.as_ref().and_then(|address| address.port),
            request_model: model.or(route.model).or(request.model.take()),
            ..Record::new(Name::default(), Timestamp::UNIX_EPOCH, source)
        };

        let span = open_span(operation, &record);
        if span.is_disabled() {
            tree.warn_of_global_filter();
        }
        let mut tap = Box::new(Tap::new(route.format, record, request, time));
        tap.url_path = address.map(|address| address.path.into());
        if let Some(content) = &tree.content {
            tap.capture(content, request_body);
        }
        let node = Node::open_call(tree, position.node.clone(), span.id(), tap);
        if let Some(id) = span.id() {
            position.attach(&id, &node);
        }
        Call { span, node: Some(node) }
    }
}

/// With the attributes that samplers may need.
fn open_span(operation: &str, record: &Record) -> Span {
    let name = match &record.request_model {
        Some(model) if record.source == Source::Request => [operation, model].join(" "),
        _ => operation.to_owned(),
    };
    tracing::info_span!(
        target: CALL_TARGET,
        "llm_call",
        otel.name = name.as_str(),
        otel.kind = "client",
        gen_ai.operation.name = operation,
        gen_ai.provider.name = record.provider.as_deref(),
        gen_ai.request.model = record.request_model.as_deref(),
        server.address = record.server_address.as_deref(),
        server.port = record.server_port.map(i64::from),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_write.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        "error.type" = Empty,
    )
}

impl fmt::Debug for CallBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallBuilder")
            .field("format", &self.route.format)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
