//! What a long history costs a process that starts on it, each case in a process of its own.

use std::{
    env,
    fs::{self, File},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::{self, Command},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tracing::info_span;
use tracing_llm::{Budget, BudgetStatus, Report, Usd};

use crate::{
    memory::megabytes,
    support::{
        process::{ROLE, isolated},
        responses::{call_chat, fetch, long_id},
    },
};

const SIZES: [u64; 2] = [100_000, 10_000_000];
const END: &str = "2026-12-31T00:00:00Z";
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const STARTS: usize = 21;
const BUSY_CALLS: usize = 300_000;
const USAGE_IDS: u64 = 100;
const CALLS_PER_CONVERSATION: u64 = 20;

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let ledgers = SIZES.map(|records| {
        let ledger = folder.path().join(format!("{records}.jsonl"));
        write_ledger(&ledger, records);
        let started = Instant::now();
        assert_eq!(Report::new([&ledger]).read().unwrap().summary.total.calls, records);
        let report_seconds = started.elapsed().as_secs_f64();
        let [seconds, peak] = measure("start", &ledger, records);
        println!(
            "history: indexing {records} records took {seconds:.1} s, {:.2} times a report's {report_seconds:.1} s, and {peak:.0} MB at most",
            seconds / report_seconds
        );
        ledger
    });
    compare_starts(&ledgers);
    compare_reports(&ledgers[1], SIZES[1]);
    let [_, peak] = measure("work", &ledgers[1], SIZES[1]);
    println!("history: 200,000 further calls on {} records took {peak:.0} MB at most", SIZES[1]);
    assert!(peak < 100.0);

    println!("history: two busy writers now add {BUSY_CALLS} calls each");
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| measure("busy", &ledgers[1], SIZES[1]));
        }
    });
    compare_starts(&ledgers);
}

fn compare_starts(ledgers: &[PathBuf; 2]) {
    let starts =
        [(); STARTS].map(|()| [0, 1].map(|size| measure("start", &ledgers[size], SIZES[size])[0]));
    let [short, long] = [0, 1].map(|size| {
        let mut seconds = starts.map(|start| start[size]);
        seconds.sort_by(f64::total_cmp);
        seconds[STARTS / 2]
    });
    println!(
        "history: start-up to the first budget answer takes {:.1} ms and {:.1} ms: {:.2} times as long",
        short * 1e3,
        long * 1e3,
        long / short
    );
    let index = ledgers[1].with_file_name(format!(".{}.jsonl.index", SIZES[1]));
    let ledger_bytes = bytes_in(&ledgers[1]) as f64;
    println!(
        "history: the index is {:.3} times as large as the ledger's {:.0} MB",
        bytes_in(&index) as f64 / ledger_bytes,
        ledger_bytes / 1e6
    );
}

fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).unwrap().len(),
    }
}

/// Late in the day, `--since yesterday` is of two whole days.
fn compare_reports(ledger: &Path, records: u64) {
    let since = END.parse::<Timestamp>().unwrap() - YEAR.mul_f64(2.0 / 365.0);
    let seconds = |report: Report<'_>, calls: u64| {
        let started = Instant::now();
        assert!(report.read().unwrap().summary.total.calls.abs_diff(calls) <= 1);
        started.elapsed().as_secs_f64()
    };
    let mut rounds = [(); 3].map(|()| {
        [
            seconds(Report::new([ledger]), records),
            seconds(Report::new([ledger]).since(since), records * 2 / 365),
        ]
    });
    rounds.sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
    let [whole, recent] = rounds[1];
    println!(
        "history: a report takes {whole:.1} s, and {recent:.2} s for the last two days: {:.3} times as long",
        recent / whole
    );
}

/// Each call costs a cent. They are spread over a year.
fn write_ledger(path: &Path, records: u64) {
    let end: Timestamp = END.parse().unwrap();
    let mut file = BufWriter::new(File::create(path).unwrap());
    for number in 0..records {
        let (usage_id, conversation) = (number % USAGE_IDS, number / CALLS_PER_CONVERSATION);
        let time = end - YEAR.mul_f64(1.0 - number as f64 / records as f64);
        let start = format!(
            r#"{{"v":2,"id":"{:016x}{number:08x}","time":"{time}","usage_id":"team-{usage_id}","conversation_id":"chat-{conversation}","operation":"chat","provider":"openai","request_model":"gpt-4o""#,
            number / 50_000,
        );
        writeln!(file, r#"{start},"state":"open","cost_gaps":["usage"],"cost_max_usd":0.2}}"#)
            .unwrap();
        writeln!(
            file,
            r#"{start},"response_id":"{}","state":"measured","input_tokens":1000,"output_tokens":100,"cost_usd":0.01,"cost_source":"plan"}}"#,
            long_id(number as usize),
        )
        .unwrap();
    }
    file.flush().unwrap();
}

/// The seconds until the first answer, and the most megabytes.
fn measure(case: &str, ledger: &Path, records: u64) -> [f64; 2] {
    let mut command = isolated(Command::new(env::current_exe().unwrap()));
    let output = command
        .env(ROLE, format!("history {case} {records}"))
        .env("TRACING_LLM_LEDGER", ledger)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn run_case(case: &str) {
    let (case, records) = case.split_once(' ').unwrap();
    let (records, started): (u64, _) = (records.parse().unwrap(), Instant::now());
    let telemetry = tracing_llm::init().unwrap();
    let reader = telemetry.reader();
    let check = |cents| reader.check(&Budget::cost(Usd::from_cents(cents)).for_usage_id("team-7"));
    assert_eq!(check(records / USAGE_IDS), BudgetStatus::Within);
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(check(records / USAGE_IDS - 1), BudgetStatus::Exceeded);

    if case == "work" {
        // One call in ten is followed by a fetch of an old response, a question and a pause.
        for number in 0..200_000 {
            let _scope =
                info_span!("work", usage_id = "new", gen_ai.conversation.id = number).entered();
            call_chat(&long_id((records + number) as usize), 1000, 100);
            if number % 10 == 0 {
                fetch(&long_id(number as usize * 37), Some((1000, 100)));
                assert_eq!(check(0), BudgetStatus::Exceeded);
                thread::sleep(Duration::from_millis(1));
            }
        }
        let total = reader.summary().total;
        assert_eq!((total.calls, total.duplicates), (records + 200_000, 20_000));
    }
    if case == "busy" {
        for number in 0..BUSY_CALLS {
            let conversation = format!("{}-{}", process::id(), number / 20);
            let _scope =
                info_span!("work", usage_id = "busy", gen_ai.conversation.id = conversation)
                    .entered();
            call_chat(&long_id((process::id() as usize) << 32 | number), 1000, 100);
        }
    }
    println!("[{seconds}, {}]", megabytes("VmHWM:"));
}
