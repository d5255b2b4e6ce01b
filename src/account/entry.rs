//! All that is remembered of a call, and the one place that decides which sighting of it wins.
//!
//! Each part of an [`Entry`] has a total order, written as the order of its fields, and combining
//! keeps the better part. That is why the order of arrival cannot matter. There is an entry for
//! every call, so the parts have no padding.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Owner,
    hash::Label,
    packed::{PackedCost, PackedCounts},
};
#[cfg(feature = "import")]
use crate::model::Usage;
use crate::model::{
    Cost, CostGap, CostGaps, CostSource, Count, Counts, DEFERRED, Note, Outcome, Record, Source,
    State, Usd,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(Rust, packed)]
pub(crate) struct Entry {
    pub(crate) measure: Measure,
    pub(crate) origin: Origin,
    charge: Charge,
    model: Model,
    request: Request,
    release: Release,
    pub(super) duplicates: u32,
}

/// Whether a generating request was seen on the wire. A second one is a second call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Request {
    Unseen,
    Seen,
    /// It asked for a discount, of which the fetch that brings the usage shows nothing.
    Deferred,
}

/// Whether an operator has taken back what budgets presume of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Release {
    No,
    /// The entry is made of nothing but lines that say so. Those are no sightings, so no duplicates.
    LinesOnly,
    WithSightings,
}

/// All that decides whether sightings with one response id may be one call. More telling is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Traits {
    pub(super) input: Option<u64>,
    model: Model,
    is_request: bool,
}

/// The counts to believe. Greater is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Measure {
    pub(crate) state: State,
    on_the_wire: bool,
    counts: PackedCounts,
    liability: Liability,
    basis: Basis,
    pub(crate) provider_model: Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Liability {
    CannotBeBilled,
    MayBeBilled,
    /// The same, and the application let go of it before its final usage came.
    Cancelled,
}

impl Liability {
    fn of(record: &Record) -> Self {
        match (record.outcome, record.state) {
            _ if !record.may_have_been_billed() => Self::CannotBeBilled,
            (Outcome::Cancelled, State::Unreported | State::Partial) => Self::Cancelled,
            _ => Self::MayBeBilled,
        }
    }
}

/// What a call is billed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Basis {
    Tokens,
    /// Seconds, pictures or the like. It has no tokens to report.
    Pieces,
    /// The results of its batch, which are calls of their own.
    Batch,
}

/// The cost to believe. Greater is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Charge {
    /// Once the original is known, even unpriced, a replay's cost says nothing about the call.
    Replay(Price),
    Unpriced(Price),
    Original(Price),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(Rust, packed)]
struct Price {
    state: State,
    on_the_wire: bool,
    tokens: u32,
    stored: bool,
    time: Reverse<i64>,
    source: Reverse<CostSource>,
    cost: PackedCost,
    /// The cost is all that there is to know, though no tokens were counted.
    stands_without_tokens: bool,
}

/// Whose call it is. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(Rust, packed)]
pub(crate) struct Origin {
    witness: Witness,
    /// Microseconds since the Unix epoch.
    pub(crate) time: i64,
    pub(crate) usage_id: Label,
    pub(crate) conversation: Option<Label>,
    pub(super) owner: Option<Label>,
}

/// Who says whose a call is. Less is more credible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Witness {
    Live,
    /// Such as a result of a batch whose creation was not known.
    LiveAside,
    Imported,
    /// From a side transcript.
    ImportedAside,
}

impl Witness {
    fn of(record: &Record) -> Self {
        let is_aside = record.side || record.is_result_of_unknown_batch();
        match (record.source, is_aside) {
            (Source::Import, false) => Self::Imported,
            (Source::Import, true) => Self::ImportedAside,
            (_, false) => Self::Live,
            (_, true) => Self::LiveAside,
        }
    }
}

impl Origin {
    pub(crate) fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.time).unwrap_or_default()
    }

    pub(super) fn of_note(note: &Note) -> Self {
        Self::new(
            note.time,
            note.usage_id(),
            note.conversation_id.as_deref(),
            &Owner::of_note(note),
        )
    }

    fn new(
        time: jiff::Timestamp,
        usage_id: &str,
        conversation: Option<&str>,
        owner: &Owner,
    ) -> Self {
        Self {
            witness: Witness::Live,
            time: time.as_microsecond(),
            usage_id: Label::of(usage_id),
            conversation: conversation.map(Label::of),
            owner: owner.label(),
        }
    }
}

