//! The price lists in use, with the cards that have been made of them.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use super::{card::Card, lists::Lists};
use crate::model::{QuickHash, Record};

/// The cache is emptied when it has this many cards.
const MAX_CARDS: usize = 2048;

/// Rates that change within a day are taken to do so at a quarter of an hour.
const SLOT_SECONDS: i64 = 15 * 60;
const DAY_SECONDS: i64 = 24 * 3600;

#[derive(Debug, Default)]
pub(super) struct Cards(RwLock<Edition>);

#[derive(Debug, Default)]
struct Edition {
    lists: Arc<Lists>,
    /// By a hash of all else that they depend on.
    cards: HashMap<u64, Arc<Card>, QuickHash>,
}

impl Cards {
    pub(super) fn of(lists: Lists) -> Arc<Self> {
        Arc::new(Self(RwLock::new(Edition { lists: Arc::new(lists), ..Edition::default() })))
    }

    pub(super) fn lists(&self) -> Arc<Lists> {
        Arc::clone(&self.read().lists)
    }

    pub(super) fn replace_lists(&self, lists: Lists) {
        let edition = Edition { lists: Arc::new(lists), ..Edition::default() };
        let mut current = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let outdated = std::mem::replace(&mut *current, edition);
        // Freeing the old lists takes long enough to hold calls up.
        drop(current);
        drop(outdated);
    }

    /// The card for `record` under the plan with this number. A card holds for a day in UTC, unless
    /// it says otherwise.
    pub(super) fn get(
        &self,
        record: &Record,
        plan: Option<usize>,
        resolve: impl Fn(&Lists) -> Card,
    ) -> Arc<Card> {
        let seller =
            (&record.provider, &record.server_address, record.server_port, &record.url_path);
        let model = (&record.request_model, &record.response_model, record.part.is_some());
        let key = (plan, seller, model, &record.service_tier, &record.speed, &record.region);
        let for_period = |seconds: i64| {
            self.get_or_insert(
                (key, seconds, record.time.as_second().div_euclid(seconds)),
                &resolve,
            )
        };
        let daily = for_period(DAY_SECONDS);
        if daily.varies_within_day { for_period(SLOT_SECONDS) } else { daily }
    }

    fn get_or_insert(&self, key: impl Hash, resolve: impl Fn(&Lists) -> Card) -> Arc<Card> {
        let key = QuickHash::default().hash_one(key);
        if let Some(card) = self.read().cards.get(&key) {
            return Arc::clone(card);
        }
        let lists = self.lists();
        let card = resolve(&lists);
        let card = Arc::new(Card { has_one_price: card.least == card.most, ..card });
        let mut edition = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if edition.cards.len() >= MAX_CARDS {
            edition.cards.clear();
        }
        if Arc::ptr_eq(&edition.lists, &lists) {
            edition.cards.insert(key, Arc::clone(&card));
        }
        card
    }

    fn read(&self) -> RwLockReadGuard<'_, Edition> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
