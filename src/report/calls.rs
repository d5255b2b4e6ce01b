//! Goes through the calls of a report one by one.

use std::{collections::HashSet, mem, ops::ControlFlow};

use super::{Reading, Report, is_pipe};
use crate::{
    account::{Books, Digest, KeyMap, Line, Tally},
    explain::{Analysis, Explanation},
    model::Record,
    store::{LedgerError, read_ledgers},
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

    /// Reads the ledgers twice, and gives `visit` one record for each call until it breaks: the best
    /// sighting, with the call's own usage id, conversation, time and cost, in the order of the files.
    /// A store is read once, in the order of time.
    ///
    /// # Errors
    ///
    /// As [`Report::read`], and if a ledger is a pipe.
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

    pub(super) fn needs_records(&self) -> bool {
        self.by.iter().chain(self.filter.only.keys()).any(|dimension| dimension.is_only_in_record())
    }

    pub(super) fn visit_calls(&mut self, visit: Visit<'_>) -> Result<Reading, LedgerError> {
        if !self.needs_records() {
            return self.visit_ignoring_record_dimensions(visit);
        }
        // The calls that pass the other filters are sifted and summed anew, each with its record at hand.
        let mut tally = Tally::new(self.breakdown());
        let mut wider = self.filter.clone();
        wider.only.retain(|dimension, _| !dimension.is_only_in_record());
        let own_filter = mem::replace(&mut self.filter, wider);
        let mut flow = ControlFlow::Continue(());
        let whole = self.visit_ignoring_record_dimensions(&mut |sighting, call, stage| {
            let mut call = call.clone();
            call.owner.add_circumstances(&sighting);
            match stage {
                Stage::InFlight => tally.add_in_flight(&call),
                Stage::Ended => tally.count(1, &call),
            }
            if flow.is_continue() && tally.breakdown.includes(&call) {
                flow = visit(sighting, &call, stage);
            }
            ControlFlow::Continue(())
        });
        self.filter = own_filter;
        whole.map(|whole| Reading { summary: tally.summary_within(&whole.summary), ..whole })
    }

    fn visit_ignoring_record_dimensions(
        &mut self,
        visit: Visit<'_>,
    ) -> Result<Reading, LedgerError> {
        if let Some(reading) = self.read_store(Some(&mut *visit)) {
            return reading;
        }
        if let Some(path) = self.paths.iter().find(|path| is_pipe(path)) {
            return Err(LedgerError::not_a_file(path));
        }
        let mut books = Books::new(self.breakdown().naming_origins());
        let (reading, interrupted) = self.fold(&mut books)?;
        let interrupted = interrupted.into_iter().map(|call| (call, Stage::Ended));
        let in_flight = books.open.iter().map(|call| (call.clone(), Stage::InFlight));
        let mut only_opened: KeyMap<_> =
            interrupted.chain(in_flight).map(|opened| (opened.0.id, opened)).collect();
        let mut listed = HashSet::new();
        read_ledgers(&self.paths, &mut self.progress, |line, _| {
            let Line::Record(record) = line else { return ControlFlow::Continue(()) };
            let sighting = Digest::of_record(&record);
            let call = if sighting.is_opening() {
                only_opened.remove(&sighting.id)
            } else {
                let call = books.call_best_seen_by(&sighting);
                call.and_then(|(first, call)| listed.insert(first).then_some((call, Stage::Ended)))
            };
            match call {
                Some((call, stage)) if books.tally.breakdown.includes(&call) => {
                    visit(record, &call, stage)
                }
                _ => ControlFlow::Continue(()),
            }
        })?;
        Ok(reading)
    }
}
