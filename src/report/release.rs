//! Takes back what budgets presume of calls whose cost is not known.

use std::{io, ops::ControlFlow, path::Path};

use serde::Serialize;

use super::Report;
use crate::{
    account::{Amount, Drawn, Spend},
    model::{Record, State, Usd},
    store::{LedgerError, Lines, Writer, as_url, postgres::Store},
};

/// What [`Report::release`] has taken back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Released {
    /// The calls that had a presumed charge.
    pub calls: u64,
    /// The sum of those charges.
    pub usd: Usd,
    /// The same in tokens.
    pub tokens: u64,
}

impl Report<'_> {
    /// Has budgets charge the calls that this report covers only what they are known to have cost. Costs
    /// and coverage stay as they are, and so do the holds of calls in flight.
    ///
    /// It adds a line for each such call to the ledger or the store, where running processes find it.
    ///
    /// # Errors
    ///
    /// As [`Report::read_calls`], and unless the report is of one ledger or store that can be written.
    pub fn release(mut self) -> Result<Released, LedgerError> {
        let target = self.paths.last().cloned().unwrap_or_default();
        if self.paths.len() != 1 || target.is_dir() {
            let cause = "charges are released in one ledger at a time, which is the file that is written to";
            return Err(LedgerError::new(&target, io::Error::other(cause)));
        }
        // The lines must say what was stored.
        self.pricing = super::Pricing::AsStored;
        let mut lines = Lines::default();
        let mut presumed = Amount::default();
        self.visit_calls(&mut |sighting, call, stage| {
            let charge = Drawn::of(Spend::of(call)).presumed;
            let can_be_released = call.entry().is_some_and(|it| it.is_charged_by_presumption());
            if stage == super::calls::Stage::Ended && can_be_released && charge != Amount::default()
            {
                presumed = presumed + charge;
                lines.record(&release_of(sighting));
            }
            ControlFlow::Continue(())
        })?;
        if lines.records > 0 {
            append(&target, &lines.bytes)?;
        }
        Ok(Released {
            calls: lines.records,
            usd: presumed.dollars(),
            tokens: presumed.whole_tokens(),
        })
    }
}

/// It says all that the sighting does, so the call stays as it is whichever of the two is read.
fn release_of(sighting: Record) -> Record {
    let state = if sighting.is_opening() { State::Interrupted } else { sighting.state };
    Record { released: true, state, ..sighting }
}

fn append(target: &Path, lines: &[u8]) -> Result<(), LedgerError> {
    match as_url(target) {
        Some(url) => Store::new(url)
            .and_then(|store| store.append(lines))
            .map_err(|error| LedgerError::of_store(target, error)),
        None => {
            Writer::open(target)?.append(lines).map_err(|error| LedgerError::new(target, error))
        }
    }
}
