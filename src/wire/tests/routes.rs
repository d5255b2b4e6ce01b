//! Formats from paths, and providers from hosts.

use super::Format::*;
use crate::provider::{accepts_include_usage, provider_of};
use crate::wire::{Route, route};

/// Routes a request that is written as `METHOD host/path`.
fn routed(request: &str) -> Option<Route> {
    let (method, url) = request.split_once(' ').unwrap();
    let (host, path) = url.split_at(url.find('/').unwrap());
    route(method, host, None, path)
}

#[test]
fn the_path_gives_the_format_and_the_operation() {
    for (url, format, operation) in [
        ("api.openai.com/v1/chat/completions", OpenAiChat, "chat"),
        ("gateway.example/team/a/chat/completions/?key=1", OpenAiChat, "chat"),
        ("api.openai.com/v1/completions", OpenAiCompletions, "text_completion"),
        ("api.deepseek.com/responses", OpenAiResponses, "chat"),
        ("api.openai.com/v1/responses/compact", OpenAiResponses, "chat"),
        ("api.openai.com/v1/decisions", OpenAiResponses, "chat"),
        ("openrouter.ai/api/v1/embeddings", OpenAiEmbeddings, "embeddings"),
        ("api.groq.com/openai/v1/audio/transcriptions", OpenAiAudio, "generate_content"),
        ("api.openai.com/v1/images/edits", OpenAiImages, "generate_content"),
        ("localhost/v1/messages", Anthropic, "chat"),
        ("a.services.ai.azure.com/anthropic/v1/messages", Anthropic, "chat"),
        (
            "generativelanguage.googleapis.com/v1beta/interactions",
            GeminiInteractions,
            "generate_content",
        ),
        (
            "generativelanguage.googleapis.com/v1beta/openai/embeddings",
            OpenAiEmbeddings,
            "embeddings",
        ),
        ("api.cohere.com/v2/chat", Cohere, "chat"),
        ("api.cohere.com/v2/embed", Cohere, "embeddings"),
        ("api.cohere.com/v2/rerank", Cohere, "rerank"),
        ("ollama.com/api/chat", Ollama, "chat"),
        ("192.168.1.9/api/generate", Ollama, "text_completion"),
        ("100.101.0.7/api/embed", Ollama, "embeddings"),
        ("::1/completion", LlamaCpp, "text_completion"),
    ] {
        let expected = Route { operation, ..Route::new(format) };
        assert_eq!(routed(&format!("POST {url}")), Some(expected), "{url}");
    }
}

#[test]
fn ollama_is_known_by_its_port_on_any_host() {
    let at = |port| route("POST", "gpu.example", Some(port), "/api/chat").map(|route| route.format);
    assert_eq!((at(11434), at(443)), (Some(Ollama), None));
}

#[test]
fn some_paths_name_the_model_and_ask_for_a_stream() {
    for (path, format, model, stream) in [
        ("/openai/deployments/my-gpt/chat/completions", OpenAiChat, "my-gpt", false),
        ("/v1beta/models/gemini-3:generateContent", Gemini, "gemini-3", false),
        ("/v1beta/models/gemini-3%3AstreamGenerateContent?alt=sse", Gemini, "gemini-3", true),
        ("/v1beta/models/e-1:batchEmbedContents", GeminiEmbeddings, "e-1", false),
        (
            "/v1/publishers/google/models/text-embedding-5:predict",
            GeminiEmbeddings,
            "text-embedding-5",
            false,
        ),
        ("/v1/publishers/anthropic/models/claude@1:streamRawPredict", Anthropic, "claude@1", true),
        ("/model/amazon.nova-v1%3A0/converse-stream", BedrockConverse, "amazon.nova-v1:0", true),
        (
            "/model/arn%3Aaws%3Aprofile%2Fabc/converse",
            BedrockConverse,
            "arn:aws:profile/abc",
            false,
        ),
        ("/model/meta.llama/invoke", BedrockInvoke, "meta.llama", false),
        ("/model/meta.llama/invoke-with-response-stream", BedrockInvoke, "meta.llama", true),
    ] {
        let route = route("POST", "gateway.example", None, path).expect(path);
        assert_eq!(
            (route.format, route.model.as_deref(), route.stream),
            (format, Some(model), stream)
        );
    }
}

#[test]
fn getting_or_cancelling_a_stored_response_is_a_fetch() {
    for (request, format) in [
        ("GET api.openai.com/v1/responses/resp_1?stream=true", OpenAiResponses),
        ("POST api.openai.com/v1/responses/resp_1/cancel", OpenAiResponses),
        ("GET generativelanguage.googleapis.com/v1beta/interactions/v1_a", GeminiInteractions),
    ] {
        assert_eq!(routed(request).map(|route| (route.format, route.fetch)), Some((format, true)));
    }
}

