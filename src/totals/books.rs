//! The running totals of a live process.

use std::collections::{HashMap, HashSet};

use super::{
    Budget, BudgetStatus, Dimension, Gaps, GroupKey, Summary, Tally,
    spend::{Scope, SpendByScope},
    tally::Sign,
};
use crate::{
    identity::{Change, Entry, Index, Key, Label, LabelMap, Origin},
    model::{Name, Note, NoteKind, OVERFLOW, Record},
};

const MAX_GROUPS: usize = 16_384;

/// How many calls are remembered for deduplication when there is no ledger.
const RECENT_CALLS: usize = 65_536;

/// The callback of a budget, to be run once no lock is held.
pub(crate) type Crossing = Box<dyn FnOnce() + Send>;

pub(crate) struct Books {
    index: Index,
    /// The ids of the notes taken. Only a ledger can offer one twice.
    notes: Option<HashSet<Key>>,
    groups: LabelMap<(Name, Tally)>,
    overflow: Tally,
    spend: SpendByScope,
    pub(crate) gaps: Gaps,
    watches: HashMap<Scope, Vec<(u64, Budget, Crossing)>>,
    next_watch: u64,
    crossed: Vec<Crossing>,
}

impl Books {
    /// With a ledger everything is remembered. Without one, memory is bounded.
    pub(crate) fn new(has_ledger: bool) -> Self {
        Self {
            index: if has_ledger { Index::unbounded() } else { Index::bounded(RECENT_CALLS) },
            notes: has_ledger.then(HashSet::new),
            groups: LabelMap::default(),
            overflow: Tally::default(),
            spend: SpendByScope::new(if has_ledger { usize::MAX } else { MAX_GROUPS }),
            gaps: Gaps::default(),
            watches: HashMap::new(),
            next_watch: 0,
            crossed: Vec::new(),
        }
    }

    /// Adds a sighting of this process's.
    pub(crate) fn admit_own(&mut self, record: &Record, entry: Entry) -> Change {
        let change = self.index.admit_once(record, entry);
        self.apply(&change, entry.origin.usage_id, &record.usage_id);
        change
    }

    /// Adds a sighting from the ledger, which may hold it more than once.
    pub(crate) fn admit_read(&mut self, record: &Record, entry: Entry) {
        let change = self.index.admit(record, entry);
        self.apply(&change, entry.origin.usage_id, &record.usage_id);
    }

    fn apply(&mut self, change: &Change, label: Label, usage_id: &Name) {
        self.open_group(label, usage_id);
        let removed = change.before.iter().flatten().map(|before| (Sign::Remove, before));
        for (sign, entry) in removed.chain([(Sign::Add, &change.after)]) {
            self.group(entry.origin.usage_id).apply(sign, entry);
            self.spend.apply(sign, entry);
        }
        if !self.watches.is_empty() {
            Scope::all_of(&change.after.origin).for_each(|scope| self.check_watches(scope));
        }
    }

    pub(crate) fn knows(&self, id: &str) -> bool {
        self.index.get(id).is_some()
    }

    pub(crate) fn take_note(&mut self, note: &Note) {
        if self.notes.as_mut().is_some_and(|taken| !taken.insert(Key::of_id(&note.id))) {
            return;
        }
        match note.note {
            NoteKind::Lost | NoteKind::Other => {
                self.gaps.lost_records = self.gaps.lost_records.saturating_add(note.count)
            }
            NoteKind::Unattributed => {
                let origin =
                    Origin::new(note.time, note.usage_id(), note.conversation_id.as_deref());
                self.open_group(origin.usage_id, note.usage_id());
                self.group(origin.usage_id).unattributed += 1;
                Scope::all_of(&origin)
                    .for_each(|scope| self.spend.get_mut(scope).incomplete = true);
            }
        }
    }

    pub(crate) fn usage_id(&self, label: Label) -> Name {
        self.groups.get(&label).map_or(OVERFLOW, |(name, _)| name.clone())
    }

    /// A copy of the sums, so that sorting them need not hold up calls.
    pub(crate) fn snapshot(&self) -> impl FnOnce() -> Summary + use<> {
        let overflow = (OVERFLOW, self.overflow.clone());
        let groups: Vec<_> = self.groups.values().cloned().chain([overflow]).collect();
        let gaps = self.gaps;
        move || {
            let key = |usage_id| GroupKey(vec![(Dimension::UsageId, Some(usage_id))]);
            Summary::new(groups.into_iter().map(|(name, tally)| (key(name), tally.totals())), gaps)
        }
    }

    pub(crate) fn check(&self, budget: &Budget) -> BudgetStatus {
        budget.status(&self.spend.get(budget.scope), self.gaps.any())
    }

    /// Returns the ticket that [`Books::unwatch`] takes.
    pub(crate) fn watch(&mut self, budget: Budget, crossing: Crossing) -> u64 {
        self.next_watch += 1;
        self.watches.entry(budget.scope).or_default().push((self.next_watch, budget, crossing));
        self.check_watches(budget.scope);
        self.next_watch
    }

    /// Hands the callback back, because dropping it runs the application's code.
    pub(crate) fn unwatch(&mut self, budget: &Budget, ticket: u64) -> Option<Crossing> {
        self.remove_watches(budget.scope, |held, _| held == ticket).pop()
    }

    /// The callbacks of the budgets that have been crossed since this was last called.
    pub(crate) fn take_crossed(&mut self) -> Vec<Crossing> {
        std::mem::take(&mut self.crossed)
    }

    fn check_watches(&mut self, scope: Scope) {
        let spend = self.spend.get(scope);
        let exceeded = |_, budget: &Budget| budget.status(&spend, false) == BudgetStatus::Exceeded;
        let crossed = self.remove_watches(scope, exceeded);
        self.crossed.extend(crossed);
    }

    fn remove_watches(
        &mut self,
        scope: Scope,
        wanted: impl Fn(u64, &Budget) -> bool,
    ) -> Vec<Crossing> {
        let Some(watches) = self.watches.get_mut(&scope) else { return Vec::new() };
        let removed = watches.extract_if(.., |(ticket, budget, _)| wanted(*ticket, budget));
        let removed = removed.map(|(_, _, crossing)| crossing).collect();
        if watches.is_empty() {
            self.watches.remove(&scope);
        }
        removed
    }

    fn open_group(&mut self, label: Label, name: &Name) {
        if self.groups.len() < MAX_GROUPS {
            self.groups.entry(label).or_insert_with(|| (name.clone(), Tally::default()));
        }
    }

    fn group(&mut self, label: Label) -> &mut Tally {
        self.groups.get_mut(&label).map_or(&mut self.overflow, |(_, tally)| tally)
    }
}
