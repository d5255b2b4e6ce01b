/// One answer of the script, in whichever API it is asked for.
#[derive(Clone, Debug)]
pub struct Reply {
    /// With both cache counts.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub text: String,
    /// A tool's name and its arguments.
    pub tool: Option<(&'static str, String)>,
    pub twist: Twist,
    /// Set by the provider.
    pub id: String,
}

/// How a reply strays from the usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twist {
    None,
    /// An error with this status, whose message is the text.
    Refusal(u16),
    NoAnswer,
    /// The text, in the place of JSON.
    Garbage,
    NoUsage,
    /// The stream stays open after its last event.
    Linger,
    /// The stream stays open half way, after some text.
    Stall,
    /// The connection breaks half way.
    Cut,
    /// The stream ends without `[DONE]` or `message_stop`.
    NoLastEvent,
    /// Anthropic's `message_delta` repeats the input, but not the cache counts.
    RepeatedInput,
    /// Each chunk of a chat stream has the usage so far.
    RunningUsage,
}

impl Reply {
    pub fn new(input: u64, output: u64) -> Self {
        let (text, id) = ("Hello there".to_owned(), String::new());
        Self {
            input,
            cache_read: 0,
            cache_write: 0,
            output,
            text,
            tool: None,
            twist: Twist::None,
            id,
        }
    }

    pub fn refusal(status: u16) -> Self {
        Self::new(0, 0).with(Twist::Refusal(status))
    }

    pub fn cached(self, cache_read: u64, cache_write: u64) -> Self {
        Self { cache_read, cache_write, ..self }
    }

    pub fn saying(self, text: &str) -> Self {
        Self { text: text.to_owned(), ..self }
    }

    pub fn calling(self, tool: &'static str, arguments: &str) -> Self {
        Self { tool: Some((tool, arguments.to_owned())), ..self }
    }

    pub fn with(self, twist: Twist) -> Self {
        Self { twist, ..self }
    }

    pub(super) fn fresh_input(&self) -> u64 {
        self.input - self.cache_read - self.cache_write
    }

    /// The text, as a stream sends it.
    pub(super) fn pieces(&self) -> [&str; 2] {
        self.text.split_at(self.text.floor_char_boundary(self.text.len() / 2)).into()
    }
}
