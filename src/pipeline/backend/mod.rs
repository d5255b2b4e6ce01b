//! Where a process's lines go, and what knows of other processes' calls.
//!
//! There are three back ends, and nothing outside this folder asks which one it has. The store lies on
//! top of either of the others, which stands in for it while it is away.

mod contract;
mod judging;
mod ledger;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;

use std::{path::PathBuf, time::Duration};

pub(crate) use contract::OthersWrites;
pub(super) use contract::{Appended, Backend, Context, Judging, Reservation, WarningId};
use ledger::Ledger;
use memory::Memory;

use crate::{
    model::{Error, Name},
    store::postgres::Store,
};

#[derive(Clone)]
pub(crate) struct BackendSettings {
    /// It is absolute.
    pub(crate) ledger: Option<PathBuf>,
    pub(crate) store: Option<StoreSettings>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "there is no store"))]
pub(crate) struct StoreSettings {
    pub(crate) store: Store,
    pub(crate) service: Option<Name>,
    /// For an admission, or an answer to the reader.
    pub(crate) timeout: Duration,
    pub(crate) has_budgets: bool,
}

/// Starts the threads that the back end needs. It waits for no disk and no connection.
pub(super) fn start(
    settings: &BackendSettings,
    context: &Context,
) -> Result<Box<dyn Backend>, Error> {
    let no_thread = |error| Error::new("cannot start a thread").because(error);
    let mut ledger = None;
    if let Some(path) = &settings.ledger {
        let has_all_processes = settings.store.is_none();
        ledger = Some(Ledger::start(path, has_all_processes, context.clone()).map_err(no_thread)?);
    }
    #[cfg(feature = "postgres")]
    if let Some(store) = &settings.store {
        let store = postgres::Postgres::start(store.clone(), ledger, context.clone());
        return Ok(Box::new(store.map_err(no_thread)?));
    }
    Ok(local(ledger, context))
}

/// The back end of this machine alone.
fn local(ledger: Option<Ledger>, context: &Context) -> Box<dyn Backend> {
    match ledger {
        Some(ledger) => Box::new(ledger),
        None => in_memory(context),
    }
}

/// For a process with no ledger, or a forked one that cannot start its own.
pub(super) fn in_memory(context: &Context) -> Box<dyn Backend> {
    Box::new(Memory(context.clone()))
}
