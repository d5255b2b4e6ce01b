//! The settings of a request that bear on its cache.

use jiff::SignedDuration;

use super::hashes;
use crate::{model::Outline, wire::json::Json};

/// Each setting that can spoil a cache: its name, and the keys that lead to it.
const SETTINGS: [(&str, &[&str]); 17] = [
    ("tool_choice", &["tool_choice"]),
    ("toolChoice", &["toolConfig", "toolChoice"]),
    ("functionCallingConfig", &["toolConfig", "functionCallingConfig"]),
    ("thinking", &["thinking"]),
    ("thinking", &["additionalModelRequestFields", "thinking"]),
    ("output_config.effort", &["output_config", "effort"]),
    ("speed", &["speed"]),
    ("parallel_tool_calls", &["parallel_tool_calls"]),
    ("response_format", &["response_format"]),
    ("text.format", &["text", "format"]),
    ("text.verbosity", &["text", "verbosity"]),
    ("verbosity", &["verbosity"]),
    ("reasoning.effort", &["reasoning", "effort"]),
    ("reasoning_effort", &["reasoning_effort"]),
    ("service_tier", &["service_tier"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
    ("cache_prompt", &["cache_prompt"]),
];

pub(super) fn read(request: Json<'_>, key: u64, outline: &mut Outline) {
    for (name, path) in SETTINGS {
        let value = path.iter().fold(request, |object, key| object.get(key));
        if value.exists() {
            outline.settings.push((name, hashes::of_bytes(value.raw(), key)));
        }
    }
    let options = request.get("prompt_cache_options");
    outline.caches_only_marked = options.get("mode").str_bytes() == b"explicit";
    outline.lifetime = lifetime_in(options).or(outline.lifetime);
}

pub(super) fn lifetime_in(options: Json<'_>) -> Option<SignedDuration> {
    str::from_utf8(options.get("ttl").str_bytes()).ok()?.parse().ok()
}