impl Entry {
    pub(crate) fn of(record: &Record) -> Self {
        Self::with_owner(record, &Owner::of(record))
    }

    /// For a caller that has the record's owner already.
    pub(super) fn with_owner(record: &Record, owner: &Owner) -> Self {
        let state = record.state;
        let on_the_wire = record.source.is_wire();
        let counts = PackedCounts::new(record.counts());
        let origin = Origin {
            witness: Witness::of(record),
            ..Origin::new(record.time, &record.usage_id, record.conversation_id.as_deref(), owner)
        };
        let cost = cost_with_every_gap(record);
        let is_exact = cost.least.is_some() && cost.gaps.is_empty();
        let is_tokenless = is_exact && state == State::Unreported;
        let price = Price {
            state,
            on_the_wire,
            tokens: counts.total().try_into().unwrap_or(u32::MAX),
            stored: true,
            time: Reverse(origin.time),
            source: Reverse(record.cost_source.unwrap_or(CostSource::Provider)),
            cost: PackedCost::new(&cost),
            stands_without_tokens: is_tokenless && record.cost_source == Some(CostSource::Provider),
        };
        let charge = match (cost.least, record.source) {
            (None, _) => Charge::Unpriced(price),
            (_, Source::Replay) => Charge::Replay(price),
            _ => Charge::Original(price),
        };
        let basis = if record.is_batch() {
            Basis::Batch
        } else if is_tokenless && !record.counts_tokens() {
            Basis::Pieces
        } else {
            Basis::Tokens
        };
        Self {
            measure: Measure {
                state,
                on_the_wire,
                counts,
                liability: Liability::of(record),
                basis,
                provider_model: Label::of_provider_and_model(record),
            },
            origin,
            charge,
            model: Model::of(record),
            request: match (record.is_generation(), record.service_tier.as_deref()) {
                (false, _) => Request::Unseen,
                (true, Some(DEFERRED)) => Request::Deferred,
                (true, _) => Request::Seen,
            },
            release: if record.released { Release::LinesOnly } else { Release::No },
            duplicates: 0,
        }
    }

    /// Marks a cost that was worked out while reading, which yields to one that was stored.
    pub(super) fn priced_late(mut self) -> Self {
        self.price_mut().stored = false;
        self
    }

    pub(super) fn combine(self, other: Self) -> Self {
        let is_a_duplicate =
            self.release != Release::LinesOnly && other.release != Release::LinesOnly;
        Self {
            measure: self.measure.max(other.measure),
            origin: self.origin.min(other.origin),
            charge: self.charge.max(other.charge),
            model: self.model.max(other.model),
            request: self.request.max(other.request),
            release: if self.release == other.release {
                self.release
            } else {
                Release::WithSightings
            },
            duplicates: self
                .duplicates
                .saturating_add(other.duplicates)
                .saturating_add(is_a_duplicate.into()),
        }
    }

    /// As a call that began stands once its process is gone.
    pub(super) fn interrupted(mut self) -> Self {
        self.measure.state = State::Interrupted;
        self.price_mut().state = State::Interrupted;
        self
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn duplicates(&self) -> u32 {
        self.duplicates
    }

    pub(super) fn seen_again(self, times: u32) -> Self {
        Self { duplicates: self.duplicates.saturating_add(times), ..self }
    }

    /// Orders whole entries, by everything but how often they were seen. Greater is better.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (self.measure, Reverse(self.origin), self.charge, self.model, self.request, self.release)
    }

    pub(super) fn says_the_same_as(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }

    pub(super) fn traits(&self) -> Traits {
        Traits { input: self.input(), model: self.model, is_request: self.is_request() }
    }

    fn price(&self) -> &Price {
        let (Charge::Replay(price) | Charge::Unpriced(price) | Charge::Original(price)) =
            &self.charge;
        price
    }

    fn price_mut(&mut self) -> &mut Price {
        let (Charge::Replay(price) | Charge::Unpriced(price) | Charge::Original(price)) =
            &mut self.charge;
        price
    }

