//! Amounts on a bill. Unlike our own costs they can be negative, and they are read from their text.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Neg, Sub},
};

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use serde::{Serialize, Serializer};
use tracing_llm::Usd;

/// Whole trillionths of a dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(i128);

/// The unit of a column of amounts. Its value is the power of ten that turns it into trillionths of a dollar.
#[derive(Clone, Copy)]
pub enum Unit {
    Dollars = 12,
    Cents = 10,
}

impl Money {
    pub const ZERO: Self = Self(0);
    pub const CENT: Self = Self(10_000_000_000);
    pub const MILLIONTH: Self = Self(1_000_000);
    /// Each cost that we work out is rounded to this.
    pub const SMALLEST: Self = Self(1);

    pub fn parse(text: &str, unit: Unit) -> Option<Self> {
        scaled(text, unit as i64).map(Self)
    }

    pub fn of(cost: Usd) -> Self {
        Self((cost.to_dollars() * 1e12).round() as i128)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e12
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    pub fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as i128)
    }

    /// With a `+` if it is above zero.
    pub fn signed(self) -> String {
        format!("{}{self}", if self > Self::ZERO { "+" } else { "" })
    }
}

/// A decimal number, which may have an exponent, times ten to the power of `decimals`.
pub fn scaled(text: &str, decimals: i64) -> Option<i128> {
    if text.len() > 100 {
        return None;
    }
    let number: BigDecimal = text.parse().ok()?;
    // Rescaling a number with a huge exponent could use up all memory, so those are decided here. A tiny
    // one must not be refused, since OpenAI writes zero as `0E-6176`.
    match number.fractional_digit_count() {
        200.. => Some(0),
        ..-20 => None,
        _ => {
            let (digits, _) =
                number.with_scale_round(decimals, RoundingMode::HalfEven).into_bigint_and_scale();
            digits.to_i128().filter(|digits| digits.abs() < 10_i128.pow(24))
        }
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Neg for Money {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if *self < Self::ZERO { "-" } else { "" };
        write!(f, "{sign}{}", Usd::from_dollars(self.abs().dollars()).unwrap_or_default())
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}
