/// The shape of an LLM API's responses.
///
/// A format is not a provider: one host serves several formats, and many hosts serve OpenAI's.
/// Each covers both whole responses and streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// OpenAI Chat Completions, and the dialects of compatible servers.
    OpenAiChat,
    /// OpenAI Responses.
    OpenAiResponses,
    /// OpenAI's legacy text completions.
    OpenAiCompletions,
    /// OpenAI embeddings.
    OpenAiEmbeddings,
    /// OpenAI transcription, translation and speech.
    OpenAiAudio,
    /// OpenAI image generation and editing.
    OpenAiImages,
    /// Anthropic Messages.
    Anthropic,
    /// `generateContent` of the Gemini API and Vertex AI.
    Gemini,
    /// Embeddings of the Gemini API and Vertex AI.
    GeminiEmbeddings,
    /// Gemini Interactions.
    GeminiInteractions,
    /// Amazon Bedrock's `Converse` and `ConverseStream`.
    BedrockConverse,
    /// Amazon Bedrock's `InvokeModel`, which wraps each model's own format.
    BedrockInvoke,
    /// Cohere's chat, embed and rerank, versions 1 and 2.
    Cohere,
    /// Ollama's own API.
    Ollama,
    /// llama.cpp's own `/completion`.
    LlamaCpp,
    /// One response of OpenAI's and Azure's Realtime API, or of xAI's voice API. See [`Socket`](crate::Socket).
    OpenAiRealtime,
    /// One turn of Gemini Live. See [`Socket`](crate::Socket).
    GeminiLive,
    /// The results of a batch, of any provider. Each is a call of its own, and none has a span.
    Batch,
    /// Any other billed endpoint, such as rerank, OCR or video. Its usual counts are read.
    Other,
}

impl Format {
    /// Whether tokens are all that its calls are billed by, hosted tools apart.
    pub(crate) fn is_billed_by_tokens(self) -> bool {
        !matches!(self, Self::OpenAiAudio | Self::OpenAiImages | Self::Batch | Self::Other)
    }

    /// The usual `gen_ai.operation.name`. A route may know better.
    pub(crate) fn operation(self) -> &'static str {
        match self {
            Self::OpenAiChat
            | Self::OpenAiResponses
            | Self::OpenAiRealtime
            | Self::Anthropic
            | Self::BedrockConverse
            | Self::BedrockInvoke
            | Self::Cohere
            | Self::Ollama => "chat",
            Self::Batch => crate::model::BATCH,
            Self::Other => super::OTHER_OPERATION,
            Self::OpenAiCompletions | Self::LlamaCpp => "text_completion",
            Self::OpenAiEmbeddings | Self::GeminiEmbeddings => "embeddings",
            Self::Gemini
            | Self::GeminiLive
            | Self::GeminiInteractions
            | Self::OpenAiAudio
            | Self::OpenAiImages => "generate_content",
        }
    }
}
