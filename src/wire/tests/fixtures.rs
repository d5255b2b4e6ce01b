//! An ordinary response in every format, with what it must read as.

use super::*;

/// Text that looks like all that a scanner watches for.
pub(super) const TEXTS: [&str; 4] =
    ["Hi", "naïve 日本語 🙂 \\", "\",\"usage\":{\"prompt_tokens\":9}}\n\ndata: [DONE]\n\n", "}]"];

pub(super) struct Fixture {
    pub format: Format,
    pub whole: Value,
    /// Empty if the format does not stream. Each of [`TEXTS`] is the output of one event.
    pub events: Vec<Value>,
    pub usage: Usage,
    /// The response's id and model.
    pub names: [Option<&'static str>; 2],
}

impl Fixture {
    pub(super) fn stream(&self) -> Response {
        Response::stream(self.format, &self.events)
    }
}

const NAMED: [Option<&str>; 2] = [Some("id-1"), Some("model-1")];
const MODEL_ONLY: [Option<&str>; 2] = [None, Some("model-1")];

pub(super) fn all() -> Vec<Fixture> {
    let openai = [chat(), completions(), responses(), embeddings(), audio(), images()];
    let google = [gemini(), gemini_embeddings(), interactions()];
    let others = [anthropic(), converse(), invoke(), cohere(), ollama(), llama_cpp()];
    openai.into_iter().chain(google).chain(others).collect()
}

pub(super) fn streams() -> impl Iterator<Item = Fixture> {
    all().into_iter().filter(|fixture| !fixture.events.is_empty())
}

fn events(first: &[Value], text: impl Fn(&str) -> Value, last: &[Value]) -> Vec<Value> {
    [first, &TEXTS.map(text), last].concat()
}

pub(super) fn chat() -> Fixture {
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30, "audio_tokens": 7},
        "completion_tokens_details": {"reasoning_tokens": 5, "rejected_prediction_tokens": 2},
    });
    let body = |choices: Value, usage: &Value| {
        json!({
            "id": "id-1", "model": "model-1", "choices": choices, "usage": usage,
        })
    };
    let chunk = |delta: Value, reason: Option<&str>| {
        body(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), &Value::Null)
    };
    Fixture {
        format: Format::OpenAiChat,
        whole: body(json!([{"message": {"content": TEXTS[2]}, "finish_reason": "stop"}]), &usage),
        events: events(
            &[chunk(json!({"role": "assistant", "content": ""}), None)],
            |text| chunk(json!({"content": text}), None),
            &[chunk(json!({}), Some("stop")), body(json!([]), &usage)],
        ),
        usage: tokens(100, 20).cached(60).written(30).reasoned(5).detailed(Detail::InputAudio, 7),
        names: NAMED,
    }
}

fn completions() -> Fixture {
    let usage = json!({"prompt_tokens": 4, "completion_tokens": 9, "total_tokens": 13});
    let body = |choices: Value, usage: &Value| {
        json!({
            "id": "id-1", "model": "model-1", "choices": choices, "usage": usage,
        })
    };
    let end = json!([{"text": "", "finish_reason": "length"}]);
    Fixture {
        format: Format::OpenAiCompletions,
        whole: body(end.clone(), &usage),
        events: events(
            &[],
            |text| body(json!([{"text": text}]), &Value::Null),
            &[body(end, &Value::Null), body(json!([]), &usage)],
        ),
        usage: tokens(4, 9),
        names: NAMED,
    }
}

pub(super) fn responses() -> Fixture {
    let queued = json!({"id": "id-1", "model": "model-1", "status": "queued", "usage": null});
    let whole = json!({
        "id": "id-1", "object": "response", "model": "model-1", "status": "completed",
        "output": [{"type": "message", "content": [{"text": TEXTS[2]}]}],
        "usage": {
            "input_tokens": 100, "output_tokens": 20, "total_tokens": 120,
            "input_tokens_details": {
                "cached_tokens": 60, "cache_write_tokens": 30,
                "cache_write_tokens_details": {"ttl_30m_tokens": 10, "ttl_12h_tokens": 20},
            },
            "output_tokens_details": {"reasoning_tokens": 5},
        },
    });
    let usage = tokens(100, 20).cached(60).written(30).reasoned(5);
    Fixture {
        format: Format::OpenAiResponses,
        events: events(
            &[json!({"type": "response.created", "response": queued})],
            |text| {
                json!({
                    "type": "response.output_text.delta", "sequence_number": text.len(),
                    "delta": text,
                })
            },
            &[json!({"type": "response.completed", "response": whole})],
        ),
        whole,
        usage: usage.detailed(Detail::CacheWrite30m, 10).detailed(Detail::CacheWrite12h, 20),
        names: NAMED,
    }
}

