//! The size of what a request orders.

use super::*;
use crate::{
    model::{Demand, TokenDemand},
    wire::{Context, RequestLines, read_request},
};

/// With pictures of 4,800 tokens.
fn demand(body: &Value) -> TokenDemand {
    let request = read_request(Format::OpenAiChat, body.to_string().as_bytes(), 0, None);
    let Demand::Tokens(demand) = request.demand(Some("claude"), Context::None) else { panic!() };
    demand
}

fn in_message(part: Value) -> Value {
    json!({"messages": [{"role": "user", "content": [part]}]})
}

fn in_contents(part: Value) -> Value {
    json!({"contents": [{"parts": [part]}]})
}

#[test]
fn a_picture_counts_by_its_model_wherever_a_format_puts_it() {
    let data = "A".repeat(100_000);
    let inline = json!({"inlineData": {"mimeType": "image/png", "data": data}});
    let image = json!({"type": "image", "source": {"data": data}});
    for body in [
        in_message(json!({"type": "image_url", "image_url": {"url": data}})),
        in_message(json!({"type": "tool_result", "content": [image]})),
        in_message(json!({"type": "document", "source": {"type": "content", "content": [image]}})),
        in_message(json!({"toolResult": {"content": [{"image": {"source": {"bytes": data}}}]}})),
        json!({"messages": [{"content": "See", "images": [data]}]}),
        json!({"prompt": "See", "images": [data]}),
        in_contents(json!({"functionResponse": {"parts": [inline]}})),
        json!({"contents": [], "systemInstruction": {"parts": [inline]}}),
        json!({"input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": data}]}]}),
        json!({"input": [{"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": data}}]}),
    ] {
        let most = demand(&body).limits.input_tokens.unwrap();
        assert!((6800..7000).contains(&most), "{most}: {:.200}", body.to_string());
    }
}

#[test]
fn what_has_no_size_leaves_the_input_to_the_window() {
    for body in [
        in_message(json!({"type": "document", "source": {"type": "file", "file_id": "a"}})),
        in_message(json!({"type": "input_audio"})),
        in_message(json!({"video": {}})),
        in_contents(json!({"fileData": {"fileUri": "a"}})),
        json!({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}),
        json!({"input": [{"id": "a"}]}),
        json!({"input": [{"type": "reasoning", "id": "a", "encrypted_content": null}]}),
        json!({"input": "Hi", "conversation": "a"}),
        json!({"input": "Hi", "previous_response_id": "a"}),
        json!({"contents": [], "cachedContent": "a"}),
        json!({"prompt": {"id": "a"}}),
    ] {
        let demand = demand(&body);
        assert!(demand.is_bounded && demand.limits.input_tokens.is_none(), "{body}");
    }
}

#[test]
fn names_in_schemas_arguments_and_results_mean_nothing() {
    let decoy = json!({"type": "document", "file": 1, "image": 2, "content": [{"type": "image"}]});
    for body in [
        json!({"messages": [], "tools": [{"type": "function", "function": {"parameters": decoy}}]}),
        in_message(json!({"type": "tool_use", "input": decoy})),
        in_message(json!({"toolResult": {"content": [{"json": decoy}]}})),
        in_message(json!({"type": "document", "source": {"type": "text", "data": "Hi"}})),
        in_contents(json!({"functionCall": {"args": decoy}, "thoughtSignature": "a"})),
        in_contents(json!({"functionResponse": {"response": decoy}})),
        json!({"input": [{"type": "function_result", "result": decoy}]}),
        json!({"input": [{"type": "reasoning", "id": "a", "encrypted_content": "b"}]}),
        json!({"input": "Hi", "previous_response_id": null, "conversation": null}),
    ] {
        let bytes = body.to_string().len() as u64;
        assert_eq!(demand(&body).limits.input_tokens, Some(bytes + 2000), "{body}");
    }
}

#[test]
fn only_what_the_provider_runs_takes_the_bound_away() {
    let is_bounded = |tool: Value| demand(&json!({"messages": [], "tools": [tool]})).is_bounded;
    for kind in
        ["text_editor_20250728", "computer_20250124", "memory_20250818", "apply_patch", "shell"]
    {
        assert!(is_bounded(json!({"type": kind})), "{kind}");
    }
    for kind in
        ["web_search_20250305", "code_execution_20250825", "mcp", "mcp_toolset", "file_search"]
    {
        assert!(!is_bounded(json!({"type": kind})), "{kind}");
    }
    assert!(!is_bounded(json!({"type": "shell", "environment": {"type": "container_auto"}})));
    assert!(!is_bounded(json!({"functionDeclarations": [], "googleSearch": {}})));
    assert!(is_bounded(json!({"functionDeclarations": [], "googleSearch": null})));
}

#[test]
fn a_batchs_file_comes_to_the_same_however_it_is_cut() {
    let body = json!({"model": "m", "max_tokens": 7, "messages": []});
    let line = json!({"custom_id": "a", "body": body});
    let file =
        format!("--b\r\nContent-Type: text/plain\r\n\r\n\u{feff}{line}\n {line}\r\n--b--\r\n");
    for size in 1..file.len() {
        let mut lines = RequestLines::default();
        file.as_bytes().chunks(size).for_each(|bytes| lines.feed(bytes));
        let [requests] = &*lines.finish().unwrap() else { panic!() };
        assert_eq!((requests.count, requests.limits), (2, demand(&body).limits));
    }
    for other in
        [format!("{line}\n{{\"body\":"), r#"{"messages": []}"#.to_owned(), "%PDF".to_owned()]
    {
        let mut lines = RequestLines::default();
        lines.feed(other.as_bytes());
        assert_eq!(lines.finish(), None, "{other}");
    }
}

#[test]
fn a_text_beside_a_picture_in_one_part_counts_too() {
    let part = json!({"image": "A".repeat(100_000), "text": "a".repeat(50_000)});
    let most = demand(&in_message(part)).limits.input_tokens.unwrap();
    assert!((56_800..57_000).contains(&most), "{most}");
}
