//! Finds a request's credentials, so that captured content can have them masked.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, header};

use super::address::Url;

/// How the names of headers and query parameters that hold credentials end.
const CREDENTIAL_SUFFIXES: [&str; 10] = [
    "authorization",
    "auth",
    "key",
    "token",
    "secret",
    "password",
    "credential",
    "signature",
    "sig",
    "jwt",
];

/// Words that mark a name as no credential despite its suffix, as in `idempotency-key` or `pageToken`.
const HARMLESS_WORDS: [&str; 3] = ["idempotency", "cache", "page"];

fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        && !HARMLESS_WORDS.iter().any(|word| name.contains(word))
}

pub(super) fn in_url<'a>(url: &Url<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let parameters = url.query.split('&').filter_map(|parameter| parameter.split_once('='));
    // `code` is the key of an Azure function.
    let keys = parameters.filter(|(name, _)| is_credential(name) || *name == "code");
    url.password.into_iter().chain(keys.map(|(_, value)| value))
}

pub(super) fn in_headers(headers: &HeaderMap) -> impl Iterator<Item = String> {
    let sensitive = headers.iter().filter(|(name, value)| {
        value.is_sensitive() || *name == header::COOKIE || is_credential(name.as_str())
    });
    sensitive.flat_map(|(_, value)| in_header_value(value))
}

fn in_header_value(value: &HeaderValue) -> impl Iterator<Item = String> {
    let text = String::from_utf8_lossy(value.as_bytes()).into_owned();
    let password = basic_password(&text);
    let key = aws_access_key(&text).unwrap_or(text);
    std::iter::once(key).chain(password)
}

/// The access key in an AWS signature. Only so many secrets are remembered, and the rest of the header
/// is new with each request, so keeping all of it would soon push out the keys that last.
fn aws_access_key(value: &str) -> Option<String> {
    let (_, credential) = value.strip_prefix("AWS4-")?.split_once("Credential=")?;
    Some(credential.split_once('/')?.0.to_owned())
}

/// The password in a `Basic` authorization header, which is where reqwest moves that of a URL.
fn basic_password(value: &str) -> Option<String> {
    let (scheme, encoded) = value.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':')?;
    Some(if password.is_empty() { user } else { password }.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_password_and_keys_but_no_ordinary_value() {
        let url =
            "https://me:pw@host/v1?api-version=2024&alt=sse&key=k1&accessToken=k2&pageToken=p#f";
        let found = Url::parse(url, |url| in_url(url).collect::<Vec<_>>().join(" "));
        assert_eq!(found.as_deref(), Some("pw k1 k2"));
    }

    #[test]
    fn headers_give_their_keys_but_no_ordinary_value() {
        let headers = [
            ("authorization", "Basic bWU6aHVudGVyMg=="),
            ("x-goog-api-key", "k1"),
            ("helicone-auth", "Bearer k2"),
            ("idempotency-key", "order-7"),
            ("anthropic-version", "2023-06-01"),
        ];
        let headers: HeaderMap = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let found: Vec<_> = in_headers(&headers).collect();
        assert_eq!(found, ["Basic bWU6aHVudGVyMg==", "hunter2", "k1", "Bearer k2"]);
    }
}
