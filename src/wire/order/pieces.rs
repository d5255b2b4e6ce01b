//! What a request for speech, a transcript, pictures and the like orders.
//!
//! One model bills such work by the piece and another by its tokens, so each order is given in both.

use super::{BYTES_PER_TOKEN, PRESUMED_UNSEEN_TOKENS};
use crate::{
    model::{Detail, MAX_COUNT, PieceDemand, Usage},
    wire::{Format, form::Form, json::Json},
};

/// 32 kbit/s, which is as far as speech is usually compressed.
pub(crate) const BYTES_PER_AUDIO_SECOND: u64 = 4000;

/// For a recording of which not even the size is known.
const UNSEEN_AUDIO_SECONDS: u64 = 600;

const HEARD_TOKENS_PER_SECOND: u64 = 20;
const TRANSCRIBED_TOKENS_PER_SECOND: u64 = 5;
const SPOKEN_TOKENS_PER_CHARACTER: f64 = 2.0;

/// DALL·E 3's largest picture at its best quality costs three times its plain one.
const DEAREST_PICTURE_FACTOR: u64 = 3;

/// For the pictures that an edit starts from.
const EDITED_PICTURE_TOKENS: u64 = 6500;

/// For the other endpoints, where a request does not say how much it orders.
const UNSTATED_OUTPUT_TOKENS: u64 = 4000;
const UNSTATED_PAGES: u64 = 100;
const UNSTATED_VIDEO_SECONDS: u64 = 12;
const UNSTATED_IMAGEN_PICTURES: u64 = 4;

const DOCUMENTS_PER_RERANK_UNIT: u64 = 100;

/// The short fields of a request, whether it is JSON or a form.
#[derive(Clone, Copy)]
enum Fields<'a> {
    Json(Json<'a>),
    Form(Form<'a>),
}

impl<'a> Fields<'a> {
    fn word(self, name: &str) -> &'a [u8] {
        match self {
            Self::Json(request) => request.get(name).str_bytes(),
            Self::Form(form) => form.field(name).unwrap_or_default(),
        }
    }

    fn number(self, name: &str) -> Option<f64> {
        let number = match self {
            // Google puts them a level down.
            Self::Json(request) => {
                request.get(name).or(|| request.get("parameters").get(name)).number_or_quoted()
            }
            Self::Form(_) => str::from_utf8(self.word(name)).ok()?.trim().parse().ok(),
        };
        number.filter(|number| *number > 0.0)
    }

    /// The first of these that is there, rounded up.
    fn count(self, names: &[&str]) -> Option<u64> {
        let number = names.iter().find_map(|name| self.number(name))?;
        Some((number.ceil() as u64).min(u16::MAX.into()))
    }

    fn text_tokens(self, name: &str) -> u64 {
        (self.word(name).len() as u64).div_ceil(BYTES_PER_TOKEN)
    }
}

pub(super) fn of_json(format: Format, request: Json<'_>) -> Box<PieceDemand> {
    let fields = Fields::Json(request);
    let text = request.any(&["input", "text"]);
    let usage = match format {
        Format::OpenAiAudio if !text.str_bytes().is_empty() => speech(text, fields),
        Format::OpenAiAudio => transcript(UNSEEN_AUDIO_SECONDS),
        Format::OpenAiImages => pictures(fields, request.any(&["image", "images"]).exists()),
        _ => anything(fields, request),
    };
    demand(format, usage)
}

pub(super) fn of_form(format: Format, form: Form<'_>) -> Box<PieceDemand> {
    let fields = Fields::Form(form);
    let usage = match format {
        Format::OpenAiAudio => {
            transcript(form.field("file").map_or(UNSEEN_AUDIO_SECONDS, seconds_of))
        }
        Format::OpenAiImages => pictures(fields, true),
        _ => anything(fields, Json::default()),
    };
    demand(format, usage)
}

pub(super) fn unseen(format: Format, bytes: u64) -> Box<PieceDemand> {
    let fields = Fields::Json(Json::default());
    let usage = match format {
        Format::OpenAiAudio if bytes == 0 => transcript(UNSEEN_AUDIO_SECONDS),
        Format::OpenAiAudio => transcript(bytes.div_ceil(BYTES_PER_AUDIO_SECOND)),
        Format::OpenAiImages => pictures(fields, true),
        _ => anything(fields, Json::default()),
    };
    demand(format, usage)
}

fn demand(format: Format, usage: Usage) -> Box<PieceDemand> {
    let usual_model = match format {
        Format::OpenAiAudio => Some("whisper-1"),
        Format::OpenAiImages => Some("gpt-image-1"),
        _ => None,
    };
    Box::new(PieceDemand { usage, usual_model })
}

