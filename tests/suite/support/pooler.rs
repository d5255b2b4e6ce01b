//! PgBouncer in transaction mode, on loopback.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpStream},
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
    sync::LazyLock,
};

use tempfile::TempDir;

use super::{
    Port,
    postgres::{located_by, unprivileged_user},
    process::{eventually, succeed},
};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| located_by("pgbouncer"));

/// Each transaction gets another connection than the last, so that nothing works by luck.
const SETTINGS: &str = "pool_mode = transaction
server_round_robin = 1
min_pool_size = 3
server_login_retry = 1
query_wait_timeout = 5
auth_type = scram-sha-256
auth_file = users
unix_socket_dir =
listen_addr = 127.0.0.1";

pub struct Pooler {
    pub port: Port,
    running: Child,
    _folder: TempDir,
}

impl Pooler {
    pub fn in_front_of(server: SocketAddr) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::claim());
        let user = unprivileged_user(folder.path());
        chown(folder.path(), user, user).unwrap();
        let settings = format!(
            "[databases]\nllm = host=127.0.0.1 port={}\n[pgbouncer]\n{SETTINGS}\nlisten_port = {}\n",
            server.port(),
            port.address.port()
        );
        fs::write(folder.path().join("settings.ini"), settings).unwrap();
        fs::write(folder.path().join("users"), "\"llm\" \"llm\"\n\"grafana\" \"grafana\"\n")
            .unwrap();

        let mut command = Command::new(&*PROGRAM);
        command.arg("settings.ini").current_dir(folder.path());
        command.stderr(File::create(folder.path().join("log")).unwrap());
        user.inspect(|user| _ = command.uid(*user).gid(*user));
        let mut running = command.spawn().unwrap();
        eventually(|| {
            assert!(running.try_wait().unwrap().is_none(), "PgBouncer did not start");
            TcpStream::connect(port.address).is_ok()
        });
        Self { port, running, _folder: folder }
    }

    pub fn url_as(&self, user: &str) -> String {
        format!("postgres://{user}@{}/llm", self.port.address)
    }

    /// `name` is such as `STOP`, which cuts its clients off without a word.
    pub fn signal(&self, name: &str) {
        let id = self.running.id().to_string();
        succeed(Command::new("sh").args(["-c", "kill -s $0 $1", name, &id]));
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = (self.running.kill(), self.running.wait());
    }
}
