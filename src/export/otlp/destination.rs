use std::{fmt, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::{Otlp, Signal, env};
use crate::{export::privacy::without_secrets, model::Error};

/// Where one signal goes. It displays without credentials.
#[derive(Clone)]
pub(super) struct Destination {
    pub(super) signal: Signal,
    pub(super) url: String,
    pub(super) protocol: Protocol,
    pub(super) timeout: Duration,
    pub(super) headers: Vec<(String, String)>,
    pub(super) is_gzipped: bool,
    /// In PEM, to be trusted instead of the system's.
    pub(super) authorities: Option<Vec<u8>>,
    /// A client's certificate and its key, in PEM.
    pub(super) identity: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    #[cfg(feature = "grpc")]
    Grpc,
}

impl Destination {
    pub(super) fn at(url: String, signal: Signal, protocol: Protocol) -> Self {
        let timeout = Otlp::DEFAULT_TIMEOUT;
        Self {
            signal,
            url,
            protocol,
            timeout,
            headers: Vec::new(),
            is_gzipped: false,
            authorities: None,
            identity: None,
        }
    }

    /// Over HTTP, each signal has a path beneath the URL that both share.
    pub(super) fn beneath(base: &str, signal: Signal, protocol: Protocol) -> Self {
        if protocol != Protocol::Http {
            return Self::at(base.to_owned(), signal, protocol);
        }
        let (path, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        Self::at(format!("{}/v1/{signal}{query}", path.trim_end_matches('/')), signal, protocol)
    }

    /// With what the environment says, which applies to an endpoint that was named in code too.
    pub(super) fn with_variables(mut self) -> Self {
        let is_unset = |(name, _): &(String, String)| {
            !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
        };
        let more: Vec<_> = env::headers(self.signal).into_iter().filter(is_unset).collect();
        self.headers.extend(more);
        Self { is_gzipped: env::is_gzipped(self.signal), ..self }
    }

    /// A receiver may quote the key that it refuses.
    pub(super) fn without_credentials(&self, text: &str) -> String {
        let url = without_secrets(&self.url);
        let in_url = self.url.split(['/', ':', '@', '?', '&', '=']).filter(|it| !url.contains(it));
        let in_headers = self.headers.iter().filter_map(|(_, value)| value.split(' ').next_back());
        let secrets = in_headers.chain(in_url).filter(|secret| secret.len() >= 4);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[masked]"))
    }

    pub(super) fn uses_tls(&self) -> Result<bool, Error> {
        let uri = self
            .url
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        // A port that is not a number would be taken for the scheme's usual one.
        let has_bad_port = |uri: &Uri| {
            let address = uri.authority().map_or("", |authority| authority.as_str());
            uri.port().is_none() && !address.ends_with(uri.host().unwrap_or_default())
        };
        if uri.as_ref().is_some_and(has_bad_port) {
            return Err(self.error("it is not a URL: its port is not a number up to 65535"));
        }
        match uri.as_ref().and_then(Uri::scheme_str) {
            Some("https") => Ok(true),
            Some("http") => Ok(false),
            _ => Err(self.error("it is not a URL that starts with http:// or https://")),
        }
    }

    pub(super) fn header_map(&self) -> Result<HeaderMap, Error> {
        let parse = |(name, value): &(String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let invalid = |name: &str| {
            self.error(format_args!("the header {name:?} has a character that HTTP forbids"))
        };
        self.headers.iter().map(|header| parse(header).ok_or_else(|| invalid(&header.0))).collect()
    }

    pub(super) fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(format!("{}: {cause}", self.cannot_export()))
    }

    pub(super) fn cannot_export(&self) -> Error {
        Error::new(format!("cannot export {} to {self}", self.signal))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Without a scheme, or with a `/`, `?` or `#` in it, a password is not where a URL has one.
        let rest = self.url.split_once("://").map(|(_, rest)| rest);
        let past_host = rest.map(|rest| rest.trim_start_matches(|c| !matches!(c, '/' | '?' | '#')));
        match past_host.unwrap_or(&self.url).contains('@') {
            true => f.write_str("the endpoint (not shown, as it may hold a password)"),
            false => f.write_str(&without_secrets(&self.url)),
        }
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} over {:?}", self.protocol)
    }
}
