//! The most tokens that a model counts for one picture in its input. Providers shrink larger ones.

/// By a part of the model's name. The first that fits applies.
const MOST_TOKENS: [(&str, u64); 14] = [
    ("claude", 4_800),
    ("gemini", 4_400),
    // It counts 33 times as many as GPT-4o, so that a picture costs the same with both.
    ("gpt-4o-mini", 48_169),
    ("gpt-4o", 1_445),
    // These count up to 1,536 patches, times a factor of up to 2.46.
    ("gpt-4.1-mini", 3_800),
    ("gpt-4.1-nano", 3_800),
    ("gpt-5-mini", 3_800),
    ("gpt-5-nano", 3_800),
    ("o4-mini", 3_800),
    ("gpt-4.1", 1_445),
    ("gpt-4-turbo", 1_445),
    ("gpt-5.2", 12_000),
    ("gpt-5.4", 12_000),
    ("gpt-5.5", 12_000),
];

/// That of the models which take a picture at its full size, with 30,000 patches at most.
const MOST_OF_ANY_OTHER: u64 = 36_000;

pub(super) fn most_tokens(model: &str) -> u64 {
    let listed = MOST_TOKENS.iter().find(|(part, _)| model.contains(part));
    listed.map_or(MOST_OF_ANY_OTHER, |(_, tokens)| *tokens)
}
