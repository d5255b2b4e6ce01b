//! An agent in a process of its own, set up by its environment, that does as its test tells it.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime;
use tracing::info_span;

use super::{
    PATIENCE, eventually,
    servers::{OtlpPorts, Protocol},
    work::{PLANS, Work},
};
use crate::support::process::{child, init, role};

/// Sets an answer apart from what the test harness prints.
const ANSWER: &str = "health: ";

#[derive(Serialize, Deserialize)]
pub enum Step {
    Call(Work),
    /// These three open a span around further steps.
    UsageId(String, Vec<Step>),
    Agent(String, Vec<Step>),
    Tool(String, Vec<Step>),
    /// Hands further steps to a child process.
    Delegate(Vec<Step>),
}

/// What the agent starts, calls and shuts down in.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Runtime {
    None,
    CurrentThread,
    MultiThread,
}

/// The part of [`tracing_llm::Health`] that these tests read.
#[derive(Debug, Deserialize)]
pub struct Health {
    pub exported_spans: u64,
    pub lost_spans: u64,
    pub metric_exports: u64,
    pub failed_metric_exports: u64,
    pub warnings: Vec<String>,
}

/// The settings that the processes of one service share.
pub struct Service {
    pub name: String,
    pub runtime: Runtime,
    endpoint: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Service {
    pub fn new(name: &str, otlp: &OtlpPorts, protocol: Protocol) -> Self {
        let (folder, endpoint) = (TempDir::new().unwrap(), otlp.variables(protocol));
        fs::write(folder.path().join("plans.toml"), PLANS).unwrap();
        let budgets = "[[budget]]\ntokens = 1_000_000_000\nwarn_at = ['80%']\nenforce = false";
        fs::write(folder.path().join("budgets.toml"), budgets).unwrap();
        Self { name: name.to_owned(), runtime: Runtime::None, endpoint, folder }
    }

    pub fn ledger(&self) -> PathBuf {
        self.folder.path().join("ledger.jsonl")
    }

    /// At the default intervals, so a short one exports only as it ends.
    pub fn start(&self) -> Agent {
        Agent::start(&mut self.command())
    }

    /// Exports several times a second.
    pub fn start_eager(&self) -> Agent {
        let intervals =
            [("OTEL_METRIC_EXPORT_INTERVAL", "300"), ("OTEL_BSP_SCHEDULE_DELAY", "100")];
        Agent::start(self.command().envs(intervals))
    }

    fn command(&self) -> Command {
        let mut command = command(self.runtime);
        command
            .envs(self.endpoint.clone())
            .env("OTEL_SERVICE_NAME", &self.name)
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", PATIENCE.as_millis().to_string())
            .env("TRACING_LLM_LEDGER", self.ledger())
            .env("TRACING_LLM_BUDGETS", self.folder.path().join("budgets.toml"))
            .env("TRACING_LLM_PRICES", self.folder.path().join("plans.toml"));
        command
    }
}

/// The test's side of the process.
pub struct Agent {
    process: Child,
    answers: Receiver<Health>,
    stderr: NamedTempFile,
}

impl Agent {
    fn start(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut process = command.spawn().unwrap();
        Self { answers: listen(process.stdout.take().unwrap()), process, stderr }
    }

    /// Returns once the steps are done.
    pub fn run(&mut self, steps: &[Step]) -> Health {
        let order = serde_json::to_string(steps).unwrap();
        writeln!(self.process.stdin.as_ref().unwrap(), "{order}").unwrap();
        self.answer()
    }

    #[track_caller]
    pub fn wait_until(&mut self, holds: impl Fn(&Health) -> bool) -> Health {
        eventually(|| match self.run(&[]) {
            health if holds(&health) => Ok(health),
            health => Err(format!("{health:#?}")),
        })
    }

    /// Lets it shut down and exit.
    pub fn finish(&mut self) -> Health {
        drop(self.process.stdin.take());
        let health = self.answer();
        assert!(self.process.wait().unwrap().success(), "{}", self.stderr());
        health
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    fn answer(&self) -> Health {
        let answer = self.answers.recv_timeout(PATIENCE);
        answer.unwrap_or_else(|error| panic!("no answer ({error}):\n{}", self.stderr()))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn command(runtime: Runtime) -> Command {
    child(&serde_json::to_string(&runtime).unwrap())
}

fn listen(stdout: ChildStdout) -> Receiver<Health> {
    let (sender, answers) = mpsc::channel();
    thread::spawn(move || {
        for line in BufReader::new(stdout).lines().map_while(Result::ok) {
            if let Some((_, health)) = line.split_once(ANSWER) {
                let _ = sender.send(serde_json::from_str(health).unwrap());
            }
        }
    });
    answers
}

/// Plays the agent if this process was started as one. Each test begins with this.
pub fn played() -> bool {
    let Some(role) = role() else { return false };
    let inside = |mut builder: runtime::Builder| {
        builder.enable_all().build().unwrap().block_on(async { obey() });
    };
    match serde_json::from_str(&role).unwrap() {
        Runtime::None => obey(),
        Runtime::CurrentThread => inside(runtime::Builder::new_current_thread()),
        Runtime::MultiThread => inside(runtime::Builder::new_multi_thread()),
    }
    true
}

fn obey() {
    let telemetry = init();
    let answer = |health| println!("{ANSWER}{}", serde_json::to_string(&health).unwrap());
    for order in io::stdin().lines() {
        take(&serde_json::from_str::<Vec<Step>>(&order.unwrap()).unwrap());
        answer(telemetry.health());
    }
    answer(telemetry.shutdown());
}

fn take(steps: &[Step]) {
    for step in steps {
        match step {
            Step::Call(work) => work.perform(),
            Step::UsageId(id, steps) => info_span!("task", usage_id = id).in_scope(|| take(steps)),
            Step::Agent(name, steps) => tracing_llm::agent_span(name).in_scope(|| take(steps)),
            Step::Tool(name, steps) => tracing_llm::tool_span(name).in_scope(|| take(steps)),
            Step::Delegate(steps) => {
                // `child` takes away what any other child would inherit.
                let inherited = env::vars().filter(|(name, _)| name.starts_with("OTEL_"));
                let mut command = command(Runtime::None);
                let mut child =
                    Agent::start(command.envs(inherited).envs(tracing_llm::child_env()));
                child.run(steps);
                child.finish();
            }
        }
    }
}