fn embeddings() -> Fixture {
    Fixture {
        format: Format::OpenAiEmbeddings,
        whole: json!({
            "model": "model-1", "data": [{"embedding": [0.5, -1e-3]}],
            "usage": {"prompt_tokens": 8, "total_tokens": 8},
        }),
        events: Vec::new(),
        usage: input_only(8),
        names: MODEL_ONLY,
    }
}

fn audio() -> Fixture {
    let usage = json!({
        "type": "tokens", "input_tokens": 14, "output_tokens": 6, "total_tokens": 20,
        "input_token_details": {"audio_tokens": 14},
    });
    Fixture {
        format: Format::OpenAiAudio,
        whole: json!({"text": TEXTS[2], "usage": usage}),
        events: events(
            &[],
            |text| json!({"type": "transcript.text.delta", "delta": text}),
            &[json!({"type": "transcript.text.done", "text": "Hi", "usage": usage})],
        ),
        usage: tokens(14, 6).detailed(Detail::InputAudio, 14),
        names: [None; 2],
    }
}

fn images() -> Fixture {
    let usage = json!({"input_tokens": 11, "output_tokens": 272, "total_tokens": 283});
    Fixture {
        format: Format::OpenAiImages,
        whole: json!({"data": [{"b64_json": "aGk="}], "usage": usage}),
        events: events(
            &[],
            |text| json!({"type": "image_generation.partial_image", "b64_json": text}),
            &[json!({"type": "image_generation.completed", "usage": usage})],
        ),
        usage: tokens(11, 272).detailed(Detail::OutputImage, 272),
        names: [None; 2],
    }
}

pub(super) fn anthropic() -> Fixture {
    let message = |output: u64, reason: Option<&str>| {
        json!({
            "type": "message", "id": "id-1", "model": "model-1", "stop_reason": reason,
            "usage": {
                "input_tokens": 10, "output_tokens": output,
                "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30,
                "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 30},
            },
        })
    };
    Fixture {
        format: Format::Anthropic,
        whole: message(20, Some("end_turn")),
        events: events(
            &[
                json!({"type": "message_start", "message": message(1, None)}),
                json!({"type": "ping"}),
            ],
            |text| json!({"type": "content_block_delta", "index": 0, "delta": {"text": text}}),
            &[json!({
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20},
            })],
        ),
        usage: tokens(100, 20).cached(60).written(30).detailed(Detail::CacheWrite1h, 30),
        names: NAMED,
    }
}

