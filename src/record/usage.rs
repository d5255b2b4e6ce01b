use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Name;

/// The largest count that is believed. No call comes near a trillion tokens.
pub(crate) const MAX_COUNT: u64 = 1_000_000_000_000;

/// The counts of one call. `None` means not reported, and is never treated as 0.
///
/// ```
/// let usage = tracing_llm::Usage { cache_read_tokens: Some(1000), ..tracing_llm::Usage::new(1200, 50) };
/// assert_eq!(usage.reasoning_tokens, None);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// All input, including what was read from or written to a cache.
    pub input_tokens: Option<u64>,
    /// The part of the input that was read from a cache.
    pub cache_read_tokens: Option<u64>,
    /// The part of the input that was written to a cache.
    pub cache_write_tokens: Option<u64>,
    /// All output, including reasoning.
    pub output_tokens: Option<u64>,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: Option<u64>,
    /// Finer counts that can change the price.
    pub details: Details,
}

impl Usage {
    /// Usage of which only the two totals are known.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens: Some(input_tokens),
            output_tokens: Some(output_tokens),
            ..Self::default()
        }
    }

    /// Input, cache read, cache write, output and reasoning, in that order.
    pub(crate) fn counts(&self) -> [Option<u64>; 5] {
        [
            self.input_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.output_tokens,
            self.reasoning_tokens,
        ]
    }

    /// The inverse of [`Usage::counts`].
    pub(crate) fn from_counts(counts: [Option<u64>; 5]) -> Self {
        let [input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens] =
            counts;
        let details = Details::default();
        Self {
            input_tokens,
            cache_read_tokens,
            cache_write_tokens,
            output_tokens,
            reasoning_tokens,
            details,
        }
    }

    /// Adds the usage of other work. A count stays unknown only if it is unknown in both.
    pub(crate) fn add(&mut self, other: &Self) {
        let (ours, theirs) = (self.counts(), other.counts());
        let sum =
            |kind: usize| ours[kind].into_iter().chain(theirs[kind]).reduce(u64::saturating_add);
        let mut details = std::mem::take(&mut self.details);
        for (detail, count) in other.details.iter() {
            details.set(detail, details.get(detail).unwrap_or(0).saturating_add(count));
        }
        *self = Self { details, ..Self::from_counts(std::array::from_fn(sum)) };
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.counts().iter().any(Option::is_some)
    }

    pub(crate) fn is_absurd(&self) -> bool {
        let details = self.details.iter().map(|(_, count)| count);
        self.counts().into_iter().flatten().chain(details).any(|count| count > MAX_COUNT)
    }

    /// Whether a part is larger than the whole that should include it.
    pub(crate) fn is_inconsistent(&self) -> bool {
        let [input, cache_read, cache_write, output, reasoning] = self.counts();
        let cached = cache_read.unwrap_or(0).saturating_add(cache_write.unwrap_or(0));
        input.is_some_and(|input| cached > input)
            || output.is_some_and(|output| reasoning.unwrap_or(0) > output)
    }
}

codes! {
    /// A finer count that is kept beside the five totals. The codes are the price catalog's.
    #[non_exhaustive]
    pub enum Detail {
        /// Input that is text.
        InputText = "input_text_tokens",
        /// Input that is images.
        InputImage = "input_image_tokens",
        /// Input that is audio.
        InputAudio = "input_audio_tokens",
        /// Input that is video.
        InputVideo = "input_video_tokens",
        /// Input that hosted tools fed back to the model.
        InputTool = "input_tool_tokens",
        /// Tool input that is text.
        InputToolText = "input_text_tool_tokens",
        /// Tool input that is images.
        InputToolImage = "input_image_tool_tokens",
        /// Tool input that is audio.
        InputToolAudio = "input_audio_tool_tokens",
        /// Tool input that is video.
        InputToolVideo = "input_video_tool_tokens",
        /// Cache reads that are text.
        CacheReadText = "cache_text_read_tokens",
        /// Cache reads that are images.
        CacheReadImage = "cache_image_read_tokens",
        /// Cache reads that are audio.
        CacheReadAudio = "cache_audio_read_tokens",
        /// Cache reads that are video.
        CacheReadVideo = "cache_video_read_tokens",
        /// Cache writes that live five minutes.
        CacheWrite5m = "cache_write_5m_tokens",
        /// Cache writes that live thirty minutes.
        CacheWrite30m = "cache_write_30m_tokens",
        /// Cache writes that live one hour.
        CacheWrite1h = "cache_write_1h_tokens",
        /// Cache writes that live twelve hours.
        CacheWrite12h = "cache_write_12h_tokens",
        /// Output that is text.
        OutputText = "output_text_tokens",
        /// Output that is images.
        OutputImage = "output_image_tokens",
        /// Output that is audio.
        OutputAudio = "output_audio_tokens",
        /// Output that is video.
        OutputVideo = "output_video_tokens",
        /// Output that is citations.
        OutputCitation = "output_citation_tokens",
        /// Web searches that the provider ran.
        WebSearches = "web_searches",
        /// Web pages that the provider fetched.
        WebFetches = "web_fetches",
        /// Searches of stored files that the provider ran.
        StorageSearches = "storage_searches",
        /// Search units of a rerank call.
        RerankSearches = "rerank_searches",
        /// Audio input that is billed by length, in whole seconds.
        InputAudioSeconds = "input_audio_seconds",
    }
}

/// The [`Detail`] counts of a call that are above zero.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Details(Vec<(Detail, u64)>);

impl Details {
    /// The count, if one above zero was reported.
    pub fn get(&self, detail: Detail) -> Option<u64> {
        self.iter().find_map(|(held, count)| (held == detail).then_some(count))
    }

    /// Replaces a count. Zero removes it.
    pub fn set(&mut self, detail: Detail, count: u64) {
        self.0.retain(|(held, _)| *held != detail);
        if count > 0 {
            let position = self.0.partition_point(|(held, _)| *held < detail);
            self.0.insert(position, (detail, count));
        }
    }

    /// Every count, in the order of [`Detail`].
    pub fn iter(&self) -> impl Iterator<Item = (Detail, u64)> {
        self.0.iter().copied()
    }

    /// Whether there are no counts.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Details {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Details {
    /// Skips what a later release may have added, whatever its type.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut details = Self::default();
        for (code, value) in BTreeMap::<Name, serde_json::Value>::deserialize(deserializer)? {
            if let (Some(detail), Some(count)) = (Detail::from_code(&code), value.as_u64()) {
                details.set(detail, count);
            }
        }
        Ok(details)
    }
}
