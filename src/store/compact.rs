//! Reads a record that is written as we write it: its fields in order, with no space and no escape.
//!
//! That is several times quicker than `serde_json`, which gets every other line and would give the
//! same record. It reads over an earlier record, since most names are those of the line before.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::de::DeserializeOwned;

use crate::model::{
    CacheMiss, Code, CostGap, CostGaps, CostParts, CostSource, DEFAULT_USAGE_ID, Details, Hold,
    Limits, Name, Outcome, Record, Source, State, Tags, Unreadable, Usd,
};

/// Overwrites `record`, and says whether the line is written that way. If not, the line may still be valid,
/// and `record` is left with parts of both.
///
/// A name that equals the one in `record` is not checked again. So `record` must be blank, or have been
/// filled only by this function.
pub(super) fn read(line: &[u8], record: &mut Record) -> bool {
    let mut rest = Rest(line);
    record.read(&mut rest).is_some() && rest.0.is_empty()
}

/// What is still to be read of a line.
struct Rest<'a>(&'a [u8]);

trait Compact {
    fn read(&mut self, rest: &mut Rest<'_>) -> Option<()>;
}

impl<'a> Rest<'a> {
    #[inline(always)]
    fn take(&mut self, text: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(text.as_bytes())?;
        Some(())
    }

    #[inline(always)]
    fn take_quoted(&mut self, text: &str) -> Option<()> {
        let [b'"', rest @ ..] = self.0 else { return None };
        let (inside, [b'"', rest @ ..]) = rest.split_at_checked(text.len())? else { return None };
        if inside != text.as_bytes() {
            return None;
        }
        self.0 = rest;
        Some(())
    }

    /// The inside of a string, unless that has an escaped quote.
    #[inline(always)]
    fn quoted(&mut self) -> Option<&'a [u8]> {
        self.take("\"")?;
        let (inside, rest) = self.0.split_at_checked(memchr::memchr(b'"', self.0)?)?;
        self.0 = rest.get(1..)?;
        Some(inside)
    }

