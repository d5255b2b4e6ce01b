//! How fast a store takes calls, and what its size costs a question.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp, tz::Offset};
use serde_json::json;
use tracing::info_span;
use tracing_llm::{Budget, Call, Dimension, Report, Store, Usd};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::{
    Postgres,
    responses::{CHAT_URL, chat, long_id},
};

const CALLS: u64 = 100_000;
const TENANTS: u64 = 100;
const BATCH: usize = 2000;
const ROUNDS: usize = 3;

/// 99 copies of every call, so that there are ten times the tenants, each with ten times the months.
/// The copies' lines are never read. Building the indexes afterwards only saves time.
const GROW: &str = "
    SET maintenance_work_mem = '1GB';
    CREATE TEMPORARY TABLE indexes AS SELECT indexname, indexdef FROM pg_indexes
    WHERE tablename = 'sightings' AND indexname <> 'sightings_pkey';
    SELECT 'DROP INDEX tracing_llm.' || indexname FROM indexes \\gexec
    ALTER TABLE tracing_llm.sightings DROP CONSTRAINT sightings_pkey;
    SELECT format('INSERT INTO tracing_llm.sightings SELECT %s FROM generate_series(1, 99) copy,
        LATERAL (SELECT *, time - make_interval(months => copy %% 10) AS earlier FROM tracing_llm.sightings) s',
        string_agg(CASE attname
            WHEN 'id' THEN 'id || ''-'' || copy'
            WHEN 'response' THEN 'response # copy'
            WHEN 'time' THEN 'earlier'
            WHEN 'keys' THEN 'ARRAY[keys[1], keys[2] # copy, keys[3] # (copy / 10), to_char(earlier AT TIME ZONE ''UTC'', ''YYYYMM'')::bigint]'
            ELSE attname::text END, ',' ORDER BY attnum))
    FROM pg_attribute WHERE attrelid = 'tracing_llm.sightings'::regclass AND attnum > 0 \\gexec
    ALTER TABLE tracing_llm.sightings ADD PRIMARY KEY (id, hash);
    SELECT indexdef FROM indexes \\gexec";

fn start_of_month() -> Timestamp {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    Offset::UTC.to_timestamp(today.first_of_month().into()).unwrap()
}

