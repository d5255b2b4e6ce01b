//! Lets an agent ask what was spent.

mod page;
mod question;

use std::{fs::File, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::wrapper::Parameters,
    model::{CallToolResult, ContentBlock},
    service::ServerInitializeError,
    tool, tool_handler, tool_router,
};
use serde_json::{Value, json};
use tracing_llm::{Budgets, Dimension};

use crate::{
    Done, budgets, explain, filters, missing,
    plans::path_in,
    query::{LedgerArgs, Ledgers, is_readable_only_once},
    report, time,
};
use page::Page;
use question::{BudgetsQuestion, CompareQuestion, Question, ReportQuestion};

const DEFAULT_ALLOWANCES: usize = 20;
const MAX_ALLOWANCES: usize = 100;
const MAX_COMPARED_ROWS: usize = 20;

const EXAMPLE: &str = r#"Example, in an MCP client's settings:
  {"mcpServers": {"spend": {"command": "tracing-llm", "args": ["mcp", "/data/ledger.jsonl"]}}}"#;

/// Serve these answers to an agent over MCP, read-only
///
/// The server speaks on standard input and output. Each answer reads the ledgers afresh.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(flatten)]
    ledgers: LedgerArgs,
    /// The budgets (TOML) [default: the file that TRACING_LLM_BUDGETS names]
    #[arg(long, value_name = "FILE")]
    budgets: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Done> {
    let ledgers = args.ledgers.load()?;
    for path in &ledgers.paths {
        if let Some(url) = tracing_llm::Store::url_in(path) {
            tracing_llm::Store::new(url)?;
            continue;
        }
        let cannot_use = || format!("cannot use the ledger {}", path.display());
        // Each answer reads the ledger again, which a pipe does not allow. Opening one may also block.
        ensure!(!is_readable_only_once(path), "{}: it is not a regular file", cannot_use());
        if !path.is_dir() {
            File::open(path).with_context(cannot_use)?;
        }
    }
    let server = Server {
        ledgers: Arc::new(ledgers),
        budgets: args.budgets.or_else(|| path_in(budgets::VARIABLE)),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => drop(running.waiting().await?),
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Done::Fully)
    });
    // Dropping the runtime would wait for its read of standard input, which cannot be cancelled.
    runtime.shutdown_background();
    served
}

struct Server {
    ledgers: Arc<Ledgers>,
    budgets: Option<PathBuf>,
}

#[tool_router]
impl Server {
    /// What LLM calls cost in US dollars, and their tokens: in total and by group, the costliest
    /// first (in order of time if grouped first by a time). null means unknown, never zero. If
    /// `coverage` is `partial`, the cost lies between `cost_usd` and `cost_max_usd` (null: no bound),
    /// and `cost_gaps` and `caveats` say why. `cost_parts` is what it was for. `no_data` means that no
    /// call matches.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn report(&self, Parameters(asked): Parameters<ReportQuestion>) -> CallToolResult {
        self.answer(move |ledgers| report(ledgers, asked.question, &asked.by)).await
    }

    /// The single LLM calls behind a report, each once, in the order of the ledgers, with the total
    /// of all that match. A field that is left out is unknown, never zero. No prompt or reply is kept.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn calls(&self, Parameters(asked): Parameters<Question>) -> CallToolResult {
        self.answer(move |ledgers| calls(ledgers, asked)).await
    }

    /// Why spend changed: the range from `since` to `until`, or else the last 7 days, beside the one before.
    /// `causes` splits the change in US dollars into more calls, larger calls, lost cache hits and prices.
    /// `rows` are the groups that explain it.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn compare(&self, Parameters(asked): Parameters<CompareQuestion>) -> CallToolResult {
        self.answer(move |ledgers| compare(ledgers, asked.question, &asked.by)).await
    }

    /// What would lower the bill: `findings` with their cost and remedy, the largest saving first; cache
    /// `misses` by cause; and the approximate `parts` of the input, in US dollars.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn explain(&self, Parameters(asked): Parameters<Question>) -> CallToolResult {
        self.answer(move |ledgers| explain(ledgers, asked)).await
    }

    /// How full each budget's allowances are in their present period, the fullest first.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn budgets(&self, Parameters(asked): Parameters<BudgetsQuestion>) -> CallToolResult {
        let file = self.budgets.clone();
        self.answer(move |ledgers| standings(ledgers, file, asked.limit)).await
    }

    /// Runs `read` on a thread that may block. A failure is returned as the tool's result, and not as
    /// an error of the protocol, so that the model gets to read it.
    async fn answer(
        &self,
        read: impl FnOnce(&Ledgers) -> Result<Value> + Send + 'static,
    ) -> CallToolResult {
        let ledgers = Arc::clone(&self.ledgers);
        let answer = tokio::task::spawn_blocking(move || read(&ledgers)).await;
        match answer.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(answer) => CallToolResult::structured(answer),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
    }
}

#[tool_handler(
    name = "tracing-llm",
    instructions = "Answers what LLM calls have cost, from ledgers that may still be growing. \
                    Start with `report`, and use `calls` for the records behind a figure. `compare` says why \
                    spend changed, and `explain` what would lower it."
)]
impl ServerHandler for Server {}

fn report(ledgers: &Ledgers, question: Question, by: &[Dimension]) -> Result<Value> {
    let (filters, mut page) = question.parse()?;
    let by = filters::distinct(by);
    let reading = ledgers.report(&filters).by([&by[..], &missing::SERVICE].concat()).read()?;
    let groups = reading.summary.regroup(&by).groups;
    page.fill_from(&groups);
    Ok(page.answer("groups", groups.len() as u64, &reading, &filters))
}

fn calls(ledgers: &Ledgers, question: Question) -> Result<Value> {
    let (filters, mut page) = question.parse()?;
    let reading = ledgers
        .report(&filters)
        .by(missing::SERVICE)
        .with_calls_in_flight()
        .read_calls(|call| page.offer(&call))?;
    let total = &reading.summary.total;
    Ok(page.answer("calls", total.calls + total.in_flight, &reading, &filters))
}

fn compare(ledgers: &Ledgers, question: Question, by: &[Dimension]) -> Result<Value> {
    // The rows must add up to the change. So they have no pages, and the last one stands for all the rest.
    let top = question.limit.map(|limit| limit.min(MAX_COMPARED_ROWS));
    let (filters, _) = question.parse()?;
    Ok(json!(report::compare::compare(ledgers, &filters, &filters::distinct(by), top)?))
}

fn explain(ledgers: &Ledgers, question: Question) -> Result<Value> {
    let (filters, page) = question.parse()?;
    let (explanation, reading) = ledgers.report(&filters).by(missing::SERVICE).explain()?;
    let mut answer = json!(explain::Json::new(&explanation, &reading));
    answer["parts"] = page.first_of(&explanation.parts).into();
    answer["tools"] = Page::new(0, None).first_of(&explanation.tools).into();
    Ok(answer)
}

fn standings(ledgers: &Ledgers, file: Option<PathBuf>, limit: Option<usize>) -> Result<Value> {
    let Some(file) = file else {
        bail!("the server was started with neither --budgets nor {}", budgets::VARIABLE);
    };
    let budgets = Budgets::from_file(file)?;
    let standings = budgets.standings(&ledgers.paths, jiff::Timestamp::now())?;
    let top = limit.unwrap_or(DEFAULT_ALLOWANCES).min(MAX_ALLOWANCES);
    Ok(budgets::as_json(&standings, top, time::name_of(&budgets.time_zone())))
}
