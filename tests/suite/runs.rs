//! The cost of one run.

use tracing::{Instrument, Span, dispatcher::with_default, info_span};
use tracing_llm::{Budget, Call, Coverage, Run, Usd};

use crate::support::{Metered, responses::*};

#[tokio::test]
async fn a_run_has_its_own_calls_once_each_spawned_tasks_included() {
    let metered = Metered::start();
    let (outer, other) = (Run::start(), Run::start());
    let inner = outer.span().in_scope(Run::start);
    other.span().in_scope(|| call_chat(&long_id(1), 7000, 700));
    let work = async {
        tokio::spawn(async { call_chat("", 100, 10) }.in_current_span()).await.unwrap();
        let (span, dispatch) = (Span::current(), metered.dispatch.clone());
        std::thread::spawn(move || {
            with_default(&dispatch, || span.in_scope(|| call_chat("", 200, 20)))
        })
        .join()
        .unwrap();
        post(RESPONSES_URL).body(&response(&long_id(2), None));
        (0..3).for_each(|_| fetch(&long_id(2), Some((400, 40))));
        fetch(&long_id(1), Some((7000, 700)));
    };
    work.instrument(outer.span()).await;
    inner.span().in_scope(|| {
        info_span!("condense", usage_id = "condenser").in_scope(|| call_chat("", 800, 80))
    });
    let open = inner.span().in_scope(|| post(CHAT_URL));

    let counts = |run: &Run| {
        let total = run.summary().total;
        (total.calls, total.input_tokens.unwrap(), total.in_flight, total.coverage)
    };
    let complete = Coverage::Complete;
    assert_eq!(
        [&outer, &inner, &other].map(counts),
        [(4, 1500, 1, complete), (1, 800, 1, complete), (1, 7000, 0, complete)]
    );
    assert_eq!(outer.summary().usage_id("condenser").unwrap().calls, 1);
    drop(open);
    assert_eq!(counts(&inner), (2, 800, 0, Coverage::Partial));
}

#[test]
fn a_runs_budget_is_its_own_and_outlives_the_handle() {
    let _metered = Metered::start();
    let admitted = |span: Span| {
        let call = || Call::for_request("POST", CHAT_URL).unwrap().model("gpt-4o").admit_blocking();
        let answer = chat("", 1000, 100).to_string();
        let calls = (0..100).map_while(|_| span.in_scope(call).ok());
        calls.map(|call| call.body(answer.as_bytes())).count()
    };
    let cents = |cents| Budget::cost(Usd::from_cents(cents));
    let outer = Run::with_budget(cents(2));
    let inner = || outer.span().in_scope(|| Run::with_budget(cents(1))).span();
    assert_eq!(
        [inner(), inner(), inner(), Run::with_budget(cents(1)).span()].map(admitted),
        [3, 3, 0, 3]
    );
}

#[test]
fn a_run_that_cannot_see_all_its_calls_says_so() {
    assert_eq!(Run::start().summary().coverage, Coverage::NoData);
    let _metered = Metered::start();
    let run = Run::start();
    run.span().in_scope(|| call_chat("", 1000, 100));
    run.span().in_scope(tracing_llm::child_env);
    assert_eq!(run.summary().total.display_cost(), "≥ $0.0035");
}
