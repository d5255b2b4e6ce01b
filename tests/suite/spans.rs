//! Spans that other code makes.

use std::time::Duration;

use serde_json::json;
use tracing::{Instrument, field::Empty, info_span, instrument::WithSubscriber};
use tracing_llm::{Coverage, Outcome, Source, State, Unreadable, agent_span, tool_span};

use crate::support::{Metered, responses::*};

#[test]
fn counts_may_be_signed_unsigned_or_text() {
    let metered = Metered::start();
    drop(info_span!("a", gen_ai.usage.input_tokens = 1_i64, gen_ai.usage.output_tokens = 10_u64));
    drop(info_span!("b", gen_ai.usage.input_tokens = "2", gen_ai.usage.output_tokens = %20));
    drop(info_span!("c", gen_ai.usage.input_tokens = ?Some(4), gen_ai.usage.output_tokens = 40.0));

    assert_eq!(metered.counts(), (3, Some(7), Some(70)));
    metered.finish();
}

#[test]
fn older_spellings_are_read_and_not_written() {
    let metered = Metered::with(|builder| builder.backend(tracing_llm::Backend::OpenTelemetry));
    drop(info_span!(
        "old",
        gen_ai.system = "anthropic",
        gen_ai.request.model = "claude-sonnet-4-5",
        gen_ai.request.max_tokens = 64_u32,
        gen_ai.response.finish_reasons = r#"["end_turn"]"#,
        gen_ai.usage.prompt_tokens = 1210_u64,
        gen_ai.usage.cache_read_input_tokens = 1000_u64,
        gen_ai.usage.cache_creation.input_tokens = 200_u64,
        gen_ai.usage.completion_tokens = 50_u64,
        gen_ai.usage.reasoning_tokens = 5_u64,
    ));

    assert_eq!(metered.record().source, Source::Span);
    assert_eq!(
        metered.finish().span("old").attributes,
        json!({
            "target": "suite::spans",
            "usage_id": "default",
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": "claude-sonnet-4-5",
            "gen_ai.request.max_tokens": 64,
            "gen_ai.response.finish_reasons": ["end_turn"],
            "gen_ai.usage.input_tokens": 1210,
            "gen_ai.usage.cache_read.input_tokens": 1000,
            "gen_ai.usage.cache_write.input_tokens": 200,
            "gen_ai.usage.output_tokens": 50,
            "gen_ai.usage.reasoning.output_tokens": 5,
            // 10 at $3, 1,000 at $0.30, 200 at $3.75 and 50 at $15 a million.
            "gen_ai.usage.cost.amount": 0.00183,
            "gen_ai.usage.cost.currency": "USD",
            "gen_ai.usage.cost.source": "catalog",
            "tracing_llm.state": "measured",
            "tracing_llm.outcome": "ok",
        })
    );
}

#[test]
fn the_last_write_wins() {
    let metered = Metered::start();
    let span = info_span!(
        "chat",
        gen_ai.response.model = "a",
        gen_ai.usage.input_tokens = 100,
        gen_ai.usage.output_tokens = Empty
    );
    span.record("gen_ai.usage.output_tokens", 7).record("gen_ai.usage.output_tokens", 20);
    span.record("gen_ai.response.model", "b");
    drop(span);

    assert_eq!(metered.counts(), (1, Some(100), Some(20)));
    assert_eq!(metered.finish().span("chat").attributes["gen_ai.response.model"], "b");
}

#[test]
fn a_call_without_usage_is_unknown_and_not_zero() {
    let metered = Metered::start();
    drop(info_span!("chat", gen_ai.operation.name = "chat", gen_ai.usage.input_tokens = Empty));

    assert_eq!(metered.counts(), (1, None, None));
    assert_eq!(
        (metered.record().state, metered.total().coverage),
        (State::Unreported, Coverage::Partial)
    );
    let exported = metered.finish();
    assert_eq!(exported.span("chat").attributes["gen_ai.usage.input_tokens"], json!(null));
    assert_eq!(exported.points("gen_ai.client.inference.operation.input_tokens").count(), 0);
}

#[test]
fn a_count_that_is_no_count_is_unreadable() {
    let metered = Metered::start();
    drop(info_span!("a", gen_ai.usage.input_tokens = -5, gen_ai.usage.output_tokens = 1));
    drop(info_span!("b", gen_ai.usage.input_tokens = "many", gen_ai.usage.output_tokens = 1));
    drop(info_span!("c", gen_ai.usage.input_tokens = u64::MAX, gen_ai.usage.output_tokens = 1));

    assert!(metered.records().iter().all(|record| record.unreadable == Some(Unreadable::BadCount)));
    assert_eq!(metered.counts(), (3, None, None));
    metered.finish();
}

