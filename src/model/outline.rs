//! A request less its text: what kind of block stands where, how large it is, and a hash of it.
//!
//! The hashes are keyed, and never leave the process's memory.

use jiff::SignedDuration;

use super::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Outline {
    /// In the order in which a provider caches them: tools, system prompt, messages.
    pub(crate) blocks: Vec<Block>,
    pub(crate) tools_end: usize,
    pub(crate) system_end: usize,
    /// Of the tools that are offered or were called. A [`Part`] has its tool's place here.
    pub(crate) tool_names: Vec<Name>,
    /// A hash of the system prompt without the words that have a digit in them.
    pub(crate) system_without_values: u64,
    /// The name of each setting that is given and can spoil a cache, with a hash of its value.
    pub(crate) settings: Vec<(&'static str, u64)>,
    /// For each cache marker, how many blocks it closes.
    pub(crate) markers: Vec<usize>,
    /// How long the request asks for its last cache entry to be kept.
    pub(crate) lifetime: Option<SignedDuration>,
    /// It has told a cache that is otherwise automatic to keep only what is marked.
    pub(crate) caches_only_marked: bool,
    /// The provider adds stored history or passes of its own, so its counts are not of these blocks.
    pub(crate) has_hidden_input: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Block {
    pub(crate) hash: u64,
    /// Of its text alone.
    pub(crate) bytes: u32,
    /// The place of its message in the request's list.
    pub(crate) message: u32,
    pub(crate) part: Part,
    /// It has a picture, sound or a file, whose bytes say nothing of its tokens.
    pub(crate) has_media: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Definition(Option<u16>),
    System,
    User,
    Assistant,
    /// Encrypted or summarised, so its bytes say nothing of its tokens either.
    Reasoning,
    Result(Option<u16>),
}

impl Part {
    pub(crate) fn is_by_model(self) -> bool {
        matches!(self, Self::Assistant | Self::Reasoning)
    }
}

impl Outline {
    pub(crate) fn tools(&self) -> &[Block] {
        &self.blocks[..self.tools_end]
    }

    pub(crate) fn system(&self) -> &[Block] {
        &self.blocks[self.tools_end..self.system_end]
    }

    /// The tools and the system prompt, which conversations share.
    pub(crate) fn tools_and_system(&self) -> &[Block] {
        &self.blocks[..self.system_end]
    }

    pub(crate) fn messages(&self) -> &[Block] {
        &self.blocks[self.system_end..]
    }

    pub(crate) fn tool_name(&self, place: Option<u16>) -> Option<&Name> {
        self.tool_names.get(usize::from(place?))
    }

    /// The tools that it offers, in its order, with the bytes of each one's definition.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = (&Name, u32)> {
        self.tools().iter().filter_map(|block| match block.part {
            Part::Definition(tool) => Some((self.tool_name(tool)?, block.bytes)),
            _ => None,
        })
    }
}
