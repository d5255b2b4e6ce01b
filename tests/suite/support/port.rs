use std::net::SocketAddr;

use tokio::net::TcpSocket;

/// A free loopback port, for a program that cannot say which one it was given.
pub struct Port {
    pub address: SocketAddr,
    /// Bound and not listening, it keeps others off the port while the program is starting or
    /// down. Only Linux lets the program listen beside it.
    _claim: Option<TcpSocket>,
}

impl Port {
    pub fn claim() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        Self { address, _claim: cfg!(target_os = "linux").then_some(socket) }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}
