//! Stands in for a replica's side of the store, in a build without one.

use std::{io, path::PathBuf, sync::Arc, task::Context, time::Duration};

use jiff::Timestamp;

use super::{Claim, Monitor, Pipeline, admission::Room};
use crate::{
    account::{Account, Change, Layout, Spend, Tally},
    model::{Name, Record, WriterId},
    store::{Lines, postgres::Store},
};

#[expect(dead_code, reason = "there is no store")]
pub(crate) struct FleetSettings {
    pub(crate) store: Store,
    pub(crate) writer: WriterId,
    pub(crate) service: Option<Name>,
    pub(crate) timeout: Duration,
}

pub(super) enum Fleet {}

#[derive(Default)]
pub(super) struct AtStore {}

#[derive(Default)]
pub(super) struct Known {}

impl Fleet {
    pub(super) fn start(
        settings: FleetSettings,
        _: Option<PathBuf>,
        _: bool,
        _: Arc<Monitor>,
    ) -> io::Result<Self> {
        match settings.store {}
    }

    pub(super) fn send(&self, _: Lines) {}

    pub(super) fn marker_like(&self, _: &Record) -> Option<Record> {
        None
    }

    pub(super) fn hurry(&self) {}

    pub(super) fn note_missing(&self) {}

    pub(super) fn unsent_records(&self) -> u64 {
        match *self {}
    }

    pub(super) fn shut_down(&self, _: Duration) {}
}

impl Known {
    pub(super) fn spend(&self, _: Account) -> Option<Spend> {
        None
    }

    pub(super) fn add(&mut self, _: &Record, _: &Change, _: &Layout) {}
}

impl Pipeline {
    pub(super) fn try_admit_at_store(&self, _: &mut Claim, _: &mut Context<'_>) -> Option<Room> {
        None
    }

    pub(super) fn fleet_tally(&self, here: impl FnOnce() -> Tally) -> Tally {
        here()
    }

    pub(super) fn fleet_sums<T>(&self, _: Account, _: Timestamp, here: impl FnOnce() -> T) -> T {
        here()
    }

    pub(super) fn watch_fleet(&self) {}
}
