//! A provider and a collector on loopback, which never pause. It is a process of its own, so that its
//! processor time is not counted as the client's.

use std::{
    collections::HashMap,
    env,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread,
};

use memchr::memmem;
use serde_json::{Value, json};
use tracing_llm::Format;

use crate::{
    ROLE,
    common::streams::{INPUT, chunks},
};

pub const SERVER: &str = "server";

/// Beneath this path, a whole stream is sent in one write. A provider writes each event by itself.
pub const AT_ONCE: &str = "/at-once";

/// Beneath this path, a stream has 10 chunks and not 500.
pub const SHORT: &str = "/short";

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

/// A Chat stream with so many pieces of text.
pub fn events(pieces: usize, has_usage: bool) -> Vec<String> {
    let mut events = chunks(Format::OpenAiChat, pieces);
    events.retain(|event| has_usage || !event.contains("prompt_tokens"));
    events
}

/// The same from Bedrock's Converse.
fn converse_frames(pieces: usize) -> Vec<Vec<u8>> {
    let delta = json!({"contentBlockIndex": 0, "delta": {"text": " word"}, "p": "abcdefgh"});
    let usage = json!({"inputTokens": INPUT, "outputTokens": 500, "totalTokens": INPUT + 500});
    let mut frames = vec![aws_frame("messageStart", &json!({"role": "assistant"}))];
    frames.extend(vec![aws_frame("contentBlockDelta", &delta); pieces]);
    frames.push(aws_frame("messageStop", &json!({"stopReason": "end_turn"})));
    frames.push(aws_frame("metadata", &json!({"usage": usage, "metrics": {"latencyMs": 1}})));
    frames
}

fn aws_frame(event: &str, payload: &Value) -> Vec<u8> {
    const STRING_TYPE: u8 = 7;
    const LENGTHS_AND_CHECKSUMS: usize = 16;

    let mut headers = Vec::new();
    for (name, value) in [(":message-type", "event"), (":event-type", event)] {
        headers.push(name.len() as u8);
        headers.extend(name.bytes());
        headers.push(STRING_TYPE);
        headers.extend((value.len() as u16).to_be_bytes());
        headers.extend(value.bytes());
    }
    let payload = payload.to_string();
    let length = LENGTHS_AND_CHECKSUMS + headers.len() + payload.len();
    let mut frame = [length as u32, headers.len() as u32].map(u32::to_be_bytes).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers);
    frame.extend(payload.bytes());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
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
    let mut requests = BufReader::new(connection.try_clone()?);
    let mut answers = HashMap::new();
    loop {
        let (first_line, body) = read_request(&mut requests)?;
        let asks_for_usage = memmem::rfind(&body, b"include_usage").is_some();
        let answer = answers.entry((first_line, asks_for_usage));
        for write in answer.or_insert_with_key(|(first_line, _)| writes(first_line, asks_for_usage))
        {
            connection.write_all(write)?;
        }
    }
}

/// The answer to a request, as it is to be written.
fn writes(first_line: &str, asks_for_usage: bool) -> Vec<Vec<u8>> {
    let pieces = if first_line.contains(SHORT) { 10 } else { 500 };
    let (media_type, events) = if first_line.contains("/chat/completions") {
        let events = events(pieces, asks_for_usage).into_iter().map(String::into_bytes);
        ("text/event-stream", events.collect())
    } else if first_line.contains("/converse-stream") {
        ("application/vnd.amazon.eventstream", converse_frames(pieces))
    } else {
        return vec![b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n".to_vec()];
    };
    let head = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    let mut body = Vec::new();
    for event in events {
        body.push([format!("{:x}\r\n", event.len()).as_bytes(), &event, b"\r\n"].concat());
    }
    if first_line.contains(AT_ONCE) {
        body = vec![body.concat()];
    }
    [vec![head.into_bytes()], body, vec![b"0\r\n\r\n".to_vec()]].concat()
}

fn read_request(requests: &mut impl BufRead) -> io::Result<(String, Vec<u8>)> {
    let lines = requests.by_ref().lines().map_while(Result::ok);
    let mut head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
    Read::read_exact(requests, &mut body)?;
    Ok((head.swap_remove(0), body))
}