#[test]
fn counting_tokens_is_not_spend() {
    for url in [
        "api.openai.com/v1/responses/input_tokens",
        "api.anthropic.com/v1/messages/count_tokens",
        "generativelanguage.googleapis.com/v1beta/models/gemini-3:countTokens",
        "aiplatform.googleapis.com/v1/publishers/anthropic/models/count-tokens:rawPredict",
        "bedrock-runtime.us-east-1.amazonaws.com/model/amazon.nova/count-tokens",
        "api.cohere.com/v1/tokenize",
    ] {
        assert_eq!(
            (routed(&format!("POST {url}")), routed(&format!("GET {url}"))),
            (None, None),
            "{url}"
        );
    }
}

#[test]
fn other_requests_are_left_alone() {
    for request in [
        "GET api.openai.com/v1/chat/completions",
        "GET api.openai.com/v1/models",
        "GET api.openai.com/v1/responses/resp_1/input_items",
        "DELETE api.openai.com/v1/responses/resp_1",
        "POST api.openai.com/v1/chat/completions/chatcmpl-1",
        "POST api.openai.com/v1/threads/thread_1/messages",
        "POST api.openai.com/v1/batches/batch_1/cancel",
        "POST chat.example/api/v10/channels/1/messages",
        "POST chat.example/api/v1/messages",
        "POST shop.example/api/chat",
        "POST forms.example/surveys/7/responses",
        "POST ml.example/model/churn/invoke",
    ] {
        assert_eq!(routed(request), None, "{request}");
    }
}

#[test]
fn the_host_gives_the_provider() {
    for (host, path, provider) in [
        ("eu.api.openai.com", "", "openai"),
        ("api.openai.com.", "", "openai"),
        ("a.openai.azure.com", "", "azure.ai.openai"),
        ("a.cognitiveservices.azure.com", "", "azure.ai.openai"),
        ("a.services.ai.azure.com", "/openai/v1/responses", "azure.ai.openai"),
        ("a.services.ai.azure.com", "/models/chat/completions", "azure.ai.inference"),
        ("a.services.ai.azure.com", "/anthropic/v1/messages", "anthropic"),
        ("aws-external-anthropic.us-east-1.api.aws", "", "anthropic"),
        ("generativelanguage.googleapis.com", "/v1beta/openai/chat/completions", "gcp.gemini"),
        ("us-east5-aiplatform.googleapis.com", "/publishers/anthropic", "gcp.vertex_ai"),
        ("aiplatform.eu.rep.googleapis.com", "", "gcp.vertex_ai"),
        ("bedrock-runtime.eu-west-1.amazonaws.com", "", "aws.bedrock"),
        ("bedrock-mantle.us-east-1.api.aws", "/anthropic/v1/messages", "aws.bedrock"),
        ("api.eu.mistral.ai", "", "mistral"),
        ("api.moonshot.cn", "", "moonshot_ai"),
        ("api.x.ai", "", "x_ai"),
    ] {
        assert_eq!(provider_of(host, Some(443), path), Some(provider), "{host}");
    }
    assert_eq!(provider_of("localhost", Some(11434), ""), Some("ollama"));
}

#[test]
fn a_host_that_only_looks_known_has_no_provider() {
    for host in [
        "notapi.openai.com",
        "api.openai.com.example",
        "storage.googleapis.com",
        "s3.amazonaws.com",
        "localhost",
    ] {
        assert_eq!(provider_of(host, Some(443), "/openai/v1/chat/completions"), None, "{host}");
    }
    assert_eq!(provider_of("gateway.example", Some(11434), ""), None);
}

#[test]
fn usage_is_asked_for_only_where_the_option_is_known_to_work() {
    assert!(accepts_include_usage("api.openai.com", None));
    assert!(accepts_include_usage("localhost", Some(11434)));
    for host in ["api.mistral.ai", "a.openai.azure.com", "gateway.example", "localhost"] {
        assert!(!accepts_include_usage(host, None), "{host}");
    }
}

#[test]
fn a_post_of_the_makers_sdks_is_a_call_if_and_only_if_it_may_cost_money() {
    let verdicts = include_str!("sdk_paths.txt").lines().filter(|line| !line.starts_with('#'));
    let is_misjudged = |line: &&str| {
        let (verdict, url) = line.split_once(' ').unwrap();
        routed(&format!("POST {}", url.trim())).is_some() != (verdict == "billed")
    };
    assert_eq!(verdicts.filter(is_misjudged).collect::<Vec<_>>(), [""; 0]);
}
