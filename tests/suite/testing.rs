//! The helper for users' own tests. It installs a global subscriber, so each test is a process.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Barrier,
    thread,
};

use tokio::runtime::Builder;
use tracing_llm::{
    Usd,
    testing::{Measured, measure},
};

use crate::support::{
    process::{child, role, succeed},
    responses::*,
};

fn failure<T>(measured: &Measured<T>) -> String {
    let assert = AssertUnwindSafe(|| _ = measured.assert_cost_below(Usd::from_cents(1)));
    let panic = catch_unwind(assert).unwrap_err();
    panic
        .downcast_ref::<String>()
        .cloned()
        .or(panic.downcast_ref::<&str>().map(|it| it.to_string()))
        .unwrap()
}

#[test]
fn tests_at_once_on_either_runtime_each_get_their_own_calls_bare_spawns_included() {
    if role().is_none() {
        return drop(succeed(&mut child("alone")));
    }
    let together = Barrier::new(4);
    thread::scope(|scope| {
        for calls in 1..=4 {
            let mut runtime = if calls % 2 == 0 {
                Builder::new_current_thread()
            } else {
                Builder::new_multi_thread()
            };
            let block = async move |together: &Barrier| {
                together.wait();
                for _ in 0..calls {
                    tokio::spawn(async { call_chat("", 1000, 100) }).await.unwrap();
                }
                tokio::task::spawn_blocking(|| call_chat("", 10, 1)).await.unwrap();
                together.wait();
            };
            let (runtime, together) = (runtime.build().unwrap(), &together);
            scope.spawn(move || {
                let measured = runtime.block_on(measure(block(together)));
                measured.assert_calls(calls + 1);
                match calls {
                    ..3 => _ = measured.assert_cost_below(Usd::from_cents(1)),
                    _ => assert!(failure(&measured).contains("expected a cost below $0.01")),
                }
            });
        }
    });
}

#[tokio::test]
async fn what_is_unknown_is_never_below_a_limit() {
    if role().is_none() {
        return drop(succeed(&mut child("alone")));
    }
    assert!(failure(&measure(async {}).await).contains("no call was seen"));
    assert!(
        failure(&measure(async { drop(post(CHAT_URL)) }).await).contains("expected a cost below")
    );
    assert!(failure(&measure(async { post(CHAT_URL) }).await).contains("still in flight"));
    let on_a_thread = async {
        call_chat("", 1, 1);
        thread::spawn(|| call_chat("", 1_000_000, 1)).join().unwrap();
    };
    assert!(failure(&measure(on_a_thread).await).contains("could not be tied to it"));
}
