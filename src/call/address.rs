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
    /// `authority` is given apart, since a request may name its server only in its `Host` header.
    pub(crate) fn of(uri: &'a Uri, authority: Option<&'a Authority>) -> Self {
        let usual_port = match uri.scheme_str() {
            Some("https" | "wss") => Some(443),
            Some("http" | "ws") => Some(80),
            _ => None,
        };
        Self {
            password: authority.and_then(password_in),
            host: authority.map_or("", Authority::host),
            port: authority.and_then(Authority::port_u16).or(usual_port),
            path: uri.path(),
            query: uri.query().unwrap_or_default(),
        }
    }

    /// Parses `text` and lends its parts to `read`. `None` if it is no URL, or names no host.
    ///
    /// The scheme may be left out. The port is then unknown, unless the URL states it.
    pub(super) fn parse<T>(text: &str, read: impl FnOnce(&Url<'_>) -> T) -> Option<T> {
        let text = text.split_once('#').map_or(text, |(text, _)| text);
        // The query is split off first, since `Uri` refuses characters that people type there.
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        // A base URL read from a file may end in a newline, to which the path was then appended.
        let text = if text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Cow::Borrowed(text)
        } else {
            Cow::Owned(text.split_whitespace().collect())
        };
        let uri = if has_scheme(&text) { text.parse().ok()? } else { parse_without_scheme(&text)? };
        let url = Url { query: query.trim(), ..Url::of(&uri, uri.authority()) };
        if url.host.is_empty() { None } else { Some(read(&url)) }
    }

    /// The host in lower case, without a final dot or the brackets of an IPv6 address.
    pub(super) fn host(&self) -> Cow<'a, str> {
        let host = self.host.trim_matches(['[', ']']).trim_end_matches('.');
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            Cow::Owned(host.to_ascii_lowercase())
        } else {
            Cow::Borrowed(host)
        }
    }

    /// The decoded value of a query parameter. `None` if it is missing or empty.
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
    /// The path as it is recorded. An unknown host may be a gateway that takes a key in its path, so
    /// there each segment becomes `*` unless it is a word that providers use, or a region.
    pub(super) fn masked_path(&self) -> Option<Name> {
        const SAFE_WORDS: &str = "api v1 v2 v1beta v1beta1 openai anthropic google chat completions responses messages \
            embeddings batches realtime decisions locations endpoints openapi publishers models";
        if provider_of(&self.host, self.port, &self.path).is_some() {
            return Name::non_empty(&self.path);
        }
        let mut masked = String::with_capacity(self.path.len());
        let mut previous = "";
        for segment in self.path.split('/').filter(|segment| !segment.is_empty()) {
            let is_region = previous == "locations";
            let is_safe = is_region || SAFE_WORDS.split_whitespace().any(|word| word == segment);
            masked.extend(["/", if is_safe { segment } else { "*" }]);
            previous = segment;
        }
        Name::non_empty(&masked)
    }
}

/// The password, or else the user name, since a key may be given as that.
fn password_in(authority: &Authority) -> Option<&str> {
    let (user_info, _host) = authority.as_str().rsplit_once('@')?;
    match user_info.split_once(':') {
        Some((_user, password)) => Some(password),
        None => Some(user_info),
    }
}

fn has_scheme(text: &str) -> bool {
    text.split_once('/')
        .is_some_and(|(before, after)| before.ends_with(':') && after.starts_with('/'))
}

/// `None` unless `text` starts with what is surely a host: `v1/chat/completions` is only a path.
fn parse_without_scheme(text: &str) -> Option<Uri> {
    let uri: Uri = format!("unknown://{}", text.strip_prefix("//").unwrap_or(text)).parse().ok()?;
    let host = uri.host()?;
    let is_host = host.contains(['.', '['])
        || host.eq_ignore_ascii_case("localhost")
        || uri.port().is_some()
        || !text.contains('/');
    is_host.then_some(uri)
}

/// The warning does not quote the URL, which may hold a key.
pub(super) fn warn_of_unreadable_url(dispatch: &Dispatch) {
    if let Some(CallsLayer(calls)) = dispatch.downcast_ref() {
        calls.tree.pipeline.monitor.warn(Topic::Calls, "unreadable URL", || {
            "a URL could not be read, so its calls have no host or are not metered. Write it as `https://host/path`"
                .to_owned()
        });
    }
}
