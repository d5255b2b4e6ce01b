use std::{net::TcpListener, sync::LazyLock};

use axum::Router;
use tokio::{runtime::Runtime, task::JoinHandle};

/// Apart from the tests' own, so that a test may block, or have no runtime.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Serves a router on a loopback port until it is dropped.
pub struct Server {
    /// Such as `http://127.0.0.1:1234`.
    pub url: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = RUNTIME.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router)
                .await
                .unwrap();
        });
        Self { url, task }
    }

    /// Such as `127.0.0.1:1234`, as a plan names it.
    pub fn host(&self) -> &str {
        self.url.trim_start_matches("http://")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
