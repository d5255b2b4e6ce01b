//! The objects in which providers count the uses of their hosted tools.

use super::counts::incidental;
use crate::{
    model::Detail,
    wire::{draft::Draft, json::Json},
};

/// Reads running totals by tool. One that is not known here is an unknown fee.
pub(super) fn read(draft: &mut Draft, object: Json<'_>) {
    let mut unknown = 0_u64;
    for (tool, value) in object.members().filter(|(_, value)| shows_use(*value)) {
        let count = incidental(value.any(&["invocation", "num_requests"]).or(|| value));
        let (detail, count) = match (tool, count) {
            (b"tool_calls_requested" | b"tool_calls_executed" | b"mcp_calls" | b"image_gen", _) => {
                continue;
            }
            (
                b"web_search_requests" | b"web_search_calls" | b"web_search" | b"search_web",
                Some(count),
            ) => (Detail::WebSearches, count),
            (b"web_fetch_requests" | b"fetch_url", Some(count)) => (Detail::WebFetches, count),
            (b"file_search_calls", Some(count)) => (Detail::StorageSearches, count),
            (b"code_interpreter_calls", Some(count)) => (Detail::CodeExecutions, count),
            (b"code_execution_requests", _) => (Detail::Containers, 1),
            _ => {
                unknown = unknown.saturating_add(count.unwrap_or(1));
                continue;
            }
        };
        draft.fees().at_least(detail, count);
    }
    if unknown > 0 {
        draft.fees().at_least(Detail::UnknownFees, unknown);
    }
}

/// Whether a value is anything but zeros and names, however deep.
pub(super) fn shows_use(value: Json<'_>) -> bool {
    value.number_or_quoted().is_some_and(|number| number != 0.0) || value.values().any(shows_use)
}
