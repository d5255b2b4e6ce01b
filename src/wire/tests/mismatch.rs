//! Responses that are read under another format than their own.

use super::{fixtures::Fixture, *};

const FORMATS: [Format; 19] = [
    Format::OpenAiChat,
    Format::OpenAiResponses,
    Format::OpenAiCompletions,
    Format::OpenAiEmbeddings,
    Format::OpenAiAudio,
    Format::OpenAiImages,
    Format::Anthropic,
    Format::Gemini,
    Format::GeminiEmbeddings,
    Format::GeminiInteractions,
    Format::BedrockConverse,
    Format::BedrockInvoke,
    Format::Cohere,
    Format::Ollama,
    Format::LlamaCpp,
    Format::OpenAiRealtime,
    Format::GeminiLive,
    Format::Batch,
    Format::Other,
];

/// Those with more to their bills than the ordinary ones have.
fn further_fixtures() -> Vec<Fixture> {
    let mut searching = fixtures::responses();
    searching.whole["output"] = json!([{"type": "web_search_call", "action": {"type": "search"}}]);
    searching.events = vec![json!({"type": "response.completed", "response": searching.whole})];
    searching.usage.details.set(Detail::WebSearches, 1);

    // Anthropic repeats all counts in its last delta.
    let mut repeating = fixtures::anthropic();
    repeating.events.last_mut().unwrap()["usage"] = repeating.whole["usage"].clone();

    let turn = json!({
        "serverContent": {"turnComplete": true},
        "usageMetadata": {
            "promptTokenCount": 100, "responseTokenCount": 20, "cachedContentTokenCount": 60,
            "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 100}],
            "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 20}],
        },
    });
    let live = Fixture {
        format: Format::GeminiLive,
        events: vec![turn.clone()],
        whole: turn,
        usage: tokens(100, 20)
            .cached(60)
            .detailed(Detail::InputText, 100)
            .detailed(Detail::OutputAudio, 20),
        names: [None; 2],
    };
    vec![searching, repeating, live]
}

#[test]
fn a_response_under_any_format_has_its_right_counts_or_none() {
    let mut wrong = Vec::new();
    for fixture in fixtures::all().into_iter().chain(further_fixtures()) {
        let mut responses = vec![("whole", Response::whole(fixture.format, fixture.whole.clone()))];
        if !fixture.events.is_empty() {
            responses.push(("streamed", fixture.stream()));
        }
        for (form, response) in responses {
            for format in FORMATS {
                let scan = Response { format, ..response.clone() }.scan(End::Complete).said;
                let is_unknown = scan.state < State::Partial && scan.usage == Usage::default();
                // A call under `Other` has a gap for whatever is billed beside its counts.
                let is_right = match format {
                    Format::Other => scan.usage.counts() == fixture.usage.counts(),
                    _ => scan.usage == fixture.usage,
                };
                if !is_right && !is_unknown {
                    wrong.push(format!(
                        "{:?} {form} under {format:?}: {:?}",
                        fixture.format, scan.usage
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn another_formats_body_is_malformed_however_large_and_however_cut() {
    let mut body = fixtures::anthropic().whole;
    body["content"] = json!([{"type": "text", "text": "a".repeat(100_000)}]);
    assert_eq!(Response::whole(Format::OpenAiChat, body).read().reason(), Unreadable::Malformed);
}

#[test]
fn a_gateways_chunk_of_another_format_leaves_a_streams_own_counts_alone() {
    let mut fixture = fixtures::anthropic();
    fixture.events.push(json!({"choices": [], "usage": {"prompt_tokens": 1, "output_tokens": 1}}));
    assert_eq!(fixture.stream().read().measured(), fixture.usage);
}

#[test]
fn another_formats_usage_object_leaves_open_whether_the_input_has_the_cache() {
    let anthropics =
        json!({"input_tokens": 100, "cache_read_input_tokens": 60, "output_tokens": 20});
    let openais = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 20});
    for (format, body) in [
        (Format::OpenAiChat, json!({"choices": [], "usage": anthropics})),
        (Format::OpenAiResponses, json!({"usage": anthropics})),
        (Format::Anthropic, json!({"usage": openais})),
    ] {
        assert_eq!(
            Response::whole(format, body).read().measured(),
            tokens(160, 20).cached(60).detailed(Detail::DoubtfulInput, 60),
            "{format:?}"
        );
    }
}
