//! The index changes no answer, whatever becomes of it or of the files.

use std::ops::ControlFlow;

use fastrand::Rng;
use serde_json::json;
use tracing_llm::{Budget, BudgetStatus, Coverage, Dimension, Usd};

use super::*;
use crate::support::{
    Metered, Receiver,
    process::{Running, child, eventually, init, must_return, role},
};

/// Enough for an index to be made.
const MANY: usize = 4500;

/// Lines of every kind, many of them about the same calls as others in this and any other batch.
fn lines(random: &mut Rng, count: usize) -> String {
    let line = |_| {
        let mut line = json!({
            "v": 2, "id": format!("line-{}", random.u32(..40_000)), "time": format!("2026-01-0{}T00:00:00Z", random.u8(1..4)),
            "usage_id": random.choice(["agent", "poller", "judge"]), "conversation_id": format!("chat-{}", random.u8(..5)),
        });
        let input = random.u64(1..4);
        let more = match random.u8(..100) {
            0 => {
                json!({"id": format!("note-{}", random.u8(..)), "note": "unattributed", "count": 1, "usage_id": "judge", "conversation_id": "chat-0"})
            }
            1..4 => {
                json!({"id": format!("open-{}", random.u32(..)), "state": "open", "cost_gaps": ["usage"], "cost_max_usd": 2})
            }
            _ => json!({
                "source": random.choice(["request", "fetch", "replay", "span", "import"]), "state": "measured",
                "response_id": random.bool().then(|| long_id(random.usize(..9000))),
                "input_tokens": input, "cost_usd": input, "cost_source": "plan", "cost_parts": {"input": input},
            }),
        };
        line.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        format!("{line}\n")
    };
    (0..count).map(line).collect()
}

fn index_folder(ledger: &Path) -> PathBuf {
    ledger.with_file_name(".ledger.jsonl.index")
}

/// The folder of each index that is not known to be damaged.
fn databases(ledger: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(index_folder(ledger)).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir() && !path.join("damaged").exists()).collect()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn segments(ledger: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = databases(ledger).iter().flat_map(|it| files_in(it)).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "segment"));
    files
}

/// These ledgers are too short for a report on all time to use the index.
#[track_caller]
fn assert_agrees(reader: &Reader, files: &[&Path]) {
    assert_eq!(reader.summary(), Report::new(files).read().unwrap().summary);
    let one_chat = Report::new(files).only(Dimension::Conversation, "chat-1").read().unwrap();
    let spent = one_chat.summary.total.cost_usd.unwrap_or_default();
    let check = |limit| reader.check(&Budget::cost(limit).for_conversation("chat-1"));
    assert_ne!(check(spent), BudgetStatus::Exceeded);
    if spent > Usd::ZERO {
        assert_eq!(
            check(Usd::from_dollars(spent.to_dollars() - 0.01).unwrap()),
            BudgetStatus::Exceeded
        );
    }
}

/// A ledger that has an index, which nobody is using.
fn indexed(random: &mut Rng) -> (PathBuf, TempDir) {
    let (ledger, folder) = new_ledger();
    fs::write(&ledger, lines(random, MANY)).unwrap();
    assert_agrees_and_leave(&ledger);
    assert_eq!(databases(&ledger).len(), 1);
    (ledger, folder)
}

#[track_caller]
fn assert_agrees_and_leave(ledger: &Path) {
    assert_agrees(&reader(ledger), &[ledger]);
    // The reader's threads let go of it a moment after the reader is dropped.
    if index_folder(ledger).is_dir() {
        for database in databases(ledger) {
            drop(fs::File::open(database.join("users")).map(|users| users.lock()));
        }
    }
}

