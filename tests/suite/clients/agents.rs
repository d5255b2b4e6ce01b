//! rig's agents, whose own spans sum to as much as three times the truth.

use futures::TryStreamExt;
use rig_agent::{
    Agent, AgentBuilder,
    tool::{DynamicTool, ToolOutput},
};
use rig_core::message::ToolName;
use scripted::{Provider, Reply, Twist};
use serde_json::json;
use tracing::{Instrument, info_span};
use tracing_llm::{Budget, Coverage, Outcome, Run, State, Usd};

use super::{
    counts,
    driver::{APIS, Client, Mode, Way, rig_model},
    metered, with_spans_on_and_off,
};
use crate::support::Metered;

/// Each API, whole and streamed: with the adapter and rig's spans on and off, and with no adapter.
async fn each_way(test: impl AsyncFn(&Way, &Metered)) {
    let ways = |has_adapter| {
        let way = move |api, mode| Way { has_adapter, ..Way::new(Client::Rig, api, mode) };
        APIS.into_iter().flat_map(move |api| [way(api, Mode::Whole), way(api, Mode::Stream)])
    };
    for way in ways(true) {
        for metered in with_spans_on_and_off() {
            test(&way, &metered).await;
            metered.finish();
        }
    }
    for way in ways(false) {
        let metered = metered();
        test(&way, &metered).await;
        metered.finish();
    }
}

fn agent(way: &Way, provider: &Provider, name: &str, tool: DynamicTool) -> Agent {
    AgentBuilder::new(rig_model(way, &provider.url))
        .name(name)
        .max_tokens(16)
        .dynamic_tool(tool)
        .build()
}

pub fn clock() -> DynamicTool {
    let noon = |_| Box::pin(async { Ok(ToolOutput::text("noon")) }) as _;
    DynamicTool::new(ToolName::new("clock").unwrap(), "The time", json!({"type": "object"}), noon)
}

/// Says whether the run succeeded.
async fn run(way: &Way, agent: &Agent, max_turns: usize) -> bool {
    let run = agent.prompt("What time is it?").max_turns(max_turns);
    match way.mode {
        Mode::Whole => run.await.is_ok(),
        _ => run.stream().try_collect::<Vec<_>>().await.is_ok(),
    }
}

fn three_turns() -> [Reply; 3] {
    [
        Reply::new(100, 10).calling("clock", "{}"),
        Reply::new(200, 20).calling("clock", "{}"),
        Reply::new(300, 30),
    ]
}

#[tokio::test]
async fn three_turns_are_600_and_60_with_or_without_an_enclosing_span() {
    each_way(async |way, metered| {
        let provider = Provider::start(three_turns());
        assert!(run(way, &agent(way, &provider, "main", clock()), 5).await, "{way}");
        assert_eq!(metered.counts(), (3, Some(600), Some(60)), "{way}");

        let provider = Provider::start(three_turns());
        let agent = agent(way, &provider, "main", clock());
        assert!(run(way, &agent, 5).instrument(info_span!("job", usage_id = "job")).await);
        assert_eq!(counts(metered.summary().usage_id("job").unwrap()), provider.count(), "{way}");
        assert_eq!((metered.total().calls, metered.total().unattributed), (6, 0), "{way}");
        assert_eq!(metered.total().coverage, Coverage::Complete, "{way}");
    })
    .await;
}

