//! Replays a saved response through the code that meters a live call.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
    sync::mpsc,
};

use anyhow::{Context, Result};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use jiff::Timestamp;
use tracing_llm::{Call, Record};
use tracing_subscriber::layer::SubscriberExt;

use crate::{Done, exit::BadUsage, output, plans::Plans, time};

const EXAMPLE: &str = "\
Example:
  tracing-llm extract reply.sse --url https://api.anthropic.com/v1/messages";

/// Print the records of one saved response
///
/// The response is measured and priced as a live call is. Nothing is written to a ledger or
/// exported. The exit status is 3 if it is unreadable.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The response's body, decompressed; `-` is standard input
    file: PathBuf,
    /// The request's URL: its path gives the format, and its host the provider
    #[arg(long)]
    url: String,
    /// The request's method
    #[arg(long, default_value = "POST", value_parser = method)]
    method: Method,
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
    let url = args.url.trim();
    let address = address(url)?;
    let cannot_read = || format!("cannot read {}", args.file.display());
    let mut body: Box<dyn Read> = match args.file.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(File::open(&args.file).with_context(cannot_read)?),
    };
    let Some(mut call) = Call::for_request(args.method.as_str(), url) else {
        output::warn(format_args!(
            "no record: {} {address} is not a known LLM call. Counting tokens, listing models and \
             the like are not spend",
            args.method
        ));
        return Ok(Done::Fully);
    };
    if let Some(model) = &args.model {
        call = call.model(model);
    }
    if let Some(time) = args.at {
        call = call.at(time);
    }

    let (sender, records) = mpsc::channel();
    let (layer, _telemetry) = tracing_llm::builder()
        .ignore_env()
        .prices(args.plans.load()?)
        .on_record(move |record| drop(sender.send(record.clone())))
        .build()?;
    let subscriber = tracing_subscriber::registry().with(layer).with(output::warnings());
    tracing::subscriber::set_global_default(subscriber)?;

    let mut call = call.start();
    call.head(args.status, &args.headers.into_iter().collect());
    io::copy(&mut body, &mut Feed(&mut call)).with_context(cannot_read)?;
    call.finish();

    let records: Vec<Record> = records.try_iter().collect();
    output::print(|out| records.iter().try_for_each(|record| output::json_line(out, record)))?;
    let unreadable = records.iter().find_map(|record| record.unreadable);
    if let Some(reason) = unreadable {
        output::warn(format_args!("the response is unreadable: {reason}"));
    }
    Ok(Done::partly_if(unreadable.is_some()))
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