/// As [`lines`], over four weeks, with tags and losses.
fn lines_of_a_month(random: &mut Rng, count: usize) -> String {
    let lines = lines(random, count);
    let spread = |line: &str| {
        let mut line: serde_json::Value = serde_json::from_str(line).unwrap();
        line["time"] = format!("2026-02-{:02}T00:00:00Z", random.u8(1..=28)).into();
        line["tags"] =
            json!({format!("key-{}", random.u8(..40)): "a", "tenant": random.u8(..3).to_string()});
        line["response_model"] = random.choice(["small", "small", "large"]).into();
        line["tool"] = random.choice([None, Some("search"), Some("edit")]).flatten().into();
        line["error_type"] = (random.u8(..10) == 0).then_some("timeout").into();
        line["trace_id"] = format!("{:032x}", random.u8(1..50)).into();
        if random.u16(..1000) == 0 {
            line = json!({"v": 2, "id": format!("lost-{}", random.u8(..3)), "time": line["time"], "note": "lost", "count": 2});
        }
        format!("{line}\n")
    };
    lines.lines().map(spread).collect()
}

/// Holds a report on two days against one on a copy that has no index. Says whether it read the files.
#[track_caller]
fn reads_files_for_two_days(ledger: &Path, first: u8) -> bool {
    let copies = TempDir::new().unwrap();
    for file in
        fs::read_dir(ledger.parent().unwrap()).unwrap().flatten().filter(|it| it.path().is_file())
    {
        fs::copy(file.path(), copies.path().join(file.file_name())).unwrap();
    }
    // The copy is to know which files the ledger has had, as the original does.
    let inventory = Path::new(".ledger.jsonl.writers/inventory.json");
    fs::create_dir(copies.path().join(inventory.parent().unwrap())).unwrap();
    let _ = fs::copy(ledger.with_file_name(inventory), copies.path().join(inventory));
    let copy = copies.path().join("ledger.jsonl");
    let day = |day| format!("2026-02-{day:02}T00:00:00Z").parse().unwrap();
    let report = |ledger: &Path| Report::new([ledger]).since(day(first)).until(day(first + 2));

    let by_owner =
        [Dimension::UsageId, Dimension::Model, Dimension::Conversation, Dimension::tag("tenant")];
    let by_circumstance = [Dimension::Tool, Dimension::Error, Dimension::Trace];
    let mut bytes = 0;
    for by in [&by_owner[..], &by_circumstance] {
        let found =
            report(ledger).by(by.to_vec()).on_progress(|more| bytes += more).read().unwrap();
        let expected = report(&copy).by(by.to_vec()).read().unwrap();
        assert!(expected.summary.total.calls > 100);
        assert_eq!((found.summary, found.tag_keys), (expected.summary, expected.tag_keys));
        assert_eq!(found.damaged_lines.len(), expected.damaged_lines.len());
    }

    let searches = |ledger: &Path| {
        let mut calls = Vec::new();
        let reading = report(ledger).only(Dimension::Tool, "search").read_calls(|call| {
            calls.push(call);
            ControlFlow::Continue(())
        });
        assert_eq!(calls.len() as u64, reading.unwrap().summary.total.calls);
        calls
    };
    assert_eq!(searches(ledger), searches(&copy));
    bytes > 0
}

#[test]
fn a_report_on_a_few_days_takes_from_it_what_the_files_would_give() {
    let (mut random, (ledger, _folder)) = (Rng::with_seed(7), new_ledger());
    fs::write(&ledger, lines_of_a_month(&mut random, 2 * MANY)).unwrap();
    assert!(reads_files_for_two_days(&ledger, 10));
    assert_agrees_and_leave(&ledger);
    assert!(!reads_files_for_two_days(&ledger, 10));

    let rotated = beside(&ledger, ".1");
    append(&ledger, &lines_of_a_month(&mut random, 500));
    fs::rename(&ledger, &rotated).unwrap();
    fs::write(&ledger, lines_of_a_month(&mut random, MANY / 2)).unwrap();
    assert!(!reads_files_for_two_days(&ledger, 1) && !reads_files_for_two_days(&ledger, 20));

    let whole = fs::read(&ledger).unwrap();
    append(&ledger, "not a record\n");
    assert!(reads_files_for_two_days(&ledger, 10));
    fs::write(&ledger, whole).unwrap();
    fs::remove_file(rotated).unwrap();
    assert!(reads_files_for_two_days(&ledger, 10));
}