fn speech(text: Json<'_>, fields: Fields<'_>) -> Usage {
    let characters = text.characters();
    let speed = fields.number("speed").unwrap_or(1.0).max(0.25);
    let spoken = (characters as f64 * SPOKEN_TOKENS_PER_CHARACTER / speed).ceil() as u64;
    let read = (text.str_bytes().len() as u64).div_ceil(BYTES_PER_TOKEN);
    let mut usage = Usage::new(read + fields.text_tokens("instructions"), spoken);
    usage.details.set(Detail::OutputAudio, spoken);
    usage.details.set(Detail::InputCharacters, characters);
    usage
}

fn transcript(seconds: u64) -> Usage {
    let seconds = seconds.clamp(1, MAX_COUNT / HEARD_TOKENS_PER_SECOND);
    let heard = seconds * HEARD_TOKENS_PER_SECOND;
    let mut usage = Usage::new(heard, seconds * TRANSCRIBED_TOKENS_PER_SECOND);
    usage.details.set(Detail::InputAudio, heard);
    usage.details.set(Detail::InputAudioSeconds, seconds);
    usage
}

/// A WAV file says in its header how many bytes a second takes.
fn seconds_of(file: &[u8]) -> u64 {
    let is_wav = file.starts_with(b"RIFF") && file.get(8..16) == Some(b"WAVEfmt ");
    let stated = file.get(28..32).and_then(|bytes| bytes.try_into().ok()).map(u32::from_le_bytes);
    let stated = stated.filter(|rate| is_wav && *rate > 0);
    (file.len() as u64).div_ceil(stated.map_or(BYTES_PER_AUDIO_SECOND, u64::from))
}

fn pictures(fields: Fields<'_>, is_edit: bool) -> Usage {
    let (quality, size) = (fields.word("quality"), fields.word("size"));
    // For up to 1536 by 1024 pixels. With no word on quality, the model may choose the best.
    let tokens_each: u64 = match quality {
        b"low" => 600,
        b"medium" => 2000,
        _ => 8000,
    };
    let size_factor = pixels_in(size).unwrap_or(1).div_ceil(1536 * 1024).clamp(1, 16);
    let count = fields.count(&["n"]).unwrap_or(1);
    let drawn = count * tokens_each * size_factor;
    let edited = if is_edit { EDITED_PICTURE_TOKENS } else { 0 };

    let mut usage = Usage::new(fields.text_tokens("prompt") + edited, drawn);
    usage.details.set(Detail::InputImage, edited);
    usage.details.set(Detail::OutputImage, drawn);
    let factor = if is_plain_picture(size, quality) { 1 } else { DEAREST_PICTURE_FACTOR };
    usage.details.set(Detail::OutputImages, count * factor);
    usage
}

/// Whether these are the size and the quality that a list's one price for a picture is for.
pub(in crate::wire) fn is_plain_picture(size: &[u8], quality: &[u8]) -> bool {
    matches!(size, b"" | b"auto" | b"1024x1024") && matches!(quality, b"" | b"auto" | b"standard")
}

fn pixels_in(size: &[u8]) -> Option<u64> {
    let (width, height) = str::from_utf8(size).ok()?.split_once('x')?;
    width.parse::<u64>().ok()?.checked_mul(height.parse().ok()?)
}

/// Rerank, OCR, video, and whatever else a provider may bill. `request` is missing for a form.
fn anything(fields: Fields<'_>, request: Json<'_>) -> Usage {
    let length = |name: &str| request.get(name).items().count() as u64;
    let texts = request.any(&["documents", "inputs", "input", "messages"]).raw().len() as u64;
    let input = PRESUMED_UNSEEN_TOKENS + texts.div_ceil(BYTES_PER_TOKEN);
    let pages = Some(length("pages")).filter(|pages| *pages > 0);
    let seconds = fields.count(&["seconds", "duration", "durationSeconds"]);
    let pictures = fields.count(&["sampleCount", "n"]);

    let mut usage = Usage::new(input, UNSTATED_OUTPUT_TOKENS);
    for (detail, count) in [
        (Detail::RerankSearches, length("documents").div_ceil(DOCUMENTS_PER_RERANK_UNIT).max(1)),
        (Detail::Pages, pages.unwrap_or(UNSTATED_PAGES)),
        (Detail::OutputVideoSeconds, seconds.unwrap_or(UNSTATED_VIDEO_SECONDS)),
        (Detail::OutputImages, pictures.unwrap_or(UNSTATED_IMAGEN_PICTURES)),
        (Detail::UnknownFees, 1),
    ] {
        usage.details.set(detail, count);
    }
    usage
}
