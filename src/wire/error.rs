//! The fixed codes for errors that have no HTTP status of their own.

use super::json::Json;
pub(crate) use crate::model::TIMEOUT;

/// The transport failed before the response ended.
pub(crate) const CONNECTION: &str = "connection";
/// The provider reported an error that no other code fits.
pub(super) const PROVIDER_ERROR: &str = "provider_error";

/// Each code with the statuses, and the parts of providers' own codes, that mean it. The first
/// match wins.
const KINDS: [(&str, &[i64], &[&str]); 8] = [
    ("quota_exceeded", &[402], &["quota", "billing", "credit"]),
    ("rate_limited", &[429], &["ratelimit", "throttl", "resourceexhausted", "toomanyrequests"]),
    ("overloaded", &[503, 529], &["overload", "unavailable"]),
    (TIMEOUT, &[408, 504], &["timeout", "deadline"]),
    ("content_filter", &[], &["contentfilter", "contentpolicy", "moderation", "safety"]),
    ("unauthorized", &[401, 403], &["auth", "permission", "accessdenied", "apikey"]),
    ("invalid_request", &[400, 404, 413, 422], &["invalid", "validation", "notfound", "context"]),
    ("server_error", &[500, 502], &["server", "internal", "apierror", "modelstream"]),
];

/// Whether an error's page says that the provider has no capacity. Nothing else is ever read from
/// an error's message.
pub(super) fn tells_of_overload(page: &[u8]) -> bool {
    let page = String::from_utf8_lossy(page).to_ascii_lowercase();
    page.contains("overloaded") || page.contains("high demand")
}

/// Whether an `error` member says anything. Typed clients write one with every field empty.
pub(super) fn is_reported(error: Json<'_>) -> bool {
    let says = |value: Json<'_>| value.is_filled() || value.integer().is_some_and(|code| code != 0);
    if error.is_object() {
        error.members().any(|(_, value)| says(value))
    } else {
        error.is_filled()
    }
}

/// The code for an error object. Its message is never looked at.
pub(super) fn classify(error: Json<'_>) -> &'static str {
    for key in ["code", "type", "status", "status_code"] {
        let value = error.get(key);
        let code = match status(value) {
            Some(status) => first_code(|(_, statuses, _)| statuses.contains(&status)),
            None => classify_word(value.str_bytes()),
        };
        if code != PROVIDER_ERROR {
            return code;
        }
    }
    PROVIDER_ERROR
}

/// Our code for a provider's own code, such as `overloaded_error` or `throttlingException`.
pub(super) fn classify_word(word: &[u8]) -> &'static str {
    let letters = word.iter().take(64).filter(|byte| byte.is_ascii_alphabetic());
    let word: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    first_code(|(_, _, parts)| parts.iter().any(|part| word.contains(part)))
}

/// LiteLLM writes the status as a string.
fn status(value: Json<'_>) -> Option<i64> {
    value.integer().or_else(|| str::from_utf8(value.str_bytes()).ok()?.parse().ok())
}

/// The code of the first row of [`KINDS`] that fits.
fn first_code(fits: impl Fn(&(&str, &[i64], &[&str])) -> bool) -> &'static str {
    KINDS.into_iter().find(|kind| fits(kind)).map_or(PROVIDER_ERROR, |(code, ..)| code)
}
