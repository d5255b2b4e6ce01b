//! Real processes, without another binary: a test runs itself again, with a part to play.

use std::{
    env,
    process::{Command, Output, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use tracing_llm::Telemetry;

pub const ROLE: &str = "TRACING_LLM_TEST_ROLE";

/// What [`child`] was given, if this process is such a child.
pub fn role() -> Option<String> {
    env::var(ROLE).ok()
}

/// Runs the calling test in a new process, which inherits no setting of the crate's.
pub fn child(role: &str) -> Command {
    let test = thread::current();
    let mut command = isolated(Command::new(env::current_exe().unwrap()));
    command
        .args([test.name().unwrap(), "--exact", "--include-ignored", "--nocapture", "--quiet"])
        .env(ROLE, role);
    command
}

/// As `tracing_llm::init`, with a shutdown deadline that a busy machine does not miss.
pub fn init() -> Telemetry {
    tracing_llm::builder().shutdown_deadline(Duration::from_secs(120)).init().unwrap()
}

/// Takes away the variables that would send data elsewhere, or change what is counted.
pub fn isolated(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        let is_ours = ["OTEL_", "TRACING_LLM_", "TRACEPARENT", "TRACESTATE", "RUST_LOG"];
        if is_ours.iter().any(|prefix| upper.starts_with(prefix)) || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    // Price lists that the developer has downloaded would change the costs.
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).stdin(Stdio::null());
    command
}

/// Runs a command that must succeed, and gives its standard error.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr).into_owned();
    assert!(status.success(), "{status}\n{}\n{stderr}", String::from_utf8_lossy(&stdout));
    stderr
}

/// Fails, where a deadlock would hang.
pub fn must_return(work: impl FnOnce() + Send + 'static) {
    let (sender, returned) = mpsc::channel();
    thread::spawn(move || (work(), sender.send(())));
    assert_eq!(returned.recv_timeout(Duration::from_secs(40)), Ok(()));
}
