//! Whether the budgets load, and whether they would hold beyond one process.

use std::path::Path;

use tracing_llm::Budgets;

use super::Finding;
use crate::{output::counted, query::LEDGER_VARIABLE};

const CHECK: &str = "budgets";

pub(super) fn check(path: &Path, ledger: Option<&Path>, has_store: bool) -> Finding {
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
        Finding::note(CHECK, holds, "Nothing is enforced until it has a `[[budget]]`")
    } else if !has_store && ledger.is_none_or(|ledger| ledger.exists() && !ledger.is_file()) {
        let mend = format!(
            "Each process has them to itself, and starts afresh. Name a file in {LEDGER_VARIABLE}"
        );
        Finding::note(CHECK, holds, mend)
    } else {
        Finding::ok(CHECK, holds)
    }
}
