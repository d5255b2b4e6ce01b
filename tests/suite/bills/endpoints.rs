//! Requests that are billed by something other than chat tokens.

use tracing_llm::CostGap::*;

use super::*;

#[test]
fn what_is_billed_by_the_piece_or_the_second_is_complete_without_tokens() {
    let openai = |path: &str| format!("https://api.openai.com/v1/{path}");
    let heard = exchange(
        &openai("audio/transcriptions"),
        json!({"model": "whisper-1", "text": "Hi", "duration": "59.2"}),
    );
    heard.costs(0.006);
    let spoken = exchange(&openai("audio/speech"), Value::Null)
        .answered(*b"ID3")
        .header("content-type", "audio/mpeg");
    spoken.clone().asking(json!({"model": "tts-1", "input": "é".repeat(4000)})).costs(0.06);
    spoken.asking(json!({"model": "tts-1"})).is_unpriced(&[Usage]);

    let pages = json!({"model": "mistral-ocr-latest", "usage_info": {"pages_processed": 100}});
    exchange("https://api.mistral.ai/v1/ocr", pages)
        .plans("provider = 'mistral'\nper_page = 0.002")
        .costs(0.2);
    let ranked = exchange(
        "https://api.cohere.com/v2/rerank",
        json!({"meta": {"billed_units": {"search_units": 3}}}),
    );
    ranked.asking(json!({"model": "rerank-v3.5"})).costs(0.006);
    exchange(
        "https://openrouter.ai/api/v1/rerank",
        json!({"usage": {"search_units": 1, "cost": 0.002}}),
    )
    .costs(0.002);

    let picture = json!({"mimeType": "image/png", "bytesBase64Encoded": "A".repeat(50_000)});
    let imagen = GEMINI.replace("m:generateContent", "imagen-4.0-generate-001:predict");
    exchange(&imagen, json!({"predictions": [picture, picture]}))
        .plans("provider = 'google'\nper_image = 0.04")
        .costs(0.08);
}

#[test]
fn a_video_may_fail_and_a_larger_picture_costs_more() {
    let video = |size| {
        exchange(
            "https://api.openai.com/v1/videos",
            json!({"object": "video", "model": "sora-2", "seconds": "8", "size": size}),
        )
    };
    video("1280x720").costs_between(0.0, 0.8, Usage);
    assert_eq!(video("1792x1024").total().cost_max_usd, None);

    let drawn =
        exchange("https://api.openai.com/v1/images/generations", json!({"data": [{"url": "x"}]}));
    let drawn = drawn.plans("provider = 'openai'\nper_image = 0.04");
    drawn.clone().asking(json!({"model": "dall-e-3"})).costs(0.04);
    assert_eq!(
        drawn.asking(json!({"model": "dall-e-3", "quality": "hd"})).total().display_cost(),
        "--"
    );
}

#[test]
fn what_is_not_known_to_be_free_is_spend_of_unknown_size() {
    for url in [
        "api.openai.com/v1/threads/thread_1/runs",
        "api.openai.com/v1/fine_tuning/jobs",
        "api.openai.com/v1/vector_stores/vs_1/search",
        "api.openai.com/v1/realtime/calls",
        "api.openai.com/v1/holograms",
        "api.anthropic.com/v1/messages/batches",
        "api.anthropic.com/v1/sessions/s1/events",
        "api.mistral.ai/v1/conversations",
        "api.perplexity.ai/search",
        "api.x.ai/v1/tts",
        "generativelanguage.googleapis.com/v1beta/cachedContents",
        "generativelanguage.googleapis.com/v1beta/models/veo-3.1:predictLongRunning",
        "bedrock-runtime.us-east-1.amazonaws.com/async-invoke",
    ] {
        let total = exchange(&format!("https://{url}"), json!({"id": "1"})).total();
        assert_eq!(
            (total.calls, total.cost_max_usd, total.coverage),
            (1, None, Coverage::Partial),
            "{url}"
        );
    }
}

#[test]
fn what_is_free_or_on_another_service_is_no_call() {
    for url in [
        "api.openai.com/v1/files",
        "api.openai.com/v1/moderations",
        "api.openai.com/v1/conversations/conv_1/items",
        "api.openai.com/v1/threads/thread_1/runs/run_1/cancel",
        "api.openai.com/v1/realtime/client_secrets",
        "generativelanguage.googleapis.com/upload/v1beta/files",
        "aiplatform.googleapis.com/v1/projects/p/locations/l/pipelineJobs",
        "acme.snowflakecomputing.com/api/v2/statements",
        "acme.cognitiveservices.azure.com/vision/v3.2/analyze",
        "example.com/v1/videos",
    ] {
        assert!(Call::for_request("POST", &format!("https://{url}")).is_none(), "{url}");
    }
}

#[test]
fn a_key_in_a_gateways_path_is_not_recorded() {
    let metered = crate::support::Metered::start();
    crate::support::responses::post("https://llm.example.com/hunter2/v1/chat/completions").finish();
    assert_eq!(metered.record().url_path.as_deref(), Some("/*/v1/chat/completions"));
}

#[test]
fn work_that_is_deferred_or_billed_to_another_never_gets_the_standard_price() {
    let deferred = json!({"model": "gpt-5", "background": true, "background_options": {"completion_window": "24h"}});
    let total = exchange(RESPONSES, response(json!({}))).asking(deferred).total();
    assert!(
        total.coverage == Coverage::Partial && total.cost_usd < Usd::from_dollars(0.225),
        "{total:?}"
    );

    let passed_on =
        json!({"model": "claude-sonnet-4-6", "billing_policy": {"bill_to": "user_profile"}});
    exchange(MESSAGES, message(json!({}))).asking(passed_on).costs(0.0);
}
