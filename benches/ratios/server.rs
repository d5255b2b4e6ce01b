//! A provider and a collector on loopback, which never pause. It is a process of its own, so that its
//! processor time is not counted as the client's.

use std::{
    env,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread,
};

use memchr::memmem;
use tracing_llm::Format;

use crate::{ROLE, common::streams::chunks};

pub const SERVER: &str = "server";

/// Beneath this path, a whole stream is sent in one write. A provider writes each event by itself.
pub const AT_ONCE: &str = "/at-once";

pub struct Server {
    pub address: SocketAddr,
    process: Child,
}

impl Server {
    pub fn start() -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        let mut process = command.env(ROLE, SERVER).stdout(Stdio::piped()).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut address).unwrap();
        Self { address: address.trim().parse().unwrap(), process }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// A Chat stream of 500 chunks.
pub fn events(has_usage: bool) -> Vec<String> {
    let mut events = chunks(Format::OpenAiChat, 500);
    events.retain(|event| has_usage || !event.contains("prompt_tokens"));
    events
}

pub fn run() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    println!("{}", listener.local_addr().unwrap());
    for connection in listener.incoming() {
        thread::spawn(move || serve(connection?));
    }
}

fn serve(mut connection: TcpStream) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let frame = |event: &String| format!("{:x}\r\n{event}\r\n", event.len());
    let [without_usage, with_usage] =
        [false, true].map(|has_usage| Vec::from_iter(events(has_usage).iter().map(frame)));
    let mut requests = BufReader::new(connection.try_clone()?);
    loop {
        let (first_line, body) = read_request(&mut requests)?;
        if !first_line.contains("/chat/completions") {
            connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
            continue;
        }
        connection.write_all(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        )?;
        let asks_for_usage = memmem::rfind(&body, b"include_usage").is_some();
        let frames = if asks_for_usage { &with_usage } else { &without_usage };
        if first_line.contains(AT_ONCE) {
            connection.write_all(frames.concat().as_bytes())?;
        } else {
            for frame in frames {
                connection.write_all(frame.as_bytes())?;
            }
        }
        connection.write_all(b"0\r\n\r\n")?;
    }
}

fn read_request(requests: &mut impl BufRead) -> io::Result<(String, Vec<u8>)> {
    let lines = requests.by_ref().lines().map_while(Result::ok);
    let mut head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
    Read::read_exact(requests, &mut body)?;
    Ok((head.swap_remove(0), body))
}
