//! Lists calls as they begin and end, by asking the same report again and again.

use std::{
    collections::HashSet,
    io,
    ops::ControlFlow,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tracing_llm::{Name, Record, State};

use super::table::CallTable;
use crate::{Done, filters::Filters, output, query::Ledgers};

const MIN_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);

/// A call is still looked for if it began so long ago, though it was never seen in flight.
const LOOKBACK: SignedDuration = SignedDuration::from_mins(15);

/// It begins with the calls in flight, or with all since a time that was named. It ends only when its
/// output is closed.
pub(super) fn run(ledgers: &Ledgers, mut filters: Filters, as_json: bool) -> Result<Done> {
    let mut stdout = io::stdout();
    let mut table = CallTable::new(&mut stdout, filters.zone.clone());
    let mut lists_ended_calls = filters.since.is_some();
    let mut known = HashSet::<(Name, State)>::new();
    let mut has_been_read = false;
    loop {
        let started = Instant::now();
        let mut next_since = Timestamp::now() - LOOKBACK;
        let mut found = HashSet::new();
        let mut news = Vec::<Record>::new();
        let reading = ledgers.report(&filters).with_calls_in_flight().read_calls(|call| {
            let is_in_flight = call.state == State::Open;
            if is_in_flight {
                next_since = next_since.min(call.time);
            }
            let key = (call.id.clone(), call.state);
            if !known.contains(&key) && (is_in_flight || lists_ended_calls) {
                news.push(call);
            }
            found.insert(key);
            ControlFlow::Continue(())
        });
        match reading {
            Ok(_) => has_been_read = true,
            // A store may be restarting, or a ledger being rotated.
            Err(error) if has_been_read => {
                output::warn(error);
                thread::sleep(PAUSE_AFTER_ERROR);
                continue;
            }
            Err(error) => return Err(error.into()),
        }

        let written = if as_json {
            news.iter().try_for_each(|call| output::json_line(&mut io::stdout(), call))
        } else {
            news.iter().try_for_each(|call| table.add(call)).and_then(|()| table.flush())
        };
        if written.is_err() {
            output::print(|_| written)?;
            return Ok(Done::Fully);
        }
        known = found;
        lists_ended_calls = true;
        filters.since = filters.since.max(Some(next_since));
        // A long ledger takes a while to read, and is not to keep a core busy.
        thread::sleep(MIN_PAUSE.max(3 * started.elapsed()));
    }
}
