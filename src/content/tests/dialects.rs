use super::*;

fn weather_call() -> Value {
    json!({"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Évora"}})
}

/// What each dialect's request in this file says.
fn history(result_role: &str) -> Value {
    json!([
        {"role": "user", "parts": [
            {"type": "text", "content": "Where?"}, {"type": "blob", "modality": "image"}]},
        {"role": "assistant", "parts": [weather_call()]},
        {"role": result_role, "parts": [
            {"type": "tool_call_response", "id": "c1", "response": "sunny"}]},
    ])
}

/// Checks that a body and a stream say the same reply, however they are cut or framed.
fn assert_replies(api: Api, body: Value, events: Vec<Value>) {
    let expected = json!({OUTPUT: [{"role": "assistant", "parts": [
        {"type": "reasoning", "content": "Hmm"}, {"type": "text", "content": "Olá"}, weather_call(),
    ]}]});
    let stream = sse(events.clone());
    for response in [
        format!("\n{body:#}"),
        format!("\u{feff}{stream}data: [DONE]\n\n"),
        stream.replace('\n', "\r\n").replace("\":{", "\":\r\ndata:{"),
        stream.replace('\n', "\r"),
        stream.trim_end().to_owned(),
    ] {
        for size in [1, 2, 7, usize::MAX] {
            let mut capture = Capture::new(Content::new(), api);
            response.as_bytes().chunks(size).for_each(|chunk| capture.feed(chunk));
            assert_eq!(attributes(capture, 1000), expected, "{size} bytes at a time: {response}");
        }
    }
    let mut capture = Capture::new(Content::new(), api);
    events.iter().for_each(|event| capture.event(event.to_string().as_bytes()));
    assert_eq!(attributes(capture, 1000), expected);
}