    /// Up to 18 digits, with their number.
    #[inline(always)]
    fn digits(&mut self) -> Option<(u64, u32)> {
        let digits = self.0.iter().take(18).take_while(|byte| byte.is_ascii_digit());
        let (number, length) = digits
            .fold((0, 0), |(sum, length), digit| (sum * 10 + u64::from(digit - b'0'), length + 1));
        self.0 = self.0.get(length as usize..)?;
        (length > 0).then_some((number, length))
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<u64> {
        // In JSON, no digit follows a first zero.
        if self.take("0").is_some() {
            return Some(0);
        }
        let (number, _) = self.digits()?;
        Some(number)
    }

    /// A time in UTC, such as `"2026-12-30T09:00:00.25Z"`.
    fn time(&mut self) -> Option<Timestamp> {
        let year = self.part_of_time("\"", 4)?;
        let month = self.part_of_time("-", 2)? as i8;
        let day = self.part_of_time("-", 2)? as i8;
        let hour = self.part_of_time("T", 2)? as i8;
        let minute = self.part_of_time(":", 2)? as i8;
        let second = self.part_of_time(":", 2)? as i8;
        let mut nanos = 0;
        if self.take(".").is_some() {
            let (fraction, decimals) = self.digits()?;
            nanos = (fraction * 10_u64.pow(9_u32.checked_sub(decimals)?)) as i32;
        }
        self.take("Z\"")?;
        let time = DateTime::new(year, month, day, hour, minute, second, nanos).ok()?;
        Offset::UTC.to_timestamp(time).ok()
    }

    /// A number of so many digits, which are four at most.
    #[inline(always)]
    fn part_of_time(&mut self, separator: &str, length: usize) -> Option<i16> {
        self.take(separator)?;
        let (digits, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        let mut number = 0;
        for digit in digits {
            number = number * 10 + char::from(*digit).to_digit(10)? as i16;
        }
        Some(number)
    }

    /// An amount such as `0.0125`. `serde_json` reads one as a float, which keeps every digit only below
    /// $1000. Larger ones are left to it, so that both ways give the same amount.
    #[inline(always)]
    fn plain_dollars(&mut self) -> Option<Usd> {
        let mut rest = Rest(self.0);
        let dollars = rest.integer().filter(|dollars| *dollars < 1000)?;
        let (fraction, decimals) = rest.take(".").and_then(|()| rest.digits())?;
        let pico = dollars * 10_u64.pow(12) + fraction * 10_u64.pow(12_u32.checked_sub(decimals)?);
        let has_ended = matches!(rest.0, [b',' | b'}', ..]);
        if !has_ended {
            return None;
        }
        self.0 = rest.0;
        Some(Usd::from_pico(pico.into()))
    }

    fn gaps(&mut self) -> Option<CostGaps> {
        self.take("[")?;
        let mut gaps = CostGaps::from(self.code::<CostGap>()?);
        while self.take(",").is_some() {
            gaps.insert(self.code::<CostGap>()?);
        }
        self.take("]").map(|()| gaps)
    }

    #[inline(always)]
    fn code<C: Code>(&mut self) -> Option<C> {
        C::ALL.iter().copied().find(|code| self.take_quoted(code.spelling()).is_some())
    }

    fn by_serde<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_slice(self.0).into_iter();
        let value = values.next()?.ok()?;
        self.0 = self.0.get(values.byte_offset()..)?;
        Some(value)
    }

    /// Reads the member with this `key`, and the comma before the next.
    #[inline(always)]
    fn required(&mut self, key: &str, field: &mut impl Compact) -> Option<()> {
        self.take(key)?;
        field.read(self)?;
        match self.0 {
            [b',', b'"', ..] => self.take(","),
            [b'}', ..] => Some(()),
            _ => None,
        }
    }

    #[inline(always)]
    fn or_else<T: Compact>(
        &mut self,
        key: &str,
        field: &mut T,
        absent: impl FnOnce() -> T,
    ) -> Option<()> {
        if self.0.starts_with(key.as_bytes()) {
            return self.required(key, field);
        }
        *field = absent();
        Some(())
    }

    #[inline(always)]
    fn optional<T: Compact + Default>(&mut self, key: &str, field: &mut T) -> Option<()> {
        self.or_else(key, field, T::default)
    }

    #[inline(always)]
    fn usage_id(&mut self, key: &str, field: &mut Name) -> Option<()> {
        self.or_else(key, field, || DEFAULT_USAGE_ID)
    }
}

/// Each field of a struct in order, with the method that reads it if it is not optional.
macro_rules! object {
    ($kind:ident { $($field:ident $(: $method:ident)?),+ $(,)? }) => {
        impl Compact for $kind {
            fn read(&mut self, rest: &mut Rest<'_>) -> Option<()> {
                let Self { $($field),+ } = self;
                rest.take("{")?;
                $(object!(@read rest, $field, $($method)? optional)?;)+
                rest.take("}")
            }
        }
    };
    // Reads the field with the method that is named for it, or with `optional` if none is.
    (@read $rest:ident, $field:ident, $method:ident $($_:ident)?) => {
        $rest.$method(concat!('"', stringify!($field), "\":"), $field)
    };
}

object! {
    Record {
        v: required, id: required, time: required, duration_ms, source, side, usage_id: usage_id,
        conversation_id, tags, service, agent, tool, trace_id, span_id, operation, provider,
        server_address, server_port, url_path, request_model, response_model, response_id,
        request_id, project, batch_id, part, service_tier, speed, region, refusal, outcome,
        error_type, http_status, overloaded, state: required, unreadable, input_tokens,
        cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens, details,
        inconsistent, limits, hold, charge, released, cost_usd, cost_source, cost_gaps,
        cost_max_usd, cost_parts, uncached_usd, cache_miss, input_parts, tool_order,
        tool_definitions,
    }
}
object! { CostParts { input, cache_read, cache_write, output, fees } }
object! { Limits { input_tokens, output_tokens, choices } }
object! { Hold { usd, tokens } }

macro_rules! values {
    ($($($kind:ty),+: |$rest:ident| $value:expr;)+) => {
        $($(impl Compact for $kind {
            #[inline]
            fn read(&mut self, $rest: &mut Rest<'_>) -> Option<()> {
                *self = $value;
                Some(())
            }
        })+)+
    };
}

values! {
    u16, u32, u64: |rest| Self::try_from(u128::from(rest.integer()?)).ok()?;
    Usd: |rest| rest.plain_dollars().or_else(|| rest.by_serde())?;
    Timestamp: |rest| rest.time()?;
    Source, Outcome, State: |rest| rest.code()?;
    Option<Unreadable>, Option<CostSource>: |rest| Some(rest.code()?);
    CostGaps: |rest| rest.gaps()?;
    bool, Tags, Details, Option<Box<CacheMiss>>, BTreeMap<Name, u64>: |rest| rest.by_serde()?;
}

impl<T: Compact + Default> Compact for Option<T> {
    #[inline(always)]
    fn read(&mut self, rest: &mut Rest<'_>) -> Option<()> {
        self.get_or_insert_default().read(rest)
    }
}

impl Compact for Name {
    #[inline]
    fn read(&mut self, rest: &mut Rest<'_>) -> Option<()> {
        if rest.take_quoted(self).is_none() {
            *self = str::from_utf8(rest.quoted().filter(|inside| is_plain(inside))?).ok()?.into();
        }
        Some(())
    }
}

/// With no early exit, the compiler checks many bytes at a time.
#[inline(always)]
fn is_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |is_plain, byte| is_plain & (*byte != b'\\') & (*byte >= b' '))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(line: &str) -> Option<Record> {
        let mut record = Record::default();
        assert!(read(full_line().as_bytes(), &mut record));
        read(line.as_bytes(), &mut record).then_some(record)
    }

    /// With a value in every field.
    fn full_line() -> String {
        let mut fields = json!({
            "v": 2, "time": "2026-12-30T09:00:00.25Z", "source": "fetch", "side": true, "tags": {"tenant": "acme"},
            "server_port": 443, "part": 1, "outcome": "error", "http_status": 200, "state": "partial",
            "unreadable": "too_deep", "details": {"web_searches": 2}, "inconsistent": true, "duration_ms": 0,
            "limits": {"input_tokens": 9, "output_tokens": 8, "choices": 2}, "hold": {"usd": 1234.5, "tokens": 7},
            "overloaded": true, "charge": {"usd": 0.5, "tokens": 3}, "released": true,
            "cost_source": "plan", "cost_gaps": ["usage", "tier"], "cost_parts": {"input": 1.5e-7, "fees": 0.25},
            "cache_miss": {"cause": "expired", "tokens": 4}, "input_parts": {"user": 2}, "tool_definitions": {"grep": 1},
        });
        for (number, name) in Record::field_names().enumerate() {
            fields.as_object_mut().unwrap().entry(name).or_insert(match name.rsplit('_').next() {
                Some("tokens") => json!(number),
                Some("usd") => json!(number as f64 / 64.0),
                _ => json!(format!("é {name}")),
            });
        }
        serde_json::to_string(&serde_json::from_value::<Record>(fields).unwrap()).unwrap()
    }

    #[test]
    fn every_field_that_we_write_is_read_and_none_is_left_over() {
        let line = full_line();
        let shortest = r#"{"v":1,"id":"a","time":"2026-12-30T09:00:00Z","state":"open"}"#;
        for line in [&line, shortest] {
            assert_eq!(record(line), Some(serde_json::from_str(line).unwrap()));
        }
    }

    #[test]
    fn whatever_is_read_of_a_changed_line_is_what_serde_reads() {
        let line = full_line();
        let mut random = fastrand::Rng::with_seed(1);
        let mut read = 0;
        for _ in 0..5000 {
            let mut bytes = line.clone().into_bytes();
            let at = random.usize(..bytes.len());
            let end = (at + random.choice([0, 1, 1, 20]).unwrap()).min(bytes.len());
            bytes.splice(
                at..end,
                random
                    .choice(
                        b"\"\\,:{}[]019.e- \tn"
                            .iter()
                            .copied()
                            .map(Some)
                            .chain([None])
                            .collect::<Vec<_>>(),
                    )
                    .unwrap(),
            );
            let Ok(changed) = String::from_utf8(bytes) else { continue };
            if let Some(record) = record(&changed) {
                assert_eq!(serde_json::from_str(&changed).ok(), Some(record), "{changed}");
                read += 1;
            }
        }
        assert!(read > 250);
    }

    #[test]
    fn any_time_that_we_write_is_read_back() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let step = 10_i32.pow(random.u32(..=9));
            let nanos = random.i32(0..1_000_000_000) / step * step;
            let time = Timestamp::new(random.i64(-4_000_000_000..8_000_000_000), nanos).unwrap();
            let text = serde_json::to_string(&time).unwrap();
            assert_eq!(Rest(text.as_bytes()).time(), Some(time), "{text}");
        }
    }

    #[test]
    fn amounts_are_those_of_a_float() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let decimals = random.u32(1..16);
            let text = format!(
                "{}.{:02$}}}",
                random.u32(..1200),
                random.u64(..10_u64.pow(decimals)),
                decimals as usize
            );
            let mut amount = Usd::ZERO;
            amount.read(&mut Rest(text.as_bytes())).unwrap();
            assert_eq!(Some(amount), Rest(text.as_bytes()).by_serde(), "{text}");
        }
    }
}
