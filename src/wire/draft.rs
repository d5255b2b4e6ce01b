use super::{End, Scan, error, fees::Fees, formats::Memory, json::Json};
use crate::model::{CacheMiss, Counts, Detail, Name, Outcome, State, Unreadable, Usage, Usd};

/// The most choices that are followed. OpenAI allows no more in one request.
const MAX_CHOICES: usize = 128;

/// What the events of one response have said so far.
#[derive(Default)]
pub(super) struct Draft {
    pub scan: Scan,
    /// What a format carries from one event to the next.
    pub memory: Memory,
    /// Whether the event being read may be a whole body. A format clears this if it knows better.
    pub whole_body: bool,
    /// Whether the event being read told anything but its output, id and model. If not, later
    /// events of the same [`Shape`](super::json::Shape) need not be parsed.
    pub told_more_than_output: bool,
    /// Whether the counts are the final ones.
    pub settled: bool,
    /// Whether the response has said that it is over.
    pub ended: bool,
    /// Whether the model was seen to write anything.
    pub has_output: bool,
    /// Whether the output may not be a model's, as when a cache or a guardrail answers. Counts of
    /// zero are then believed.
    pub may_be_canned: bool,
    fees: Fees,
    fault: Option<Unreadable>,
    error: Option<&'static str>,
    /// Each choice that was seen, by index, with its finish reason.
    choices: Vec<(i64, Option<Name>)>,
}

impl Draft {
    /// Keeps the first id and model that are not empty.
    pub(super) fn identify(&mut self, id: Json<'_>, model: Json<'_>) {
        if self.scan.facts.response_id.is_none() {
            self.scan.facts.response_id = id.name();
        }
        if self.scan.facts.response_model.is_none() {
            self.scan.facts.response_model = model.name();
        }
    }

    /// Keeps the last tier that is named. `auto` only echoes the request.
    pub(super) fn tier(&mut self, tier: Json<'_>) {
        if tier.str_bytes() != b"auto" {
            update_name(&mut self.scan.facts.service_tier, tier);
        }
    }

    /// Keeps the provider's own diagnosis of a cache miss.
    pub(super) fn cache_verdict(&mut self, reason: Json<'_>, estimated_tokens: Json<'_>) {
        if let Some(miss) =
            CacheMiss::of_verdict(reason.str_bytes(), estimated_tokens.count().ok().flatten())
        {
            self.scan.facts.cache_miss = Some(miss);
            self.told_more_than_output = true;
        }
    }

    /// Replaces the usage, since every format reports running totals and not increments.
    ///
    /// A usage with no token counts is taken only if it has details, and would erase no counts.
    pub(super) fn snapshot(&mut self, mut usage: Usage, is_final: bool) {
        if !usage.has_tokens() && (usage.details.is_empty() || self.scan.usage.has_tokens()) {
            return;
        }
        restore_erased(&mut usage, &self.scan.usage);
        self.scan.usage = usage;
        self.settled = is_final;
        self.told_more_than_output = true;
    }

    pub(super) fn fees(&mut self) -> &mut Fees {
        self.told_more_than_output = true;
        &mut self.fees
    }

    pub(super) fn cost(&mut self, cost: Option<Usd>) {
        if cost.is_some() {
            self.scan.stated_cost = cost;
            self.told_more_than_output = true;
        }
    }

    /// Notes that a choice exists, and its finish reason if it has one.
    pub(super) fn choice(&mut self, index: i64, reason: Option<Name>) {
        self.told_more_than_output |= reason.is_some();
        match self.choices.binary_search_by_key(&index, |(index, _)| *index) {
            Ok(at) => {
                if reason.is_some()
                    && let Some((_, held)) = self.choices.get_mut(at)
                {
                    *held = reason;
                }
            }
            Err(at) if self.choices.len() < MAX_CHOICES => self.choices.insert(at, (index, reason)),
            Err(_) => {}
        }
    }

    pub(super) fn choice_count(&self) -> usize {
        self.choices.len()
    }

    pub(super) fn all_choices_finished(&self) -> bool {
        !self.choices.is_empty() && self.choices.iter().all(|(_, reason)| reason.is_some())
    }

    pub(super) fn end(&mut self) {
        self.ended = true;
        self.told_more_than_output = true;
    }

    /// Takes the last counts as final, unless later ones may have been in a garbled event.
    pub(super) fn settle(&mut self) {
        self.settled |= self.fault.is_none() && self.error.is_none();
    }

    /// Fails the call if `error` holds anything, and says whether it did.
    pub(super) fn fail_if_reported(&mut self, error: Json<'_>) -> bool {
        let is_reported = error::is_reported(error);
        if is_reported {
            self.fail(error::classify(error));
        }
        is_reported
    }

