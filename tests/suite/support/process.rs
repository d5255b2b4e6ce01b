//! Real processes, without another binary: a test runs itself again, with a part to play.

use std::{
    env,
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStderr, Command, ExitStatus, Output, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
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
        let is_ours = ["OTEL_", "TRACING_LLM_", "TRACEPARENT", "TRACESTATE", "RUST_LOG", "PG"];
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

/// Waits for something that another thread or process is about to do.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The same command, run by a shell after `prelude`.
pub fn after(prelude: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude} \"$0\" \"$@\"")]);
    shell.arg(command.get_program()).args(command.get_args()).stdin(Stdio::null());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

/// The same command, for which no file can grow past so many KiB, as on a full disk.
pub fn with_room_for(kibibytes: usize, command: &Command) -> Command {
    after(&format!("trap '' XFSZ; ulimit -f {}; exec", kibibytes * 2), command)
}

/// A child that tells of its progress on standard error. It is killed when this is dropped.
pub struct Running {
    pub process: Child,
    pub says: Lines<BufReader<ChildStderr>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        Self { says: BufReader::new(process.stderr.take().unwrap()).lines(), process }
    }

    #[track_caller]
    pub fn wait_for(&mut self, word: &str) {
        assert!(self.says.any(|line| line.unwrap() == word), "it never said {word}");
    }

    /// `name` is such as `TERM`.
    pub fn signal(&self, name: &str) {
        succeed(Command::new("sh").args([
            "-c",
            "kill -s $0 $1",
            name,
            &self.process.id().to_string(),
        ]));
    }

    /// Ends the child's [`pause`], and waits for it to exit.
    pub fn finish(&mut self) -> ExitStatus {
        self.process.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// In a [`Running`] child: says a word, and waits to be finished or killed.
pub fn pause(word: &str) {
    eprintln!("{word}");
    // A parent that waits for another word then fails, and does not hang.
    thread::spawn(|| {
        thread::sleep(Duration::from_secs(120));
        std::process::exit(1)
    });
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// The same command with every signal at its default, which a background job's are not.
pub fn with_default_signals(command: &Command) -> Command {
    after(if cfg!(target_os = "linux") { "exec env --default-signal" } else { "exec" }, command)
}

/// Deletes a folder that a thread of ours may be writing to. Deleting it in place would race with that.
pub fn take_away(folder: tempfile::TempDir) {
    let elsewhere = tempfile::tempdir().unwrap();
    std::fs::rename(folder.path(), elsewhere.path().join("gone")).unwrap();
}
