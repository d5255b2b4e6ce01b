use std::{fmt, iter::Sum, ops::Add};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const PICO_PER_DOLLAR: u128 = 1_000_000_000_000;

/// An amount of US dollars, held as whole trillionths so that sums are exact.
///
/// It serializes as a number. It displays in cents, with more digits below one dollar, so that only
/// a true zero reads `$0.00`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usd(u128);

impl Usd {
    /// Free of charge, which is not the same as unknown.
    pub const ZERO: Self = Self(0);

    /// The most that one call is believed to cost: ten million dollars.
    pub(crate) const MAX_PER_CALL: Self = Self(10_000_000 * PICO_PER_DOLLAR);

    /// An exact number of cents.
    pub const fn from_cents(cents: u64) -> Self {
        Self(cents as u128 * (PICO_PER_DOLLAR / 100))
    }

    /// The nearest amount, or `None` if `dollars` is negative or not finite.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        if !dollars.is_finite() || dollars < 0.0 {
            return None;
        }
        let pico = (dollars * 1e12).round();
        // Processors convert a float to 64 bits in one instruction, and to 128 bits in dozens.
        Some(Self(if pico < 1e18 { u128::from(pico as u64) } else { pico as u128 }))
    }

    /// The nearest floating-point number of dollars.
    pub fn to_dollars(self) -> f64 {
        self.0 as f64 / 1e12
    }

    /// As [`Usd::from_dollars`], and also `None` above [`Usd::MAX_PER_CALL`].
    pub(crate) fn for_one_call(dollars: f64) -> Option<Self> {
        Self::from_dollars(dollars).filter(|cost| *cost <= Self::MAX_PER_CALL)
    }

    /// The difference, or zero if `other` is more.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The sum of those that are known. `None` if neither is.
    pub(crate) fn add_known(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).reduce(Add::add)
    }

    pub(crate) const fn from_pico(pico: u128) -> Self {
        Self(pico)
    }

    pub(crate) const fn pico(self) -> u128 {
        self.0
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Below a dollar: four decimals, or as many as show two significant digits.
        let decimals = match self.0.checked_ilog10() {
            Some(magnitude @ ..12) => (13 - magnitude).clamp(4, 12),
            _ => 2,
        };
        let step = 10_u128.pow(12 - decimals);
        let rounded = self.0.saturating_add(step / 2) / step;
        let scale = 10_u128.pow(decimals);
        let fraction = format!("{:01$}", rounded % scale, decimals as usize);
        f.pad(&format!("${}.{:0<2}", rounded / scale, fraction.trim_end_matches('0')))
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.to_dollars())
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let dollars = f64::deserialize(deserializer)?;
        Self::from_dollars(dollars).ok_or_else(|| {
            de::Error::invalid_value(de::Unexpected::Float(dollars), &"zero or more dollars")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usd(dollars: f64) -> Usd {
        Usd::from_dollars(dollars).unwrap()
    }

    #[test]
    fn sums_are_exact() {
        assert_eq!((usd(0.1) + usd(0.2)).to_dollars(), 0.3);
        assert_eq!(std::iter::repeat_n(usd(0.000_001), 1_000_000).sum::<Usd>(), usd(1.0));
    }

    #[test]
    fn only_a_true_zero_displays_as_zero() {
        for (dollars, text) in [
            (0.0, "$0.00"),
            (1.2, "$1.20"),
            (1234.567, "$1234.57"),
            (0.5, "$0.50"),
            (0.01234, "$0.0123"),
            (0.000_004_56, "$0.0000046"),
            (1e-12, "$0.000000000001"),
        ] {
            assert_eq!(usd(dollars).to_string(), text);
        }
    }
}
