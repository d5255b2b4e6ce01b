use std::{fmt, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use percent_encoding::percent_decode_str;

use super::{Otlp, Signal, Variables};
use crate::{export::privacy::without_secrets, model::Error, pipeline::Monitor};

/// Where one signal goes. It displays without credentials.
#[derive(Clone)]
pub(super) struct Destination {
    pub(super) signal: Signal,
    url: String,
    pub(super) protocol: Protocol,
    /// `None` if the application has set none.
    pub(super) timeout: Option<Duration>,
    pub(super) headers: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    #[cfg(feature = "grpc")]
    Grpc,
}

impl Destination {
    pub(super) fn at(url: String, signal: Signal, protocol: Protocol) -> Self {
        Self { signal, url, protocol, timeout: None, headers: Vec::new() }
    }

    /// Over HTTP, each signal has a path beneath the URL that both share.
    pub(super) fn beneath(base: &str, signal: Signal, protocol: Protocol) -> Self {
        if protocol != Protocol::Http {
            return Self::at(base.to_owned(), signal, protocol);
        }
        let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        Self::at(format!("{}/v1/{signal}{query}", path.trim_end_matches('/')), signal, protocol)
    }

    /// Takes from the environment what the application has not set.
    pub(super) fn with_variables(mut self, variables: Variables, monitor: &Monitor) -> Self {
        for (name, value) in variables.headers() {
            if !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(&name)) {
                self.headers.push((name, value));
            }
        }
        self.timeout = self.timeout.or_else(|| variables.timeout(monitor));
        self
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Otlp::DEFAULT_TIMEOUT)
    }

    /// Masks our credentials in a receiver's words, since it may quote the key that it refuses.
    pub(super) fn without_credentials(&self, text: &str) -> String {
        let basic = self.basic_authorization();
        // The last word of a value leaves out a scheme such as `Bearer`.
        let in_headers =
            self.headers.iter().chain(&basic).filter_map(|(_, value)| value.split(' ').next_back());
        // Any part of the URL that is not displayed is taken for a secret.
        let displayed = without_secrets(&self.url);
        let url_parts = self.url.split(['/', ':', '@', '?', '&', '=']);
        let in_url = url_parts.filter(|part| !displayed.contains(part));

        let mut text = text.to_owned();
        for secret in in_headers.chain(in_url) {
            if secret.len() >= 4 {
                text = text.replace(secret, "[masked]");
            }
        }
        text
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.uri().is_ok_and(|uri| uri.scheme_str() == Some("https"))
    }

    /// Without its user and password, which go in a [header](Self::header_map).
    pub(super) fn uri(&self) -> Result<Uri, Error> {
        let not_a_url = || self.error("it is not a URL that starts with http:// or https://");
        let mut parts = self.url.parse::<Uri>().map_err(|_| not_a_url())?.into_parts();
        let has_scheme = parts.scheme.as_ref().is_some_and(|it| it == "http" || it == "https");
        let authority = parts.authority.take().filter(|it| !it.host().is_empty());
        let authority = authority.ok_or_else(not_a_url)?;
        if !has_scheme {
            return Err(not_a_url());
        }
        // A port that is not a number would be taken for the scheme's usual one.
        if authority.port().is_none() && !authority.as_str().ends_with(authority.host()) {
            return Err(self.error("it is not a URL: its port is not a number up to 65535"));
        }
        let host_and_port = authority.as_str().rsplit('@').next().unwrap_or_default();
        parts.authority = host_and_port.parse().ok();
        Uri::from_parts(parts).map_err(|_| not_a_url())
    }

    pub(super) fn header_map(&self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        let given = self.headers.iter().cloned().chain(self.basic_authorization());
        for ((name, value), place) in given.zip(1..) {
            // If a user writes `Name: key==` for `Name=key==`, the name holds the key. So the error
            // gives the header's place, and not its name.
            let typed_name = HeaderName::try_from(&name).map_err(|_| {
                self.error(format!("the name of header {place} has a character that HTTP forbids"))
            })?;
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                self.error(format!("the header {name:?} has a character that HTTP forbids"))
            })?;
            value.set_sensitive(true);
            headers.append(typed_name, value);
        }
        Ok(headers)
    }

    /// The header for the URL's user and password, unless one was given.
    fn basic_authorization(&self) -> Option<(String, String)> {
        let name = header::AUTHORIZATION.to_string();
        if self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(&name)) {
            return None;
        }
        let uri: Uri = self.url.parse().ok()?;
        let (login, _) = uri.authority()?.as_str().rsplit_once('@')?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
        Some((name, format!("Basic {}", BASE64_STANDARD.encode(pair))))
    }

    pub(super) fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(format!("cannot export {} to {self}: {cause}", self.signal))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `without_secrets` cannot find a password if the URL has no scheme, or if the password has
        // a `/`, `?` or `#` in it. Either way, an `@` is left after what looks like the host.
        let past_host = match self.url.split_once("://") {
            Some((_, rest)) => rest.trim_start_matches(|c| !matches!(c, '/' | '?' | '#')),
            None => self.url.as_str(),
        };
        if past_host.contains('@') {
            f.write_str("the endpoint (not shown, as it may hold a password)")
        } else {
            f.write_str(&without_secrets(&self.url))
        }
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} over {:?}", self.protocol)
    }
}
