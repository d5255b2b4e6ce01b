//! Opens a call from what genai is given, since it does not show the request that it makes.

use genai::{
    Error, Headers, Result, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatMessage, ChatOptions, ChatRequest, ChatRole, Tool, ToolCall, ToolName},
    embed::{EmbedOptions, EmbedRequest},
    resolver::AuthData,
    webc,
};
use http::HeaderMap;
use serde_json::{Value, json};

use crate::{
    adapter::refused,
    call::{Call, CallBuilder, Hints},
    wire::{Format, Order, Prompt},
};

/// An upper bound on the JSON that genai puts around each part of a message, and each tool.
const BYTES_AROUND_EACH: u64 = 64;

pub(super) async fn chat(
    target: &ServiceTarget,
    request: &ChatRequest,
    options: Option<&ChatOptions>,
    stream: bool,
) -> Result<Call> {
    // A stand-in for the request's body, with only its settings. The hints give the prompt's size.
    let settings = json!({
        "stream": stream,
        "previous_response_id": request.previous_response_id,
        "temperature": options.and_then(|options| options.temperature),
        "top_p": options.and_then(|options| options.top_p),
        "max_tokens": options.and_then(|options| options.max_tokens),
        "seed": options.and_then(|options| options.seed),
        "stop": options.map(|options| &options.stop_sequences),
    });
    let extra = options.and_then(|options| options.extra_headers.as_ref());
    let settings = settings.to_string();
    let headers = header_map(target, extra);
    let builder = Call::builder(chat_format(target)).request_headers(&headers);
    let builder = builder.hints(hints_of(chat_prompt(request, options)));
    let mut call = start(builder.request_body(settings.as_bytes()), target).await?;
    call.with_capture(|capture| {
        capture.chat_request(json!({"messages": messages(request)}).to_string().as_bytes());
    });
    Ok(call)
}

pub(super) async fn embed(
    target: &ServiceTarget,
    request: &EmbedRequest,
    options: Option<&EmbedOptions>,
) -> Result<Call> {
    let format = match chat_format(target) {
        Format::Gemini | Format::GeminiInteractions => Format::GeminiEmbeddings,
        own @ (Format::Cohere | Format::Ollama) => own,
        _ => Format::OpenAiEmbeddings,
    };
    let settings = json!({"dimensions": options.and_then(EmbedOptions::dimensions)}).to_string();
    let headers = header_map(target, options.and_then(|options| options.headers.as_ref()));
    let builder = Call::builder(format).operation("embeddings").request_headers(&headers);
    let text_bytes = request.inputs().iter().map(|text| text.len() as u64).sum();
    let builder =
        builder.hints(hints_of(Prompt { is_seen: true, text_bytes, ..Prompt::default() }));
    start(builder.request_body(settings.as_bytes()), target).await
}

fn hints_of(prompt: Prompt) -> Hints {
    Hints { order: Some(Order::Tokens { prompt, output_kind: None }), ..Hints::default() }
}

fn chat_prompt(request: &ChatRequest, options: Option<&ChatOptions>) -> Prompt {
    let tools = request.tools.as_deref().unwrap_or_default();
    let is_hosted = |tool: &Tool| matches!(tool.name, ToolName::WebSearch) || tool.config.is_some();
    let mut prompt = Prompt {
        is_seen: true,
        text_bytes: request.system.as_ref().map_or(0, |text| text.len() as u64),
        // An extra body can ask for anything.
        has_hosted_tools: tools.iter().any(is_hosted)
            || options.is_some_and(|options| options.extra_body.is_some()),
        ..Prompt::default()
    };
    if let Some(format) = options.and_then(|options| options.response_format.as_ref()) {
        prompt.text_bytes += json!(format).to_string().len() as u64;
    }
    for tool in tools {
        prompt.text_bytes += tool.size() as u64 + BYTES_AROUND_EACH;
    }
    for part in request.messages.iter().flat_map(|message| message.content.iter()) {
        if part.is_image() {
            prompt.pictures += 1;
        } else if part.is_binary() || part.is_custom() {
            prompt.has_unsized_parts = true;
        } else {
            prompt.text_bytes += part.size() as u64 + BYTES_AROUND_EACH;
        }
    }
    prompt
}