#[tokio::test]
async fn a_sub_agent_that_runs_twice_makes_800_and_100_split_by_name() {
    each_way(async |way, metered| {
        let ask =
            |input, output| Reply::new(input, output).calling("helper", r#"{"prompt": "Go"}"#);
        let help = || Reply::new(100, 20);
        let provider =
            Provider::start([ask(100, 10), help(), ask(200, 20), help(), Reply::new(300, 30)]);
        let helper = agent(way, &provider, "helper", clock()).into_tool().unwrap();
        assert!(run(way, &agent(way, &provider, "main", helper), 5).await, "{way}");

        assert_eq!(metered.counts(), (5, Some(800), Some(100)), "{way}");
        // Only rig's spans know the agents' names.
        if tracing::span_enabled!(target: "rig", tracing::Level::INFO, usage_id) {
            let summary = metered.summary();
            assert_eq!(
                counts(summary.usage_id("main").unwrap()),
                (3, Some(600), Some(60)),
                "{way}"
            );
            assert_eq!(
                counts(summary.usage_id("helper").unwrap()),
                (2, Some(200), Some(40)),
                "{way}"
            );
        } else {
            assert_eq!(metered.summary().groups.len(), 1);
        }
    })
    .await;
}

#[tokio::test]
async fn a_run_whose_third_turn_fails_keeps_the_first_two() {
    each_way(async |way, metered| {
        let [first, second, _] = three_turns();
        let provider = Provider::start([first, second, Reply::refusal(500)]);
        assert!(!run(way, &agent(way, &provider, "main", clock()), 5).await, "{way}");

        assert_eq!(metered.counts(), (3, Some(300), Some(30)), "{way}");
        let last = metered.records().pop().unwrap();
        assert_eq!(
            (last.state, last.outcome == Outcome::Error),
            (State::Unreported, way.has_adapter)
        );
    })
    .await;
}

#[tokio::test]
async fn a_run_that_hits_its_turn_limit_keeps_its_turns() {
    each_way(async |way, metered| {
        let provider = Provider::start(three_turns());
        assert!(!run(way, &agent(way, &provider, "main", clock()), 2).await, "{way}");
        assert_eq!(metered.counts(), (2, Some(300), Some(30)), "{way}");
    })
    .await;
}

#[tokio::test]
async fn a_run_that_is_dropped_in_its_third_turn_keeps_the_first_two() {
    each_way(async |way, metered| {
        let [first, second, _] = three_turns();
        let provider = Provider::start([first, second, Reply::new(0, 0).with(Twist::NoAnswer)]);
        let agent = agent(way, &provider, "main", clock());
        tokio::select! {
            _ = run(way, &agent, 5) => panic!("{way} ended"),
            () = super::until(|| provider.requests().len() == 3) => {}
        }

        assert_eq!(metered.counts(), (3, Some(300), Some(30)), "{way}");
        assert_eq!(metered.total().coverage, Coverage::Partial);
    })
    .await;
}

#[tokio::test]
async fn a_turn_without_usage_makes_the_total_partial() {
    each_way(async |way, metered| {
        let [first, second, third] = three_turns();
        let provider = Provider::start([first, second.with(Twist::NoUsage), third]);
        assert!(run(way, &agent(way, &provider, "main", clock()), 5).await, "{way}");

        assert_eq!(metered.counts(), (3, Some(400), Some(40)), "{way}");
        assert_eq!((metered.total().unreported, metered.total().coverage), (1, Coverage::Partial));
    })
    .await;
}

#[tokio::test]
async fn a_looping_agent_is_stopped_by_its_runs_budget() {
    each_way(async |way, _| {
        if !way.has_adapter {
            return;
        }
        // A turn costs $0.003, so the fourth takes the run past a cent.
        let provider = Provider::start([Reply::new(1000, 100).calling("clock", "{}")]);
        let run = Run::with_budget(Budget::cost(Usd::from_cents(1)));
        let agent = agent(way, &provider, "main", clock());
        let looping = agent.prompt("What time is it?").max_turns(1000);
        // rig takes its parent span here, before the future is put in the run.
        let error: anyhow::Error = match way.mode {
            Mode::Whole => looping.into_future().instrument(run.span()).await.unwrap_err().into(),
            _ => looping
                .stream()
                .try_collect::<Vec<_>>()
                .instrument(run.span())
                .await
                .unwrap_err()
                .into(),
        };
        assert!(tracing_llm::is_refusal(&*error), "{way}: {error:?}");
        assert_eq!(
            (provider.count().0, run.summary().total.display_cost().as_str()),
            (4, "$0.012"),
            "{way}"
        );
    })
    .await;
}
