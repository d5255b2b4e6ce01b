use super::*;

fn key() -> String {
    format!("sk-proj-{}", "Qz7".repeat(12))
}

#[test]
fn common_key_formats_are_masked_and_their_look_alikes_are_not() {
    let tail = "Qz7".repeat(12);
    for start in ["sk-ant-api03-", "xai-", "gsk_", "hf_", "ghp_", "AIza", "ya29.", "eyJhbGciOiJ9."]
    {
        for before in ["", "key=", "é", "KEY_", r"\n", "%20"] {
            let cleaned = Content::new().clean(&format!("{before}{start}{tail}, ok"));
            assert_eq!(cleaned, format!("{before}[masked], ok"));
        }
    }
    let pem = |line| format!("-----{line} RSA PRIVATE KEY-----");
    for (text, expected) in [
        (format!("Bearer {tail}"), "Bearer [masked]"),
        (format!("AKIA{}", "Q7".repeat(8)), "[masked]"),
        (format!("AWS_SECRET_ACCESS_KEY={tail}abcd"), "AWS_SECRET_ACCESS_KEY=[masked]"),
        (format!("a {}\n{tail}\n{} z", pem("BEGIN"), pem("END")), "a [masked] z"),
        (format!("a {}\n{tail}é", pem("BEGIN")), "a [masked]"),
    ] {
        assert_eq!(Content::new().clean(&text), expected);
    }
    let prose = "a task-management-system-design for the bearer of hf_hub_download_to_local_dir";
    assert_eq!(Content::new().clean(prose), prose);
}

#[test]
fn a_key_split_across_chunks_is_masked() {
    let stream = spelled(&format!("use {} now", key()));
    let seen = captured(Content::new(), Api::OpenAiChat, &Value::Null, &stream);
    assert_eq!(seen[OUTPUT], json!([said("assistant", "use [masked] now")]));
}

#[test]
fn no_cut_leaves_the_start_of_a_key() {
    // Masking shrinks the long key, which brings the end of what was gathered into view.
    let long_key = format!("sk-{}", "a".repeat(8300));
    for lead in ["", &long_key] {
        for padding in 0..260 {
            let text = format!("{lead} {} Qz7own-secret {}", ".".repeat(padding), key());
            let mut capture = Capture::new(Content::new().max_bytes(256), Api::OpenAiChat);
            capture.secret("Qz7own-secret");
            capture.request(asking(&text).to_string().as_bytes());
            let seen = attributes(capture, 256).to_string();
            assert!(!seen.contains('Q') && !seen.contains("sk-"), "{seen}");
        }
    }
}

#[test]
fn the_requests_own_credential_is_masked_in_any_form() {
    let call = json!({"function": {"name": "f", "arguments": r#"{"k":"pl\u0061in/word"}"#}});
    let mut capture = Capture::new(Content::new(), Api::OpenAiChat);
    capture.request(asking("plain/word plain%2Fword a+b=c").to_string().as_bytes());
    capture.event(chat_delta(json!({"tool_calls": [call]})).to_string().as_bytes());
    for credential in ["Bearer plain/word", "a%2Bb%3Dc", ""] {
        capture.secret(credential);
    }
    let seen = attributes(capture, 1000);
    assert_eq!(seen[INPUT], json!([said("user", "[masked] [masked] [masked]")]));
    assert_eq!(seen[OUTPUT][0]["parts"][0]["arguments"], json!({"k": "[masked]"}));
}

#[test]
fn a_stream_that_breaks_off_inside_the_credential_does_not_show_its_start() {
    let mut capture = Capture::new(Content::new(), Api::OpenAiChat);
    capture.secret("0123456789abcdef");
    capture.feed(spelled("it is 0123456789abcde").as_bytes());
    assert_eq!(attributes(capture, 1000)[OUTPUT], json!([said("assistant", "it is [masked]")]));
}

#[test]
fn hooks_see_assembled_text_in_order_and_cannot_break_the_shape() {
    let policy = Content::new().redact(|t| t.replace("Ada", "\"")).redact(|t| t.to_uppercase());
    let seen = captured(policy.clone(), Api::OpenAiChat, &Value::Null, &spelled("hi Ada"));
    assert_eq!(seen[OUTPUT], json!([said("assistant", "HI \"")]));
    let cleaned = policy.clean(&json!([said("user", "hi Ada")]).to_string());
    assert_eq!(cleaned, json!([said("user", "HI \"")]).to_string());
}

#[test]
fn a_hook_sees_the_keys_and_numbers_of_json() {
    let policy = Content::new().redact(|text| text.replace("4111", "#"));
    assert_eq!(policy.clean(r#"{"card 4111": [4111, 7]}"#), r##"{"card #":["#",7]}"##);
}

#[test]
fn a_hook_that_panics_loses_only_that_text() {
    let policy = Content::new().redact(|text| if text == "bad" { panic!() } else { text.into() });
    let seen = captured(policy, Api::OpenAiChat, &asking("bad"), &spelled("good"));
    assert_eq!(seen[INPUT], json!([said("user", "[redaction failed]")]));
    assert_eq!(seen[OUTPUT], json!([said("assistant", "good")]));
}

#[test]
fn errors_and_garbage_are_not_captured() {
    let error = json!({"type": "error", "message": "secret", "error": {"message": "secret"}});
    let deep = format!("{{\"choices\":{}", "[".repeat(100_000));
    for api in [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic] {
        for body in [&error.to_string(), &sse([error.clone()]), "<h1>secret</h1>", "[1]", &deep] {
            assert_eq!(captured(Content::new(), api, &json!("secret"), body), json!({}));
        }
    }
}

#[test]
fn only_the_variables_span_values_turn_content_on() {
    for value in ["SPAN_ONLY", " span_and_event "] {
        assert!(Content::from_env_value(value).is_some(), "{value}");
    }
    for value in ["", "NO_CONTENT", "EVENT_ONLY", "true", "false"] {
        assert!(Content::from_env_value(value).is_none(), "{value}");
    }
}
