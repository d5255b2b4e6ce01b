//! How each provider's cache behaves, by its maker's guide to prompt caching and by recorded traffic.

use jiff::SignedDuration;

use crate::model::Record;

pub(super) const FIVE_MINUTES: SignedDuration = SignedDuration::from_mins(5);
pub(super) const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Parts of the names of Claude's models, with the fewest tokens that each caches, if not 1,024.
const CLAUDES_MINIMUMS: [(&str, u64); 9] = [
    ("opus-4-5", 4096),
    ("opus-4-6", 4096),
    ("haiku-4-5", 4096),
    ("opus-4-7", 2048),
    ("-haiku-2024", 2048),
    ("opus-5", 512),
    ("-5-5", 512),
    ("fable", 512),
    ("mythos", 512),
];

#[derive(Clone, Copy)]
pub(super) struct CacheRules {
    pub(super) kind: CacheKind,
    /// A shorter prompt is not cached.
    pub(super) minimum: u64,
    /// After this long, an entry is gone or likely to be. `None` if that is not known.
    pub(super) lifetime: Option<SignedDuration>,
    /// How far a full hit may fall short of the prompt: this many tokens, plus this share of it.
    rounding: (u64, f64),
    /// Its responses leave out a count of reads that is zero.
    pub(super) omits_zero: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CacheKind {
    /// It keeps what a request marks, and nothing else.
    Marked,
    Automatic,
    /// There may be none at all.
    Unknown,
}

/// A call's counts of input.
#[derive(Clone, Copy)]
pub(super) struct InputCounts {
    pub(super) all: u64,
    pub(super) read: Option<u64>,
    pub(super) written: Option<u64>,
}

impl InputCounts {
    pub(super) fn of(record: &Record) -> Option<Self> {
        let all = record.input_tokens.filter(|input| *input > 0 && !record.inconsistent)?;
        Some(Self { all, read: record.cache_read_tokens, written: record.cache_write_tokens })
    }

    pub(super) fn cached(self) -> u64 {
        self.read.unwrap_or(0) + self.written.unwrap_or(0)
    }
}

impl CacheRules {
    pub(super) fn of(record: &Record) -> Self {
        let model = record.model().map(|model| model.to_lowercase()).unwrap_or_default();
        let automatic = |minimum, minutes, rounding| Self {
            kind: CacheKind::Automatic,
            minimum,
            lifetime: Some(SignedDuration::from_mins(minutes)),
            rounding,
            omits_zero: false,
        };
        match record.provider.as_deref().unwrap_or_default() {
            _ if model.contains("claude") => {
                Self { kind: CacheKind::Marked, ..automatic(claudes_minimum(&model), 5, (0, 0.0)) }
            }
            _ if model.contains("gemini") => {
                let minimum = if model.contains("gemini-2") { 2048 } else { 4096 };
                Self { omits_zero: true, ..automatic(minimum, 10, (0, 0.25)) }
            }
            _ if model.contains("gpt-5.5") => automatic(2048, 30, (2048 + 128, 0.0)),
            _ if model.contains("gpt-5.6") || model.contains("gpt-6") => {
                automatic(1024, 30, (128, 0.0))
            }
            "openai" | "azure.ai.openai" | "x_ai" | "groq" | "mistral" => {
                automatic(1024, 10, (256, 0.0))
            }
            "deepseek" => automatic(256, 120, (256, 0.0)),
            "aws.bedrock" => Self { kind: CacheKind::Unknown, ..automatic(1024, 5, (0, 0.25)) },
            _ => Self { kind: CacheKind::Unknown, lifetime: None, ..automatic(64, 0, (16, 0.0)) },
        }
    }

    /// How much of a call's input a later one can read.
    pub(super) fn left_in_cache(self, counts: InputCounts) -> u64 {
        match counts.written {
            Some(written) if written > 0 || self.kind == CacheKind::Marked => counts.cached(),
            _ if counts.all < self.minimum => 0,
            _ => counts.all,
        }
    }

    /// How much a call with the counts `later` could have read of what one with `earlier` left.
    pub(super) fn expected_read(self, earlier: InputCounts, later: InputCounts) -> u64 {
        self.left_in_cache(earlier).min(self.left_in_cache(later))
    }

    /// Whether losing so many of the `expected` tokens is more than rounding.
    pub(super) fn is_loss(self, lost: u64, expected: u64) -> bool {
        let (tokens, share) = self.rounding;
        lost > tokens + (expected as f64 * share) as u64
    }
}

fn claudes_minimum(model: &str) -> u64 {
    let model = smol_str::StrExt::replace_smolstr(model, ".", "-");
    CLAUDES_MINIMUMS
        .iter()
        .find(|(part, _)| model.contains(part))
        .map_or(1024, |(_, minimum)| *minimum)
}
