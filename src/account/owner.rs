//! What is known of a call's origin beyond the hashes in its entry. Many calls share one.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Amount, Dimension, Entry, hash::Label};
use crate::model::{Hold, Name, Note, Record, Tags};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) tags: Tags,
    pub(crate) agent: Option<Name>,
    pub(crate) service: Option<Name>,
    pub(super) stake: Stake,
    batch: Option<Box<BatchNames>>,
}

/// What a call takes up of a budget for as long as its cost is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stake {
    pub(super) ceiling: Option<Amount>,
    pub(super) charge: Option<Amount>,
    /// If not, the ceiling is only in tokens.
    pub(super) has_ceiling_in_dollars: bool,
}

impl Stake {
    const NONE: Self = Self { ceiling: None, charge: None, has_ceiling_in_dollars: false };

    fn of(record: &Record) -> Self {
        let amount = |hold: Hold| Some(Amount::new(hold.usd, hold.tokens?));
        Self {
            ceiling: record.hold.and_then(amount),
            charge: record.charge.and_then(amount),
            has_ceiling_in_dollars: record.hold.is_some_and(|hold| hold.usd.is_some()),
        }
    }

    fn hash(self) -> u64 {
        let amounts = [self.ceiling, self.charge];
        let add = |seed, amount: Option<Amount>| {
            let Amount { pico, tokens } = amount.unwrap_or(Amount { pico: -1, tokens: 0 });
            xxh3_64_with_seed(&(pico ^ i128::from(tokens) << 64).to_le_bytes(), seed)
        };
        if self == Self::NONE { 0 } else { amounts.into_iter().fold(0, add) }
    }
}

/// What the results of a batch take from its marker, and an entry has only as hashes or not at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct BatchNames {
    id: Option<Name>,
    usage_id: Name,
    conversation_id: Option<Name>,
    model: Option<Name>,
    project: Option<Name>,
}

impl Owner {
    pub(super) const NONE: &Self =
        &Self { tags: Tags::NONE, agent: None, service: None, stake: Stake::NONE, batch: None };

    pub(super) fn of(record: &Record) -> Self {
        let tags = record.tags.clone();
        let agent = record.agent.clone();
        let service = record.service.clone();
        let batch = record.is_batch().then(|| {
            Box::new(BatchNames {
                id: record.batch_id.clone(),
                usage_id: record.usage_id.clone(),
                conversation_id: record.conversation_id.clone(),
                model: record.request_model.clone(),
                project: record.project.clone(),
            })
        });
        Self { tags, agent, service, stake: Stake::of(record), batch }
    }

    pub(super) fn of_note(note: &Note) -> Self {
        Self {
            tags: note.tags.clone(),
            agent: note.agent.clone(),
            service: note.service.clone(),
            stake: Stake::NONE,
            batch: None,
        }
    }

    /// `None` if it says nothing.
    pub(super) fn label(&self) -> Option<Label> {
        if self == Self::NONE {
            return None;
        }
        let names = [&self.agent, &self.service].map(|name| name.as_deref().unwrap_or_default());
        let tags = self.tags.iter().flat_map(|(key, value)| [key.as_str(), value.as_str()]);
        let of_batch = self.batch.iter().flat_map(|batch| {
            let BatchNames { id, usage_id, conversation_id, model, project } = &**batch;
            let optional = [id, conversation_id, model, project]
                .map(|name| name.as_deref().unwrap_or_default());
            optional.into_iter().chain([usage_id.as_str()])
        });
        // The hash of each name is seeded with that of the names before.
        let hash = |seed, name: &str| xxh3_64_with_seed(name.as_bytes(), seed);
        Some(Label::new(
            names.into_iter().chain(tags).chain(of_batch).fold(self.stake.hash(), hash),
        ))
    }

    pub(super) fn get(&self, dimension: &Dimension) -> Option<&Name> {
        match dimension {
            Dimension::Agent => self.agent.as_ref(),
            Dimension::Service => self.service.as_ref(),
            Dimension::Tag(key) => self.tags.get(key.as_str()),
            _ => None,
        }
    }

    /// The marker that `call` was made of, if it is a batch's.
    pub(super) fn marker(&self, call: &Entry) -> Option<Record> {
        let BatchNames { id, usage_id, conversation_id, model, project } = *self.batch.clone()?;
        let blank = Record::batch(None, call.origin.timestamp());
        let mut marker = Record {
            batch_id: id,
            usage_id,
            conversation_id,
            request_model: model,
            project,
            ..blank
        };
        self.write_to(&mut marker);
        Some(marker)
    }

    pub(super) fn write_to(&self, record: &mut Record) {
        record.tags = self.tags.clone();
        record.agent = self.agent.clone();
        record.service = self.service.clone();
    }
}
