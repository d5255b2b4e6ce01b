//! Eight writers on one ledger, among kills, rotations and full disks, against a provider's own count.
//!
//! `CRASH_ROUNDS=200` runs more rounds. A seed fixes a round's faults, but not how processes interleave.

use std::{
    env,
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tracing_llm::{Call, Coverage, Plan, Prices, Rates, Telemetry, Totals, Usd};

use super::*;
use crate::support::process::{Running, child, eventually, role, with_room_for};

const WRITERS: usize = 8;
const CALLS: u64 = 40;

/// A token costs a cent.
pub fn write(provider: &str, calls: u64) -> Telemetry {
    let plan = Plan::host(provider).rates(Rates::per_million(10_000.0, 10_000.0));
    let prices = Prices::default().with_plan(plan).unwrap();
    prices.warm_up();
    let builder = tracing_llm::builder().prices(prices).shutdown_deadline(Duration::from_secs(60));
    let telemetry = builder.init().unwrap();
    let mut connection = BufReader::new(TcpStream::connect(provider).unwrap());
    connection.read_line(&mut String::new()).unwrap();
    for call in 0..calls {
        let request =
            format!("{}\n", json!({"model": "m", "max_tokens": 1 + call, "messages": []}));
        let builder = Call::for_request("POST", &format!("http://{provider}/v1/chat/completions"));
        let (call, mut response) =
            (builder.unwrap().request_body(request.as_bytes()).start(), String::new());
        connection.get_mut().write_all(request.as_bytes()).unwrap();
        connection.read_line(&mut response).unwrap();
        call.body(response.as_bytes());
    }
    telemetry
}

#[derive(Default)]
pub struct Provider {
    pub calls: AtomicU64,
    pub cents: AtomicU64,
}

impl Provider {
    /// Bills each request as it arrives, whether or not its sender lives to see the response.
    pub fn serve(&self, mut connection: TcpStream, mut random: Rng) {
        let requests = BufReader::new(connection.try_clone().unwrap()).lines();
        let _ = connection.write_all(b"go\n");
        for request in requests.map_while(Result::ok) {
            let most = request.parse::<Value>().unwrap()["max_tokens"].as_u64().unwrap();
            let (input, output) = (random.u64(1..50), random.u64(1..=most));
            self.cents.fetch_add(input + output, SeqCst);
            let number = self.calls.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_micros(random.u64(..3000)));
            let _ = connection.write_all(
                format!("{}\n", chat(&long_id(number as usize), input, output)).as_bytes(),
            );
        }
    }
}

/// Returns what was billed, and the totals of a report, of a reader that ran throughout and of a new one.
fn round(seed: u64) -> (u64, Usd, [Totals; 3]) {
    let (mut random, (ledger, _folder)) = (Rng::with_seed(seed), new_ledger());
    let (provider, listener) = (Provider::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (has_kills, room) =
        (!seed.is_multiple_of(3), (seed % 4 == 1).then(|| random.usize(16..128)));
    let mut command = child(&listener.local_addr().unwrap().to_string());
    command.env(LEDGER, &ledger);
    let mut command = room.map(|room| with_room_for(room, &command)).unwrap_or(command);
    let (live, mut writers) =
        (reader(&ledger), [(); WRITERS].map(|()| Running::start(&mut command)));

    thread::scope(|scope| {
        for (connection, _) in [(); WRITERS].map(|()| listener.accept().unwrap()) {
            let (provider, random) = (&provider, random.fork());
            scope.spawn(move || provider.serve(connection, random));
        }
        eventually(|| provider.calls.load(SeqCst) > 0);
        for fault in 0..random.usize(4..16) {
            thread::sleep(Duration::from_micros(random.u64(..20_000)));
            let (rotated, pause) = (
                beside(&ledger, &format!(".{fault}")),
                Duration::from_micros(random.u64(..10_000)),
            );
            match random.u8(..6) {
                0..2 if has_kills => writers[random.usize(..WRITERS)].process.kill().unwrap(),
                2 if ledger.exists() => fs::rename(&ledger, &rotated).unwrap(),
                3 if ledger.exists() => {
                    fs::rename(&ledger, &rotated).map(|()| gzip(&rotated)).unwrap()
                }
                4 if ledger.exists() => {
                    copy_and_truncate(&ledger, &rotated, || thread::sleep(pause))
                }
                _ => drop(live.summary()),
            }
        }
        for writer in &mut writers {
            assert!(writer.finish().code().is_none_or(|code| code == 0), "seed {seed}");
        }
    });
    let totals = [report(&ledger), live.summary(), reader(&ledger).summary()].map(|it| it.total);
    (provider.calls.into_inner(), Usd::from_cents(provider.cents.into_inner()), totals)
}

#[test]
fn the_providers_total_lies_within_our_range_and_complete_means_equal() {
    if let Some(provider) = role() {
        return drop(write(&provider, CALLS));
    }
    let rounds = env::var("CRASH_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let (mut complete, mut bounded, mut unbounded) = (0, 0, 0);
    for seed in 0..rounds {
        let (calls, billed, totals) = round(seed);
        for total in &totals {
            let context = format!("seed {seed}: {calls} calls for {billed}, and {total:?}");
            assert!(
                total.cost_usd.is_none_or(|least| least <= billed) && total.in_flight == 0,
                "{context}"
            );
            assert!(total.cost_max_usd.is_none_or(|most| billed <= most), "{context}");
            if total.coverage != Coverage::Partial {
                assert_eq!((total.calls, total.cost_usd), (calls, Some(billed)), "{context}");
            }
        }
        *match (totals[0].coverage, totals[0].cost_max_usd) {
            (Coverage::Complete, _) => &mut complete,
            (_, Some(_)) => &mut bounded,
            (_, None) => &mut unbounded,
        } += 1;
    }
    println!("{complete} rounds were complete, {bounded} a range and {unbounded} a lower bound");
    assert!(complete > 0 && bounded > 0, "{complete}, {bounded}, {unbounded}");
}
