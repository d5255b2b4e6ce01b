//! Checks the set-up that an application would find in this environment.

mod budgets;
mod export;
mod ledger;
mod prices;
mod store;

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tracing_llm::Store;

use crate::{
    Done,
    output::{self, counted, printable},
    plans::{Plans, path_in},
    query::LEDGER_VARIABLE,
    store::StoreUrl,
};

const EXAMPLE: &str = "\
Example:
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 tracing-llm doctor --ledger ledger.jsonl";

/// Check the set-up, and say how to mend each fault
///
/// Run it in your application's environment. It sends one span, as the service `tracing-llm-probe`,
/// to the endpoint that the OTEL_* variables name, connects to the store if one is named, and contacts
/// nothing else. It neither creates nor changes the ledger or the store. The exit status is 1 if there is a fault.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The ledger [default: the file that TRACING_LLM_LEDGER names]
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    #[command(flatten)]
    store: StoreUrl,
    #[command(flatten)]
    plans: Plans,
    /// The budgets (TOML) [default: the file that TRACING_LLM_BUDGETS names]
    #[arg(long, value_name = "FILE")]
    budgets: Option<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    /// What the user can do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    mend: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// The set-up works, but has a drawback that the user may not intend.
    Note,
    Fault,
}

impl Finding {
    fn ok(check: &'static str, message: impl Display) -> Self {
        Self { check, status: Status::Ok, message: message.to_string(), mend: None }
    }

    fn note(check: &'static str, message: impl Display, mend: impl Display) -> Self {
        Self { status: Status::Note, mend: Some(mend.to_string()), ..Self::ok(check, message) }
    }

    fn fault(check: &'static str, cause: impl Display, mend: impl Display) -> Self {
        Self { status: Status::Fault, ..Self::note(check, cause, mend) }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Fault => "FAULT",
        };
        writeln!(out, "{status:7}{:9}{}", self.check, printable(&self.message))?;
        if let Some(mend) = &self.mend {
            writeln!(out, "{:16}→ {}", "", printable(mend))?;
        }
        Ok(())
    }
}

pub fn run(args: Args) -> Result<Done> {
    let mut findings = export::check();
    // As in the other commands, a store's URL may be given in the place of a ledger.
    let mut ledger = args.ledger;
    let mut store = args.store.text();
    if let Some(url) = ledger.as_deref().and_then(Store::url_in) {
        store = Some(url.to_owned());
        ledger = None;
    }
    let ledger = ledger.or_else(|| path_in(LEDGER_VARIABLE));

    findings.extend(ledger::check(ledger.as_deref(), store.is_some()));
    if let Some(url) = &store {
        findings.extend(store::check(url));
    }
    if let Some(path) = args.budgets.or_else(|| path_in(crate::budgets::VARIABLE)) {
        findings.push(budgets::check(&path, ledger.as_deref(), store.as_deref()));
    }
    findings.extend(prices::check(&args.plans));

    let faults = findings.iter().filter(|finding| finding.status == Status::Fault).count() as u64;
    output::print(|out| {
        if args.json {
            return output::json_line(out, &json!({ "faults": faults, "findings": findings }));
        }
        for finding in &findings {
            finding.write(out)?;
        }
        match faults {
            0 => writeln!(out, "\nNo faults."),
            _ => writeln!(out, "\n{}.", counted(faults, "fault")),
        }
    })?;
    Ok(if faults == 0 { Done::Fully } else { Done::WithFaults })
}
