//! The object that each provider gives for a batch, when it is created or polled.

use crate::{
    model::{BatchStatus, Name},
    wire::json::{Json, Keep},
};

/// The states of a batch that will run no further. They are matched as suffixes and without regard
/// to case, which covers `JOB_STATE_SUCCEEDED` and `PartiallyCompleted`.
const LAST_STATES: [&str; 10] = [
    "completed",
    "succeeded",
    "success",
    "ended",
    "failed",
    "expired",
    "cancelled",
    "canceled",
    "stopped",
    "timeout_exceeded",
];

pub(in crate::wire) fn keep(key: &[u8]) -> Option<Keep> {
    let is_kept = matches!(
        key,
        b"request_counts"
            | b"metadata"
            | b"batchStats"
            | b"state"
            | b"dest"
            | b"completionStats"
            | b"outputInfo"
    );
    is_kept.then_some(Keep::Members)
}

/// The last segment of a resource name or an ARN, which is what a URL has too.
pub(in crate::wire) fn id_of_batch(batch: Json<'_>) -> Option<Name> {
    last_segment(batch.any(&["batch_id", "jobArn", "id", "name"]))
}

pub(in crate::wire) fn read(object: Json<'_>) -> Option<BatchStatus> {
    // Bedrock's manifest, which lies beside its results.
    if object.get("processedRecordCount").exists() {
        let successes = count(object.get("successRecordCount"));
        return Some(BatchStatus { is_over: true, successes, ..BatchStatus::default() });
    }
    let name = object.get("name").str_bytes();
    let is_googles = [&b"batches/"[..], b"/batchPredictionJobs/"]
        .iter()
        .any(|part| memchr::memmem::find(name, part).is_some());
    let is_batch = is_googles
        || object.any(&["batch_id", "jobArn"]).exists()
        || matches!(object.any(&["object", "type"]).str_bytes(), b"batch" | b"message_batch");
    if !is_batch {
        return None;
    }
    // The Gemini API wraps it in an operation.
    let batch = if is_googles { object.get("metadata").or(|| object) } else { object };
    let state = batch.any(&["status", "processing_status", "state"]);
    let is_over = match count(state.get("num_pending")) {
        // xAI's batch stays open for further requests, so it counts as over while none is pending.
        Some(pending) => pending == 0 && count(state.get("num_requests")) > Some(0),
        None => LAST_STATES
            .iter()
            .any(|last| state.str_bytes().to_ascii_lowercase().ends_with(last.as_bytes())),
    };
    let counts = batch.any(&["request_counts", "batchStats", "completionStats"]);
    let successes = counts
        .any(&["completed", "succeeded", "successfulRequestCount", "successfulCount"])
        .or(|| batch.any(&["succeeded_requests", "successRecordCount"]))
        .or(|| state.get("num_success"));
    let output = batch
        .first_filled(&["output_file_id", "output_file"])
        .or(|| batch.get("output").or(|| object.get("response")).get("responsesFile"))
        .or(|| batch.get("outputInfo").get("gcsOutputDirectory"));
    let successes = match count(successes) {
        // Google leaves out a count of zero.
        None if is_googles && counts.exists() => Some(0),
        // A file of results outweighs a count that says there are none.
        Some(0) if !is_googles && output.exists() => None,
        successes => successes,
    };
    let times = ["completed_at", "ended_at", "endTime", "created_at", "createTime", "submitTime"];
    Some(BatchStatus {
        id: id_of_batch(object),
        model: batch.any(&["model", "modelId"]).name(),
        ran_at: times.into_iter().find_map(|key| batch.get(key).time()),
        is_over,
        successes,
        requests: requests_in(batch).filter(|count| *count > 0),
        output: last_segment(output),
    })
}

fn requests_in(batch: Json<'_>) -> Option<u64> {
    let counts = batch.any(&["request_counts", "batchStats"]);
    let total = counts.any(&["total", "requestCount"]).or(|| batch.get("total_requests"));
    if let Some(total) = count(total) {
        return Some(total);
    }
    // Anthropic has no total, but a count for each state. xAI's total grows, so it is not read.
    if counts.get("processing").exists() {
        return Some(counts.values().filter_map(count).fold(0, u64::saturating_add));
    }
    None
}

/// Google writes counts as strings.
fn count(value: Json<'_>) -> Option<u64> {
    value.number_or_quoted().filter(|count| *count >= 0.0).map(|count| count as u64)
}

fn last_segment(path: Json<'_>) -> Option<Name> {
    Name::non_empty(path.name()?.trim_end_matches('/').rsplit('/').next()?)
}
