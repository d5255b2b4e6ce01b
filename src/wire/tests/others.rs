//! Cohere, Ollama, embeddings and audio.

use super::*;

#[test]
fn cohere_version_1_streams_json_lines() {
    let response = json!({
        "response_id": "id-1",
        "meta": {"billed_units": {"input_tokens": 7, "output_tokens": 3}},
    });
    let events = [
        json!({"event_type": "stream-start"}),
        json!({"event_type": "text-generation", "text": "Hi"}),
        json!({"event_type": "stream-end", "finish_reason": "COMPLETE", "response": response}),
    ];
    let scan =
        Response::new(Format::Cohere, events.map(|event| format!("{event}\n")).concat()).read();
    assert_eq!(scan.facts.response_id.as_deref(), Some("id-1"));
    assert_eq!(scan.measured(), tokens(7, 3));
}

#[test]
fn search_units_and_seconds_are_not_tokens() {
    for (format, body, detail, count) in [
        (
            Format::Cohere,
            json!({"meta": {"billed_units": {"search_units": 2.0}}}),
            Detail::RerankSearches,
            2,
        ),
        (Format::OpenAiAudio, json!({"usage": {"seconds": 2.5}}), Detail::InputAudioSeconds, 3),
    ] {
        let scan = Response::whole(format, body).read();
        assert_eq!(scan.verdict(), (State::Unreported, Outcome::Ok, None));
        assert_eq!(scan.usage, Usage::default().detailed(detail, count));
    }
}

#[test]
fn an_embedding_has_only_input() {
    let mistral = json!({"prompt_tokens": 12, "completion_tokens": 0, "total_tokens": 12});
    for (format, body) in [
        (Format::OpenAiEmbeddings, json!({"usage": {"total_tokens": 12}})),
        (Format::OpenAiEmbeddings, json!({"usage": mistral})),
        (Format::Cohere, json!({"meta": {"billed_units": {"input_tokens": 12}}})),
        (Format::Ollama, json!({"embeddings": [[0.5]], "prompt_eval_count": 12})),
    ] {
        assert_eq!(Response::whole(format, body).read().measured(), input_only(12));
    }
}

#[test]
fn a_count_that_ollama_omits_is_unknown() {
    let usage =
        Response::whole(Format::Ollama, json!({"done": true, "eval_count": 9})).read().measured();
    assert_eq!((usage.input_tokens, usage.output_tokens), (None, Some(9)));
}

#[test]
fn speech_and_plain_transcripts_are_unreported() {
    for (content_type, body) in
        [("audio/mpeg", "ID3\u{4}"), ("audio/pcm", "{\u{1}"), ("text/plain", "dear all\n")]
    {
        let response =
            Response::new(Format::OpenAiAudio, body).head(200, &[("content-type", content_type)]);
        assert_eq!(
            response.read().verdict(),
            (State::Unreported, Outcome::Ok, None),
            "{content_type}"
        );
    }
}
