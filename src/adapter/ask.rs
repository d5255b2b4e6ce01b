//! Adds `stream_options.include_usage` to a request, and leaves its every other byte as it was.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header;
use serde_json::value::RawValue;

use super::exchange::Outgoing;

/// Words in the name of a header or a query parameter that vouches for the body.
const SEALS: [&str; 6] = ["signature", "digest", "hmac", "md5", "sha256", "checksum"];

/// The body that asks for usage. `None` if the request has its own word on that, or must not change.
pub(super) fn for_usage(request: &Outgoing<'_>) -> Option<Bytes> {
    if is_signed(request) || invites_compression(request) {
        return None;
    }
    with_include_usage(str::from_utf8(request.body?).ok()?).map(Bytes::from)
}

fn is_signed(request: &Outgoing<'_>) -> bool {
    let is_seal = |name: &str| {
        let name = name.to_ascii_lowercase();
        name == "sig" || SEALS.iter().any(|seal| name.contains(seal))
    };
    // A plain key is one word after its scheme. A signature has parameters, or a scheme that tells.
    let is_signing_scheme = |value: &http::HeaderValue| {
        let value = String::from_utf8_lossy(value.as_bytes());
        value.split_once(' ').is_some_and(|(scheme, rest)| is_seal(scheme) || rest.contains(','))
    };
    let mut parameters = request.url.query.split('&').filter_map(|pair| pair.split_once('='));
    request.headers.keys().any(|name| is_seal(name.as_str()))
        || request.headers.get_all(header::AUTHORIZATION).iter().any(is_signing_scheme)
        || parameters.any(|(name, _)| is_seal(name))
}

/// The response would pass us compressed, and we could neither read nor hide what we asked for.
fn invites_compression(request: &Outgoing<'_>) -> bool {
    request.headers.get(header::ACCEPT_ENCODING).is_some_and(|value| value != "identity")
}

fn with_include_usage(body: &str) -> Option<String> {
    const OPTIONS: &str = r#"{"include_usage":true}"#;

    let Some(options) = members(body)?.remove("stream_options").map(RawValue::get) else {
        return with_member(body, body, r#""stream_options":{"include_usage":true}"#);
    };
    if options == "null" {
        return replaced(body, options, OPTIONS);
    }
    match members(options)?.remove("include_usage").map(RawValue::get) {
        None => with_member(body, options, r#""include_usage":true"#),
        Some(null @ "null") => replaced(body, null, "true"),
        Some(_) => None,
    }
}

fn members(object: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object).ok()
}

/// `body` with one more member at the end of `object`, which is a slice of it.
fn with_member(body: &str, object: &str, member: &str) -> Option<String> {
    let open = object.trim_end().strip_suffix('}')?.trim_end();
    let comma = if open.ends_with('{') { "" } else { "," };
    replaced(body, object.get(open.len()..open.len())?, &[comma, member].concat())
}

/// `body` with `text` in the place of `part`, which is a slice of it.
fn replaced(body: &str, part: &str, text: &str) -> Option<String> {
    let start = part.as_ptr().addr().checked_sub(body.as_ptr().addr())?;
    Some([body.get(..start)?, text, body.get(start + part.len()..)?].concat())
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method, Uri};

    use super::*;
    use crate::call::Url;

    #[test]
    fn only_the_option_is_added() {
        for (body, asking) in [
            (
                "{ \"b\": 1.50, \"a\": \"\\u00e9\"\n}\n",
                "{ \"b\": 1.50, \"a\": \"\\u00e9\",\"stream_options\":{\"include_usage\":true}\n}\n",
            ),
            (
                r#"{"stream_options": null, "a": 1}"#,
                r#"{"stream_options": {"include_usage":true}, "a": 1}"#,
            ),
            (r#"{"stream_options": { }}"#, r#"{"stream_options": {"include_usage":true }}"#),
            (
                r#"{"stream_options": {"x": {}}}"#,
                r#"{"stream_options": {"x": {},"include_usage":true}}"#,
            ),
            (
                r#"{"stream_options": {"include_usage": null}}"#,
                r#"{"stream_options": {"include_usage": true}}"#,
            ),
            (
                r#"{"a": {"stream_options": 1}}"#,
                r#"{"a": {"stream_options": 1},"stream_options":{"include_usage":true}}"#,
            ),
        ] {
            assert_eq!(with_include_usage(body).as_deref(), Some(asking));
        }
    }

    #[test]
    fn a_request_with_its_own_word_or_of_another_shape_is_left_alone() {
        for body in [
            r#"{"stream_options": {"include_usage": false}}"#,
            r#"{"stream_options": {"include_usage": true}}"#,
            r#"{"stream\u005foptions": {"include_usage": false}}"#,
            r#"{"stream_options": 7}"#,
            r#"{"stream": true"#,
            "[]",
        ] {
            assert_eq!(with_include_usage(body), None, "{body}");
        }
    }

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
