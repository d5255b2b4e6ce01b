//! Sizes a prompt by going through its messages and their parts.
//!
//! It follows only the keys under which a format puts parts. So it never looks into a schema or a
//! tool's arguments, where a name such as `file` means nothing.

use super::tools;
use crate::wire::json::Json;

/// The members of a request that hold its prompt, in any format.
const PROMPT_KEYS: [&str; 12] = [
    "messages",
    "input",
    "contents",
    "content",
    "prompt",
    "message",
    "inputText",
    "inputs",
    "texts",
    "instances",
    "requests",
    "images",
];

pub(in crate::wire) const SYSTEM_KEYS: [&str; 4] =
    ["system", "systemInstruction", "system_instruction", "instructions"];

/// The members of a request that bring in something which the provider keeps.
const STORED_KEYS: [&str; 6] = [
    "cachedContent",
    "cached_content",
    "conversation",
    "conversation_id",
    "promptVariables",
    "variables",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Prompt {
    /// If not, the rest says only how long the body was.
    pub(crate) is_seen: bool,
    /// Of all the request but its media: text, tools, signatures and the JSON around them.
    pub(crate) text_bytes: u64,
    pub(crate) pictures: u64,
    /// A document, audio, video or stored context. Its bytes say nothing of its tokens.
    pub(crate) has_unsized_parts: bool,
    /// For the tools that the client runs and the provider describes.
    pub(crate) built_in_tokens: u64,
    /// The provider may make several passes, and charge fees.
    pub(crate) has_hosted_tools: bool,
}

enum Part {
    Picture,
    Unsized,
    /// Known to have no further parts.
    Text,
    /// A message, a result or anything else that may have further parts.
    Other,
}

impl Prompt {
    pub(super) fn unseen(bytes: u64) -> Self {
        Self { text_bytes: bytes, ..Self::default() }
    }

    pub(super) fn read(request: Json<'_>) -> Self {
        let mut prompt = Self {
            is_seen: request.any(&PROMPT_KEYS).exists(),
            text_bytes: request.raw().len() as u64,
            has_unsized_parts: request.any(&STORED_KEYS).exists()
                || request.get("prompt").is_object(),
            ..Self::default()
        };
        tools::read(request, &mut prompt);
        prompt.add_bare_pictures(request);
        for key in PROMPT_KEYS.iter().chain(&SYSTEM_KEYS) {
            prompt.add_parts(request.get(key));
        }
        prompt
    }

    /// The bytes of one part less those of its media, and whether it has any.
    pub(in crate::wire) fn size_of_part(part: Json<'_>) -> (u64, bool) {
        let mut prompt = Self::unseen(part.raw().len() as u64);
        prompt.add_part(part);
        (prompt.text_bytes, prompt.has_media())
    }

    pub(in crate::wire) fn has_media(&self) -> bool {
        self.pictures > 0 || self.has_unsized_parts
    }

    /// `parts` is a list of them, or one.
    fn add_parts(&mut self, parts: Json<'_>) {
        if parts.is_object() {
            self.add_part(parts);
        }
        for part in parts.items().filter(|part| part.is_object()) {
            self.add_part(part);
        }
    }

    fn add_part(&mut self, part: Json<'_>) {
        match kind_of(part) {
            Part::Text => {}
            Part::Picture => {
                self.add_picture(part);
                // A part with no type may have a text beside its picture.
                self.text_bytes += part.get("text").raw().len() as u64;
            }
            Part::Unsized => {
                self.has_unsized_parts = true;
                self.leave_out(part);
            }
            Part::Other => {
                self.add_bare_pictures(part);
                // OpenAI Chat's way to refer to what the model has said aloud.
                self.has_unsized_parts |= part.get("audio").exists();
                for (key, value) in part.members() {
                    if value.has_children() && holds_parts(part, key, value) {
                        self.add_parts(value);
                    }
                }
            }
        }
    }

    /// Ollama and Cohere list them as strings.
    #[inline(always)]
    fn add_bare_pictures(&mut self, object: Json<'_>) {
        for picture in object.get("images").items().filter(|it| !it.is_object()) {
            self.add_picture(picture);
        }
    }

    fn add_picture(&mut self, picture: Json<'_>) {
        self.pictures += 1;
        self.leave_out(picture);
    }

    fn leave_out(&mut self, media: Json<'_>) {
        self.text_bytes = self.text_bytes.saturating_sub(media.raw().len() as u64);
    }
}

fn holds_parts(part: Json<'_>, key: &[u8], value: Json<'_>) -> bool {
    match key {
        b"content" | b"parts" | b"source" | b"toolResult" | b"guardContent" => true,
        b"functionResponse" | b"function_response" => true,
        // As an object, a result is the tool's own data.
        b"output" | b"result" => {
            !value.is_object() || part.get("type").str_bytes() == b"computer_call_output"
        }
        _ => false,
    }
}

fn kind_of(part: Json<'_>) -> Part {
    match part.get("type").str_bytes() {
        // A message, which has parts whatever it says of its own type.
        b"" | b"text" | b"input_text" | b"output_text" if part.get("role").exists() => Part::Other,
        b"" => kind_by_members(part),
        b"text" | b"input_text" | b"output_text" | b"tool_use" | b"function_call" => Part::Text,
        b"image" | b"image_url" | b"input_image" | b"computer_screenshot" => Part::Picture,
        b"image_generation_call" => Part::Picture,
        b"document"
            if matches!(part.get("source").get("type").str_bytes(), b"text" | b"content") =>
        {
            Part::Other
        }
        b"document" | b"document_url" | b"file" | b"input_file" | b"container_upload" => {
            Part::Unsized
        }
        b"audio" | b"audio_url" | b"input_audio" | b"video" | b"video_url" | b"input_video" => {
            Part::Unsized
        }
        // These stand for what the provider has stored under their ids.
        b"item_reference" | b"web_search_call" | b"file_search_call" => Part::Unsized,
        b"reasoning" if part.get("id").exists() && !part.get("encrypted_content").exists() => {
            Part::Unsized
        }
        _ => Part::Other,
    }
}

/// Gemini's and Bedrock's parts have no type.
fn kind_by_members(part: Json<'_>) -> Part {
    let file = part.any(&["inlineData", "inline_data", "fileData", "file_data"]);
    let media_type = file.any(&["mimeType", "mime_type"]).str_bytes();
    let is_reference = part.get("id").exists() && part.members().count() == 1;
    if media_type.starts_with(b"image/") || part.get("image").exists() {
        Part::Picture
    } else if file.exists() || part.any(&["document", "video"]).exists() || is_reference {
        Part::Unsized
    } else {
        Part::Other
    }
}
