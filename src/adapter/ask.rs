//! Decides whether a request may be changed to ask for usage.

use bytes::Bytes;
use http::header;

use super::exchange::Outgoing;
use crate::wire::with_include_usage;

/// Words in the name of a header or a query parameter that signs the body, so that changing the body
/// would get the request rejected.
const SIGNATURE_WORDS: [&str; 6] = ["signature", "digest", "hmac", "md5", "sha256", "checksum"];

/// The request's body with `stream_options.include_usage` added. `None` if the request sets that
/// itself, or must not change.
pub(super) fn for_usage(request: &Outgoing<'_>) -> Option<Bytes> {
    if is_signed(request) || invites_compression(request) {
        return None;
    }
    with_include_usage(request.body?).map(Bytes::from)
}

fn is_signed(request: &Outgoing<'_>) -> bool {
    let names_signature = |name: &str| {
        let name = name.to_ascii_lowercase();
        name == "sig" || SIGNATURE_WORDS.iter().any(|word| name.contains(word))
    };
    // A plain key is one word, as in `Bearer sk-1`. A signature has a list of parameters, or a scheme
    // such as `AWS4-HMAC-SHA256`.
    let is_signing_scheme = |value: &http::HeaderValue| {
        let value = String::from_utf8_lossy(value.as_bytes());
        value
            .split_once(' ')
            .is_some_and(|(scheme, rest)| names_signature(scheme) || rest.contains(','))
    };
    let mut parameters = request.url.query.split('&').filter_map(|pair| pair.split_once('='));
    request.headers.keys().any(|name| names_signature(name.as_str()))
        || request.headers.get_all(header::AUTHORIZATION).iter().any(is_signing_scheme)
        || parameters.any(|(name, _)| names_signature(name))
}

/// Whether the response may reach us compressed. We could then neither read the usage chunk nor hide it.
fn invites_compression(request: &Outgoing<'_>) -> bool {
    request.headers.get(header::ACCEPT_ENCODING).is_some_and(|value| value != "identity")
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method, Uri};

    use super::*;
    use crate::call::Url;

    fn asks(query: &str, name: &'static str, value: &str) -> bool {
        let uri: Uri = format!("https://host/v1/chat/completions?{query}").parse().unwrap();
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        let url = Url::of(&uri, uri.authority());
        for_usage(&Outgoing { method: &Method::POST, url, headers: &headers, body: Some(b"{}") })
            .is_some()
    }

    #[test]
    fn a_signed_request_is_never_altered() {
        assert!(asks("api-version=1", "authorization", "Bearer sk-signature"));
        assert!(asks("", "authorization", "Api-Key abc"));
        for (name, value) in [
            ("authorization", "AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature=1"),
            ("authorization", "Signature keyId=\"a\""),
            ("authorization", "Hawk id=\"a\", hash=\"b\""),
            ("signature-input", "sig1=(\"content-digest\")"),
            ("content-digest", "sha-256=:abc:"),
            ("content-md5", "abc"),
            ("x-amz-content-sha256", "abc"),
        ] {
            assert!(!asks("", name, value), "{name}: {value}");
        }
        assert!(!asks("X-Amz-Signature=1", "accept", "*/*"));
    }

    #[test]
    fn a_request_whose_response_may_come_compressed_is_left_alone() {
        assert!(!asks("", "accept-encoding", "gzip"));
        assert!(asks("", "accept-encoding", "identity"));
    }
}