    pub(crate) fn has_usage_id(&self, usage_id: &str) -> bool {
        self.origin.usage_id == Label::of(usage_id)
    }

    pub(crate) fn is_only_imported(&self) -> bool {
        self.origin.witness >= Witness::Imported
    }

    /// Whether a shared response id is enough to make these one call.
    pub(crate) fn may_be(&self, other: &Self) -> bool {
        let inputs_agree = self.input().zip(other.input()).is_none_or(|(a, b)| a == b);
        inputs_agree && self.model.agrees(other.model) && !(self.is_request() && other.is_request())
    }

    /// Whether both name a model, and it can be the same.
    pub(super) fn has_the_model_of(&self, other: &Self) -> bool {
        self.model.family != 0 && self.model.family == other.model.family
    }

    pub(super) fn input(&self) -> Option<u64> {
        self.counts()[Count::Input]
    }

    pub(crate) fn counts(&self) -> Counts {
        self.measure.counts.unpack()
    }

    pub(crate) fn cost(&self) -> Cost {
        let price = self.price();
        let mut cost = price.cost.unpack(price.source.0);
        if !self.is_billable() {
            cost.gaps = CostGaps::default();
            cost.most = None;
        } else if self.is_unpriced() && (cost.gaps.is_empty() || price.state < self.measure.state) {
            // The cost is of a sighting that knew less, and the one that knows more has none.
            cost.gaps = if self.is_unmeasured() { CostGap::Usage } else { CostGap::Model }.into();
            cost.most = None;
        }
        if self.request == Request::Deferred && cost.source == Some(CostSource::Catalog) {
            let most = cost.upper_bound();
            cost.gaps.insert(CostGap::Tier);
            cost = Cost { least: Some(Usd::ZERO), most, parts: None, uncached: None, ..cost };
        }
        cost
    }

    fn is_billable(&self) -> bool {
        self.measure.liability != Liability::CannotBeBilled
    }

    pub(super) fn was_cancelled(&self) -> bool {
        self.measure.liability == Liability::Cancelled
    }

    pub(super) fn is_request(&self) -> bool {
        self.request != Request::Unseen
    }

    /// Whether its usage or its model's price is lacking, so that budgets have to presume its cost.
    pub(crate) fn is_charged_by_presumption(&self) -> bool {
        self.is_unmeasured() || self.cost().gaps.contains(CostGap::Model)
    }

    pub(super) fn is_released(&self) -> bool {
        self.release != Release::No
    }

    pub(super) fn is_batch(&self) -> bool {
        self.measure.basis == Basis::Batch
    }

    /// Its results stand in its place, so it is no call.
    pub(crate) fn is_settled_batch(&self) -> bool {
        self.is_batch()
            && self.price().cost.unpack(CostSource::Provider).upper_bound() == Some(Usd::ZERO)
    }

    /// It may have been billed for more tokens than we know of.
    pub(crate) fn is_unmeasured(&self) -> bool {
        let Measure { basis, state, .. } = self.measure;
        let has_tokens = basis != Basis::Pieces && !self.is_settled_batch();
        self.is_billable() && has_tokens && (state != State::Measured || self.input().is_none())
    }

    /// It may have been billed, and has no cost for the counts that we believe.
    pub(crate) fn is_unpriced(&self) -> bool {
        let has_no_cost = matches!(self.charge, Charge::Unpriced(_));
        self.is_billable() && (has_no_cost || self.price().state < self.measure.state)
    }

    /// It keeps a total from being `complete`.
    pub(crate) fn is_uncovered(&self) -> bool {
        !self.cost().gaps.is_empty()
            || (self.is_unmeasured() && !self.price().stands_without_tokens)
    }
}

/// Adds the gap that a record implies without naming it. Version 1 never names one.
fn cost_with_every_gap(record: &Record) -> Cost {
    let mut cost = record.cost();
    let is_measured = record.state == State::Measured && record.input_tokens.is_some();
    let is_vouched_for = record.v > 1 && record.state != State::Other && cost.least.is_some();
    if cost.gaps.is_empty() && !is_measured && !is_vouched_for {
        cost.gaps = CostGap::Usage.into();
        cost.most = None;
    }
    cost
}

