//! What an operator is told of budgets, and can do about them.

use std::{
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use tracing_llm::{Builder, Dimension, Report, Run};

use super::{holds::both, *};
use crate::{
    cli::Folder,
    support::{
        Metered,
        process::{Running, child, eventually, pause, role, succeed, with_room_for},
    },
};

/// What a call to gpt-5 with no `max_tokens` is charged if it is interrupted.
pub const INTERRUPTED: f64 = 11.0 * 1.25e-6 + 4000.0 * 10e-6;

pub fn open_ended() -> CallBuilder<'static> {
    Call::for_request("POST", CHAT_URL).unwrap().request_body(br#"{"model":"gpt-5","messages":[]}"#)
}

pub type Heard = Arc<Mutex<Vec<(Option<String>, u8)>>>;

pub fn listening(builder: Builder, heard: &Heard) -> Builder {
    let heard = Arc::clone(heard);
    builder.on_budget_warning(move |warning| {
        let holder = warning.holder.as_ref().map(ToString::to_string);
        heard.lock().unwrap().push((holder, warning.percent));
    })
}

#[test]
fn interrupted_calls_show_as_presumed_everywhere_until_they_are_released() {
    if role().is_some() {
        let _telemetry = tracing_llm::init().unwrap();
        let _open = ["acme", "globex"].map(|name| {
            tenant(name).in_scope(|| Vec::from_iter((0..10).map(|_| open_ended().start())))
        });
        return pause("ready");
    }
    let folder = Folder::new();
    folder.write("b.toml", "[[budget]]\nusd = 0.4\neach = \"tag.tenant\"");
    let mut killed =
        Running::start(child("agent").env("TRACING_LLM_LEDGER", folder.path("a.jsonl")));
    killed.wait_for("ready");
    drop(killed);

    let cap = Budget::cost(dollars(0.4));
    let metered = Metered::with(|it| {
        it.ledger(folder.path("a.jsonl")).enforce_each(Dimension::tag("tenant"), cap)
    });
    let admit = |name| tenant(name).in_scope(|| request().admit_blocking().map(answer));
    let refusal = admit("acme").unwrap_err().to_string();
    assert!(refusal.contains("$0.00 spent, $0.4001 presumed and $0.00 held"), "{refusal}");
    assert!(refusal.contains("budgets release"), "{refusal}");
    let balance = metered.telemetry.reader().balance(&cap.for_tag("tenant", "acme"));
    assert_eq!((balance.spent_usd, balance.presumed_usd), (Usd::ZERO, dollars(10.0 * INTERRUPTED)));

    let listed = folder.run("budgets a.jsonl --budgets b.toml --json --check").exits(1).json();
    let first = &listed["allowances"][0];
    assert_eq!(
        json!([first["status"], first["charged_usd"], first["held_usd"]]),
        json!(["refusing", dollars(10.0 * INTERRUPTED), 0.0])
    );
    folder
        .run("budgets a.jsonl --budgets b.toml")
        .exits(0)
        .prints("100%")
        .prints("budgets release");

    let before = Report::new([folder.path("a.jsonl")]).read().unwrap().summary;
    let released = folder.run("budgets release a.jsonl --tag tenant=acme --json").exits(0).json();
    assert_eq!(
        json!([released["calls"], released["usd"]]),
        json!([10, dollars(10.0 * INTERRUPTED)])
    );
    folder.run("budgets release a.jsonl --tag tenant=acme").exits(0).prints("Nothing to release");
    assert_eq!(Report::new([folder.path("a.jsonl")]).read().unwrap().summary, before);
    assert!(admit("acme").is_ok() && admit("globex").is_err());
}

#[test]
fn releasing_a_call_that_has_ended_adds_no_call_and_no_duplicate() {
    let folder = Folder::new();
    let metered = Metered::with(|it| it.ledger(folder.path("a.jsonl")).enforce(five_cents()));
    answer(request().start());
    open_ended().start().fail("timeout");
    open_ended().start().fail("timeout");
    assert!(request().admit_blocking().is_err());
    let before = metered.summary();

    let released = Report::new([folder.path("a.jsonl")]).release().unwrap();
    assert_eq!((released.calls, released.usd), (2, dollars(2.0 * INTERRUPTED)));
    assert_eq!(metered.summary(), before);
    assert_eq!(exhaust(request).0, 14);
    let calls = folder.run("calls a.jsonl --json").json_lines();
    assert_eq!(calls.iter().filter(|call| call["released"] == true).count(), 2);
    folder.run("budgets release .").exits(1).warns("one ledger at a time");
}

#[test]
fn a_refusal_for_holds_says_how_much_is_held_and_how_to_get_more_through() {
    both(
        |builder| builder.enforce(Budget::tokens(4000)).budget_wait(Duration::ZERO),
        |metered| {
            answer(request().admit_blocking().unwrap());
            let _holding = [(); 2].map(|()| request().admit_blocking().unwrap());
            let refusal = request().admit_blocking().unwrap_err().to_string();
            // Each holds its 79 bytes, 2,000 more tokens and 100 of output.
            for part in
                ["1,100 tokens spent", "4,358 tokens held", "`max_tokens`", "holds = \"presumed\""]
            {
                assert!(refusal.contains(part), "{refusal}");
            }
            assert_eq!(metered.telemetry.reader().balance(&Budget::tokens(4000)).held_tokens, 4358);
        },
    );
}

#[test]
fn each_threshold_warns_once_for_an_allowance_and_period_and_refuses_nothing() {
    let budget = five_cents().per_week().warn_at(50).warn_at(80).warn_only();
    let folder = Folder::new();
    for ledger in [None, Some(folder.path("a.jsonl"))] {
        let heard = Heard::default();
        let start = || {
            Metered::with(|builder| {
                let builder = ledger.iter().fold(builder, Builder::ledger);
                listening(builder, &heard).enforce_each(Dimension::tag("tenant"), budget)
            })
        };
        let spend = |name, calls, time: &str| {
            let call =
                || request().at(time.parse::<Timestamp>().unwrap()).admit_blocking().unwrap();
            tenant(name).in_scope(|| (0..calls).for_each(|_| answer(call())));
        };
        let metered = start();
        // A call costs 7% of the limit. These two are the Monday and the Sunday of one week.
        spend("acme", 7, "2099-12-28T00:00:00Z");
        spend("globex", 8, "2099-12-28T00:00:00Z");
        spend("acme", 13, "2100-01-03T23:59:59Z");
        spend("acme", 8, "2100-01-04T00:00:00Z");
        let health = metered.telemetry.shutdown();

        let of = |name: &str, percent| (Some(name.to_owned()), percent);
        let expected =
            [of("acme", 50), of("acme", 50), of("acme", 80), of("acme", 100), of("globex", 50)];
        heard.lock().unwrap().sort();
        assert_eq!(*heard.lock().unwrap(), expected);
        let told = health.warnings.iter().filter(|warning| warning.contains("has reached"));
        assert_eq!((told.count(), health.budget_warnings, health.refused_calls), (5, 5, 0));
        assert_eq!(metered.finish().metric("tracing_llm.budget.warnings"), 5.0);

        if ledger.is_some() {
            let restarted = start();
            spend("acme", 1, "2100-01-01T00:00:00Z");
            spend("globex", 4, "2100-01-01T00:00:00Z");
            restarted.telemetry.shutdown();
            assert_eq!(heard.lock().unwrap()[5..], [of("globex", 80)]);
        }
    }
}

#[test]
fn processes_that_share_a_ledger_give_one_warning_event_between_them() {
    if role().is_some() {
        let _telemetry = tracing_llm::init().unwrap();
        return (0..5).for_each(|_| answer(request().admit_blocking().unwrap()));
    }
    let folder = Folder::new();
    folder.write("b.toml", "[[budget]]\nusd = 0.05\nwarn_at = [\"50%\"]\nenforce = false");
    let run = |_| {
        let mut command = child("agent");
        command.env("TRACING_LLM_LEDGER", folder.path("a.jsonl"));
        succeed(command.env("TRACING_LLM_BUDGETS", folder.path("b.toml")))
    };
    let logs: Vec<_> = (0..4).map(run).collect();
    let warnings = |percent| Vec::from_iter(logs.iter().map(|log| log.matches(percent).count()));
    assert_eq!(
        (warnings("reached 50%"), warnings("reached 100%")),
        (vec![0, 1, 0, 0], vec![0, 0, 1, 0])
    );
    let listed = folder.run("budgets a.jsonl --budgets b.toml --json --check").exits(1).json();
    assert_eq!(listed["allowances"][0]["status"], "over");
}

#[test]
fn a_runs_budget_warns_too() {
    let heard = Heard::default();
    let _metered = Metered::with(|builder| listening(builder, &heard));
    for _ in 0..2 {
        let run = Run::with_budget(five_cents().warn_at(90));
        assert_eq!(run.span().in_scope(|| exhaust(request)).0, 15);
    }
    assert_eq!(*heard.lock().unwrap(), [(None, 90), (None, 90)]);
}

#[test]
fn the_fullest_allowances_are_a_gauge_whose_labels_name_no_tenant() {
    let metered =
        Metered::with(|it| it.enforce_each(Dimension::tag("tenant"), five_cents().per_month()));
    for calls in 1..=8 {
        let span = tenant(&format!("tenant-{calls}"));
        span.in_scope(|| (0..calls).for_each(|_| answer(request().start())));
    }
    let exported = metered.finish();
    let used = |rank: i64| {
        let labels = json!({"tracing_llm.budget": "$0.05 a month for each tag.tenant", "tracing_llm.budget.rank": rank});
        let point =
            exported.points("tracing_llm.budget.used").find(|it| json!(it.labels) == labels);
        point.map(|point| (point.sum * 100.0).round())
    };
    assert_eq!([1, 2, 5, 6].map(used), [Some(56.0), Some(49.0), Some(28.0), None]);
}

#[test]
fn a_misspelt_each_is_warned_of_counted_listed_and_a_fault_for_doctor() {
    let folder = Folder::new();
    folder.write("b.toml", "[[budget]]\nusd = 0.05\neach = \"tag.tennant\"");
    let budgets = tracing_llm::Budgets::from_file(folder.path("b.toml")).unwrap();
    let metered = Metered::with(|builder| builder.ledger(folder.path("a.jsonl")).budgets(budgets));
    tenant("acme").in_scope(|| (0..3).for_each(|_| answer(request().admit_blocking().unwrap())));

    let health = metered.telemetry.shutdown();
    assert_eq!((health.unplaced_calls, health.warnings.len()), (3, 1));
    assert!(health.warnings[0].contains("no `tag.tennant`"));
    let listed = folder.run("budgets a.jsonl --budgets b.toml --json").json();
    assert_eq!(
        listed["unplaced"],
        json!([{"budget": "$0.05 for each tag.tennant", "calls": 3, "cost_usd": 0.0105}])
    );
    folder.run("budgets a.jsonl --budgets b.toml").prints("3 calls").prints("Check the spelling");
    folder
        .run("doctor --ledger a.jsonl --budgets b.toml")
        .exits(1)
        .prints("The calls have tag.tenant");
}

#[test]
fn before_the_first_call_no_tag_is_taken_for_misspelt() {
    let folder = Folder::new();
    folder.write("b.toml", "[[budget]]\nusd = 0.05\neach = \"tag.tenant\"").write("a.jsonl", "");
    let listed = folder.run("budgets a.jsonl --budgets b.toml --json").json();
    assert_eq!(listed["unknown_tags"], json!([]));
}

#[test]
fn a_file_that_caps_nothing_is_a_fault() {
    let folder = Folder::new();
    folder.write("empty.toml", "\u{feff}\r\n").write("bare.toml", "# usd = 5\n");
    assert!(tracing_llm::Budgets::from_file(folder.path("empty.toml")).unwrap_err().is_budgets());
    folder.run("doctor --budgets empty.toml").exits(1).prints("it is empty");
    folder.run("doctor --budgets bare.toml").exits(1).prints("Nothing is capped");
    let budgets = tracing_llm::Budgets::from_file(folder.path("bare.toml")).unwrap();
    let warnings = Metered::with(|builder| builder.budgets(budgets)).telemetry.health().warnings;
    assert!(warnings[0].contains("caps nothing"));
}

#[cfg(unix)]
#[test]
fn on_a_full_disk_processes_do_not_each_spend_the_cap() {
    if role().is_some() {
        let _telemetry = tracing_llm::builder().without_log().enforce(five_cents()).init().unwrap();
        let (calls, refusal) = exhaust(request);
        return pause(&format!("{calls} {}", refusal.to_string().contains("cannot be written")));
    }
    let folder = Folder::new();
    let filler = json!({"v": 2, "spend": false, "padding": "x".repeat(9000)});
    fs::write(folder.path("a.jsonl"), format!("{filler}\n")).unwrap();
    let start = || {
        let mut command = child("agent");
        command.env("TRACING_LLM_LEDGER", folder.path("a.jsonl"));
        let mut running = Running::start(&mut with_room_for(8, &command));
        let said = running.says.next().unwrap().unwrap();
        (running, said)
    };
    let (first, said) = start();
    assert_eq!(said, "15 false", "alone, it keeps the cap by itself");
    assert_eq!(start().1, "0 true");
    drop(first);
    assert_eq!(start().1, "0 true", "nobody knows what the first has spent");
    eventually(|| folder.run("report a.jsonl --json").json()["coverage"] == "partial");
}

#[test]
fn a_release_does_not_discount_usage_that_comes_later() {
    let folder = Folder::new();
    let line = |more: serde_json::Value| {
        let mut line = json!({"v": 2, "time": jiff::Timestamp::now(), "response_id": "resp_0123456789abcdef01234567"});
        line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        format!("{line}\n")
    };
    let cut = json!({"id": "a", "state": "unreported", "cost_gaps": ["usage"], "charge": {"usd": 1, "tokens": 1}});
    folder.write("b.toml", "[[budget]]\nusd = 10").write("a.jsonl", line(cut));
    assert_eq!(folder.run("budgets release a.jsonl --json").json()["calls"], 1);

    let fetched = json!({
        "id": "b", "source": "fetch", "state": "measured", "input_tokens": 1, "output_tokens": 1,
        "cost_usd": 4, "cost_max_usd": 12, "cost_gaps": ["tier"],
    });
    folder.write("a.jsonl", folder.read("a.jsonl") + &line(fetched));
    let listed = folder.run("budgets a.jsonl --budgets b.toml --json").json();
    assert_eq!(listed["allowances"][0]["charged_usd"], 12.0);
}

#[test]
fn an_allowance_is_foretold_to_be_full_at_its_recent_rate_and_only_from_the_present() {
    let (folder, now) = (Folder::new(), jiff::Timestamp::now());
    let midnight = jiff::Timestamp::from_second((now.as_second() / 86_400 - 1) * 86_400).unwrap();
    let line = json!({"v": 2, "id": "a", "time": midnight, "state": "measured", "input_tokens": 1, "cost_usd": 5});
    folder.write("b.toml", "[[budget]]\nusd = 10").write("a.jsonl", format!("{line}\n"));
    let full_at = |more| {
        let listed = folder.run(&format!("budgets a.jsonl --budgets b.toml --json{more}")).json();
        listed["allowances"][0]["full_at"].as_str().map(|it| it.parse::<jiff::Timestamp>().unwrap())
    };
    // The second half takes as long as the first.
    let expected = now + now.duration_since(midnight);
    assert!(full_at(String::new()).unwrap().duration_since(expected).as_secs().abs() < 600);
    assert_eq!(full_at(format!(" --at {midnight}")), None);
}
