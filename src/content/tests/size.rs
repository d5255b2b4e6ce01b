use super::*;
use crate::content::fit::CUT;

#[test]
fn a_capped_value_is_valid_json_and_shows_the_cut() {
    let many_parts: Vec<_> = (0..3000).map(|_| json!({"type": "text", "text": "x"})).collect();
    for request in [
        asking(&"\"\u{1}é😀".repeat(50_000)),
        json!({"messages": vec![json!({"role": "user", "content": "hello"}); 3000]}),
        json!({"messages": [{"role": "user", "content": many_parts}]}),
    ] {
        for max in [128, 129, 200, 1000, 20_000] {
            let seen = captured(Content::new().max_bytes(max), Api::Anthropic, &request, "");
            let messages = seen[INPUT].as_array().unwrap();
            assert!(messages.iter().all(|message| message["parts"].is_array()), "{seen}");
            let json = seen[INPUT].to_string();
            assert!(json.contains(CUT) && json.len() > max / 2, "{max}: {json}");
        }
    }
}

#[test]
fn a_long_text_does_not_crowd_out_a_short_one() {
    let request = json!({"messages": [
        {"role": "user", "content": "short"}, {"role": "user", "content": "x".repeat(100_000)},
    ]});
    let seen = captured(Content::new(), Api::OpenAiChat, &request, "");
    assert_eq!(seen[INPUT][0], said("user", "short"));
    assert!(seen[INPUT][1]["parts"][0]["content"].as_str().unwrap().len() > 16_000);
}

#[test]
fn the_oldest_messages_go_first() {
    let messages: Value =
        (0..2000).map(|n| json!({"role": "user", "content": format!("{n}")})).collect();
    let seen = captured(Content::new(), Api::OpenAiChat, &json!({"messages": messages}), "");
    let kept = seen[INPUT].as_array().unwrap();
    assert_eq!(
        (kept.first(), kept.last()),
        (Some(&said("system", CUT)), Some(&said("user", "1999")))
    );
}

#[test]
fn a_long_stream_is_not_held() {
    let policy = Content::new().max_bytes(1000).redact(|text| {
        assert!(text.len() < 10_000);
        text.to_owned()
    });
    let stream = sse([chat_delta(json!({"content": "word ".repeat(200)}))]).repeat(1000);
    let seen = captured(policy, Api::OpenAiChat, &Value::Null, &stream);
    let text = seen[OUTPUT][0]["parts"][0]["content"].as_str().unwrap();
    assert!(text.starts_with("word word") && text.ends_with(CUT), "{text}");
}

#[test]
fn an_oversized_event_or_body_is_passed_over_visibly() {
    let huge = chat_delta(json!({"content": "x".repeat(9 << 20)})).to_string();
    let stream = format!("data: {huge}\n\n{}", spelled("after"));
    let seen = captured(Content::new(), Api::OpenAiChat, &Value::Null, &stream);
    assert_eq!(seen[OUTPUT], json!([said("system", CUT), said("assistant", "after")]));
    let seen = captured(Content::new(), Api::OpenAiChat, &Value::Null, &huge);
    assert_eq!(seen[OUTPUT], json!([said("system", CUT)]));
}

#[test]
fn another_crates_attribute_is_capped_too() {
    let policy = Content::new().max_bytes(200);
    assert_eq!(policy.clean(&"é".repeat(101)), format!("{}{CUT}", "é".repeat(96)));
    for value in [json!([said("user", &"x".repeat(999))]), json!({"n": vec![1; 999]})] {
        let cleaned = policy.clean(&value.to_string());
        assert!(cleaned.len() <= 200 && cleaned.contains(CUT), "{cleaned}");
        serde_json::from_str::<Value>(&cleaned).unwrap();
    }
}
