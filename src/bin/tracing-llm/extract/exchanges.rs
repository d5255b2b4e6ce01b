//! Replays saved requests with their responses. They go in order, since the layer compares each request
//! with those before it, as it does live.

use std::{io::Read, sync::mpsc::Receiver};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing_llm::{Call, Record};

use super::lines;
use crate::{Done, output, time};

#[derive(Deserialize)]
struct Exchange<'a> {
    url: String,
    time: Option<String>,
    #[serde(borrow)]
    request: &'a RawValue,
    #[serde(borrow)]
    response: &'a RawValue,
}

/// A line that cannot be used is skipped with a warning.
pub(super) fn replay(file: impl Read, records: &Receiver<Record>) -> Result<Done> {
    let mut has_skipped = false;
    for (number, line) in (1..).zip(lines::of(file)) {
        let line = line?;
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        }
        let outcome = replay_one(line);
        let made: Vec<_> = records.try_iter().collect();
        output::print(|out| made.iter().try_for_each(|record| output::json_line(out, record)))?;
        let fault = match outcome {
            Err(error) => Some(error),
            Ok(()) => made
                .iter()
                .find_map(|record| record.unreadable)
                .map(|reason| anyhow!("the response is unreadable: {reason}")),
        };
        if let Some(fault) = fault {
            output::warn(format_args!("line {number}: {fault:#}"));
            has_skipped = true;
        }
    }
    Ok(Done::partly_if(has_skipped))
}

fn replay_one(line: &[u8]) -> Result<()> {
    // The parser's error is dropped, since it could quote a prompt.
    let exchange: Exchange<'_> = serde_json::from_slice(line)
        .map_err(|_| anyhow!("it is no JSON object with `url`, `request` and `response`"))?;
    let time = exchange
        .time
        .as_deref()
        .map(time::start)
        .transpose()
        .map_err(|cause| anyhow!("`time`: {cause}"))?;
    let request = body(exchange.request).context("`request`")?;
    let response = body(exchange.response).context("`response`")?;
    // Counting tokens, listing models and the like are not spend.
    let Some(call) = Call::for_request("POST", exchange.url.trim()) else { return Ok(()) };
    let mut call = call.request_body(request.as_bytes());
    if let Some(time) = time {
        call = call.at(time);
    }
    call.start().body(response.as_bytes());
    Ok(())
}

/// The text of a body, which may be saved as a JSON string or inline as JSON.
fn body(value: &RawValue) -> Result<String> {
    if value.get().starts_with('"') {
        Ok(serde_json::from_str(value.get())?)
    } else {
        Ok(value.get().to_owned())
    }
}
