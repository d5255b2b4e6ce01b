//! Whether the budgets load, cover any calls, and have a ledger or a store to keep their spend in.

use std::path::Path;

use jiff::Timestamp;
use tracing_llm::Budgets;

use super::Finding;
use crate::{output::counted, query::LEDGER_VARIABLE};

const CHECK: &str = "budgets";

pub(super) fn check(path: &Path, ledger: Option<&Path>, store: Option<&str>) -> Finding {
    let budgets = match Budgets::from_file(path) {
        Ok(budgets) => budgets,
        Err(error) => {
            let mend = "Correct the file or its name: the application would refuse to start";
            return Finding::fault(CHECK, error, mend);
        }
    };
    let message =
        format!("{} is valid, and has {}", path.display(), counted(budgets.len() as u64, "budget"));
    if budgets.is_empty() {
        return Finding::fault(CHECK, message, "Nothing is capped until it has a `[[budget]]`");
    }
    // A pipe or a device cannot be read back, so it keeps no spend for a budget.
    let ledger = ledger.filter(|ledger| !ledger.exists() || ledger.is_file());
    let Some(store_or_ledger) = store.map(Path::new).or(ledger) else {
        let mend = format!(
            "Each process has them to itself, and starts afresh. Name a file in {LEDGER_VARIABLE}"
        );
        return Finding::note(CHECK, message, mend);
    };
    unknown_tag(&budgets, store_or_ledger).unwrap_or_else(|| Finding::ok(CHECK, message))
}

/// A fault for the first budget that names a tag which no call has.
///
/// `None` too if the calls cannot be read, since the check of the ledger or the store reports that.
fn unknown_tag(budgets: &Budgets, store_or_ledger: &Path) -> Option<Finding> {
    for standings in budgets.standings(&[store_or_ledger.to_owned()], Timestamp::now()).ok()? {
        let Some(tag) = standings.unknown_tags.first() else { continue };
        let cause =
            format!("no call has `{tag}`, so the budget of {} caps nothing", standings.budget);
        let known: Vec<_> =
            standings.reading.tag_keys.iter().map(|key| format!("tag.{key}")).collect();
        let mend = if known.is_empty() {
            format!("Give a span above the calls the field `{tag}`")
        } else {
            format!("Check its spelling. The calls have {}", known.join(", "))
        };
        return Some(Finding::fault(CHECK, cause, mend));
    }
    None
}
