//! Where a request goes.

use std::borrow::Cow;

use http::{Uri, uri::Authority};
use percent_encoding::percent_decode_str;
use tracing::Dispatch;

use super::CallsLayer;
use crate::{model::Name, pipeline::Topic, provider::provider_of};

/// A URL's parts, borrowed from whichever type a client keeps them in.
pub(crate) struct Url<'a> {
    pub(crate) password: Option<&'a str>,
    /// Empty if the request names none.
    pub(crate) host: &'a str,
    pub(crate) port: Option<u16>,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
}

/// A URL without its credentials and its query, which we never keep.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) host: Name,
    pub(super) port: Option<u16>,
    pub(super) path: String,
}

impl<'a> Url<'a> {
    pub(crate) fn of(uri: &'a Uri, authority: Option<&'a Authority>) -> Self {
        let usual_port = match uri.scheme_str() {
            Some("https" | "wss") => Some(443),
            Some("http" | "ws") => Some(80),
            _ => None,
        };
        let user = authority.and_then(|authority| Some(authority.as_str().rsplit_once('@')?.0));
        Self {
            password: user.map(|user| user.split_once(':').map_or(user, |(_, password)| password)),
            host: authority.map_or("", Authority::host),
            port: authority.and_then(Authority::port_u16).or(usual_port),
            path: uri.path(),
            query: uri.query().unwrap_or_default(),
        }
    }

    /// Shows `read` the parts of a URL that names a host. With no scheme, it has no usual port.
    pub(super) fn parse<T>(text: &str, read: impl FnOnce(&Url<'_>) -> T) -> Option<T> {
        let text = text.split_once('#').map_or(text, |(text, _)| text);
        // People type queries that `Uri` would refuse.
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        // A base URL that was read from a file has its line end in the middle of the whole.
        let text = if text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Cow::Borrowed(text)
        } else {
            Cow::Owned(text.split_whitespace().collect())
        };
        let uri = if has_scheme(&text) { text.parse().ok()? } else { without_scheme(&text)? };
        let url = Url { query: query.trim(), ..Url::of(&uri, uri.authority()) };
        if url.host.is_empty() { None } else { Some(read(&url)) }
    }

    pub(super) fn host(&self) -> Cow<'a, str> {
        let host = self.host.trim_matches(['[', ']']).trim_end_matches('.');
        match host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            true => host.to_ascii_lowercase().into(),
            false => host.into(),
        }
    }

    /// The value in the query, unless it is empty.
    pub(super) fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        let value =
            self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        (!value.is_empty()).then(|| percent_decode_str(value).decode_utf8_lossy())
    }

    pub(super) fn address(&self) -> Option<Address> {
        let host = Name::non_empty(&self.host())?;
        Some(Address { host, port: self.port, path: self.path.to_owned() })
    }
}

impl Address {
    /// The path as it is recorded. A gateway may take a key in its own, so of that only the words
    /// of providers' paths are kept, and any other segment is a `*`.
    pub(super) fn masked_path(&self) -> Option<Name> {
        const WORDS: &str = "api v1 v2 v1beta v1beta1 openai anthropic google chat completions responses messages \
            embeddings batches realtime decisions locations endpoints openapi publishers models";
        if provider_of(&self.host, self.port, &self.path).is_some() {
            return Name::non_empty(&self.path);
        }
        let mut masked = String::with_capacity(self.path.len());
        let mut before = "";
        for segment in self.path.split('/').filter(|segment| !segment.is_empty()) {
            let is_plain =
                before == "locations" || WORDS.split_whitespace().any(|word| word == segment);
            masked.extend(["/", if is_plain { segment } else { "*" }]);
            before = segment;
        }
        Name::non_empty(&masked)
    }
}

fn has_scheme(text: &str) -> bool {
    text.split_once('/')
        .is_some_and(|(before, after)| before.ends_with(':') && after.starts_with('/'))
}

/// `None` unless it starts with what is surely a host: `v1/chat/completions` is only a path.
fn without_scheme(text: &str) -> Option<Uri> {
    let uri: Uri = format!("unknown://{}", text.strip_prefix("//").unwrap_or(text)).parse().ok()?;
    let host = uri.host()?;
    let is_host = host.contains(['.', '['])
        || host.eq_ignore_ascii_case("localhost")
        || uri.port().is_some()
        || !text.contains('/');
    is_host.then_some(uri)
}

/// It does not quote the URL, which may hold a key.
pub(super) fn warn_of_unreadable_url(dispatch: &Dispatch) {
    if let Some(CallsLayer(calls)) = dispatch.downcast_ref() {
        calls.tree.pipeline.monitor.warn(Topic::Calls, "unreadable URL", || {
            "a URL could not be read, so its calls have no host or are not metered. Write it as `https://host/path`"
                .to_owned()
        });
    }
}
