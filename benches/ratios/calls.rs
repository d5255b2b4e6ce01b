//! One call with its span, its metrics and its price, in processor time.

use std::{fs, io::Write, time::Duration};

use tracing_llm::Backend;

use crate::{
    clocks::Threads,
    common::{Pipeline, calls},
    take_turns,
};

const BATCHES: u32 = 4;
const CALLS: u32 = BATCHES * 500;

/// Our metrics are recorded within 20 ms, and a ledger is read back within 200.
const FOR_METRICS: Duration = Duration::from_millis(35);
const FOR_LEDGER: Duration = Duration::from_millis(250);

const TITLES: [(Threads, &str); 2] =
    [(Threads::All, "on all threads"), (Threads::OnlyThis, "on the application's thread")];

fn round(
    threads: Threads,
    aftermath: Duration,
    pipeline: &Pipeline,
    call: impl Fn(&str),
) -> Duration {
    let batches: Vec<_> = (0..BATCHES).map(|_| calls::response_ids()).collect();
    threads.processor_time(aftermath, || {
        for ids in &batches {
            pipeline.batch(|number| call(&ids[number]));
        }
    })
}

pub fn alone() {
    let plain = Pipeline::by_hand();
    let by_hand = calls::by_hand();
    let (ours, _) = Pipeline::with_own_metrics(tracing_llm::builder());
    let (lean, _) =
        Pipeline::with_own_metrics(tracing_llm::builder().backend(Backend::OpenTelemetry));
    for (threads, title) in TITLES {
        let round = |pipeline, call: &dyn Fn(&str)| round(threads, FOR_METRICS, pipeline, call);
        take_turns(
            &format!("One call, {title}"),
            25,
            CALLS,
            [
                ("by hand", &mut || round(&plain, &by_hand)),
                ("by hand, its span alone", &mut || round(&plain, &calls::on_a_span)),
                ("from a span", &mut || round(&ours, &calls::on_a_span)),
                ("through `Call`", &mut || round(&ours, &calls::through_call)),
                ("the first, for `Backend::OpenTelemetry`", &mut || {
                    round(&lean, &calls::on_a_span)
                }),
                ("the second, for the same", &mut || round(&lean, &calls::through_call)),
            ],
        );
    }
}

pub fn with_a_ledger() {
    const ROUNDS: usize = 9;

    let folder = tempfile::tempdir().unwrap();
    let plain = Pipeline::by_hand();
    let by_hand = calls::by_hand();
    let file =
        fs::File::options().create(true).append(true).open(folder.path().join("plain")).unwrap();
    for (name, call) in
        [("from a span", calls::on_a_span as fn(&str)), ("through `Call`", calls::through_call)]
    {
        let ledger = folder.path().join(format!("{name}.jsonl"));
        let (ours, reader) = Pipeline::with_own_metrics(tracing_llm::builder().ledger(&ledger));
        round(Threads::All, FOR_LEDGER, &ours, call);
        let written = fs::read_to_string(&ledger).unwrap();
        let mut lines = written.split_inclusive('\n').rev();
        let last = lines.next().unwrap();
        let opening = lines.next().unwrap();
        assert!(opening.contains(r#""state":"open""#) && last.contains(r#""state":"measured""#));
        let appending = |id: &str| {
            (&file).write_all(opening.as_bytes()).unwrap();
            by_hand(id);
            (&file).write_all(last.as_bytes()).unwrap();
        };
        for (threads, title) in TITLES {
            take_turns(
                &format!("One call with a ledger, {title}"),
                ROUNDS,
                CALLS,
                [
                    ("by hand, with two appends", &mut || {
                        round(threads, Duration::ZERO, &plain, appending)
                    }),
                    (name, &mut || round(threads, FOR_LEDGER, &ours, call)),
                ],
            );
        }
        let rounds = 1 + TITLES.len() * (1 + ROUNDS);
        assert_eq!(reader.summary().total.calls, rounds as u64 * u64::from(CALLS));
    }
}
