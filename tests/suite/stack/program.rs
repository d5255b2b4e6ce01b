//! A server program that dies with its test, and a port for it.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
    thread,
};

use reqwest::blocking::{Client, RequestBuilder};
use tempfile::TempDir;

use super::{PATIENCE, eventually};

pub static HTTP: LazyLock<Client> =
    LazyLock::new(|| Client::builder().no_proxy().timeout(PATIENCE).build().unwrap());

pub struct Program {
    command: Command,
    /// Succeeds once the program is ready.
    ready: RequestBuilder,
    running: Option<Child>,
    folder: TempDir,
}

impl Program {
    /// `configure` gets a command with no environment, and a folder for the program's data.
    pub fn spawn(
        name: &str,
        ready: RequestBuilder,
        configure: impl FnOnce(&mut Command, PathBuf),
    ) -> Self {
        let (mut command, folder) = (Command::new(locate(name)), TempDir::new().unwrap());
        let log = File::create(folder.path().join("log")).unwrap();
        command.env_clear().current_dir(crate::support::repository());
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        configure(&mut command, folder.path().join("data"));
        Self { running: Some(command.spawn().unwrap()), command, ready, folder }
    }

    pub fn wait_until_ready(&mut self) {
        eventually(|| {
            let exit = self.running.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(exit, None, "{:?} has ended", self.command.get_program());
            let answer = self.ready.try_clone().unwrap().send();
            answer.and_then(|answer| answer.error_for_status()).map_err(|error| error.to_string())
        });
    }

    /// Gives it no chance to finish anything.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.running.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// On the same ports and data.
    pub fn restart(&mut self) {
        self.kill();
        self.running = Some(self.command.spawn().unwrap());
        self.wait_until_ready();
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            // The collector and Jaeger say much as they start.
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("\tinfo\t")).collect();
            let last = lines[lines.len().saturating_sub(10)..].join("\n");
            eprintln!("--- the end of the log of {:?}\n{last}", self.command.get_program());
        }
    }
}

/// Where `tests/servers/build` puts it.
fn locate(name: &str) -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value: &OsString| !value.is_empty());
    let folder = variable("TRACING_LLM_SERVERS").map(PathBuf::from).unwrap_or_else(|| {
        let in_home = || env::home_dir().unwrap_or_default().join(".cache");
        variable("XDG_CACHE_HOME").map_or_else(in_home, PathBuf::from).join("tracing-llm/servers")
    });
    let path = folder.join(name);
    assert!(
        path.is_file(),
        "there is no {}: run tests/servers/build, or name its folder in TRACING_LLM_SERVERS",
        path.display()
    );
    path
}