#[test]
fn a_short_ledger_gets_no_index() {
    let (ledger, _folder) = new_ledger();
    fs::write(&ledger, lines(&mut Rng::with_seed(0), 100)).unwrap();
    assert_agrees_and_leave(&ledger);
    assert!(!index_folder(&ledger).exists());
}

#[test]
fn readers_that_share_it_agree_with_a_report_through_appends_and_rotations() {
    let mut random = Rng::with_seed(1);
    let (ledger, _folder) = indexed(&mut random);
    let (index, readers) = (databases(&ledger), [reader(&ledger), reader(&ledger)]);
    for (round, count) in [10, MANY, 300, MANY].into_iter().enumerate() {
        append(&ledger, &lines(&mut random, count));
        let rotated = beside(&ledger, &format!("-2026010{round}"));
        if round % 2 == 0 {
            copy_and_truncate(&ledger, &rotated, || {});
        } else {
            fs::rename(&ledger, &rotated).unwrap();
            gzip(&rotated);
            fs::write(&ledger, lines(&mut random, 5)).unwrap();
        }
        assert_agrees(&readers[round / 2], &[&ledger]);
    }
    assert_agrees(&readers[0], &[&ledger]);
    assert_agrees(&reader(&ledger), &[&ledger]);
    assert_eq!(databases(&ledger), index);
}

#[test]
fn a_deleted_file_is_taken_out_of_it_but_still_counts_in_a_process_that_was_running() {
    let mut random = Rng::with_seed(2);
    let (ledger, folder) = indexed(&mut random);
    let (index, archived) = (databases(&ledger), folder.path().join("archived"));
    let mut rotate = |suffix| {
        fs::rename(&ledger, beside(&ledger, suffix)).unwrap();
        fs::write(&ledger, lines(&mut random, MANY)).unwrap();
        assert_agrees_and_leave(&ledger);
    };
    rotate(".2");
    rotate(".1");

    fs::remove_file(beside(&ledger, ".2")).unwrap();
    let running = reader(&ledger);
    assert_agrees(&running, &[&ledger]);
    assert_eq!(databases(&ledger), index, "it is pruned, and not made anew");

    fs::rename(beside(&ledger, ".1"), &archived).unwrap();
    assert_agrees(&reader(&ledger), &[&ledger]);
    assert_agrees(&running, &[&ledger, &archived]);
    fs::remove_file(&ledger).unwrap();
    assert_eq!(reader(&ledger).summary().coverage, Coverage::NoData);
}

#[test]
fn an_edit_is_noticed_even_if_it_keeps_the_length() {
    let (ledger, _folder) = indexed(&mut Rng::with_seed(3));
    let edits: [fn(String) -> String; 3] = [
        |text| text.replacen(r#""cost_usd":1"#, r#""cost_usd":7"#, 500),
        |text| text.replacen("measured", "?", 1),
        |text| text.lines().skip(1).step_by(2).map(|line| format!("{line}\r\n")).collect(),
    ];
    for edit in edits {
        let before = report(&ledger);
        fs::write(&ledger, edit(fs::read_to_string(&ledger).unwrap())).unwrap();
        assert_ne!(report(&ledger), before);
        assert_agrees_and_leave(&ledger);
    }
}

#[test]
fn one_that_is_missing_damaged_or_unwritable_changes_no_answer() {
    let mut random = Rng::with_seed(4);
    let (ledger, _folder) = indexed(&mut random);
    let damages: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.fill(b'x'),
        |bytes| bytes.iter_mut().skip(40_000).for_each(|byte| *byte = 0),
        // Inside a value, which leaves the structure sound.
        |bytes| {
            (0..bytes.len() - 5).for_each(|at| {
                if bytes[at..].starts_with(b"judge") {
                    bytes[at] = b'f'
                }
            })
        },
    ];
    for damage in damages {
        for segment in segments(&ledger) {
            let mut bytes = fs::read(&segment).unwrap();
            damage(&mut bytes);
            fs::write(segment, bytes).unwrap();
        }
        append(&ledger, &lines(&mut random, 200));
        assert_agrees_and_leave(&ledger);
    }

    fs::write(databases(&ledger)[0].join("manifest"), "not a manifest").unwrap();
    assert_agrees_and_leave(&ledger);
    assert_eq!(databases(&ledger).len(), 1);

    let running = reader(&ledger);
    assert_agrees(&running, &[&ledger]);
    fs::remove_dir_all(index_folder(&ledger)).unwrap();
    fs::write(index_folder(&ledger), "in the way").unwrap();
    append(&ledger, &lines(&mut random, MANY));
    assert_agrees(&running, &[&ledger]);
    assert_agrees(&reader(&ledger), &[&ledger]);
}

