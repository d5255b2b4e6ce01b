//! Replays a saved response through the code that meters a live call.

mod exchanges;
mod lines;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
    sync::mpsc,
};

use anyhow::{Context, Result};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use jiff::Timestamp;
use tracing_llm::{Call, CallBuilder, Record, Socket, Source, Telemetry};
use tracing_subscriber::layer::SubscriberExt;

use crate::{Done, exit::BadUsage, output, plans::Plans, time};

const EXAMPLE: &str = "\
Example:
  tracing-llm extract reply.sse --url https://api.anthropic.com/v1/messages
  tracing-llm extract messages.jsonl --url wss://api.openai.com/v1/realtime
  tracing-llm extract exchanges.jsonl --exchanges > ledger.jsonl";

/// Print the records of saved responses, or of a WebSocket's messages
///
/// The response is measured and priced as a live call is. Nothing is written to a ledger or
/// exported. The exit status is 3 if it is unreadable.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The response's body, decompressed, or a socket's messages, one a line; `-` is standard input
    file: PathBuf,
    /// The request's URL: its path gives the format, and its host the provider
    #[arg(long, required_unless_present = "exchanges")]
    url: Option<String>,
    /// FILE has requests with their responses, one a line, as JSON: `url`, `time`, `request`, `response`
    #[arg(long, conflicts_with_all = ["url", "method", "status", "headers", "model", "at"])]
    exchanges: bool,
    /// The request's method [default: POST, or GET for a batch's results]
    #[arg(long, value_parser = method)]
    method: Option<Method>,
    /// The response's status
    #[arg(long, default_value = "200", value_name = "N")]
    status: StatusCode,
    /// A header of the response; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The model that was asked for
    #[arg(long)]
    model: Option<String>,
    /// When the call was made, since prices change [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::start)]
    at: Option<Timestamp>,
    #[command(flatten)]
    plans: Plans,
    /// Print JSON Lines, as this command always does
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Done> {
    let url = args.url.as_deref().map(str::trim);
    let address = url.map(address).transpose()?;
    let cannot_read = || format!("cannot read {}", args.file.display());
    let body: Box<dyn Read> = match args.file.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(File::open(&args.file).with_context(cannot_read)?),
    };
    let Some((url, address)) = url.zip(address) else {
        let (records, _telemetry) = meter(&args.plans)?;
        return exchanges::replay(body, &records).with_context(cannot_read);
    };
    let is_socket = url
        .split_once("://")
        .is_some_and(|(scheme, _)| ["ws", "wss"].contains(&&*scheme.to_lowercase()));
    let call = request(&args, url);
    if call.is_none() && !is_socket {
        output::warn(format_args!(
            "no record: {} {address} is not a known LLM call. Counting tokens, listing models and \
             the like are not spend",
            args.method.unwrap_or(Method::POST)
        ));
        return Ok(Done::Fully);
    }

    let (records, telemetry) = meter(&args.plans)?;
    let replayed = match call {
        Some(call) if !is_socket => replay_response(&args, call, body),
        _ => replay_messages(&args, url, body),
    };
    replayed.with_context(cannot_read)?;

    // A batch's marker with a cost only cancels the gap of an earlier marker, so neither is printed.
    let mut records: Vec<Record> = records.try_iter().collect();
    let is_marker = |record: &Record| record.operation.as_deref() == Some("batch");
    if records.iter().any(|record| is_marker(record) && record.cost_usd.is_some()) {
        records.retain(|record| !is_marker(record));
    }
    output::print(|out| records.iter().try_for_each(|record| output::json_line(out, record)))?;
    let of_response = records.iter().find_map(|record| record.unreadable);
    let is_of_incomplete_batch =
        |record: &Record| is_marker(record) && record.source == Source::Fetch;
    let fault = match (of_response, telemetry.health().lost_calls) {
        (Some(reason), _) => Some(format!("the response is unreadable: {reason}")),
        (_, lost @ 1..) => Some(format!("{} could not be read", output::counted(lost, "message"))),
        _ => records
            .iter()
            .any(is_of_incomplete_batch)
            .then(|| "some results could not be read".to_owned()),
    };
    if let Some(fault) = &fault {
        output::warn(fault);
    } else if records.is_empty() {
        output::warn("no record: it holds no response, turn or result");
    }
    Ok(Done::partly_if(fault.is_some()))
}

/// Installs the layer, and gives the records that it makes.
fn meter(plans: &Plans) -> Result<(mpsc::Receiver<Record>, Telemetry)> {
    let (sender, records) = mpsc::channel();
    let (layer, telemetry) = tracing_llm::builder()
        .ignore_env()
        .prices(plans.load()?)
        .on_record(move |record| drop(sender.send(record.clone())))
        .build()?;
    let subscriber = tracing_subscriber::registry().with(layer).with(output::warnings());
    tracing::subscriber::set_global_default(subscriber)?;
    Ok((records, telemetry))
}

fn request(args: &Args, url: &str) -> Option<CallBuilder<'static>> {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    let is_download = ["/results", "/content", ":download", ".out", ".jsonl"]
        .iter()
        .any(|end| path.ends_with(end))
        || ["/batches/", "/batch/jobs/"].iter().any(|part| path.contains(part));
    let usual = if is_download { Method::GET } else { Method::POST };
    Call::for_request(args.method.as_ref().unwrap_or(&usual).as_str(), url)
}

fn replay_response(args: &Args, mut call: CallBuilder<'_>, mut body: impl Read) -> io::Result<()> {
    if let Some(model) = &args.model {
        call = call.model(model);
    }
    if let Some(time) = args.at {
        call = call.at(time);
    }
    let mut call = call.start();
    call.head(args.status, &args.headers.iter().cloned().collect());
    io::copy(&mut body, &mut Feed(&mut call))?;
    call.finish();
    Ok(())
}

fn replay_messages(args: &Args, url: &str, messages: impl Read) -> io::Result<()> {
    let mut socket = Socket::new(url);
    if let Some(model) = &args.model {
        socket = socket.model(model);
    }
    if let Some(time) = args.at {
        socket = socket.at(time);
    }
    for line in lines::of(messages) {
        let line = line?;
        if line.starts_with(b"[") {
            return Err(io::Error::other(
                "it is a JSON array; put each message on a line, as `jq -c '.[]'` does",
            ));
        }
        for message in line.split(|byte| *byte == b'\r') {
            socket.message(message);
        }
    }
    Ok(())
}

/// The URL's host and path, which hold no key.
fn address(url: &str) -> Result<String, BadUsage> {
    let uri = url.split(['?', '#']).next().and_then(|bare| bare.parse::<Uri>().ok());
    uri.filter(|uri| uri.scheme().is_some())
        .and_then(|uri| Some(format!("{}{}", uri.host()?, uri.path())))
        .ok_or_else(|| {
            BadUsage("--url needs a whole URL, such as https://api.openai.com/v1/responses".into())
        })
}

fn method(text: &str) -> Result<Method> {
    Ok(text.to_ascii_uppercase().parse()?)
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("expected `NAME: VALUE`")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

struct Feed<'a>(&'a mut Call);

impl Write for Feed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
