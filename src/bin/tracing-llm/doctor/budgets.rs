//! Whether the budgets load, cover any calls, and would hold beyond one process.

use std::path::{Path, PathBuf};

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
    let holds =
        format!("{} is valid, and has {}", path.display(), counted(budgets.len() as u64, "budget"));
    if budgets.is_empty() {
        return Finding::fault(CHECK, holds, "Nothing is capped until it has a `[[budget]]`");
    }
    let ledger = ledger.filter(|ledger| !ledger.exists() || ledger.is_file());
    let Some(calls) = store.map(PathBuf::from).or(ledger.map(Path::to_owned)) else {
        let mend = format!(
            "Each process has them to itself, and starts afresh. Name a file in {LEDGER_VARIABLE}"
        );
        return Finding::note(CHECK, holds, mend);
    };
    misspelling(&budgets, calls).unwrap_or_else(|| Finding::ok(CHECK, holds))
}

/// `None` too if the calls cannot be read. Another check tells of that.
fn misspelling(budgets: &Budgets, calls: PathBuf) -> Option<Finding> {
    for standings in budgets.standings(&[calls], Timestamp::now()).ok()? {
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
