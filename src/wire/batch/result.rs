//! One result of a batch: the provider's envelope, and in it an endpoint's usual response.

use jiff::Timestamp;
use xxhash_rust::xxh3::Xxh3Default;

use crate::{
    model::{
        BATCH, BatchResult, Name, Record, Sighting, Source, UNNAMED_RESULT, is_unique_response_id,
    },
    wire::{
        End, Format, OTHER_OPERATION,
        draft::Draft,
        formats::{self, Memory},
        json::Json,
    },
};

/// How one request of a batch ended.
pub(super) enum Outcome<T> {
    Billed(T),
    /// It failed, or was for something that costs nothing.
    Free,
}

/// `None` if `line` is not the outcome of a request. `hasher` has had the line's bytes.
pub(super) fn read(
    line: Json<'_>,
    hasher: &Xxh3Default,
    provider: Option<&str>,
) -> Option<Outcome<BatchResult>> {
    let Outcome::Billed(body) = response_in(line)? else { return Some(Outcome::Free) };
    let format =
        if line.get("modelOutput").exists() { Format::BedrockInvoke } else { format_of(body) };
    let rules = formats::rules(format);
    let mut draft = Draft::default();
    draft.memory = Memory::new(provider);
    draft.whole_body = true;
    if let Err(fault) = (rules.read)(&mut draft, body) {
        draft.fault(fault);
    }
    draft.end();
    (rules.close)(&mut draft, End::Complete);
    let scan = draft.finish(End::Complete);

    let is_embedding = body.any(&["embedding", "embeddings"]).exists();
    let operation = match format {
        _ if is_embedding => "embeddings",
        Format::Other if body.get("usage_info").exists() => "ocr",
        Format::Other => OTHER_OPERATION,
        format => format.operation(),
    };
    let mut record = Record {
        operation: Some(Name::from_static(operation)),
        ..Record::new(Name::default(), Timestamp::UNIX_EPOCH, Source::Fetch)
    };
    let other_models = scan.describe(&mut record);
    // Most bodies name the standard tier, although the call is billed as part of a batch.
    record.service_tier = Some(Name::from_static(BATCH));
    record.request_id = line.get("response").get("request_id").name();
    // Ledgers hold these ids, so the way that they are made can never change.
    let line_id = if line.get("custom_id").exists() { line.get("id").name() } else { None };
    let own_ids = [record.response_id.take(), line_id];
    let id = match own_ids.into_iter().flatten().find(|id| is_unique_response_id(id)) {
        Some(id) => id,
        None => Name::format(format_args!("{UNNAMED_RESULT}{:032x}", hasher.digest128())),
    };
    record.response_id = Some(id);

    let ran_at = body.any(&["created", "created_at", "createTime"]).time();
    let sighting = Sighting { other_models, ..Sighting::untimed(record) };
    Some(Outcome::Billed(BatchResult {
        sighting,
        ran_at: ran_at.or_else(|| line.get("processed_time").time()),
    }))
}

pub(super) fn is_outcome(line: Json<'_>) -> bool {
    response_in(line).is_some()
}

/// Whether it has the name that its request was given, which no other of the batch has.
pub(super) fn names_its_request(line: Json<'_>) -> bool {
    line.any(&["custom_id", "key", "recordId"]).exists()
}

/// Takes the response out of the provider's envelope. `None` if `line` is no such envelope.
fn response_in(line: Json<'_>) -> Option<Outcome<Json<'_>>> {
    let response = line.get("response");
    let has = |key| line.get(key).exists();
    let has_failed = has("error") || line.get("status").is_filled();
    let outcome_of = |body| {
        if Json::is_filled(body) && body.is_object() {
            Some(Outcome::Billed(body))
        } else {
            has_failed.then_some(Outcome::Free)
        }
    };
    if has("batch_result") {
        // xAI.
        let result = line.get("batch_result");
        match result.get("response").values().find(|body| body.is_object()) {
            Some(body) => Some(Outcome::Billed(body)),
            None => result.get("error").exists().then_some(Outcome::Free),
        }
    } else if has("custom_id") && line.get("result").get("type").exists() {
        // Anthropic.
        let message = line.get("result").get("message");
        if line.get("result").get("type").str_bytes() == b"succeeded" {
            message.is_object().then_some(Outcome::Billed(message))
        } else {
            Some(Outcome::Free)
        }
    } else if has("custom_id") && response.get("status_code").exists() {
        // OpenAI, and those who follow it. Moderation is free.
        let is_free = response.get("status_code").integer() >= Some(400)
            || response.get("body").get("id").str_bytes().starts_with(b"modr-");
        if is_free { Some(Outcome::Free) } else { outcome_of(response.get("body")) }
    } else if has("modelInput") || has("modelOutput") {
        // Bedrock.
        outcome_of(line.get("modelOutput"))
    } else if has("instance") && line.get("predictions").is_filled() {
        // Vertex AI's embeddings.
        Some(Outcome::Billed(line))
    } else if is_model_response(response) {
        // Gemini and Vertex AI.
        Some(Outcome::Billed(response))
    } else {
        // A failure has no response to know it by. A batch's own status can have `metadata` and
        // `status` too, but it also has a `name` or an `object`.
        let is_request =
            line.any(&["custom_id", "key", "request", "instance", "metadata"]).exists();
        let is_failed_request = is_request && has_failed && !has("name") && !has("object");
        let is_only_an_error = has("error") && line.members().count() == 1;
        (is_failed_request || is_only_an_error).then_some(Outcome::Free)
    }
}

fn is_model_response(body: Json<'_>) -> bool {
    body.any(&["candidates", "usageMetadata", "promptFeedback", "embedding", "usage"]).exists()
}

fn format_of(body: Json<'_>) -> Format {
    let has = |key| body.get(key).exists();
    match body.any(&["object", "type"]).str_bytes() {
        b"response" => Format::OpenAiResponses,
        b"message" => Format::Anthropic,
        _ if has("choices") => Format::OpenAiChat,
        _ if has("embedding") || has("predictions") => Format::GeminiEmbeddings,
        _ if has("candidates") || has("usageMetadata") || has("promptFeedback") => Format::Gemini,
        b"" if has("data") && has("created") => Format::OpenAiImages,
        _ if has("data") => Format::OpenAiEmbeddings,
        _ => Format::Other,
    }
}
