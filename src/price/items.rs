//! Divides a call's counts into billed units, each token under exactly one.
//!
//! Where the counts can be read in two ways, each end of the cost's range takes its own reading.

use super::{Rates, Unit, card::BillingTerms};
use crate::model::{CostGap, CostGaps, Detail, Record};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Least,
    Most,
}

/// The kinds of input that can have rates of their own, each with its cached form.
const MEDIA: [(Detail, Unit, Detail, Unit); 3] = [
    (Detail::InputAudio, Unit::InputAudio, Detail::CacheReadAudio, Unit::CacheReadAudio),
    (Detail::InputImage, Unit::InputImage, Detail::CacheReadImage, Unit::CacheReadImage),
    (Detail::InputVideo, Unit::InputVideo, Detail::CacheReadVideo, Unit::CacheRead),
];

pub(super) struct Items<'a> {
    record: &'a Record,
    rates: &'a Rates,
    terms: &'a BillingTerms,
    end: End,
    pub(super) units: Vec<(Unit, u64)>,
    /// Why the other end may have other units.
    pub(super) doubts: CostGaps,
    /// No reading of the counts is sure to be the dearest.
    pub(super) is_unbounded: bool,
}

impl<'a> Items<'a> {
    pub(super) fn of(
        record: &'a Record,
        rates: &'a Rates,
        terms: &'a BillingTerms,
        end: End,
    ) -> Self {
        let mut items = Self {
            record,
            rates,
            terms,
            end,
            units: Vec::with_capacity(8),
            doubts: CostGaps::default(),
            is_unbounded: false,
        };
        items.add_pieces();
        // A model that is billed by the second, say, may count tokens too, and they cost nothing.
        let has_other_measure = items
            .units
            .iter()
            .any(|(unit, _)| unit.replaces_tokens() && rates.get(*unit).is_some());
        if !has_other_measure || rates.get(Unit::Input).is_some() {
            items.add_input();
            items.add_output();
        }
        items
    }

    fn add(&mut self, unit: Unit, count: u64) {
        if count > 0 {
            self.units.push((unit, count));
        }
    }

    fn detail(&self, detail: Detail) -> u64 {
        self.record.details.count(detail)
    }

    /// The tokens of one modality. At most, all that are listed under none are audio.
    fn with_unlisted(&mut self, modality: Detail) -> u64 {
        let unlisted = match modality {
            Detail::InputAudio => self.detail(Detail::UnlistedInput),
            Detail::OutputAudio => self.detail(Detail::UnlistedOutput),
            _ => 0,
        };
        self.detail(modality).saturating_add(self.either(0, unlisted, CostGap::Counts))
    }

    /// Picks the count for this end of the range: `least` makes the call cheapest, and `most` dearest.
    /// If they differ, `why` is noted as a doubt.
    fn either(&mut self, least: u64, most: u64, why: CostGap) -> u64 {
        if least != most {
            self.doubts.insert(why);
        }
        if self.end == End::Least { least } else { most }
    }

    /// Takes `part` out of `whole`. If it is not all there, the counts contradict each other.
    fn take(&mut self, whole: &mut u64, part: u64) -> u64 {
        let taken = part.min(*whole);
        *whole -= taken;
        self.either(taken, part, CostGap::Counts)
    }

    fn add_pieces(&mut self) {
        for (detail, count) in self.record.details.iter() {
            let Some(unit) = Unit::of_pieces(detail) else { continue };
            let count = match unit {
                _ if self.terms.once_per_call.contains(&unit) => 1,
                // Such a model is billed by the tokens of its audio.
                Unit::AudioSecond
                    if self.rates.get(unit).is_none() && self.record.input_tokens.is_some() =>
                {
                    0
                }
                Unit::AudioSecond => {
                    let certain = count.saturating_sub(self.detail(Detail::DoubtfulSeconds));
                    self.either(certain, count, CostGap::Unverified)
                        .max(self.terms.min_audio_seconds)
                }
                Unit::Page => count.saturating_sub(self.detail(Detail::AnnotatedPages)),
                // The response only says that the video was ordered, and one that fails is free.
                Unit::VideoSecond => self.either(0, count, CostGap::Usage),
                _ => count,
            };
            let is_maybe_free = self.terms.after_allowance.contains(&unit);
            let count =
                self.either(if is_maybe_free { 0 } else { count }, count, CostGap::Allowance);
            self.add(unit, count);
        }
        if self.rates.get(Unit::Request).is_some() {
            self.add(Unit::Request, 1);
        }
    }