    /// Fails the call. The first code is kept, unless it is only the generic one.
    pub(super) fn fail(&mut self, code: &'static str) {
        self.told_more_than_output = true;
        if self.error.is_none_or(|held| held == error::PROVIDER_ERROR) {
            self.error = Some(code);
        }
    }

    /// Notes that something could not be read. The first fault is kept, but any other replaces
    /// `Malformed`, which is the only one that [`Draft::finish`] may overlook.
    pub(super) fn fault(&mut self, fault: Unreadable) {
        if self.fault.is_none_or(|held| held == Unreadable::Malformed) {
            self.fault = Some(fault);
        }
    }

    pub(super) fn finish(self, end: End) -> Scan {
        let Self { mut scan, mut settled, ended, mut fault, error, choices, fees, .. } = self;
        let has_final_counts = settled && scan.usage.has_tokens();
        let has_model_run = !self.may_be_canned && (self.has_output || error.is_none());
        if has_final_counts && has_model_run {
            settled = drop_impossible_zeros(&mut scan.usage, self.has_output);
        }
        fees.add_to(&mut scan.usage.details);
        scan.finish_reasons = choices.into_iter().filter_map(|(_, reason)| reason).collect();

        let counted = scan.usage.has_tokens();
        let over = end == End::Complete || ended || has_final_counts;
        let error = error.or((end == End::Broken).then_some(error::CONNECTION));
        scan.error_type = error.map(Name::from_static);
        scan.outcome = match error {
            Some(_) => Outcome::Error,
            None if over => Outcome::Ok,
            None => Outcome::Cancelled,
        };

        let others = scan.other_models.iter().map(|other| &other.usage);
        if others.chain([&scan.usage]).any(Usage::is_absurd) {
            fault = Some(Unreadable::BadCount);
        }
        // A garbled event matters only if nothing else explains the lack of counts.
        if fault == Some(Unreadable::Malformed) && (counted || scan.outcome != Outcome::Ok) {
            fault = None;
        }
        if fault.is_some() {
            scan.usage = Usage::default();
            scan.other_models = Vec::new();
            scan.stated_cost = None;
        }
        scan.unreadable = fault;
        scan.state = match (fault, counted) {
            (Some(_), _) => State::Unreadable,
            (None, false) => State::Unreported,
            (None, true) if settled => State::Measured,
            (None, true) => State::Partial,
        };
        if scan.state == State::Partial {
            // A cost of 0 so far does not make the call free.
            scan.stated_cost.take_if(|cost| *cost == Usd::ZERO);
        }
        scan
    }
}

/// Counts only grow, so a zero after a count is a placeholder.
fn restore_erased(newer: &mut Usage, held: &Usage) {
    let is_erased = |newer: Option<u64>, held: Option<u64>| newer == Some(0) && held > Some(0);
    if is_erased(newer.input_tokens, held.input_tokens) {
        newer.input_tokens = held.input_tokens;
        newer.cache_read_tokens = held.cache_read_tokens;
        newer.cache_write_tokens = held.cache_write_tokens;
    }
    if is_erased(newer.output_tokens, held.output_tokens) {
        newer.output_tokens = held.output_tokens;
        newer.reasoning_tokens = held.reasoning_tokens;
    }
    if newer.input_tokens == held.input_tokens
        && newer.counts().cached() == 0
        && held.counts().cached() > 0
    {
        newer.cache_read_tokens = held.cache_read_tokens;
        newer.cache_write_tokens = held.cache_write_tokens;
    }
}

/// A model that ran cannot have read 0 tokens, nor written 0 if there was output. Makes such counts
/// unknown. Returns `true` if there were none, so that the usage is complete.
fn drop_impossible_zeros(usage: &mut Usage, has_output: bool) -> bool {
    let lacks_input = usage.input_tokens.take_if(|input| *input == 0).is_some();
    let output = usage.output_tokens.unwrap_or(0) + usage.details.count(Detail::DroppedOutput);
    let lacks_output = has_output && output == 0;
    if lacks_output {
        usage.output_tokens = None;
    }
    if usage.is_blank() {
        usage.set_counts(Counts::default());
    }
    !lacks_input && !lacks_output
}

/// Replaces a name with one that is not empty, without allocating if it is the same.
pub(super) fn update_name(held: &mut Option<Name>, value: Json<'_>) {
    let bytes = value.str_bytes();
    if !bytes.is_empty() && held.as_ref().is_none_or(|held| held.as_bytes() != bytes) {
        *held = value.name();
    }
}
