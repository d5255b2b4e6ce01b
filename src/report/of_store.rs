//! A report on a store.

use super::{Reading, Report, calls::Visit};
use crate::{
    model::Error,
    store::{LedgerError, as_url, postgres::Store},
};

impl Report<'_> {
    /// `None` if no store is named.
    pub(super) fn read_store(
        &self,
        visit: Option<Visit<'_>>,
    ) -> Option<Result<Reading, LedgerError>> {
        let url = self.paths.iter().find_map(|path| as_url(path))?;
        let reading = match self.paths.len() {
            1 => Store::new(url).and_then(|store| self.fold_store(&store, visit)),
            _ => Err(Error::in_store(
                "a store is read alone, since calls that also stand elsewhere would count twice; \
                 `tracing-llm push` adds ledgers to it"
                    .to_owned(),
            )),
        };
        Some(reading.map_err(|error| LedgerError::of_store(url.as_ref(), error)))
    }

    #[cfg(not(feature = "postgres"))]
    fn fold_store(&self, store: &Store, _: Option<Visit<'_>>) -> Result<Reading, Error> {
        match *store {}
    }

    #[cfg(feature = "postgres")]
    fn fold_store(&self, store: &Store, mut visit: Option<Visit<'_>>) -> Result<Reading, Error> {
        use super::calls::Stage;
        use crate::{account::Tally, store::postgres::Question};

        let mut tally = Tally::new(self.breakdown());
        let question = Question {
            filter: &self.filter,
            is_ordered: visit.is_some(),
            prepare: &|record| self.pricing.apply(record),
            max_damaged_lines: Reading::MAX_DAMAGED_LINES,
            max_tag_keys: Reading::MAX_TAG_KEYS,
        };
        let remarks = store.read(&question, &mut tally, |record, call, is_in_flight| {
            let stage = if is_in_flight { Stage::InFlight } else { Stage::Ended };
            let Some(visit_call) = &mut visit else { return };
            // The totals go on to the end, even if the visits do not.
            if visit_call(record, call, stage).is_break() {
                visit = None;
            }
        })?;
        Ok(Reading::of(tally.summary(), remarks.damaged_lines, remarks.tag_keys))
    }
}