#[cfg(feature = "import")]
impl Entry {
    /// Gives a logged copy of this call whatever this entry has that is further along. Logs copy a
    /// response while it grows, and the copy that is marked as final need not be the longest.
    pub(crate) fn bring_up_to_date(&self, copy: &mut Record) {
        let known = self.counts();
        let own = copy.counts();
        let mut counts = if self.measure.state > copy.state { known } else { own };
        for count in [Count::Output, Count::Reasoning] {
            counts[count] = known[count].max(own[count]);
        }
        if counts.known().next().is_some() {
            let usage = Usage { details: copy.details.clone(), ..Usage::from_counts(counts) };
            copy.set_usage(copy.state.max(self.measure.state), usage);
        }
    }

    /// Whether this tells more than is known, as opposed to winning a tie by its hashes.
    pub(crate) fn improves_on(&self, known: &Self) -> bool {
        let worth = |measure: Measure| (measure.state, measure.on_the_wire, measure.counts);
        let claim = |origin: Origin| (origin.witness, origin.time);
        worth(self.measure) > worth(known.measure)
            || claim(self.origin) < claim(known.origin)
            || (known.model.family == 0 && self.model.family != 0)
            || (known.is_unpriced() && !known.combine(*self).is_unpriced())
    }
}

/// Makes one record of two logged copies of a call, by the same rules as entries combine.
#[cfg(feature = "import")]
pub(crate) fn merge(record: &mut Record, other: Record) {
    let ours = Entry::of(record);
    let theirs = Entry::of(&other);
    if theirs.measure > ours.measure {
        record.take_usage_of(&other);
        record.update_from(&other);
    }
    ours.bring_up_to_date(record);
    theirs.bring_up_to_date(record);
    record.fill_from(&other);
    if theirs.charge > ours.charge {
        record.set_cost(other.cost());
    }
    if theirs.origin < ours.origin {
        record.side = other.side;
        record.time = other.time;
        Owner::of(&other).write_to(record);
        record.usage_id = other.usage_id;
        record.conversation_id = other.conversation_id;
    }
}

/// Hashes of a model's name, with 0 for unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(Rust, packed)]
struct Model {
    /// The response's own spelling. For a result that is known only by its line it is the batch, since that
    /// is all that can differ between two calls with that line.
    exact: u32,
    /// For a sighting that knows only what was asked for, often an alias.
    family: u32,
}

impl Model {
    fn of(record: &Record) -> Self {
        let hash = |name: &str| (xxh3_64(name.as_bytes()) as u32).max(1);
        let exact = if record.is_known_only_by_its_line() {
            &record.batch_id
        } else {
            &record.response_model
        };
        Self {
            exact: exact.as_deref().map_or(0, hash),
            family: record.model().map_or(0, |model| hash(family(model))),
        }
    }

    fn agrees(self, other: Self) -> bool {
        if self.exact != 0 && other.exact != 0 {
            return self.exact == other.exact;
        }
        self.family == 0 || other.family == 0 || self.family == other.family
    }
}

/// The name without a router's prefix or a release date: `openai/gpt-4o-2024-08-06` is `gpt-4o`.
fn family(model: &str) -> &str {
    let name = model.rsplit_once('/').map_or(model, |(_, name)| name);
    let dated = |length: usize| {
        let (undated, suffix) = name.split_at_checked(name.len().checked_sub(length)?)?;
        let rest = suffix.strip_prefix("-20")?;
        rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-').then_some(undated)
    };
    let undated = dated("-20240806".len()).or_else(|| dated("-2024-08-06".len()));
    undated.or_else(|| name.strip_suffix("-latest")).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::family;

    #[test]
    fn a_million_entries_leave_room_for_their_index_in_250_megabytes() {
        assert!(size_of::<super::Entry>() <= 150);
    }

    #[test]
    fn an_alias_and_its_dated_release_are_one_family() {
        assert_eq!(family("openai/gpt-4o-2024-08-06"), "gpt-4o");
        assert_eq!(family("claude-sonnet-4-20250520"), "claude-sonnet-4");
        assert_eq!(family("gpt-5-2025-08-20"), "gpt-5");
        assert_eq!(family("mistral-large-latest"), "mistral-large");
        assert_eq!(family("gpt-oss-20b"), "gpt-oss-20b");
    }
}
