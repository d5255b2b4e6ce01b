//! A PostgreSQL server on loopback that dies with its test. It has the roles of the shipped stack.
//!
//! If `TEST_THROUGH_POOLER` is set, applications and Grafana reach it through PgBouncer.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    thread,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    Pooler, Port,
    process::{Running, eventually, succeed},
    repository,
};

const NOBODY: u32 = 65534;

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| located_by("postgres"));

/// The path that a script in `tests/servers` prints.
pub(super) fn located_by(script: &str) -> PathBuf {
    let output = Command::new(repository().join("tests/servers").join(script)).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Who is to run a server, if `ours` shows that we are root and so may not.
pub(super) fn unprivileged_user(ours: &Path) -> Option<u32> {
    (ours.metadata().unwrap().uid() == 0).then_some(NOBODY)
}

pub struct Postgres {
    pub port: Port,
    /// Who runs the server, if we are root and so may not.
    user: Option<u32>,
    pooler: Option<Pooler>,
    running: Option<Child>,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self::without_roles();
        server.run(&fs::read_to_string(repository().join("deploy/postgres/roles.sql")).unwrap());
        server
    }

    pub fn without_roles() -> Self {
        let folder = TempDir::new().unwrap();
        let user = unprivileged_user(folder.path());
        chown(folder.path(), user, user).unwrap();
        let mut server = Self { port: Port::claim(), user, pooler: None, running: None, folder };
        succeed(server.program("initdb").args([
            "--no-sync",
            "-Upostgres",
            "-EUTF8",
            "--locale=C",
            "data",
        ]));
        server.write(
            "pg_hba.conf",
            "local all postgres trust\nhost all,replication postgres all trust\nhost all all all scram-sha-256\n",
        );
        server.restart();
        server
            .psql(&server.url_as("postgres").replace("/llm", "/postgres"), "CREATE DATABASE llm")
            .unwrap();
        let is_pooled = std::env::var_os("TEST_THROUGH_POOLER").is_some();
        server.pooler = is_pooled.then(|| Pooler::in_front_of(server.port.address));
        server
    }

    /// For applications.
    pub fn url(&self) -> String {
        self.usual_url_as("llm:llm")
    }

    /// For Grafana.
    pub fn read_only_url(&self) -> String {
        self.usual_url_as("grafana:grafana")
    }

    fn usual_url_as(&self, user: &str) -> String {
        self.pooler.as_ref().map_or_else(|| self.url_as(user), |pooler| pooler.url_as(user))
    }

    /// Where its Unix socket is.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Never through a pooler.
    pub fn url_as(&self, user: &str) -> String {
        format!("postgres://{user}@{}/llm", self.port.address)
    }

    /// Puts a file in the data folder, for the next start.
    pub fn write(&self, name: &str, contents: &str) {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.user, self.user).unwrap();
    }

    /// As the superuser.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.psql(&self.url_as("postgres"), sql).unwrap()
    }

    /// Each row as an object, as the read-only role sees it.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<Value> {
        let sql = format!("SELECT coalesce(json_agg(answer), '[]') FROM ({query}) AS answer");
        let json = self
            .psql(&self.read_only_url(), &sql)
            .unwrap_or_else(|error| panic!("{error}\n{query}"));
        serde_json::from_str(&json).unwrap()
    }

    pub fn psql(&self, url: &str, sql: &str) -> Result<String, String> {
        let mut psql = self.program("psql");
        psql.args(["-XAtq", "-vON_ERROR_STOP=1", url]);
        let mut psql = psql
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // It does not read if it cannot connect, and says so itself.
        let _ = psql.stdin.take().unwrap().write_all(sql.as_bytes());
        let output = psql.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Runs a statement in a transaction, which keeps its locks until the result is dropped.
    pub fn hold(&self, sql: &str) -> Running {
        let mut psql = Running::start(self.program("psql").args(["-X", &self.url_as("postgres")]));
        writeln!(psql.process.stdin.as_ref().unwrap(), "BEGIN; {sql};\n\\warn held").unwrap();
        psql.wait_for("held");
        psql
    }

    /// Our schema, as SQL.
    pub fn dump(&self) -> String {
        let dump =
            self.program("pg_dump").args(["-ntracing_llm", &self.url_as("postgres")]).output();
        String::from_utf8(dump.unwrap().stdout).unwrap()
    }

    /// It does not run, and so falls behind from now on.
    pub fn make_standby(&self) {
        let url = self.url_as("postgres");
        succeed(self.program("pg_basebackup").args(["-Dstandby", "-cfast", "-N", "-d", &url]));
    }

    /// Kills the server, and promotes the standby in its place.
    pub fn fail_over(&mut self) {
        self.stop();
        fs::remove_dir_all(self.folder().join("data")).unwrap();
        fs::rename(self.folder().join("standby"), self.folder().join("data")).unwrap();
        self.write("standby.signal", "");
        self.restart();
        self.run("SELECT pg_promote()");
    }

    /// Sends a signal, such as `STOP`, to every process of the server.
    pub fn signaller(&self) -> impl Fn(&str) + use<> {
        let others = self.run("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()");
        let all = format!("{} {others}", self.running.as_ref().unwrap().id());
        // Some may have ended since.
        move |name| {
            _ = Command::new("sh").args(["-c", "kill -s $0 $1", name, &all]).output().unwrap()
        }
    }

    /// Gives it no chance to finish anything.
    pub fn kill(&mut self) {
        self.signaller()("KILL");
        self.running.take().unwrap().wait().unwrap();
    }

    /// On the same port and data.
    pub fn restart(&mut self) {
        self.stop();
        let (port, url) =
            (self.port.address.port(), self.url_as("postgres").replace("/llm", "/postgres"));
        eventually(|| {
            // It gives up for as long as a process of the killed server lingers.
            if self.running.as_mut().is_none_or(|server| server.try_wait().unwrap().is_some()) {
                let log = File::create(self.folder.path().join("log")).unwrap();
                let mut server = self.program("postgres");
                server.args(["-Ddata", "-h127.0.0.1", &format!("-p{port}"), "-k"]);
                server.arg(self.folder.path()).stderr(log);
                self.running = Some(server.spawn().unwrap());
            }
            self.psql(&url, "SELECT 1").is_ok()
        });
        // A pooler turns clients away for a while after it has failed to reach the server.
        eventually(|| self.pooler.is_none() || self.psql(&self.url(), "SELECT 1").is_ok());
    }

    fn stop(&mut self) {
        if let Some(mut server) = self.running.take() {
            let _ = self.program("pg_ctl").args(["stop", "-Ddata", "-mimmediate", "-t10"]).output();
            let _ = (server.kill(), server.wait());
        }
    }

    fn program(&self, name: impl AsRef<Path>) -> Command {
        let mut command = Command::new(PROGRAMS.join(name));
        command.env_clear().env("PGCLIENTENCODING", "UTF8").current_dir(self.folder.path());
        self.user.inspect(|user| _ = command.uid(*user).gid(*user));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the end of PostgreSQL's log\n{}",
                lines[lines.len().saturating_sub(10)..].join("\n")
            );
        }
        self.stop();
    }
}