/// Waits for the budgets. A refusal becomes the error that genai gives for an HTTP status.
async fn start(builder: CallBuilder<'_>, target: &ServiceTarget) -> Result<Call> {
    let url = match &target.auth {
        AuthData::RequestOverride { url, .. } => url,
        _ => target.endpoint.base_url(),
    };
    let builder = builder.secrets(keys(&target.auth));
    let builder = builder.url(url).model(target.model.model_name.namespace_and_name().1);
    let format = builder.format();
    builder.admit().await.map_err(|refusal| {
        let (head, body) = refused::response(&refusal, format).into_parts();
        let headers = head.headers.into();
        let body = String::from_utf8_lossy(&body).into_owned();
        let webc_error = webc::Error::ResponseFailedStatus { status: head.status, headers, body };
        Error::WebModelCall { model_iden: target.model.clone(), webc_error }
    })
}

/// The format in which the target answers. If this guesses wrong for a provider that genai adds later,
/// genai's own counts are used.
fn chat_format(target: &ServiceTarget) -> Format {
    let model = target.model.model_name.as_str().to_ascii_lowercase();
    match target.model.adapter_kind {
        AdapterKind::OpenAIResp => Format::OpenAiResponses,
        AdapterKind::Anthropic | AdapterKind::MiniMax => Format::Anthropic,
        AdapterKind::Vertex if model.contains("claude") => Format::Anthropic,
        AdapterKind::Baidu if model.contains("anthropic::") => Format::Anthropic,
        AdapterKind::OpenCodeGo if model.contains("minimax-") => Format::Anthropic,
        AdapterKind::Gemini | AdapterKind::Vertex => Format::Gemini,
        AdapterKind::GeminiIx => Format::GeminiInteractions,
        AdapterKind::Cohere => Format::Cohere,
        AdapterKind::Ollama | AdapterKind::OllamaCloud => Format::Ollama,
        // Matched by name, since one of genai's two Bedrock kinds exists only with a feature.
        kind if kind.as_lower_str().starts_with("bedrock") => Format::BedrockConverse,
        _ => Format::OpenAiChat,
    }
}

fn keys(auth: &AuthData) -> Vec<String> {
    match auth {
        AuthData::MultiKeys(keys) => keys.values().cloned().collect(),
        _ => auth.single_key_value().into_iter().collect(),
    }
}

fn header_map(target: &ServiceTarget, extra: Option<&Headers>) -> HeaderMap {
    let own = match &target.auth {
        AuthData::RequestOverride { headers, .. } => Some(headers),
        _ => None,
    };
    let typed = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
    own.into_iter().chain(extra).flat_map(Headers::iter).filter_map(typed).collect()
}

/// The request's messages in OpenAI Chat's shape, for content capture.
fn messages(request: &ChatRequest) -> Vec<Value> {
    let system = request.system.iter().map(|text| json!({"role": "system", "content": text}));
    system.chain(request.messages.iter().flat_map(convert_message)).collect()
}

/// One of genai's messages can be several in that shape, where each tool result is its own.
fn convert_message(ChatMessage { role, content, .. }: &ChatMessage) -> Vec<Value> {
    let role = match role {
        ChatRole::System => "system",
        ChatRole::User | ChatRole::Tool => "user",
        ChatRole::Assistant => "assistant",
    };
    let mut messages = Vec::new();
    for result in content.tool_responses() {
        let id = &result.call_id;
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": result.content}));
    }
    let calls: Vec<_> = content.tool_calls().into_iter().map(convert_tool_call).collect();
    if content.contains_text() || !calls.is_empty() {
        messages
            .push(json!({"role": role, "content": content.joined_texts(), "tool_calls": calls}));
    }
    messages
}

fn convert_tool_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.fn_name, "arguments": call.fn_arguments.to_string()});
    json!({"id": call.call_id, "function": function})
}
