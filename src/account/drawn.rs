//! What is drawn on an allowance: spent, presumed and held.

use std::ops::Add;

use super::{Amount, Limit, Spend};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Drawn {
    /// The least that the calls which have ended can have used.
    pub(crate) spent: Amount,
    /// What they are charged beyond that.
    pub(crate) presumed: Amount,
    /// By the calls in flight.
    pub(crate) held: Amount,
}

impl Drawn {
    pub(crate) fn of(spend: Spend) -> Self {
        Self { spent: spend.least, presumed: spend.charged - spend.least, held: Amount::default() }
    }

    pub(crate) fn holding(held: Amount) -> Self {
        Self { held, ..Self::default() }
    }

    pub(crate) fn charged(self) -> Amount {
        self.spent + self.presumed
    }

    /// Of two lower bounds on one allowance, the one that tells more.
    pub(crate) fn larger_of(self, other: Self) -> Self {
        let charged = self.charged().max(other.charged());
        let spent = self.spent.max(other.spent);
        Self { spent, presumed: charged - spent, held: self.held.max(other.held) }
    }

    /// Such as `$4.20 spent, $0.80 presumed and $0.00 held`.
    pub(crate) fn describe(self, limit: Limit) -> String {
        let [spent, presumed, held] =
            [self.spent, self.presumed, self.held].map(|amount| limit.in_its_unit(amount));
        format!("{spent} spent, {presumed} presumed and {held} held")
    }
}

impl Add for Drawn {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            spent: self.spent + other.spent,
            presumed: self.presumed + other.presumed,
            held: self.held + other.held,
        }
    }
}
