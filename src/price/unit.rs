use crate::model::{Code, Detail, Keyed};

codes! {
    /// Something that has a rate. Tokens are priced by the million, and all else by the piece.
    ///
    /// Its code is its key in a file of plans.
    #[non_exhaustive]
    pub enum Unit {
        /// Input tokens.
        Input = "input",
        /// Input tokens of audio.
        InputAudio = "input_audio",
        /// Input tokens of images.
        InputImage = "input_image",
        /// Input tokens of video.
        InputVideo = "input_video",
        /// Tokens read from a cache.
        CacheRead = "cache_read",
        /// Tokens of audio read from a cache.
        CacheReadAudio = "cache_read_audio",
        /// Tokens of images read from a cache.
        CacheReadImage = "cache_read_image",
        /// Tokens written to a cache.
        CacheWrite = "cache_write",
        /// Tokens written to a cache for an hour.
        CacheWrite1h = "cache_write_1h",
        /// Tokens written to a cache for twelve hours.
        CacheWrite12h = "cache_write_12h",
        /// Output tokens.
        Output = "output",
        /// Output tokens of audio.
        OutputAudio = "output_audio",
        /// Output tokens of images.
        OutputImage = "output_image",
        /// Output tokens of video.
        OutputVideo = "output_video",
        /// Output tokens of reasoning.
        Reasoning = "reasoning",
        /// Output tokens of citations.
        Citation = "citation",
        /// Input tokens that pass through a router, which charges on top of the model.
        Routing = "routing",
        /// A call, whatever its size.
        Request = "per_request",
        /// A web search.
        WebSearch = "per_web_search",
        /// A web search by OpenAI's preview tool.
        PreviewSearch = "per_preview_search",
        /// A web search by Vertex AI's enterprise tool.
        EnterpriseSearch = "per_enterprise_search",
        /// A web page that is fetched.
        WebFetch = "per_web_fetch",
        /// A search of stored files.
        FileSearch = "per_file_search",
        /// A search of Google Maps.
        MapsSearch = "per_maps_search",
        /// A search of your own data on Vertex AI.
        Retrieval = "per_retrieval",
        /// A container that a call uses.
        Container = "per_container",
        /// A run of code.
        CodeExecution = "per_code_execution",
        /// A second of audio input.
        AudioSecond = "per_audio_second",
        /// A character that is turned into speech.
        Character = "per_character",
        /// An image that is embedded.
        InputPicture = "per_input_image",
        /// An image that is generated.
        Picture = "per_image",
        /// A second of video that is generated.
        VideoSecond = "per_video_second",
        /// A page of OCR.
        Page = "per_page",
        /// A page of OCR with annotations.
        AnnotatedPage = "per_annotated_page",
        /// A search unit of a rerank call.
        RerankUnit = "per_rerank_unit",
        /// A unit of a guardrail's content policy.
        GuardrailContent = "per_guardrail_content",
        /// An image that a guardrail checks.
        GuardrailImage = "per_guardrail_image",
        /// A unit of a guardrail's topic policy.
        GuardrailTopic = "per_guardrail_topic",
        /// A unit of a guardrail's policy on sensitive information.
        GuardrailSensitive = "per_guardrail_sensitive",
        /// A unit of a guardrail's grounding check.
        GuardrailGrounding = "per_guardrail_grounding",
        /// A unit of a guardrail's reasoning check.
        GuardrailReasoning = "per_guardrail_reasoning",
        /// A use of a tool or an endpoint that this release cannot name.
        UnknownFee = "per_unknown_fee",
    }
}

pub(super) type ByUnit<T> = Keyed<Unit, T, { Unit::ALL.len() }>;

impl Unit {
    /// Whether its rate is for a million tokens, and not for one piece.
    pub fn is_tokens(self) -> bool {
        self <= Self::Routing
    }

    /// The kind of token that this is a finer kind of.
    pub(super) fn parent(self) -> Option<Self> {
        Some(match self {
            Self::InputAudio
            | Self::InputImage
            | Self::InputVideo
            | Self::CacheRead
            | Self::CacheWrite => Self::Input,
            Self::CacheReadAudio | Self::CacheReadImage => Self::CacheRead,
            Self::CacheWrite1h | Self::CacheWrite12h => Self::CacheWrite,
            Self::OutputAudio
            | Self::OutputImage
            | Self::OutputVideo
            | Self::Reasoning
            | Self::Citation => Self::Output,
            _ => return None,
        })
    }

    /// Whether it is always dearer than its parent, whose rate is then only a lower bound.
    pub(super) fn needs_own_rate(self) -> bool {
        use Unit::*;
        matches!(
            self,
            InputAudio | CacheWrite1h | CacheWrite12h | OutputAudio | OutputImage | OutputVideo
        )
    }

    /// Whether it can be all that a call is billed by, in the place of tokens.
    pub(super) fn replaces_tokens(self) -> bool {
        (Self::AudioSecond..=Self::RerankUnit).contains(&self)
    }

    /// The unit of a detail that is billed by the piece.
    pub(super) fn of_pieces(detail: Detail) -> Option<Self> {
        Some(match detail {
            Detail::WebSearches => Self::WebSearch,
            Detail::PreviewSearches => Self::PreviewSearch,
            Detail::EnterpriseSearches => Self::EnterpriseSearch,
            Detail::WebFetches => Self::WebFetch,
            Detail::StorageSearches => Self::FileSearch,
            Detail::MapsSearches => Self::MapsSearch,
            Detail::Retrievals => Self::Retrieval,
            Detail::Containers => Self::Container,
            Detail::CodeExecutions => Self::CodeExecution,
            Detail::InputAudioSeconds => Self::AudioSecond,
            Detail::InputCharacters => Self::Character,
            Detail::InputImages => Self::InputPicture,
            Detail::OutputImages => Self::Picture,
            Detail::OutputVideoSeconds => Self::VideoSecond,
            Detail::Pages => Self::Page,
            Detail::AnnotatedPages => Self::AnnotatedPage,
            Detail::RerankSearches => Self::RerankUnit,
            Detail::GuardrailContent => Self::GuardrailContent,
            Detail::GuardrailImages => Self::GuardrailImage,
            Detail::GuardrailTopics => Self::GuardrailTopic,
            Detail::GuardrailSensitive => Self::GuardrailSensitive,
            Detail::GuardrailGrounding => Self::GuardrailGrounding,
            Detail::GuardrailReasoning => Self::GuardrailReasoning,
            Detail::UnknownFees => Self::UnknownFee,
            _ => return None,
        })
    }

    /// Whether it is the use of a tool whose results the model reads in a further pass.
    pub(super) fn is_hosted_tool(self) -> bool {
        (Self::WebSearch..=Self::CodeExecution).contains(&self) || self == Self::UnknownFee
    }
}
