//! One call, in batches of 500 that end once the export thread has their spans. Our metrics are
//! recorded on another thread meanwhile, which a batch does not wait for.

use std::{fs, io::Write, time::Duration};

use crate::{
    common::{Pipeline, calls},
    take_turns, timed,
};

fn batch(pipeline: &Pipeline, call: impl Fn(&str)) -> Duration {
    let ids = calls::response_ids();
    timed(|| pipeline.batch(|number| call(&ids[number])))
}

pub fn alone() {
    let (plain, by_hand) = (Pipeline::by_hand(), calls::by_hand());
    let (ours, _) = Pipeline::with_own_metrics(tracing_llm::builder());
    take_turns(
        "One call",
        200,
        500,
        [
            ("by hand", &mut || batch(&plain, &by_hand)),
            ("by hand, its span alone", &mut || batch(&plain, calls::on_a_span)),
            ("from a span", &mut || batch(&ours, calls::on_a_span)),
            ("through `Call`", &mut || batch(&ours, calls::through_call)),
        ],
    );
}

/// Reading the lines back and indexing them is the work of another thread. Here it is done between batches.
pub fn with_a_ledger() {
    let folder = tempfile::tempdir().unwrap();
    let (plain, by_hand) = (Pipeline::by_hand(), calls::by_hand());
    let file =
        fs::File::options().create(true).append(true).open(folder.path().join("plain")).unwrap();
    for (name, call) in
        [("from a span", calls::on_a_span as fn(&str)), ("through `Call`", calls::through_call)]
    {
        let ledger = folder.path().join(format!("{name}.jsonl"));
        let (ours, reader) = Pipeline::with_own_metrics(tracing_llm::builder().ledger(&ledger));
        batch(&ours, call);
        let written = fs::read_to_string(&ledger).unwrap();
        let mut lines = written.split_inclusive('\n').rev();
        let (last, opening) = (lines.next().unwrap(), lines.next().unwrap());
        assert!(opening.contains(r#""state":"open""#) && last.contains(r#""state":"measured""#));
        let appending = |id: &str| {
            (&file).write_all(opening.as_bytes()).unwrap();
            by_hand(id);
            (&file).write_all(last.as_bytes()).unwrap();
        };
        take_turns(
            "One call with a ledger",
            60,
            500,
            [
                ("by hand, with two appends", &mut || batch(&plain, appending)),
                (name, &mut || (batch(&ours, call), reader.summary()).0),
                ("the same, and reading it back", &mut || {
                    batch(&ours, call) + timed(|| reader.summary())
                }),
            ],
        );
        assert_eq!(reader.summary().total.calls, (1 + 2 * 61) * 500);
    }
}
