//! The shares of a limit at which a budget warns.

use std::fmt;

/// A set of whole percentages, kept without an allocation so that a budget is `Copy`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Thresholds([u64; 4]);

impl Thresholds {
    pub(crate) fn with(mut self, percent: u8) -> Self {
        self.0[usize::from(percent / 64)] |= 1 << (percent % 64);
        self
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Those that are reached once this share of the limit is used, the lowest first.
    pub(crate) fn reached_by(self, used: f64) -> impl Iterator<Item = u8> {
        // 0.29 times 100 is a little less than 29.
        let whole_percent = (used * 100.0 + 1e-9) as u8;
        (0..=whole_percent).filter(move |percent| self.contains(*percent))
    }

    fn contains(self, percent: u8) -> bool {
        self.with(percent) == self
    }
}

impl fmt::Debug for Thresholds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.reached_by(f64::INFINITY)).finish()
    }
}