    fn add_input(&mut self) {
        let input = self.record.input_tokens.unwrap_or(0);
        let cached = self.record.counts().cached();
        let mut read = self.record.cache_read_tokens.unwrap_or(0);
        let mut written = self.record.cache_write_tokens.unwrap_or(0);
        // More cached than input: the input was counted without the cache, or one of them is wrong.
        let mut plain =
            input.checked_sub(cached).unwrap_or_else(|| self.either(0, input, CostGap::Counts));
        plain = self.either(
            plain.saturating_sub(self.detail(Detail::DoubtfulInput)),
            plain,
            CostGap::Counts,
        );

        self.add_media(&mut plain, &mut read);
        for (detail, unit) in [
            (Detail::CacheWrite1h, Unit::CacheWrite1h),
            (Detail::CacheWrite12h, Unit::CacheWrite12h),
        ] {
            let tokens = self.take(&mut written, self.detail(detail));
            self.add(unit, tokens);
        }
        self.add_writes_of_unknown_lifetime(&mut written);
        self.add_possibly_cached(&mut plain);
        plain = self.with_search_results(plain);
        if self.detail(Detail::MissingCounts) > 0 {
            self.is_unbounded = true;
            self.doubts.insert(CostGap::Counts);
        }
        if self.detail(Detail::BadCounts) > 0 {
            // What could not be read may have been the cached share, or tokens on top.
            self.is_unbounded = true;
            self.doubts.insert(CostGap::Counts);
            read += std::mem::take(&mut plain);
        }
        self.add(Unit::Input, plain);
        self.add(Unit::CacheRead, read);
        self.add(Unit::CacheWrite, written);
        if self.rates.get(Unit::Routing).is_some() {
            self.add(Unit::Routing, input);
        }
    }

    /// Takes the audio, images and video that have rates of their own out of the `plain` input and out
    /// of what was `read` from a cache.
    fn add_media(&mut self, plain: &mut u64, read: &mut u64) {
        let has_cache_split = MEDIA.iter().any(|(_, _, cached, _)| self.detail(*cached) > 0)
            || self.detail(Detail::CacheReadText) > 0;
        for (detail, unit, cached_detail, cached_unit) in MEDIA {
            let tokens = self.with_unlisted(detail);
            let is_like_text = self.rates.nearest(unit) == self.rates.get(Unit::Input)
                && self.rates.nearest(cached_unit) == self.rates.nearest(Unit::CacheRead);
            let lacks_its_rate = unit.needs_own_rate() && self.rates.get(unit).is_none();
            if tokens == 0 || (is_like_text && !lacks_its_rate) {
                continue;
            }
            if unit == Unit::InputAudio
                && self.units.iter().any(|(unit, _)| *unit == Unit::AudioSecond)
            {
                // It is billed by the second. That its tokens then cost nothing is not confirmed.
                *plain = self.either(plain.saturating_sub(tokens), *plain, CostGap::Unverified);
                continue;
            }
            let cached = if has_cache_split {
                self.detail(cached_detail)
            } else {
                // The cache may hold as many of them as it can, or only what `plain` has no room for.
                let most_cached = tokens.min(*read);
                let fewest_cached = tokens.saturating_sub(*plain).min(*read);
                self.either(most_cached, fewest_cached, CostGap::Counts)
            };
            let uncached = self.take(plain, tokens.saturating_sub(cached));
            let cached = self.take(read, cached);
            let has_cache_rate = self.rates.get(Unit::CacheRead).is_some();
            self.add(unit, uncached);
            self.add(if has_cache_rate { cached_unit } else { unit }, cached);
        }
    }