/// Calls of a cent in this month, each with the line that opens it.
fn write_ledger(folder: &Path) -> PathBuf {
    let (path, month) = (folder.join("ledger.jsonl"), start_of_month());
    let lines = (0..CALLS).map(|number| {
        let start = format!(
            r#"{{"v":2,"id":"{:016x}{number:08x}","time":"{}","usage_id":"agent","conversation_id":"chat-{}","tags":{{"tenant":"t{}"}},"operation":"chat","provider":"openai","request_model":"gpt-4o""#,
            number % 3,
            month + SignedDuration::from_secs(number.cast_signed() * 20),
            number / 20,
            number % TENANTS,
        );
        let parts = json!({"input": 0.006, "cache_read": 0, "cache_write": 0, "output": 0.004, "fees": 0});
        let end = format!(r#""input_tokens":1000,"output_tokens":100,"cost_usd":0.01,"cost_source":"plan","cost_parts":{parts}"#);
        format!(
            "{start},\"state\":\"open\",\"cost_gaps\":[\"usage\"],\"cost_max_usd\":0.2}}\n\
             {start},\"response_id\":\"{}\",\"state\":\"measured\",{end}}}\n",
            long_id(number as usize),
        )
    });
    fs::write(&path, String::from_iter(lines)).unwrap();
    path
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn fill(server: &Postgres, ledger: &Path) {
    assert_eq!(Store::new(&server.url()).unwrap().push([ledger]).unwrap().new_lines, CALLS);
}

/// The baseline gets the finished rows, and a table like ours.
pub fn sending() {
    let (folder, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let ledger = write_ledger(folder.path());
    let rounds = [(); ROUNDS].map(|()| {
        let server = Postgres::start();
        let ours = seconds(|| fill(&server, &ledger));
        let (client, connection) = runtime.block_on(tokio_postgres::connect(&server.url(), tokio_postgres::NoTls)).unwrap();
        runtime.spawn(connection);
        let rows = runtime.block_on(client.query("SELECT s::text FROM tracing_llm.sightings s ORDER BY time", &[])).unwrap();
        let rows: Vec<&str> = rows.iter().map(|row| row.get(0)).collect();
        server.run("SET ROLE llm; CREATE TABLE tracing_llm.plain (LIKE tracing_llm.sightings INCLUDING ALL);
            TRUNCATE tracing_llm.sightings; RESET ROLE; CHECKPOINT");
        let insert = "INSERT INTO tracing_llm.plain SELECT * FROM unnest($1::text[]::tracing_llm.plain[])";
        let insert = runtime.block_on(client.prepare(insert)).unwrap();
        let plain = seconds(|| rows.chunks(BATCH).for_each(|batch| _ = runtime.block_on(client.execute(&insert, &[&batch])).unwrap()));
        [ours, plain]
    });
    let [ours, plain] =
        [0, 1].map(|side| CALLS as f64 / median(rounds.map(|round| round[side]).into()));
    println!(
        "sending: {ours:.0} calls a second, and {plain:.0} rows by plain inserts: {:.2} of that rate",
        ours / plain
    );
}

pub fn growth() {
    let folder = tempfile::tempdir().unwrap();
    let (ledger, servers) = (write_ledger(folder.path()), [(); 2].map(|()| Postgres::start()));
    servers.iter().for_each(|server| fill(server, &ledger));
    servers[1].run(GROW);
    for (server, calls) in servers.iter().zip([CALLS, CALLS * 100]) {
        server.run("VACUUM ANALYZE; CHECKPOINT");
        assert_eq!(server.run("SELECT count(*) FROM tracing_llm.calls"), calls.to_string());
        println!(
            "store: {calls} calls take {}",
            server.run("SELECT pg_size_pretty(pg_database_size('llm'))")
        );
    }

    let replicas = servers.each_ref().map(Admitter::of);
    compare("one tenant's month", |size, tenant| {
        let report = Report::new([servers[size].url()])
            .only(Dimension::tag("tenant"), tenant)
            .since(start_of_month());
        seconds(|| {
            assert_eq!(
                report.read().unwrap().summary.total.cost_usd,
                Some(Usd::from_cents(CALLS / TENANTS))
            )
        })
    });
    for question in ["a tenant's first admission", "a later admission"] {
        compare(question, |size, tenant| {
            let telemetry = &replicas[size].telemetry;
            let (call, milliseconds) = replicas[size].admit(tenant);
            call.body(chat("", 1000, 100).to_string().as_bytes());
            // Its record is not to be sent while the next is timed.
            telemetry.reader().summary();
            assert_eq!(telemetry.health().offline_calls, 0);
            milliseconds / 1e3
        });
    }
}

/// One replica under a budget that never refuses.
struct Admitter {
    dispatch: tracing::Dispatch,
    telemetry: tracing_llm::Telemetry,
}

impl Admitter {
    fn of(server: &Postgres) -> Self {
        let builder = tracing_llm::builder().ignore_env().store(server.url());
        let budget = Budget::cost(Usd::from_cents(100_000_000)).per_month();
        let builder = builder.store_timeout(Duration::from_secs(60));
        let (layer, telemetry) =
            builder.enforce_each(Dimension::tag("tenant"), budget).build().unwrap();
        Self { dispatch: tracing_subscriber::registry().with(layer).into(), telemetry }
    }

    /// The call, and how many milliseconds its admission took.
    fn admit(&self, tenant: &str) -> (Call, f64) {
        let _default = tracing::dispatcher::set_default(&self.dispatch);
        let _tenant = info_span!("request", tag.tenant = tenant).entered();
        let request = Call::for_request("POST", CHAT_URL).unwrap().model("gpt-4o");
        let started = Instant::now();
        let call = request.admit_blocking().unwrap();
        (call, started.elapsed().as_secs_f64() * 1e3)
    }

    /// The 99th percentile of about a hundred calls a second, for as long as `work` lasts.
    fn p99_during(&self, work: impl FnOnce() + Send) -> f64 {
        let mut times = Vec::new();
        std::thread::scope(|scope| {
            let work = scope.spawn(work);
            while !work.is_finished() {
                let (call, taken) = self.admit(&format!("t{}", times.len() % 10));
                call.body(chat("", 1000, 100).to_string().as_bytes());
                times.push(taken);
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        self.telemetry.reader().summary();
        times.sort_by(f64::total_cmp);
        times[times.len() * 99 / 100]
    }
}

pub fn admission() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = write_ledger(folder.path());
    let rest = |seconds| move || std::thread::sleep(Duration::from_secs(seconds));
    let rounds = [(); ROUNDS].map(|()| {
        let server = Postgres::start();
        let (store, admitter) = (Store::new(&server.url()).unwrap(), Admitter::of(&server));
        admitter.p99_during(rest(1));
        [
            admitter.p99_during(rest(10)),
            admitter.p99_during(|| fill(&server, &ledger)),
            admitter.p99_during(|| _ = store.rebuild().unwrap()),
        ]
    });
    let [at_rest, in_a_push, in_a_rebuild] =
        [0, 1, 2].map(|work| median(rounds.map(|round| round[work]).into()));
    println!("admission: the 99th percentile is {at_rest:.2} ms at rest");
    for (work, p99) in [("push", in_a_push), ("rebuild", in_a_rebuild)] {
        println!("admission: {p99:.2} ms during a {work}, {:.2} times that", p99 / at_rest);
    }

    let server = Postgres::start();
    let admitter = Admitter::of(&server);
    admitter.p99_during(rest(1));
    for in_flight in [200, 600, 1800] {
        let tenant = format!("with {in_flight}");
        let (calls, times): (Vec<_>, Vec<_>) =
            (0..in_flight).map(|_| admitter.admit(&tenant)).unzip();
        let each = times.iter().sum::<f64>() / times.len() as f64;
        println!("admission: {each:.2} ms each, on the way to {in_flight} calls in flight");
        calls.into_iter().for_each(|call| call.body(chat("", 1000, 100).to_string().as_bytes()));
        admitter.telemetry.reader().summary();
    }
    assert_eq!(admitter.telemetry.health().offline_calls, 0);
}

/// Asks about each tenant, of the small store and the large one in turn.
fn compare(question: &str, time: impl Fn(usize, &str) -> f64) {
    let times = Vec::from_iter(
        (0..TENANTS).map(|tenant| [0, 1].map(|size| time(size, &format!("t{tenant}")))),
    );
    let [small, large] =
        [0, 1].map(|size| median(times.iter().map(|pair| pair[size]).collect()) * 1e3);
    println!(
        "store: {question} takes {small:.2} ms and {large:.2} ms: {:.2} times as long",
        large / small
    );
}
