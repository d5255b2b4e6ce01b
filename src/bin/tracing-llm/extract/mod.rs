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
    let address = url.map(host_and_path).transpose()?;
    let cannot_read = || format!("cannot read {}", args.file.display());
    let body: Box<dyn Read> = match args.file.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(File::open(&args.file).with_context(cannot_read)?),
    };
    let Some((url, address)) = url.zip(address) else {
        let (records, _telemetry) = meter(&args.plans)?;
        return exchanges::replay(body, &records).with_context(cannot_read);
    };
    let is_socket = is_socket_url(url);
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

    // A marker without a cost says that a batch's spend is still unknown, and one with a cost only
    // cancels that. Together they say nothing, so neither is printed.
    let mut records: Vec<Record> = records.try_iter().collect();
    if records.iter().any(|record| is_batch_marker(record) && record.cost_usd.is_some()) {
        records.retain(|record| !is_batch_marker(record));
    }
    output::print(|out| records.iter().try_for_each(|record| output::json_line(out, record)))?;
    let fault = fault_in(&records, telemetry.health().lost_calls);
    if let Some(fault) = &fault {
        output::warn(fault);
    } else if records.is_empty() {
        output::warn("no record: it holds no response, turn or result");
    }
    Ok(Done::partly_if(fault.is_some()))
}

fn is_socket_url(url: &str) -> bool {
    let Some((scheme, _)) = url.split_once("://") else { return false };
    matches!(scheme.to_lowercase().as_str(), "ws" | "wss")
}

/// Whether `record` stands for a whole batch, and not for one of its results.
fn is_batch_marker(record: &Record) -> bool {
    record.operation.as_deref() == Some("batch")
}

/// Says what could not be read, if anything.
fn fault_in(records: &[Record], lost_calls: u64) -> Option<String> {
    if let Some(reason) = records.iter().find_map(|record| record.unreadable) {
        return Some(format!("the response is unreadable: {reason}"));
    }
    if lost_calls > 0 {
        return Some(format!("{} could not be read", output::counted(lost_calls, "message")));
    }
    // If the download of a batch's results still leaves a marker, some of them are unaccounted for.
    if records.iter().any(|record| is_batch_marker(record) && record.source == Source::Fetch) {
        return Some("some results could not be read".to_owned());
    }
    None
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

/// `None` if the URL is not that of a known LLM call.
fn request(args: &Args, url: &str) -> Option<CallBuilder<'static>> {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    let is_download = ["/results", "/content", ":download", ".out", ".jsonl"]
        .iter()
        .any(|end| path.ends_with(end))
        || ["/batches/", "/batch/jobs/"].iter().any(|part| path.contains(part));
    let default_method = if is_download { Method::GET } else { Method::POST };
    Call::for_request(args.method.as_ref().unwrap_or(&default_method).as_str(), url)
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

/// The URL's host and path, for messages. The rest of a URL may hold an API key.
fn host_and_path(url: &str) -> Result<String, BadUsage> {
    let without_query = url.split(['?', '#']).next().unwrap_or(url);
    if let Ok(uri) = without_query.parse::<Uri>()
        && uri.scheme().is_some()
        && let Some(host) = uri.host()
    {
        return Ok(format!("{host}{}", uri.path()));
    }
    Err(BadUsage("--url needs a whole URL, such as https://api.openai.com/v1/responses".into()))
}

fn method(text: &str) -> Result<Method> {
    Ok(text.to_ascii_uppercase().parse()?)
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("expected `NAME: VALUE`")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

/// Lets [`io::copy`] feed a response's body to a call.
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
