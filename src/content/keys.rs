//! Finds API keys and tokens by their well-known formats.

use std::{ops::Range, sync::LazyLock};

use regex_automata::{meta::Regex, util::syntax};

/// In each format, the one group is what gets masked.
const KEY_FORMATS: &[&str] = &[
    // OpenAI, Anthropic, OpenRouter, DeepSeek, xAI, Perplexity, Cerebras, Together, NVIDIA
    r"((?:sk|xai|pplx|csk|nvapi|glpat)-[\w-]{16,})",
    // Groq, Hugging Face, Fireworks, Replicate, GitHub, Stripe
    r"((?:gsk|hf|fw|r8|gh[opsur])_[[:alnum:]]{20,})",
    r"((?:tgp_v1|github_pat|[sr]k_(?:live|test))_[\w-]{16,})",
    // Google
    r"(AIza[\w-]{30,})",
    r"(ya29\.[\w.-]{20,})",
    // AWS and Bedrock
    r"((?:AKIA|ASIA)[A-Z0-9]{16})",
    r"((?:ABSK|bedrock-api-key-)[\w+/=]{20,})",
    r#"(?i:aws_?secret_?access_?key)[\\"' ]*[=:][\\"' ]*([\w+/]{40})"#,
    // Slack, JSON web tokens, authorization headers
    r"(xox[abeprs]-[\w-]{10,})",
    r"(eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?)",
    r"(?i:bearer) +([\w.~+/=-]{20,})",
    r"(?i:authorization: *basic) +([\w+/=]{8,})",
];

const PRIVATE_KEY: &str =
    r"(-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))";

/// Where a key can start: not inside a word such as `task-`, but after `_` or an escape.
const START: &str = r"(?:\b|_|\\[nrt]|\\u[[:xdigit:]]{4}|%[[:xdigit:]]{2})";

static KEYS: LazyLock<Regex> = LazyLock::new(|| {
    let formats = KEY_FORMATS.iter().map(|format| format!("{START}{format}"));
    let patterns: Vec<_> = formats.chain([PRIVATE_KEY.to_owned()]).collect();
    Regex::builder()
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .build_many(&patterns)
        .expect("the patterns are constant and tested")
});

pub(super) fn find_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    KEYS.captures_iter(text).filter_map(|found| Some(found.get_group(1)?.range()))
}
