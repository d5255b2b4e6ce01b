use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Code, Counts, MAX_COUNT, Name};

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

has_counts!(Usage);

impl Usage {
    /// Usage of which only the two totals are known.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens: Some(input_tokens),
            output_tokens: Some(output_tokens),
            ..Self::default()
        }
    }

    pub(crate) fn from_counts(counts: Counts) -> Self {
        let mut usage = Self::default();
        usage.set_counts(counts);
        usage
    }

    /// Adds the usage of other work. A count stays unknown only if it is unknown in both.
    pub(crate) fn add(&mut self, other: &Self) {
        self.set_counts(self.counts().plus(other.counts()));
        for (detail, count) in other.details.iter() {
            self.details.add(detail, count);
        }
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.counts().known().next().is_some()
    }

    /// Whether no count is above zero, as in the placeholders that some servers and logs write.
    pub(crate) fn is_blank(&self) -> bool {
        self.counts().known().all(|count| count == 0)
    }

    pub(crate) fn is_absurd(&self) -> bool {
        let details = self.details.iter().map(|(_, count)| count);
        self.counts().known().chain(details).any(|count| count > MAX_COUNT)
    }

    /// Whether a part is larger than the whole that should include it, or the total too small.
    pub(crate) fn is_inconsistent(&self) -> bool {
        self.input_tokens.is_some_and(|input| self.counts().cached() > input)
            || self.output_tokens.is_some_and(|output| self.reasoning_tokens > Some(output))
            || self.details.get(Detail::DoubtfulOutput).is_some()
    }
}

codes! {
    /// A finer count that is kept beside the five totals.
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
        /// Characters of text that was turned into speech.
        InputCharacters = "input_characters",
        /// Images that are billed by the piece, and not by their tokens.
        InputImages = "input_images",
        /// Generated images that are billed by the piece.
        OutputImages = "output_images",
        /// Seconds of video that were ordered.
        OutputVideoSeconds = "output_video_seconds",
        /// Pages that were read by OCR.
        Pages = "pages",
        /// Those of them that were annotated too.
        AnnotatedPages = "annotated_pages",
        /// Web searches by OpenAI's preview tool, which has a price of its own.
        PreviewSearches = "preview_searches",
        /// Web searches by Vertex AI's enterprise tool.
        EnterpriseSearches = "enterprise_searches",
        /// Searches of Google Maps.
        MapsSearches = "maps_searches",
        /// Searches of your own data on Vertex AI.
        Retrievals = "retrievals",
        /// Containers in which the provider ran code.
        Containers = "containers",
        /// Runs of code that are billed by the piece.
        CodeExecutions = "code_executions",
        /// Units of a guardrail's content policy.
        GuardrailContent = "guardrail_content_units",
        /// Images that a guardrail checked.
        GuardrailImages = "guardrail_image_units",
        /// Units of a guardrail's topic policy.
        GuardrailTopics = "guardrail_topic_units",
        /// Units of a guardrail's policy on sensitive information.
        GuardrailSensitive = "guardrail_sensitive_units",
        /// Units of a guardrail's grounding check.
        GuardrailGrounding = "guardrail_grounding_units",
        /// Units of a guardrail's reasoning check.
        GuardrailReasoning = "guardrail_reasoning_units",
        /// Uses of tools or endpoints that may have a fee, and that this release cannot name.
        UnknownFees = "unknown_fees",
        /// Passes of the model that the counts add up, beyond the first.
        FurtherPasses = "further_passes",
        /// Input that the counts may hold twice: once as input and once as cached.
        DoubtfulInput = "doubtful_input_tokens",
        /// Output that the response's own total leaves out.
        DoubtfulOutput = "doubtful_output_tokens",
        /// Output that an earlier chunk or the total counts, and the final output count does not.
        DroppedOutput = "dropped_output_tokens",
        /// Seconds of audio that an earlier response of the connection may have counted too.
        DoubtfulSeconds = "doubtful_audio_seconds",
        /// Input of a voice model that is listed under no modality, so may be audio.
        UnlistedInput = "unlisted_input_tokens",
        /// The same for its output.
        UnlistedOutput = "unlisted_output_tokens",
        /// Finer counts that were there and could not be read.
        BadCounts = "bad_counts",
        /// Input that is counted as plain, and may have been read from a cache.
        PossibleCacheRead = "possible_cache_read_tokens",
        /// Input that is counted as plain, and may have been written to a cache.
        PossibleCacheWrite = "possible_cache_write_tokens",
        /// Cache writes whose lifetime the client did not pass on.
        UnlistedCacheWrite = "unlisted_cache_write_tokens",
        /// 1 if the client may have left billed tokens out of every count.
        MissingCounts = "missing_counts",
        /// The requests in a batch, on the record that stands for it.
        BatchRequests = "batch_requests",
        /// How many of them succeeded, once it is over.
        BatchSuccesses = "batch_successes",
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

    /// The count, or 0.
    pub(crate) fn count(&self, detail: Detail) -> u64 {
        self.get(detail).unwrap_or(0)
    }

    pub(crate) fn add(&mut self, detail: Detail, count: u64) {
        if count > 0 {
            self.set(detail, self.count(detail).saturating_add(count));
        }
    }

    /// Removes a count, and gives it.
    pub(crate) fn take(&mut self, detail: Detail) -> u64 {
        let count = self.count(detail);
        self.set(detail, 0);
        count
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
    /// A count that a later release added may have a price, so it becomes an unknown fee.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut details = Self::default();
        for (code, value) in BTreeMap::<Name, serde_json::Value>::deserialize(deserializer)? {
            details.add(
                Detail::from_code(&code).unwrap_or(Detail::UnknownFees),
                value.as_u64().unwrap_or(0),
            );
        }
        Ok(details)
    }
}
