//! Recognises a body or an event of another format than the one that it is being read as.
//!
//! Formats give the same names to different counts: Anthropic's `input_tokens` leaves out the cache,
//! and OpenAI's includes it. Read by the wrong rules, a body would have a cost that is exact and wrong.

use crate::wire::{Format, json::Json};

/// The formats that [`has_mark_of`] can recognise.
const MARKED: [Format; 12] = [
    Format::OpenAiChat,
    Format::OpenAiResponses,
    Format::OpenAiEmbeddings,
    Format::OpenAiAudio,
    Format::OpenAiImages,
    Format::Anthropic,
    Format::Gemini,
    Format::GeminiEmbeddings,
    Format::GeminiInteractions,
    Format::GeminiLive,
    Format::BedrockConverse,
    Format::Cohere,
];

/// What the usage of a transcription has beside its counts, in one dialect or another.
const AUDIO_USAGE: [&str; 4] = ["type", "input_token_details", "seconds", "prompt_audio_seconds"];

/// Whether `event` has usage that the rules of `reader` must not be used on.
///
/// Dialects mix the names of several formats, so one mark that suits the reader is enough, and so
/// is having no mark at all.
pub(in crate::wire) fn is_foreign(reader: Format, event: Json<'_>) -> bool {
    // Usage that lies any deeper is found only by the rules of its own format.
    if !event.get("usage").exists() && !event.get("usageMetadata").exists() {
        return false;
    }
    let mut has_foreign_mark = false;
    for format in MARKED {
        if has_mark_of(format, event) {
            if can_read(reader, format) {
                return false;
            }
            has_foreign_mark = true;
        }
    }
    has_foreign_mark
}

/// Whether the rules of `reader` are right for a body of `format`.
fn can_read(reader: Format, format: Format) -> bool {
    use Format::*;

    match reader {
        // The first wraps every model's own format, and the second reads no usage.
        BedrockInvoke | Batch => true,
        OpenAiCompletions | LlamaCpp => format == OpenAiChat,
        // vLLM streams a transcription as chunks of a chat.
        OpenAiAudio => matches!(format, OpenAiAudio | OpenAiChat),
        // Pictures that are billed by the piece have no output tokens, just as embeddings have none.
        OpenAiImages => matches!(format, OpenAiImages | OpenAiEmbeddings),
        OpenAiRealtime => format == OpenAiResponses,
        Other => matches!(
            format,
            OpenAiChat | OpenAiResponses | OpenAiEmbeddings | OpenAiAudio | OpenAiImages
        ),
        _ => format == reader,
    }
}

/// It looks only at the top level and into the usage, since the rest of a large body is not kept.
fn has_mark_of(format: Format, event: Json<'_>) -> bool {
    let has = |key| event.get(key).exists();
    let kind = event.get("type").str_bytes();
    let usage = event.get("usage");
    let metadata = event.get("usageMetadata");
    match format {
        Format::OpenAiChat => has("choices"),
        Format::OpenAiResponses => {
            kind.starts_with(b"response.")
                || event.get("object").str_bytes().starts_with(b"response")
                || event.get("output").raw().starts_with(b"[")
        }
        Format::OpenAiEmbeddings => {
            has("data") && (event.get("object").str_bytes() == b"list" || !has_output_tokens(usage))
        }
        Format::OpenAiAudio => {
            kind.starts_with(b"transcript")
                || kind.starts_with(b"speech.")
                || (has("text") && usage.any(&AUDIO_USAGE).exists())
        }
        Format::OpenAiImages => {
            kind.starts_with(b"image_") || (has("data") && has_output_tokens(usage))
        }
        Format::Anthropic => matches!(kind, b"message" | b"message_delta"),
        Format::Gemini => has("candidates"),
        Format::GeminiEmbeddings => metadata.exists() && (has("embedding") || has("embeddings")),
        Format::GeminiInteractions => usage.get("total_input_tokens").exists(),
        Format::GeminiLive => has("serverContent") || metadata.get("responseTokenCount").exists(),
        Format::BedrockConverse => usage.get("inputTokens").exists(),
        Format::Cohere => usage.get("billed_units").exists(),
        _ => false,
    }
}

fn has_output_tokens(usage: Json<'_>) -> bool {
    usage.any(&["completion_tokens", "output_tokens"]).integer() > Some(0)
}
