//! Gathers one call's messages from its request and its response.

use super::{
    Content, anthropic, chat, fit,
    json::RawJson,
    parts, responses,
    scrub::{self, Scrubber},
    transcript::Transcript,
};
use crate::wire::{Payload, Payloads};

/// The APIs whose messages can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
}

/// The content of one call. Only fields that hold messages are read, so an error's text never is.
pub(crate) struct Capture {
    policy: Content,
    api: Api,
    secrets: Vec<String>,
    payloads: Payloads,
    instructions: Transcript,
    input: Transcript,
    output: Transcript,
}

impl Capture {
    pub(crate) fn new(policy: Content, api: Api) -> Self {
        Self {
            api,
            secrets: Vec::new(),
            payloads: Payloads::new(),
            instructions: Transcript::new(policy.max_bytes),
            input: Transcript::new(policy.max_bytes),
            output: Transcript::new(policy.max_bytes),
            policy,
        }
    }

    /// Masks one of the request's credentials, a header's or a query's value, wherever it appears.
    pub(crate) fn secret(&mut self, value: &str) {
        self.secrets.extend(scrub::spellings(value));
    }

    /// Reads the request's whole body.
    pub(crate) fn request(&mut self, body: &[u8]) {
        let body = RawJson::parse(body).object();
        self.instructions.select_message(0, "system");
        match self.api {
            Api::OpenAiChat => chat::request(&mut self.input, &body),
            Api::OpenAiResponses => {
                parts::add_separately(&mut self.instructions, body.instructions);
                responses::request(&mut self.input, &body);
            }
            Api::Anthropic => {
                parts::add_separately(&mut self.instructions, body.system);
                anthropic::request(&mut self.input, &body);
            }
        }
    }

    /// Reads a request that is given in OpenAI Chat's shape, whatever the response's dialect.
    #[cfg(feature = "genai")]
    pub(crate) fn chat_request(&mut self, body: &[u8]) {
        chat::request(&mut self.input, &RawJson::parse(body).object());
    }

    /// Reads the next bytes of the response: one JSON body, or server-sent events.
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for payload in self.payloads.feed(bytes) {
            self.api.read(&mut self.output, payload);
        }
    }

    /// Reads one event of a stream that is framed in another way.
    pub(crate) fn event(&mut self, json: &[u8]) {
        self.api.read(&mut self.output, Payload::Event(json.to_vec()));
    }

    /// Masks and redacts a text of the request's. Runs the user's hooks.
    pub(crate) fn scrub(&self, text: &str) -> String {
        Scrubber { hooks: &self.policy.hooks, secrets: &self.secrets }.text(text)
    }

    /// The attributes that have anything in them, as JSON. Runs the user's hooks.
    pub(crate) fn finish(mut self) -> Vec<(&'static str, String)> {
        for payload in self.payloads.finish() {
            self.api.read(&mut self.output, payload);
        }
        let scrubber = Scrubber { hooks: &self.policy.hooks, secrets: &self.secrets };
        let mut attributes = Vec::new();
        for (key, items) in [
            ("gen_ai.system_instructions", self.instructions.to_parts(&scrubber)),
            ("gen_ai.input.messages", self.input.to_messages(&scrubber)),
            ("gen_ai.output.messages", self.output.to_messages(&scrubber)),
        ] {
            if !items.is_empty() {
                attributes.push((key, fit::json(items.into(), self.policy.max_bytes)));
            }
        }
        attributes
    }
}

impl Api {
    fn read(self, output: &mut Transcript, payload: Payload) {
        let (json, is_event) = match payload {
            Payload::Body(json) => (json, false),
            Payload::Event(json) => (json, true),
            Payload::Lost => {
                output.is_incomplete = true;
                return;
            }
        };
        let object = RawJson::parse(&json).object();
        match self {
            Self::OpenAiChat => chat::response(output, &object),
            Self::OpenAiResponses if is_event => responses::event(output, &object),
            Self::OpenAiResponses => responses::response(output, &object),
            Self::Anthropic if is_event => anthropic::event(output, &object),
            Self::Anthropic => anthropic::response(output, &object),
        }
    }
}