#[test]
fn a_refusal_that_a_span_reports_lowers_no_coverage() {
    let metered = Metered::start();
    drop(info_span!("chat", gen_ai.operation.name = "chat", "error.type" = "429"));

    assert_eq!(
        (metered.record().outcome, metered.total().coverage),
        (Outcome::Error, Coverage::Complete)
    );
    assert!(metered.finish().span("chat").is_error());
}

#[test]
fn the_usage_id_is_the_nearest_field_else_the_nearest_agent() {
    let metered = Metered::start();
    call_chat("", 1, 1);
    agent_span("outer").in_scope(|| {
        tool_span("delegate").in_scope(|| agent_span("inner").in_scope(|| call_chat("", 2, 1)));
        info_span!("condense", usage_id = "condenser").in_scope(|| {
            info_span!("plain")
                .in_scope(|| agent_span("summariser").in_scope(|| call_chat("", 4, 1)));
        });
        call_chat("", 8, 1);
    });

    let (summary, exported) = (metered.summary(), metered.finish());
    for (usage_id, input) in [("default", 1), ("inner", 2), ("condenser", 4), ("outer", 8)] {
        assert_eq!(summary.usage_id(usage_id).unwrap().input_tokens, Some(input), "{usage_id}");
        let mut points = exported.points("gen_ai.client.inference.usage.input_tokens");
        assert_eq!(
            points.find(|point| point.labels["usage_id"] == usage_id).unwrap().sum,
            input as f64
        );
    }
    assert_eq!(exported.points("gen_ai.invoke_agent.duration").count(), 3);
    assert_eq!(exported.points("gen_ai.execute_tool.duration").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn names_are_inherited_across_awaits_and_tasks() {
    let metered = Metered::start();
    let tasks = (1..=8_u64).map(|task| {
        let work = async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let inner = async move { call_chat("", task, 1) };
            tokio::spawn(inner.in_current_span().with_current_subscriber()).await.unwrap();
        };
        let span =
            info_span!("task", usage_id = format!("task-{task}"), gen_ai.conversation.id = task);
        tokio::spawn(work.instrument(span).with_subscriber(metered.dispatch.clone()))
    });
    futures::future::try_join_all(tasks).await.unwrap();

    assert_eq!(metered.records().len(), 8);
    for record in metered.records() {
        let task = record.input_tokens.unwrap();
        assert_eq!(record.usage_id.as_str(), format!("task-{task}"));
        assert_eq!(record.conversation_id.unwrap().as_str(), task.to_string());
    }
}

#[test]
fn a_count_may_be_an_option_that_was_formatted_beforehand() {
    let metered = Metered::start();
    drop(info_span!(
        "chat",
        gen_ai.usage.input_tokens = %"Some(4)",
        gen_ai.usage.cache_read.input_tokens = %"None",
        gen_ai.usage.reasoning.output_tokens = ?None::<u64>,
        gen_ai.usage.output_tokens = ?Some("40"),
    ));

    assert_eq!(metered.counts(), (1, Some(4), Some(40)));
}

#[test]
fn usage_that_we_do_not_rewrite_is_exported_and_sums_once() {
    macro_rules! chat_span {
        ($name:literal) => {
            info_span!(
                $name,
                gen_ai.operation.name = "chat",
                gen_ai.provider.name = "openai",
                gen_ai.response.id = long_id(1),
                gen_ai.usage.prompt_tokens = 100_u64,
                gen_ai.usage.output_tokens = 20_u64,
                gen_ai.usage.total_tokens = 120_u64,
            )
        };
    }
    let metered = Metered::start();
    chat_span!("wrapper").in_scope(|| drop(chat_span!("call")));
    drop(chat_span!("duplicate"));

    let exported = metered.finish();
    let totals = |name| {
        let attributes = &exported.span(name).attributes;
        ["gen_ai.usage.total_tokens", "gen_ai.aggregated_usage.total_tokens"]
            .map(|key| attributes[key].as_u64())
    };
    assert_eq!(totals("call"), [Some(120), None]);
    assert_eq!(totals("wrapper"), [None, Some(120)]);
    assert_eq!(totals("duplicate"), [None, None]);
}
