//! Goes through the calls of a report one by one.

use std::ops::ControlFlow;

use super::{Reading, Report, Totalled, is_readable_only_once};
use crate::{
    account::{Digest, Tally},
    explain::{Analysis, Explanation},
    model::Record,
    store::{LedgerError, reread_records},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    InFlight,
    Ended,
}

/// Takes a call's best sighting as that was written, and the call itself.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Record, &Digest, Stage) -> ControlFlow<()>;

impl Report<'_> {
    /// Has [`read_calls`](Self::read_calls) also give the calls that are still going on, whose state is
    /// [`Open`](crate::State::Open).
    pub fn with_calls_in_flight(self) -> Self {
        Self { lists_calls_in_flight: true, ..self }
    }

    /// Totals the ledgers, and then gives `visit` one record for each call until it breaks: the best
    /// sighting, with the call's own usage id, conversation, time and cost. They come in the order of the
    /// files, or from a store in that of time.
    ///
    /// # Errors
    ///
    /// As [`Report::read`], and if a ledger is a pipe, or is edited meanwhile.
    pub fn read_calls(
        mut self,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<Reading, LedgerError> {
        let lists_calls_in_flight = self.lists_calls_in_flight;
        self.visit_calls(&mut |mut sighting, call, stage| match stage {
            Stage::InFlight if lists_calls_in_flight => visit(sighting),
            Stage::InFlight => ControlFlow::Continue(()),
            Stage::Ended => {
                call.write_to(&mut sighting);
                visit(sighting)
            }
        })
    }

    /// Finds what would lower the bill: cache misses with their causes, and what fills the prompts.
    ///
    /// ```no_run
    /// let (explanation, _) = tracing_llm::Report::new(["agent.jsonl"]).explain()?;
    /// println!("{explanation}");
    /// # Ok::<(), tracing_llm::LedgerError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Report::read_calls`].
    pub fn explain(self) -> Result<(Explanation, Reading), LedgerError> {
        let mut analysis = Analysis::new(self.pricing.prices().cloned().unwrap_or_default());
        let reading = self.read_calls(|call| {
            analysis.add(&call);
            ControlFlow::Continue(())
        })?;
        Ok((analysis.finish(), reading))
    }

    pub(super) fn visit_calls(&mut self, visit: Visit<'_>) -> Result<Reading, LedgerError> {
        if let Some(reading) = self.read_store(Some(&mut *visit)) {
            return reading;
        }
        if let Some(path) = self.paths.iter().find(|path| is_readable_only_once(path)) {
            return Err(LedgerError::not_a_file(path));
        }
        let Totalled { reading, mut books, files } =
            self.total(&Tally::listing(self.breakdown()))?;
        let places = books.tally.places.take().unwrap_or_default();
        reread_records(&self.paths, &files, places, &mut self.progress, |record| {
            let call = books.call_best_seen_by(Digest::of_record(&record));
            let stage = if books.open.contains(call.id) { Stage::InFlight } else { Stage::Ended };
            visit(record, &call, stage)
        })?;
        Ok(reading)
    }
}
