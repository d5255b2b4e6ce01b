//! A stream through reqwest, from a server that never pauses.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use tracing_llm::{Format, Plan, Prices, reqwest::RequestBuilderExt};

use crate::{
    common::{
        Pipeline,
        streams::{INPUT, chunks},
    },
    take_turns, timed,
};

const REQUEST: &str =
    r#"{"model":"gpt-4o","stream":true,"messages":[{"role":"user","content":"Go on."}]}"#;

pub fn on_loopback() {
    // A provider writes each event by itself. All at once, the client has nothing to wait for.
    compare("A stream of 500 chunks through reqwest, a write for each", 1);
    compare("The same in one write", usize::MAX);
}

fn compare(title: &str, events_per_write: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || serve(listener.accept().unwrap().0, events_per_write));

    // So it is asked for usage and priced, as OpenAI's own host is by default.
    let plan = Plan::host(address.to_string()).served_by("openai").include_usage(true);
    let builder = tracing_llm::builder().prices(Prices::default().with_plan(plan).unwrap());
    let (pipeline, reader) = Pipeline::with_own_metrics(builder);
    let _default = tracing::dispatcher::set_default(&pipeline.dispatch);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let expected: usize = events(false).iter().map(String::len).sum();

    let fetch = |is_metered: bool| {
        runtime.block_on(async {
            let request =
                client.post(format!("http://{address}/v1/chat/completions")).body(REQUEST);
            let response =
                if is_metered { request.send_metered().await } else { request.send().await };
            let (mut response, mut length) = (response.unwrap(), 0);
            while let Some(chunk) = response.chunk().await.unwrap() {
                length += chunk.len();
            }
            assert_eq!(length, expected);
        });
    };
    take_turns(
        title,
        1000,
        1,
        [("unmetered", &mut || timed(|| fetch(false))), ("metered", &mut || timed(|| fetch(true)))],
    );
    assert_eq!(reader.summary().total.input_tokens, Some(1001 * INPUT));
}

fn events(has_usage: bool) -> Vec<String> {
    let mut events = chunks(Format::OpenAiChat, 500);
    events.retain(|event| has_usage || !event.contains("prompt_tokens"));
    events
}

fn serve(mut stream: TcpStream, events_per_write: usize) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let frame = |event: &String| format!("{:x}\r\n{event}\r\n", event.len());
    let frames = [false, true].map(|has_usage| {
        Vec::from_iter(
            events(has_usage)
                .chunks(events_per_write)
                .map(|events| events.iter().map(frame).collect::<String>()),
        )
    });
    let mut requests = BufReader::new(stream.try_clone()?);
    loop {
        let head =
            requests.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length =
            head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).max();
        let mut body = vec![0; length.ok_or(std::io::ErrorKind::UnexpectedEof)?];
        requests.read_exact(&mut body)?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
        let asks = String::from_utf8_lossy(&body).contains("include_usage");
        frames[usize::from(asks)]
            .iter()
            .try_for_each(|frame| stream.write_all(frame.as_bytes()))?;
        stream.write_all(b"0\r\n\r\n")?;
    }
}
