//! The hosted tools of OpenAI Responses: as items of the output, and as counted in `tool_usage`.

use super::{openai_images, tool_counts};
use crate::{
    model::{Detail, Name, OtherModel, Unreadable},
    wire::{draft::Draft, json::Json},
};

/// What the response's list of tools says about their fees.
#[derive(Default)]
pub(super) struct Offered {
    has_preview_search: bool,
    has_hosted_shell: bool,
    image_model: Option<Name>,
}

pub(super) fn read_offered(draft: &mut Draft, tools: Json<'_>) {
    let offered = &mut draft.memory.offered;
    for tool in tools.items() {
        match tool.get("type").str_bytes() {
            b"shell" => offered.has_hosted_shell |= is_in_container(tool),
            b"image_generation" => offered.image_model = tool.get("model").name(),
            kind => offered.has_preview_search |= kind.starts_with(b"web_search_preview"),
        }
    }
}

/// Reads a finished item, which stands at `position` in the output.
pub(super) fn read_item(draft: &mut Draft, item: Json<'_>, position: i64) {
    let Some(tool) = item.get("type").str_bytes().strip_suffix(b"_call") else { return };
    let detail = match tool {
        // The application runs these, or they have no fee.
        b"function" | b"custom_tool" | b"computer" | b"local_shell" | b"apply_patch" | b"mcp"
        | b"tool_search" => return,
        b"shell" if !(draft.memory.offered.has_hosted_shell || is_in_container(item)) => return,
        b"shell" | b"code_interpreter" => {
            let container =
                item.get("container_id").or(|| item.get("environment").get("container_id"));
            return draft.fees().once(Detail::Containers, container.str_bytes());
        }
        // Opening a page, or looking in one, is free.
        b"web_search" if !matches!(item.get("action").get("type").str_bytes(), b"search" | b"") => {
            Detail::FurtherPasses
        }
        b"web_search" => Detail::WebSearches,
        b"file_search" => Detail::StorageSearches,
        b"image_generation" => Detail::OutputImages,
        _ => Detail::UnknownFees,
    };
    // Some gateways give an item a new id in each event.
    draft.fees().once(detail, position);
}

/// Reads a final `tool_usage`, whose counts are the billed ones and replace those of the items.
pub(super) fn read_usage(draft: &mut Draft, tool_usage: Json<'_>) -> Result<(), Unreadable> {
    if tool_usage.get("web_search").get("num_requests").exists() {
        draft.fees().take(Detail::WebSearches);
    }
    tool_counts::read(draft, tool_usage);

    let image_tool = tool_usage.get("image_gen");
    if tool_counts::shows_use(image_tool) {
        let usage = openai_images::usage(draft, image_tool)?;
        if usage.output_tokens > Some(0) {
            draft.fees().take(Detail::OutputImages);
        }
        if tool_counts::shows_use(image_tool.get("svg_usage")) {
            draft.fees().at_least(Detail::UnknownFees, 1);
        }
        let model = draft.memory.offered.image_model.clone().unwrap_or(OtherModel::UNNAMED);
        draft.scan.other_models = vec![OtherModel { model, usage, refusal: None }];
    }
    Ok(())
}

pub(super) fn close(draft: &mut Draft) {
    if draft.memory.offered.has_preview_search {
        let searches = draft.fees().take(Detail::WebSearches);
        draft.fees().add(Detail::PreviewSearches, searches);
    }
}

fn is_in_container(shell: Json<'_>) -> bool {
    shell.get("environment").get("type").str_bytes().starts_with(b"container")
}
