//! The settings in a request's body.

use super::*;
use crate::wire::{RequestFacts, read_request};

fn read(format: Format, body: Value) -> RequestFacts {
    read_request(format, format!("\n{body:#}").as_bytes(), 0, None)
}

fn settings(facts: RequestFacts) -> RequestFacts {
    RequestFacts { billing: Default::default(), order: Default::default(), ..facts }
}

#[test]
fn settings_are_read_and_the_prompt_is_passed_over() {
    let body = json!({
        "messages": [{"content": "\"seed\": 1 ".repeat(10_000), "model": "decoy"}],
        "tools": [{"function": {"parameters": {"temperature": 2}}}],
        "model": "model-1", "stream": true, "max_completion_tokens": 64, "max_tokens": null,
        "temperature": 0.5, "top_p": 1, "frequency_penalty": -0.5, "presence_penalty": 0.25,
        "seed": -7, "n": 2, "stop": "END", "reasoning_effort": "low", "service_tier": "flex",
        "response_format": {"type": "json_schema", "json_schema": {"name": "a"}},
    });
    let expected = RequestFacts {
        model: Some("model-1".into()),
        stream: Some(true),
        max_tokens: Some(64),
        temperature: Some(0.5),
        top_p: Some(1.0),
        frequency_penalty: Some(-0.5),
        presence_penalty: Some(0.25),
        seed: Some(-7),
        choice_count: Some(2),
        stop_sequences: vec!["END".into()],
        reasoning_level: Some("low".into()),
        service_tier: Some("flex".into()),
        output_type: Some("json"),
        ..RequestFacts::default()
    };
    assert_eq!(settings(read(Format::OpenAiChat, body)), expected);
}

#[test]
fn each_format_has_its_own_names_for_the_same_settings() {
    let stop = ["\n\n"];
    for (format, body) in [
        (Format::Anthropic, json!({"max_tokens": 9, "top_p": 0.5, "stop_sequences": stop})),
        (Format::Cohere, json!({"max_tokens": 9, "p": 0.5, "stop_sequences": stop})),
        (
            Format::Gemini,
            json!({"generationConfig": {"maxOutputTokens": 9, "topP": 0.5, "stopSequences": stop}}),
        ),
        (
            Format::BedrockConverse,
            json!({"inferenceConfig": {"maxTokens": 9, "topP": 0.5, "stopSequences": stop}}),
        ),
        (Format::Ollama, json!({"options": {"num_predict": 9, "top_p": 0.5, "stop": stop}})),
    ] {
        let facts = read(format, body);
        assert_eq!((facts.max_tokens, facts.top_p), (Some(9), Some(0.5)), "{format:?}");
        assert_eq!(facts.stop_sequences, stop);
    }
}

#[test]
fn responses_and_embeddings_have_settings_of_their_own() {
    let body = json!({
        "previous_response_id": "resp_1", "reasoning": {"effort": "high"},
        "text": {"format": {"type": "text"}},
    });
    let facts = read(Format::OpenAiResponses, body);
    assert_eq!(facts.previous_response_id.as_deref(), Some("resp_1"));
    assert_eq!((facts.reasoning_level.as_deref(), facts.output_type), (Some("high"), Some("text")));

    let facts =
        read(Format::OpenAiEmbeddings, json!({"encoding_format": "base64", "dimensions": 256}));
    assert_eq!((facts.encoding_format.as_deref(), facts.dimensions), (Some("base64"), Some(256)));
}

#[test]
fn a_form_gives_its_model() {
    let body =
        "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nwhisper-1\r\n--b--\r\n";
    assert_eq!(
        read_request(Format::OpenAiAudio, body.as_bytes(), 0, None).model.as_deref(),
        Some("whisper-1")
    );
}

#[test]
fn what_cannot_be_read_is_left_out() {
    for body in
        ["", "model", "--", r#"{"model":"a""#, r#"{"model":7,"stream":"yes","max_tokens":-1}"#]
    {
        assert_eq!(
            settings(read_request(Format::OpenAiChat, body.as_bytes(), 0, None)),
            RequestFacts::default(),
            "{body}"
        );
    }
}
