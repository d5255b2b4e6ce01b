//! Takes off a span whatever may hold a prompt, a reply, a key or a URL's query.

use opentelemetry::{KeyValue, Value, trace::Status};
use opentelemetry_sdk::trace::SpanData;

use super::{repair::is_plain, span::Annotation};
use crate::{
    content::{is_client_crate, is_content_key, split_namespace},
    model::attribute::{ERROR_TYPE, HTTP_STATUS, error_code},
};

pub(super) fn scrub(span: &mut SpanData, annotation: Option<&Annotation>) {
    let policy = annotation.and_then(|annotation| annotation.content.as_ref());
    let is_client_span = is_from_client(&span.attributes);
    let is_call = annotation.is_some_and(|annotation| annotation.is_inference);

    let mut hides_errors = is_client_span || is_call;
    if hides_errors {
        span.events.events.clear();
    }
    span.events.events.retain_mut(|event| {
        event.attributes.retain(|attribute| !is_content_key(attribute.key.as_str()));
        let is_client_event = is_from_client(&event.attributes);
        // The bridge copies an event's error to its span's status.
        hides_errors |= is_client_event;
        !is_client_event && !is_content_key(&event.name)
    });
    if hides_errors && matches!(span.status, Status::Error { .. }) {
        span.status = Status::error("");
    }

    span.attributes.retain_mut(|attribute| {
        if is_plain(attribute) {
            return true;
        }
        let KeyValue { key, value, .. } = attribute;
        match key.as_str() {
            key if is_content_key(key) => {
                let Some(policy) = policy else { return false };
                *value = policy.clean(&value.as_str()).into();
                true
            }
            _ if !(is_client_span || is_call) => true,
            ERROR_TYPE => {
                *value = error_code(&value.as_str()).to_owned().into();
                true
            }
            key if is_client_span => is_known_to_be_safe(key),
            "url.full" | "http.url" | "http.target" | "url" | "uri" => {
                *value = without_secrets(&value.as_str()).into();
                true
            }
            key => {
                !matches!(split_namespace(key).0, "error" | "exception") && !is_request_detail(key)
            }
        }
    });
}

fn is_from_client(attributes: &[KeyValue]) -> bool {
    attributes.iter().any(|attribute| names_a_client(attribute.key.as_str(), &attribute.value))
}

#[inline]
pub(super) fn names_a_client(key: &str, value: &Value) -> bool {
    matches!(key, "target" | "log.target" | "code.module.name")
        && matches!(value, Value::String(name) if is_client_crate(name.as_str()))
}

fn is_known_to_be_safe(key: &str) -> bool {
    matches!(split_namespace(key).0, "gen_ai" | "openai" | "server" | "rpc" | "code" | "thread")
        || matches!(key, HTTP_STATUS | "http.request.method" | "rig.provider_request_id")
        || matches!(key, "level" | "busy_ns" | "idle_ns")
}

fn is_request_detail(key: &str) -> bool {
    key == "url.query" || key.starts_with("http.request.header.")
}

/// A URL less its user, password, query and fragment.
pub(super) fn without_secrets(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.find('/').map_or(rest, |end| &rest[..end]);
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_its_host_and_path() {
        assert_eq!(without_secrets("https://me:pw@host:1/a@b?key=k#f"), "https://host:1/a@b");
        assert_eq!(without_secrets("/v1/chat?key=k"), "/v1/chat");
    }

    #[test]
    fn a_crate_whose_name_only_starts_like_a_clients_is_the_applications() {
        for target in
            ["rig", "rig_agent::agent", "async_openai::client", "aws_smithy_runtime::client"]
        {
            assert!(is_client_crate(target), "{target}");
        }
        for target in ["rigging", "rig_demo", "genai_bot::main", "aws_agent", "hyper_chat::turn"] {
            assert!(!is_client_crate(target), "{target}");
        }
    }
}
