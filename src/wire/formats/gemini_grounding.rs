//! What Gemini's grounding is billed by: its distinct queries, or counts of them.

use crate::{
    model::Detail,
    wire::{
        draft::Draft,
        json::{Json, Keep},
    },
};

/// Where the sources came from. Only they tell queries of Maps from those of the web.
#[derive(Default)]
pub(super) struct Sources {
    web: bool,
    maps: bool,
}

pub(super) fn keep(key: &[u8]) -> Option<Keep> {
    matches!(
        key,
        b"groundingMetadata"
            | b"groundingChunks"
            | b"webSearchQueries"
            | b"imageSearchQueries"
            | b"retrievalQueries"
            | b"toolCall"
            | b"args"
            | b"queries"
    )
    .then_some(Keep::Members)
}

/// Fetched pages and searched files have metadata too, but no queries and no fee.
pub(super) fn read_metadata(draft: &mut Draft, metadata: Json<'_>) {
    if !metadata.exists() {
        return;
    }
    add_queries(draft, Detail::WebSearches, "web", metadata.get("webSearchQueries"));
    add_queries(draft, Detail::WebSearches, "images", metadata.get("imageSearchQueries"));
    add_queries(draft, Detail::Retrievals, "data", metadata.get("retrievalQueries"));
    for chunk in metadata.get("groundingChunks").items() {
        draft.memory.sources.web |= chunk.get("web").exists();
        draft.memory.sources.maps |= chunk.get("maps").exists();
    }
}

/// A part that shows a hosted tool at work. Its queries may be in the metadata as well.
pub(super) fn read_tool_call(draft: &mut Draft, call: Json<'_>) {
    let queries = call.get("args").get("queries");
    match call.get("toolType").str_bytes() {
        b"" | b"URL_CONTEXT" | b"FILE_SEARCH" => {}
        b"GOOGLE_SEARCH_WEB" => add_queries(draft, Detail::WebSearches, "web", queries),
        b"GOOGLE_SEARCH_IMAGE" => add_queries(draft, Detail::WebSearches, "images", queries),
        b"GOOGLE_MAPS" => {
            draft.memory.sources.maps = true;
            add_queries(draft, Detail::WebSearches, "web", queries);
        }
        other => draft.fees().once(Detail::UnknownFees, (other, call.get("id").str_bytes())),
    }
}

/// Interactions' `grounding_tool_count`.
pub(super) fn read_counts(draft: &mut Draft, counts: Json<'_>) {
    for entry in counts.items() {
        let (detail, count) = match (entry.get("type").str_bytes(), entry.get("count").count()) {
            (_, Ok(None)) => continue,
            (b"google_search", Ok(Some(count))) => (Detail::WebSearches, count),
            (b"google_maps", Ok(Some(count))) => (Detail::MapsSearches, count),
            (b"retrieval", Ok(Some(count))) => (Detail::Retrievals, count),
            (_, count) => (Detail::UnknownFees, count.ok().flatten().unwrap_or(1)),
        };
        draft.fees().at_least(detail, count);
    }
}

pub(super) fn close(draft: &mut Draft) {
    let Sources { web, maps } = draft.memory.sources;
    if maps {
        let queries = if web { 0 } else { draft.fees().take(Detail::WebSearches) };
        draft.fees().add(Detail::MapsSearches, queries.max(1));
    }
}

fn add_queries(draft: &mut Draft, detail: Detail, list: &str, queries: Json<'_>) {
    for query in queries.items().filter_map(Json::name) {
        draft.fees().once(detail, (list, query));
    }
}
