//! The order in which calls are admitted, and how long they wait.

use std::{fs, pin::pin, sync::mpsc, time::Duration};

use futures::{executor::block_on, future::join_all, poll};
use jiff::Timestamp;
use tracing_llm::BudgetStatus;

use super::{holds::both, *};
use crate::support::{Metered, process::must_return};

fn at(time: &'static str) -> impl Fn() -> CallBuilder<'static> {
    move || request().at(time.parse::<Timestamp>().unwrap())
}

#[test]
fn calls_are_admitted_in_the_order_of_their_arrival_whichever_is_polled_first() {
    // One hold fills it, and a call that is never sent costs nothing.
    both(
        |builder| builder.enforce(Budget::cost(dollars(0.001))),
        |_| {
            block_on(async {
                let first = request().admit().await.unwrap();
                let mut waiting = Vec::new();
                for number in 0..20 {
                    let mut call = Box::pin(async move { (number, request().admit().await) });
                    assert!(poll!(call.as_mut()).is_pending());
                    waiting.push(call);
                }
                first.fail("not_sent");
                let (sender, admitted) = mpsc::channel();
                let end = |call| async {
                    let (number, call): (u8, Result<Call, Refusal>) = Box::pin(call).await;
                    sender.send(number).unwrap();
                    call.unwrap().fail("not_sent");
                };
                join_all(waiting.into_iter().rev().map(end)).await;
                assert!(admitted.try_iter().eq(0..20));
            })
        },
    );
}

#[test]
fn calls_that_wait_across_midnight_are_held_to_the_day_in_which_they_began() {
    both(
        |builder| builder.enforce(five_cents().per_day()),
        |metered| {
            let late = |_| async { at("2026-10-24T23:59:59Z")().admit().await };
            block_on(async {
                let mut calls: Vec<_> = (0..50).map(late).map(Box::pin).collect();
                let mut running = vec![calls.remove(0).await.unwrap()];
                answer(at("2026-10-25T00:00:01Z")().start());
                for call in calls {
                    running.drain(..).for_each(answer);
                    running.extend(call.await);
                }
                running.into_iter().for_each(answer);
            });
            assert_eq!(metered.total().measured, 15 + 1);
        },
    );
}

#[test]
fn the_cap_holds_after_the_clock_has_jumped_forward_and_back() {
    both(
        |builder| builder.enforce(five_cents().per_month()),
        |_| {
            (0..5).for_each(|_| answer(at("2026-10-24T12:00:00Z")().admit_blocking().unwrap()));
            answer(at("2036-01-01T00:00:00Z")().admit_blocking().unwrap());
            assert_eq!(exhaust(at("2026-10-24T12:00:05Z")).0, 15 - 5);
        },
    );
}

#[test]
fn a_call_is_refused_for_now_if_the_ledger_is_not_read_in_time_and_blocks_no_thread_meanwhile() {
    must_return(|| {
        let folder = tempfile::tempdir().unwrap();
        let ledger = folder.path().join("ledger.jsonl");
        // As if another process were choosing the index.
        fs::create_dir(folder.path().join(".ledger.jsonl.index")).unwrap();
        let turn = fs::File::create(folder.path().join(".ledger.jsonl.index/turn")).unwrap();
        turn.lock().unwrap();
        let _metered = Metered::with(|builder| {
            builder.enforce(five_cents()).budget_wait(Duration::ZERO).ledger(&ledger)
        });
        let refusal = block_on(async {
            let mut call = pin!(request().admit());
            assert!(poll!(call.as_mut()).is_pending());
            call.await.unwrap_err()
        });
        assert!(refusal.is_temporary() && refusal.to_string().contains("still being read"));

        drop(turn);
        assert_eq!(exhaust(request).0, 15);
    });
}

#[test]
fn questions_that_overlap_are_all_answered_even_after_shutdown() {
    must_return(|| {
        let folder = tempfile::tempdir().unwrap();
        let metered = Metered::with(|builder| builder.ledger(folder.path().join("ledger.jsonl")));
        answer(request().start());
        metered.telemetry.shutdown();
        let reader = metered.telemetry.reader();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        let status = block_on(reader.check_async(&Budget::tokens(1)));
                        assert_eq!(status, BudgetStatus::Exceeded);
                    }
                });
            }
        });
    });
}