#[test]
fn processes_that_make_it_at_once_agree_and_export_a_shared_response_once() {
    if role().is_some() {
        let telemetry = init();
        fetch(&long_id(100_000), Some((1000, 100)));
        return eprintln!("{}", telemetry.reader().summary().total.display_cost());
    }
    let ((ledger, _folder), receiver) = (new_ledger(), Receiver::start());
    fs::write(&ledger, lines(&mut Rng::with_seed(5), 36_000)).unwrap();
    let start = |()| {
        Running::start(
            child("poller")
                .env(LEDGER, &ledger)
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.server.url),
        )
    };
    let answers = [(); 3].map(start).map(|mut poller| {
        assert!(poller.finish().success());
        poller.says.next().unwrap().unwrap()
    });

    assert_eq!(answers, [(); 3].map(|()| report(&ledger).total.display_cost()));
    assert_eq!(
        (databases(&ledger).len(), receiver.exported().metric("tracing_llm.cost")),
        (1, 0.0035)
    );
}

#[test]
fn a_span_that_repeats_an_indexed_response_is_not_exported_again() {
    let (ledger, _folder) = new_ledger();
    {
        let _earlier = Metered::with(|builder| builder.ledger(&ledger));
        info_span!("work", usage_id = "first").in_scope(|| call_chat(&long_id(100_000), 1000, 100));
    }
    append(&ledger, &lines(&mut Rng::with_seed(6), MANY));
    assert_agrees_and_leave(&ledger);

    let metered = Metered::with(|builder| builder.ledger(&ledger));
    let (id, model) = (long_id(100_000), "gpt-4o-2024-08-06");
    drop(info_span!(
        "chat",
        gen_ai.response.id = id,
        gen_ai.response.model = model,
        gen_ai.usage.input_tokens = 1000,
        gen_ai.usage.output_tokens = 100
    ));
    metered.telemetry.shutdown();
    let exported = metered.receiver.exported();
    assert_eq!(
        (exported.metric("tracing_llm.calls"), exported.metric("tracing_llm.duplicates")),
        (0.0, 1.0)
    );
    assert_eq!(exported.span("chat").attributes["usage_id"], "first");
}

#[test]
fn an_async_answer_leaves_its_thread_free_while_the_history_is_held_up() {
    must_return(|| {
        let (ledger, _folder) = indexed(&mut Rng::with_seed(7));
        let turn = fs::File::open(index_folder(&ledger).join("turn")).unwrap();
        turn.lock().unwrap();
        let reader = reader(&ledger);
        futures::executor::block_on(async {
            let budget = Budget::tokens(1);
            let mut answers = std::pin::pin!(futures::future::join(
                reader.summary_async(),
                reader.check_async(&budget)
            ));
            assert!(futures::poll!(answers.as_mut()).is_pending());
            drop(turn);
            assert_eq!(answers.await, (report(&ledger), BudgetStatus::Exceeded));
        });
    });
}

