use super::{
    Content, anthropic, chat, fit,
    frames::{Frame, Frames},
    json::Json,
    parts, responses,
    scrub::{self, Scrubber},
    transcript::Transcript,
};

/// The APIs whose messages can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
}

/// The content of one call. Only fields that hold messages are read, so an error's text never is.
pub(crate) struct Capture {
    policy: Content,
    dialect: Dialect,
    secrets: Vec<String>,
    frames: Frames,
    instructions: Transcript,
    input: Transcript,
    output: Transcript,
}

impl Capture {
    pub(crate) fn new(policy: Content, dialect: Dialect) -> Self {
        Self {
            dialect,
            secrets: Vec::new(),
            frames: Frames::default(),
            instructions: Transcript::new(policy.max_bytes),
            input: Transcript::new(policy.max_bytes),
            output: Transcript::new(policy.max_bytes),
            policy,
        }
    }

    /// Masks one of the request's credentials, a header's or a query's value, wherever it appears.
    pub(crate) fn secret(&mut self, value: &str) {
        let spellings = scrub::spellings(value);
        self.policy.known.add(&spellings);
        self.secrets.extend(spellings);
    }

    /// Reads the request's whole body.
    pub(crate) fn request(&mut self, body: &[u8]) {
        let body = Json::parse(body).object();
        self.instructions.message(0, "system");
        match self.dialect {
            Dialect::OpenAiChat => chat::request(&mut self.input, &body),
            Dialect::OpenAiResponses => {
                parts::separate(&mut self.instructions, body.instructions);
                responses::request(&mut self.input, &body);
            }
            Dialect::Anthropic => {
                parts::separate(&mut self.instructions, body.system);
                anthropic::request(&mut self.input, &body);
            }
        }
    }

    /// Reads a request that is given in OpenAI Chat's shape, whatever the response's dialect.
    #[cfg(feature = "genai")]
    pub(crate) fn chat_request(&mut self, body: &[u8]) {
        chat::request(&mut self.input, &Json::parse(body).object());
    }

    /// Reads the next bytes of the response: one JSON body, or server-sent events.
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        self.frames.feed(bytes, |frame| self.dialect.read(&mut self.output, frame));
    }

    /// Reads one event of a stream that is framed in another way.
    pub(crate) fn event(&mut self, json: &[u8]) {
        self.dialect.read(&mut self.output, Frame::Event(json));
    }

    /// The attributes that have anything in them, as JSON. Runs the user's hooks.
    pub(crate) fn finish(mut self) -> Vec<(&'static str, String)> {
        self.frames.finish(|frame| self.dialect.read(&mut self.output, frame));
        let scrubber = Scrubber { hooks: &self.policy.hooks, secrets: &self.secrets };
        [
            ("gen_ai.system_instructions", self.instructions.to_parts(&scrubber)),
            ("gen_ai.input.messages", self.input.to_messages(&scrubber)),
            ("gen_ai.output.messages", self.output.to_messages(&scrubber)),
        ]
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(key, items)| (key, fit::json(items.into(), self.policy.max_bytes)))
        .collect()
    }
}

impl Dialect {
    fn read(self, output: &mut Transcript, frame: Frame<'_>) {
        let (read, json): (fn(&mut _, &_), _) = match (self, frame) {
            (_, Frame::Lost) => {
                output.is_incomplete = true;
                return;
            }
            (Self::OpenAiChat, Frame::Body(json) | Frame::Event(json)) => (chat::response, json),
            (Self::OpenAiResponses, Frame::Body(json)) => (responses::response, json),
            (Self::OpenAiResponses, Frame::Event(json)) => (responses::event, json),
            (Self::Anthropic, Frame::Body(json)) => (anthropic::response, json),
            (Self::Anthropic, Frame::Event(json)) => (anthropic::event, json),
        };
        read(output, &Json::parse(json).object());
    }
}