    /// Takes out of `written` what may have been written for longer, at the dear end of the range.
    fn add_writes_of_unknown_lifetime(&mut self, written: &mut u64) {
        let dearest = self.dearest_cache_write();
        if dearest != Unit::CacheWrite {
            let unlisted = self.detail(Detail::UnlistedCacheWrite).min(*written);
            let tokens = self.either(0, unlisted, CostGap::Counts);
            *written -= tokens;
            self.add(dearest, tokens);
        }
    }

    /// Takes out of `plain` what may have been cached: as read at the cheap end of the range, and as
    /// written at the dear end. Where a cache does not change the rate, there is no doubt.
    fn add_possibly_cached(&mut self, plain: &mut u64) {
        let possibly_read = self.detail(Detail::PossibleCacheRead).min(*plain);
        let possibly_written = self.detail(Detail::PossibleCacheWrite).min(*plain);
        let input_rate = self.rates.get(Unit::Input);
        if self.rates.nearest(Unit::CacheRead) < input_rate {
            let tokens = self.either(possibly_read, 0, CostGap::Counts);
            *plain -= tokens;
            self.add(Unit::CacheRead, tokens);
        }
        let dearest = self.dearest_cache_write();
        if self.rates.nearest(dearest) > input_rate {
            let tokens = self.either(0, possibly_written, CostGap::Counts);
            *plain -= tokens;
            self.add(dearest, tokens);
        }
    }

    fn dearest_cache_write(&self) -> Unit {
        let mut dearest = Unit::CacheWrite;
        for unit in [Unit::CacheWrite1h, Unit::CacheWrite12h] {
            if self.rates.get(unit) > self.rates.nearest(dearest) {
                dearest = unit;
            }
        }
        dearest
    }

    /// What searches retrieve can be counted and not billed, or billed and not counted.
    fn with_search_results(&mut self, plain: u64) -> u64 {
        let searches = [Detail::WebSearches, Detail::EnterpriseSearches, Detail::MapsSearches];
        let has_searched = searches.into_iter().any(|detail| self.detail(detail) > 0);
        let free = if has_searched && self.terms.search_results_are_free {
            self.detail(Detail::InputTool)
        } else {
            0
        };
        let hidden = self.detail(Detail::WebSearches).saturating_mul(self.terms.input_per_search);
        self.either(plain.saturating_sub(free), plain.saturating_add(hidden), CostGap::Unverified)
    }

    fn add_output(&mut self) {
        let mut output = self.record.output_tokens.unwrap_or(0);
        let mut reasoning = self.record.reasoning_tokens.unwrap_or(0);
        if reasoning > output {
            // The output was counted without the reasoning, or the reasoning is wrong.
            output = self.either(output, output.saturating_add(reasoning), CostGap::Counts);
            reasoning = reasoning.min(output);
        }
        let without_doubtful = output.saturating_sub(self.detail(Detail::DoubtfulOutput));
        output = self.either(
            without_doubtful,
            output.saturating_add(self.detail(Detail::DroppedOutput)),
            CostGap::Counts,
        );
        for (unit, tokens) in [
            (Unit::OutputAudio, self.with_unlisted(Detail::OutputAudio)),
            (Unit::OutputImage, self.detail(Detail::OutputImage)),
            (Unit::OutputVideo, self.detail(Detail::OutputVideo)),
            (Unit::Citation, self.detail(Detail::OutputCitation)),
            (Unit::Reasoning, reasoning),
        ] {
            if unit.needs_own_rate() || self.rates.get(unit).is_some() {
                let tokens = self.take(&mut output, tokens);
                self.add(unit, tokens);
            }
        }
        self.add(Unit::Output, output);
    }
}
