//! The parts of a pipeline that do not survive a `fork`: the ids' prefix, the threads, and the back end
//! with its open files. A child makes its own the first time that it needs them.

use std::sync::{Arc, OnceLock};

use super::{
    backend::{Backend, Context},
    background::Background,
};
use crate::model::{Name, WriterId};

pub(super) struct Process {
    pub(super) pid: u32,
    /// The prefix of this process's ids. It is random, so that no two processes make the same id.
    pub(super) writer: WriterId,
    pub(super) backend: Box<dyn Backend>,
    pub(super) background: Arc<Background>,
    /// A forked child's own parts. It is set only in that child, where the fields above are unusable
    /// copies of its parent's.
    pub(super) child: OnceLock<Box<Process>>,
}

impl Process {
    pub(super) fn new(context: Context, backend: Box<dyn Backend>) -> Self {
        context.meter.lock().connect(backend.reach());
        Self {
            pid: std::process::id(),
            writer: context.writer,
            backend,
            background: context.background,
            child: OnceLock::new(),
        }
    }
}

/// The id that a span gets when it opens, which its record will have if it turns out to be a call.
#[derive(Clone, Copy)]
pub(crate) struct CallId {
    pub(super) writer: WriterId,
    pub(crate) number: u64,
}

impl CallId {
    pub(crate) fn name(self) -> Name {
        // The writer's bytes, and then the number's. Without the number's leading zero bytes, an id is
        // short enough to need no allocation.
        let zero_bytes = self.number.leading_zeros() / 8;
        let left_aligned_number = u128::from(self.number) << (zero_bytes * 8);
        let id = u128::from(self.writer.0) << 64 | left_aligned_number;
        Name::hex(&id.to_be_bytes()[..16 - zero_bytes as usize])
    }
}
