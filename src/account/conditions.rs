//! The conditions of one budget, kept without an allocation so that a budget is `Copy`.

use std::fmt;

use super::scope::Condition;
use crate::model::Tags;

/// A call has a usage id, a conversation and its tags. No call meets one condition more than that,
/// so a budget that is full covers no call, and further conditions would change nothing.
const CAPACITY: usize = 2 + Tags::MAX + 1;

/// One for each dimension at most, in the order of the dimensions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Conditions {
    slots: [Condition; CAPACITY],
    len: usize,
}

impl Conditions {
    /// Adds a condition, in the place of any earlier one on its dimension.
    pub(super) fn set(&mut self, condition: Condition) {
        match self.as_slice().binary_search_by_key(&condition.dimension, |it| it.dimension) {
            Ok(place) => self.slots[place] = condition,
            Err(place) if self.len < CAPACITY => {
                self.slots.copy_within(place..self.len, place + 1);
                self.slots[place] = condition;
                self.len += 1;
            }
            Err(_) => {}
        }
    }

    pub(super) fn as_slice(&self) -> &[Condition] {
        &self.slots[..self.len]
    }
}

impl fmt::Debug for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}