pub(super) fn gemini() -> Fixture {
    let chunk = |candidate: Value, usage: Value| {
        json!({
            "responseId": "id-1", "modelVersion": "model-1",
            "candidates": [candidate], "usageMetadata": usage,
        })
    };
    let whole = chunk(
        json!({"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}),
        json!({
            "promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 60,
            "candidatesTokenCount": 15, "thoughtsTokenCount": 5, "totalTokenCount": 120,
            "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 40}],
        }),
    );
    let usage = tokens(100, 20).cached(60).reasoned(5);
    Fixture {
        format: Format::Gemini,
        events: events(
            &[],
            |text| {
                chunk(
                    json!({"content": {"parts": [{"text": text}]}}),
                    json!({"promptTokenCount": 169}),
                )
            },
            std::slice::from_ref(&whole),
        ),
        whole,
        usage: usage.detailed(Detail::InputTool, 10).detailed(Detail::InputAudio, 40),
        names: NAMED,
    }
}

fn gemini_embeddings() -> Fixture {
    let prediction =
        |count: f64| json!({"embeddings": {"values": [0.5], "statistics": {"token_count": count}}});
    Fixture {
        format: Format::GeminiEmbeddings,
        whole: json!({"predictions": [prediction(3.0), prediction(4.0)]}),
        events: Vec::new(),
        usage: input_only(7),
        names: [None; 2],
    }
}

fn interactions() -> Fixture {
    let whole = json!({
        "id": "id-1", "model": "model-1", "status": "completed",
        "usage": {
            "total_input_tokens": 90, "total_tool_use_tokens": 10, "total_cached_tokens": 60,
            "total_output_tokens": 15, "total_thought_tokens": 5, "total_tokens": 120,
        },
    });
    Fixture {
        format: Format::GeminiInteractions,
        events: events(
            &[json!({"event_type": "interaction.created", "interaction": {"id": "id-1"}})],
            |text| json!({"event_type": "step.delta", "delta": {"text": text}}),
            &[json!({"event_type": "interaction.completed", "interaction": whole})],
        ),
        whole,
        usage: tokens(100, 20).cached(60).reasoned(5).detailed(Detail::InputTool, 10),
        names: NAMED,
    }
}

pub(super) fn converse() -> Fixture {
    let usage = json!({
        "inputTokens": 10, "outputTokens": 20, "totalTokens": 120,
        "cacheReadInputTokens": 60, "cacheReadInputTokenCount": 60,
        "cacheWriteInputTokens": 30, "cacheWriteInputTokenCount": 30,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 30}],
    });
    Fixture {
        format: Format::BedrockConverse,
        whole: json!({"output": {"message": {}}, "stopReason": "end_turn", "usage": usage}),
        events: events(
            &[json!({"messageStart": {"role": "assistant"}})],
            |text| {
                json!({
                    "contentBlockDelta": {"delta": {"text": text}, "p": "a".repeat(text.len())},
                })
            },
            &[
                json!({"messageStop": {"stopReason": "end_turn"}}),
                json!({"metadata": {"usage": usage}}),
            ],
        ),
        usage: tokens(100, 20).cached(60).written(30).detailed(Detail::CacheWrite1h, 30),
        names: [None; 2],
    }
}

fn invoke() -> Fixture {
    Fixture { format: Format::BedrockInvoke, ..anthropic() }
}

pub(super) fn cohere() -> Fixture {
    let usage = json!({
        "billed_units": {"input_tokens": 41.0, "output_tokens": 9.0},
        "tokens": {"input_tokens": 1441.0, "output_tokens": 11.0}, "cached_tokens": 144.0,
    });
    Fixture {
        format: Format::Cohere,
        whole: json!({"id": "id-1", "finish_reason": "COMPLETE", "usage": usage}),
        events: events(
            &[json!({"type": "message-start", "id": "id-1"})],
            |text| {
                json!({
                    "type": "content-delta", "delta": {"message": {"content": {"text": text}}},
                })
            },
            &[json!({
                "type": "message-end",
                "delta": {"finish_reason": "COMPLETE", "usage": usage},
            })],
        ),
        usage: tokens(41, 9),
        names: [Some("id-1"), None],
    }
}

pub(super) fn ollama() -> Fixture {
    let whole = json!({"model": "model-1", "done": true, "prompt_eval_count": 26, "eval_count": 9});
    Fixture {
        format: Format::Ollama,
        events: events(
            &[],
            |text| json!({"model": "model-1", "message": {"content": text}, "done": false}),
            std::slice::from_ref(&whole),
        ),
        whole,
        usage: tokens(26, 9),
        names: MODEL_ONLY,
    }
}

fn llama_cpp() -> Fixture {
    let whole = json!({
        "model": "model-1", "content": "", "stop": true,
        "tokens_evaluated": 26, "tokens_predicted": 9, "tokens_cached": 34,
        "timings": {"cache_n": 20, "prompt_n": 6, "predicted_n": 9},
    });
    Fixture {
        format: Format::LlamaCpp,
        events: events(
            &[],
            |text| json!({"content": text, "stop": false}),
            std::slice::from_ref(&whole),
        ),
        whole,
        usage: tokens(26, 9).cached(20),
        names: MODEL_ONLY,
    }
}
