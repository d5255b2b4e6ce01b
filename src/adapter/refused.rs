//! The response that stands in for a request that a budget refused.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use serde_json::json;

use crate::{
    model::{REFUSAL_MARK, Refusal},
    wire::Format,
};

/// Its body is in the shape of the provider's own errors, so that each client reads it as one.
pub(super) fn response(refusal: &Refusal, format: Format) -> Response<Bytes> {
    // The mark is in the message too, since some clients keep nothing else of an error.
    let message = format!("{refusal} ({REFUSAL_MARK})");
    let body = match format {
        Format::Anthropic => {
            json!({"type": "error", "error": {"type": "billing_error", "message": message}})
        }
        Format::Gemini | Format::GeminiEmbeddings | Format::GeminiInteractions => {
            json!({"error": {"code": 402, "status": "FAILED_PRECONDITION", "message": message}})
        }
        Format::BedrockConverse | Format::BedrockInvoke | Format::Cohere => {
            json!({"message": message})
        }
        Format::Ollama => json!({"error": message}),
        _ => {
            json!({"error": {"type": "billing_error", "code": "budget_refused", "param": null, "message": message}})
        }
    };
    let mut response = Response::new(Bytes::from(body.to_string()));
    *response.status_mut() = StatusCode::PAYMENT_REQUIRED;
    response.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (HeaderName::from_static(REFUSAL_MARK), HeaderValue::from_static("true")),
        (HeaderName::from_static("x-should-retry"), HeaderValue::from_static("false")),
    ]);
    // The refusal is recorded already, so an outer adapter must not count this response.
    response.extensions_mut().insert(super::exchange::Tapped);
    response
}
