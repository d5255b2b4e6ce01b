//! Bounds the spend of a combination that has no account, by the accounts of its single conditions.

use super::{Amount, Budget, InFlight, Limit, Spend};

impl Budget {
    /// `parts` has the spend and the calls in flight of each [single scope](Self::single_scopes), and
    /// `all` is the spend of all calls. That must be read last, so that it includes the parts.
    pub(crate) fn overlap(&self, parts: &[(Spend, InFlight)], all: Spend) -> (Spend, InFlight) {
        // Every call of the combination is in every part, so any part is an upper bound.
        let tightest = parts.iter().min_by_key(|(spend, _)| {
            let is_incomplete = spend.incomplete > 0;
            match self.limit {
                Limit::Cost(_) => (is_incomplete, spend.unbounded > 0, spend.most.pico),
                Limit::Tokens(_) => (is_incomplete, spend.unmeasured > 0, spend.most.tokens.into()),
            }
        });
        let Some((most, in_flight)) = tightest.copied() else {
            return (Spend::INCOMPLETE, InFlight::default());
        };

        // A call that is not in the combination lies outside one of the parts at least.
        let mut least = Amount::default();
        if all.incomplete <= 0 {
            least = all.least;
            for (part, _) in parts {
                least = least - (all.least - part.least);
            }
        }
        (
            Spend { least: least.max(Amount::default()), ..most },
            InFlight { used: Amount::default(), ..in_flight },
        )
    }
}
