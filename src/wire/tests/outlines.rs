//! Which changes to a request change the hashes of its outline.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    model::Outline,
    wire::{Format, read_request},
};

fn outline_of(format: Format, body: &Value) -> Arc<Outline> {
    read_request(format, body.to_string().as_bytes(), 0, Some(0)).outline.unwrap()
}

fn with_system(system: Value) -> Arc<Outline> {
    let messages = json!([{"role": "user", "content": [{"text": "Hi"}]}]);
    outline_of(Format::BedrockConverse, &json!({"system": system, "messages": messages}))
}

#[test]
fn a_system_prompt_that_is_one_part_and_no_list_is_outlined() {
    let outline = |text: &str| {
        let contents = json!([{"parts": [{"text": "Hi"}]}]);
        let body = json!({"systemInstruction": {"parts": {"text": text}}, "contents": contents});
        outline_of(Format::Gemini, &body)
    };
    assert_ne!(outline("Be brief.").system()[0].hash, outline("Be thorough.").system()[0].hash);
}

#[test]
fn a_change_of_values_is_told_from_a_change_of_words() {
    let plain = |text: &str| json!({"text": text});
    let guarded = |text: &str| json!({"guardContent": {"text": {"text": text}}});
    for block in [plain, guarded] {
        let original = with_system(json!([block("Run 12 of 34 began at 09:15.")]));
        for (text, has_the_same_words) in [
            ("Run 12 of 34 began at 09:16.", true),
            ("Run 34 of 12 began at 09:15.", true),
            ("Run 1 of 234 began at 09:15.", true),
            ("Run 12 of 34 ended at 09:15.", false),
            ("Run of 12 34 began at 09:15.", false),
        ] {
            let changed = with_system(json!([block(text)]));
            assert_ne!(changed.system()[0].hash, original.system()[0].hash, "{text}");
            let is_same = changed.system_without_values == original.system_without_values;
            assert_eq!(is_same, has_the_same_words, "{text}");
        }
    }
}

#[test]
fn a_picture_is_no_text_wherever_it_stands() {
    let picture = json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA"});
    for body in [
        json!({"input": [{"role": "user", "content": [picture]}]}),
        json!({"input": [{"role": "user", "type": "text", "content": [picture]}]}),
        json!({"instructions": [picture], "input": "Hi"}),
    ] {
        let block = outline_of(Format::OpenAiResponses, &body).blocks[0];
        assert_eq!((block.bytes, block.has_media), (0, true), "{body}");
    }
}

#[test]
fn a_result_keeps_its_hash_when_it_is_put_in_a_list_to_be_marked() {
    let hash_of = |content: Value| {
        let result = json!({"type": "tool_result", "tool_use_id": "a", "content": content});
        let body = json!({"messages": [{"role": "user", "content": [result]}]});
        outline_of(Format::Anthropic, &body).blocks[0].hash
    };
    let marked = json!([{"type": "text", "text": "Done", "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(hash_of(marked), hash_of(json!("Done")));
    assert_ne!(hash_of(json!("Gone")), hash_of(json!("Done")));
}