#[test]
fn chat_is_read_in_the_conventions_shape() {
    let call =
        json!({"id": "c1", "function": {"name": "weather", "arguments": r#"{"city":"Évora"}"#}});
    let request = json!({"messages": [
        {"role": "user", "content": [
            {"type": "text", "text": "Where?"},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "sunny"},
    ]});
    let seen = captured(Content::new(), Api::OpenAiChat, &request, "");
    assert_eq!(seen, json!({INPUT: history("tool")}));

    let message = json!({"reasoning_content": "Hmm", "content": "Olá", "tool_calls": [call]});
    let deltas = [
        json!({"role": "assistant", "content": ""}),
        json!({"reasoning": "Hmm", "reasoning_content": "Hmm"}),
        json!({"content": "Ol"}),
        json!({"content": "á"}),
        json!({"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "weather"}}]}),
        json!({"tool_calls": [{"index": 0, "function": {"arguments": "{\"city\":"}}]}),
        json!({"tool_calls": [{"index": 0, "function": {"arguments": "\"Évora\"}"}}]}),
    ];
    let body = json!({"choices": [{"message": message}]});
    assert_replies(Api::OpenAiChat, body, deltas.map(chat_delta).into());
}

#[test]
fn each_choice_is_a_message_of_its_own() {
    let chunk = |index, text| json!({"choices": [{"index": index, "delta": {"content": text}}]});
    let stream = sse([chunk(1, "b"), chunk(0, "a"), chunk(1, "b")]);
    let seen = captured(Content::new(), Api::OpenAiChat, &Value::Null, &stream);
    assert_eq!(seen[OUTPUT], json!([said("assistant", "a"), said("assistant", "bb")]));
}

#[test]
fn responses_are_read_in_the_conventions_shape() {
    let call = json!({
        "type": "function_call", "call_id": "c1", "name": "weather",
        "arguments": r#"{"city":"Évora"}"#,
    });
    let request = json!({"instructions": "Be brief", "input": [
        {"role": "user", "content": [
            {"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": "data:"}]},
        call,
        {"type": "function_call_output", "call_id": "c1", "output": "sunny"},
    ]});
    let seen = captured(Content::new(), Api::OpenAiResponses, &request, "");
    assert_eq!(seen[INPUT], history("tool"));
    assert_eq!(
        seen["gen_ai.system_instructions"],
        json!([{"type": "text", "content": "Be brief"}])
    );
    let seen = captured(Content::new(), Api::OpenAiResponses, &json!({"input": "Hi"}), "");
    assert_eq!(seen[INPUT], json!([said("user", "Hi")]));

    let thought =
        json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm"}]});
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Olá"}]});
    let body = json!({"output": [thought, message, call]});
    let completed = json!({"type": "response.completed", "response": body});
    let events = vec![
        json!({"type": "response.output_item.done", "output_index": 0, "item": thought}),
        json!({"type": "response.output_text.delta", "output_index": 1, "delta": "Olá"}),
        json!({"type": "response.output_item.done", "output_index": 1, "item": message}),
        json!({"type": "response.output_item.added", "output_index": 2, "item": call}),
        json!({"type": "response.function_call_arguments.delta", "output_index": 2,
               "delta": call["arguments"]}),
        json!({"type": "response.output_item.done", "output_index": 2, "item": call}),
        completed.clone(),
    ];
    assert_replies(Api::OpenAiResponses, body.clone(), events);
    assert_replies(Api::OpenAiResponses, body, vec![completed]);
}

#[test]
fn anthropic_messages_are_read_in_the_conventions_shape() {
    let call = |input| json!({"type": "tool_use", "id": "c1", "name": "weather", "input": input});
    let request = json!({"system": [{"type": "text", "text": "Be brief"}], "messages": [
        {"role": "user", "content": [
            {"type": "text", "text": "Where?"}, {"type": "image", "source": {"data": "AAAA"}}]},
        {"role": "assistant", "content": [call(json!({"city": "Évora"}))]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1",
                                      "content": [{"type": "text", "text": "sunny"}]}]},
    ]});
    let seen = captured(Content::new(), Api::Anthropic, &request, "");
    assert_eq!(seen[INPUT], history("user"));
    assert_eq!(
        seen["gen_ai.system_instructions"],
        json!([{"type": "text", "content": "Be brief"}])
    );

    let body = json!({"content": [
        {"type": "thinking", "thinking": "Hmm", "signature": "AAAA"},
        {"type": "text", "text": "Olá"},
        call(json!({"city": "Évora"})),
    ]});
    let start =
        |i, block| json!({"type": "content_block_start", "index": i, "content_block": block});
    let delta = |i, delta| json!({"type": "content_block_delta", "index": i, "delta": delta});
    let events = vec![
        start(0, json!({"type": "thinking", "thinking": ""})),
        delta(0, json!({"thinking": "Hmm"})),
        start(1, json!({"type": "text", "text": "O"})),
        delta(1, json!({"text": "lá"})),
        start(2, call(json!({}))),
        delta(2, json!({"partial_json": "{\"city\":"})),
        delta(2, json!({"partial_json": "\"Évora\"}"})),
    ];
    assert_replies(Api::Anthropic, body, events);
}

/// Recorded replies that ended before their first word.
const WORDLESS: [&str; 5] = [
    "chat-transports-agree-on-truncatio",
    "text-only-content-parts-are-flatte",
    "grammar-incomplete-max-output-tokens",
    "cross-surface-truncation-parity",
    "responses-streaming-reasoning-budg",
];

#[test]
#[ignore = "needs the recorded responses in ../shared/corpus"]
fn every_recorded_reply_gives_a_message_and_no_refusal_does() {
    let corpus = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus");
    let (mut read, mut wrong) = (0, Vec::new());
    for line in std::fs::read_to_string(corpus.join("cases.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let api = match case["format"].as_str().unwrap() {
            "openai-chat" => Api::OpenAiChat,
            "openai-responses" => Api::OpenAiResponses,
            "anthropic" => Api::Anthropic,
            _ => continue,
        };
        let body = std::fs::read_to_string(corpus.join(case["file"].as_str().unwrap())).unwrap();
        let has_output = captured(Content::new(), api, &Value::Null, &body)[OUTPUT].is_array();
        let is_wordless = WORDLESS.iter().any(|name| case["file"].as_str().unwrap().contains(name));
        let replied = case["expect"]["state"] == "measured" && !is_wordless;
        if (replied && !has_output) || (case["status"] != 200 && has_output) {
            wrong.push(case["file"].to_string());
        }
        read += 1;
    }
    assert_eq!((read, wrong), (198, vec![]));
}

#[test]
fn half_of_a_surrogate_pair_costs_only_itself() {
    let mut capture = Capture::new(Content::new(), Api::OpenAiChat);
    capture.request(
        br#"{"messages": [{"role": "user", "content": "a \ud83d and a good deal more"}]}"#,
    );
    let attributes = attributes(capture, usize::MAX);
    let text = attributes[INPUT][0]["parts"][0]["content"].as_str().unwrap();
    assert_eq!(text.replace('\u{fffd}', ""), "a  and a good deal more");
}