#[test]
fn it_clears_its_folder_of_what_is_not_its_own() {
    let (ledger, _folder) = indexed(&mut Rng::with_seed(8));
    let root = index_folder(&ledger);
    fs::write(root.join("3-0-1-0-0123.sqlite"), "an earlier release's").unwrap();
    fs::create_dir(root.join("99-0123-4567")).unwrap();
    fs::write(databases(&ledger)[0].join("0123.segment"), "a killed writer's").unwrap();
    append(&ledger, &lines(&mut Rng::with_seed(9), MANY));
    assert_agrees_and_leave(&ledger);

    assert_eq!(files_in(&root).len(), 2, "one index, and the lock for choosing it");
    assert!(segments(&ledger).iter().all(|file| !file.ends_with("0123.segment")));
}

#[test]
fn any_file_that_is_deleted_or_edited_is_taken_out_and_the_others_are_not_indexed_again() {
    let mut random = Rng::with_seed(10);
    let (ledger, _folder) = indexed(&mut random);
    for suffix in [".3", ".2", ".1"] {
        fs::rename(&ledger, beside(&ledger, suffix)).unwrap();
        fs::write(&ledger, lines(&mut random, 1000)).unwrap();
    }
    assert_agrees_and_leave(&ledger);
    let index = databases(&ledger);

    fs::remove_file(beside(&ledger, ".2")).unwrap();
    assert_agrees_and_leave(&ledger);
    let running = reader(&ledger);
    assert_agrees(&running, &[&ledger]);
    let edited = fs::read_to_string(beside(&ledger, ".1")).unwrap();
    let edited = edited.replace(r#""cost_usd":3"#, r#""cost_usd":0.5"#);
    fs::write(beside(&ledger, ".1"), edited).unwrap();
    // The folder is listed once a second.
    eventually(|| running.summary() == report(&ledger));
    assert_eq!(databases(&ledger), index);
}

#[test]
fn interrupted_calls_go_into_it_and_come_out_if_they_end_after_all() {
    let line = |number, rest| {
        format!(r#"{{"v":2,"id":"call-{number}","time":"2026-01-01T00:00:00Z",{rest}}}"#) + "\n"
    };
    let opening = |number| line(number, r#""state":"open","cost_gaps":["usage"],"cost_max_usd":2"#);
    let end = |number| line(number, r#""state":"measured","input_tokens":1,"cost_usd":1"#);
    let (ledger, _folder) = new_ledger();
    fs::write(&ledger, (0..MANY).map(opening).collect::<String>()).unwrap();
    assert_agrees_and_leave(&ledger);
    let manifest = fs::metadata(databases(&ledger)[0].join("manifest")).unwrap();
    assert!(manifest.len() < MANY as u64, "every process reads the manifest, so it lists none");

    append(&ledger, &(0..100).map(end).chain((50..150).map(opening)).collect::<String>());
    let total = reader(&ledger).summary().total;
    assert_eq!((total.measured, total.interrupted), (100, MANY as u64 - 100));
    assert_eq!(total.cost_max_usd, Some(Usd::from_cents(100 * (100 + 2 * (MANY as u64 - 100)))));
    assert_agrees_and_leave(&ledger);
}

#[test]
fn it_stays_a_few_small_files_however_often_processes_add_to_it() {
    let mut random = Rng::with_seed(11);
    let (ledger, _folder) = indexed(&mut random);
    for _ in 0..40 {
        append(&ledger, &lines(&mut random, 20));
        let metered = Metered::with(|builder| builder.ledger(&ledger));
        assert!(metered.total().calls > 0);
        metered.telemetry.shutdown();
    }
    assert_agrees_and_leave(&ledger);
    assert!(segments(&ledger).len() <= 4, "{:?}", segments(&ledger));
}

#[test]
fn readers_that_began_before_there_was_one_count_nothing_twice_when_another_makes_it() {
    let (mut random, (ledger, _folder)) = (Rng::with_seed(12), new_ledger());
    fs::write(&ledger, lines(&mut random, 10)).unwrap();
    let both = [(); 2].map(|()| Metered::with(|builder| builder.ledger(&ledger)));
    // From here on, each reads only when it is asked.
    both.iter().for_each(|metered| drop(metered.telemetry.shutdown()));
    append(&ledger, &lines(&mut random, MANY));
    for metered in &both {
        assert_eq!(metered.summary(), report(&ledger));
    }
}

#[cfg(unix)]
#[test]
fn a_folder_that_it_is_linked_to_keeps_its_other_files() {
    let ((ledger, _folder), elsewhere) = (new_ledger(), TempDir::new().unwrap());
    fs::create_dir(elsewhere.path().join("photos")).unwrap();
    fs::write(elsewhere.path().join("notes.txt"), "mine").unwrap();
    std::os::unix::fs::symlink(elsewhere.path(), index_folder(&ledger)).unwrap();
    fs::write(&ledger, lines(&mut Rng::with_seed(13), MANY)).unwrap();
    assert_agrees(&reader(&ledger), &[&ledger]);
    assert_eq!(segments(&ledger).len(), 1);
    assert!(["photos", "notes.txt"].iter().all(|name| elsewhere.path().join(name).exists()));
}

#[cfg(target_os = "linux")]
#[test]
fn it_gives_its_room_back_when_the_ledger_finds_the_disk_full() {
    let (ledger, _folder) = indexed(&mut Rng::with_seed(14));
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    let calls = metered.total().calls;
    let aside = beside(&ledger, ".1");
    fs::rename(&ledger, &aside).unwrap();
    // Our own thread may make a new file first.
    eventually(|| {
        let _ = fs::remove_file(&ledger);
        std::os::unix::fs::symlink("/dev/full", &ledger).is_ok()
    });
    spend("agent", 1);
    eventually(|| databases(&ledger).is_empty());

    fs::remove_file(&ledger).unwrap();
    eventually(|| metered.total().calls == calls + 1 && metered.summary() == report(&ledger));
}

/// An indexed ledger of [`MANY`] calls of a dollar, whose writers have ended.
fn indexed_dollars() -> (PathBuf, TempDir) {
    let (ledger, folder) = new_ledger();
    fs::write(&ledger, (0..MANY).map(dollar_line).collect::<String>()).unwrap();
    assert_agrees_and_leave(&ledger);
    for file in files_in(&ledger.with_file_name(".ledger.jsonl.writers")) {
        drop(fs::File::open(file).map(|writer| writer.lock()));
    }
    (ledger, folder)
}

fn dollar_line(number: usize) -> String {
    let line = json!({
        "v": 2, "id": format!("call-{number}"), "time": "2026-01-01T00:00:00Z", "state": "measured",
        "input_tokens": 1, "cost_usd": 1, "request_id": "x".repeat(200),
    });
    format!("{line}\n")
}

/// Makes a call in the middle cost six dollars more, and moves no byte.
fn add_six_dollars_in_place(ledger: &Path) {
    use std::io::{Seek, SeekFrom};

    // A file's time moves in steps of some milliseconds.
    std::thread::sleep(std::time::Duration::from_millis(30));
    let text = fs::read_to_string(ledger).unwrap();
    let (middle, cost) = (text.len() / 2, r#""cost_usd":1"#);
    let digit = middle + text[middle..].find(cost).unwrap() + cost.len() - 1;
    let mut file = OpenOptions::new().write(true).open(ledger).unwrap();
    file.seek(SeekFrom::Start(digit as u64)).unwrap();
    file.write_all(b"7").unwrap();
}

fn many_dollars_and(more: u64) -> Option<Usd> {
    Some(Usd::from_cents((MANY as u64 + more) * 100))
}

/// By a report on a period, which takes what it can from the index.
fn cost_since_2026(ledger: &Path) -> Option<Usd> {
    let report = Report::new([ledger]).since("2026-01-01T00:00:00Z".parse().unwrap());
    report.read().unwrap().summary.total.cost_usd
}

#[test]
fn an_edit_in_place_is_noticed_although_a_process_starts_and_appends() {
    let (ledger, _folder) = indexed_dollars();
    add_six_dollars_in_place(&ledger);
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 2);
    assert_eq!(cost_since_2026(&ledger), many_dollars_and(6 + 2));
    assert_eq!(metered.total().cost_usd, many_dollars_and(6 + 2));
}

#[test]
fn an_edit_in_place_is_noticed_although_a_running_process_appends_at_once() {
    let (ledger, _folder) = indexed_dollars();
    let metered = Metered::with(|builder| builder.ledger(&ledger));
    spend("agent", 1);
    assert_eq!(metered.total().cost_usd, many_dollars_and(1));
    add_six_dollars_in_place(&ledger);
    spend("agent", 2);
    assert_eq!(cost_since_2026(&ledger), many_dollars_and(1 + 6 + 2));
    assert_eq!(metered.total().cost_usd, many_dollars_and(1 + 6 + 2));
}

#[test]
fn an_edit_in_place_is_noticed_although_another_program_appends() {
    let (ledger, _folder) = indexed_dollars();
    add_six_dollars_in_place(&ledger);
    append(&ledger, &dollar_line(MANY));
    assert_eq!(cost_since_2026(&ledger), many_dollars_and(6 + 1));
    assert_eq!(reader(&ledger).summary().total.cost_usd, many_dollars_and(6 + 1));
}

#[test]
fn processes_that_only_append_never_have_the_ledger_checked_for_edits() {
    let (ledger, _folder) = indexed_dollars();
    for _ in 0..3 {
        let metered = Metered::with(|builder| builder.ledger(&ledger));
        std::thread::sleep(std::time::Duration::from_millis(30));
        spend("agent", 1);
        metered.telemetry.shutdown();
    }
    assert!(!fs::read_to_string(&ledger).unwrap().contains("edited"));
}

#[test]
fn a_report_on_all_of_a_long_ledger_takes_its_totals_from_it_and_still_checks_list_prices() {
    const CALLS: u64 = 45_000;
    const FETCHED_AGAIN: u64 = 100;

    // Each is stored at $2, and the lists have $2.50 for a million.
    let line = |id: &str, source: &str, number: u64| {
        format!(
            r#"{{"v":2,"id":"{id}-{number}","time":"2026-11-20T12:00:00Z","source":"{source}","usage_id":"team-{team}","operation":"chat","provider":"openai","server_address":"api.openai.com","url_path":"/v1/chat/completions","response_model":"gpt-4o","response_id":"{response}","outcome":"ok","state":"measured","input_tokens":1000000,"output_tokens":0,"cost_usd":2,"cost_source":"catalog"}}"#,
            team = number % 3,
            response = long_id(number as usize),
        ) + "\n"
    };
    let (ledger, _folder) = new_ledger();
    let calls = (0..CALLS).map(|number| line("call", "request", number));
    let fetches = (0..FETCHED_AGAIN).map(|number| line("fetch", "fetch", number * 400));
    fs::write(&ledger, calls.chain(fetches).collect::<String>()).unwrap();
    assert!(fs::metadata(&ledger).unwrap().len() > 16 << 20);
    assert_eq!(reader(&ledger).summary().total.calls, CALLS);
    append(&ledger, &line("call", "request", CALLS));

    let mut bytes_read = 0;
    let report = Report::new([&ledger]).on_progress(|bytes| bytes_read += bytes);
    let summary = report.read().unwrap().summary;
    assert_eq!(bytes_read, 0);
    assert_eq!((summary.total.calls, summary.total.duplicates), (CALLS + 1, FETCHED_AGAIN));
    assert_eq!(summary.total.cost_usd, Some(Usd::from_cents(200 * (CALLS + 1))));
    let mut calls_of_teams: Vec<_> = summary.groups.iter().map(|it| it.totals.calls).collect();
    calls_of_teams.sort();
    assert_eq!(calls_of_teams, [CALLS / 3, CALLS / 3, CALLS / 3 + 1]);

    let checked = Report::new([&ledger]).check_list_prices(Default::default()).read().unwrap();
    assert_eq!(checked.cost_at_todays_lists_usd, Some(Usd::from_cents(250 * (CALLS + 1))));
}
