use super::{End, Scan, error, formats::Memory, json::Json};
use crate::model::{Name, Outcome, State, Unreadable, Usage, Usd};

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
    /// Whether the event being read told more than its output and who it is from.
    pub news: bool,
    /// Whether the counts are the final ones.
    pub settled: bool,
    /// Whether the response has said that it is over.
    pub ended: bool,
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
        if tier.tag() != b"auto" {
            update(&mut self.scan.facts.service_tier, tier);
        }
    }

    /// Replaces the counts: every format reports snapshots. One without counts changes nothing.
    pub(super) fn snapshot(&mut self, usage: Usage, is_final: bool) {
        if usage.has_tokens() || !(usage.details.is_empty() || self.scan.usage.has_tokens()) {
            (self.scan.usage, self.settled, self.news) = (usage, is_final, true);
        }
    }

    pub(super) fn cost(&mut self, cost: Option<Usd>) {
        if cost.is_some() {
            (self.scan.stated_cost, self.news) = (cost, true);
        }
    }

    /// Notes that a choice exists, and its finish reason if it has one.
    pub(super) fn choice(&mut self, index: i64, reason: Option<Name>) {
        self.news |= reason.is_some();
        match self.choices.binary_search_by_key(&index, |(index, _)| *index) {
            Ok(at) => {
                if let (Some((_, held)), Some(_)) = (self.choices.get_mut(at), &reason) {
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
        (self.ended, self.news) = (true, true);
    }

    /// Takes the last counts as final, unless later ones may have been in a garbled event.
    pub(super) fn settle(&mut self) {
        self.settled |= self.fault.is_none() && self.error.is_none();
    }

    /// Fails the call if `error` holds anything, and says whether it did.
    pub(super) fn check(&mut self, error: Json<'_>) -> bool {
        let is_reported = error::is_reported(error);
        if is_reported {
            self.fail(error::classify(error));
        }
        is_reported
    }

    /// Keeps the first code that says more than that the provider failed.
    pub(super) fn fail(&mut self, code: &'static str) {
        self.news = true;
        if self.error.is_none_or(|held| held == error::PROVIDER_ERROR) {
            self.error = Some(code);
        }
    }

    /// Notes that something could not be read. Only a malformed event can be made up for.
    pub(super) fn fault(&mut self, fault: Unreadable) {
        if self.fault.is_none_or(|held| held == Unreadable::Malformed) {
            self.fault = Some(fault);
        }
    }

    pub(super) fn finish(self, end: End) -> Scan {
        let Self { mut scan, settled, ended, mut fault, error, choices, .. } = self;
        scan.finish_reasons = choices.into_iter().filter_map(|(_, reason)| reason).collect();

        let counted = scan.usage.has_tokens();
        let over = end == End::Complete || ended || (settled && counted);
        let error = error.or((end == End::Broken).then_some(error::CONNECTION));
        scan.error_type = error.map(Name::from_static);
        scan.outcome = match error {
            Some(_) => Outcome::Error,
            None if over => Outcome::Ok,
            None => Outcome::Cancelled,
        };

        let others = scan.other_models.iter().map(|(_, usage)| usage);
        if others.chain([&scan.usage]).any(Usage::is_absurd) {
            fault = Some(Unreadable::BadCount);
        }
        // A garbled event matters only if nothing else explains the lack of counts.
        if fault == Some(Unreadable::Malformed) && (counted || scan.outcome != Outcome::Ok) {
            fault = None;
        }
        if fault.is_some() {
            (scan.usage, scan.other_models, scan.stated_cost) = Default::default();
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

/// Replaces a name with one that is not empty, without allocating if it is the same.
pub(super) fn update(held: &mut Option<Name>, value: Json<'_>) {
    if !value.tag().is_empty() && held.as_ref().is_none_or(|held| held.as_bytes() != value.tag()) {
        *held = value.name();
    }
}
