//! What becomes of calls, metrics and spans when a server is killed.

use serde_json::json;

use super::{
    agent::{self, Service, Step},
    dashboard::View,
    eventually,
    figures::{Figures, cell},
    same,
    servers::{Protocol, Stack},
    work::Work,
};

/// Each is one span.
const BEFORE: [Work; 2] = [Work::Chat(100), Work::Stream];
const DURING: [Work; 3] = [Work::Chat(2000), Work::Stream, Work::Embeddings(300)];
const AFTER: [Work; 1] = [Work::Chat(40_000)];

fn total(phases: &[&[Work]]) -> Figures {
    phases.concat().into_iter().map(Work::figures).sum()
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn while_the_collector_is_down_calls_go_on_and_nothing_is_lost() {
    if agent::played() {
        return;
    }
    let mut stack = Stack::start();
    for protocol in [Protocol::Http, Protocol::Grpc] {
        let service = Service::new(&format!("{protocol:?}"), &stack.collector.otlp, protocol);
        let name = service.name.as_str();
        let view = |prometheus| View { service: name, ..View::last_hour(prometheus) };
        let mut agent = service.start_eager();
        agent.run(&BEFORE.map(Step::Call));
        agent.wait_until(|health| health.exported_spans == BEFORE.len() as u64);
        eventually(|| view(&stack.prometheus).shows(&total(&[&BEFORE])));

        stack.collector.program.kill();
        agent.run(&DURING.map(Step::Call));
        let health = agent.wait_until(|it| it.failed_metric_exports > 0 && !it.warnings.is_empty());
        let is_explained = |warning: &String| warning.contains("the connection was refused");
        assert!(health.warnings.iter().any(is_explained), "{health:#?}");
        view(&stack.prometheus).shows(&total(&[&BEFORE])).unwrap();

        stack.collector.program.restart();
        eventually(|| view(&stack.prometheus).shows(&total(&[&BEFORE, &DURING])));
        agent.run(&AFTER.map(Step::Call));
        let health = agent.finish();
        eventually(|| view(&stack.prometheus).shows(&total(&[&BEFORE, &DURING, &AFTER])));

        let delivered = BEFORE.len() + DURING.len() + AFTER.len();
        assert_eq!((health.exported_spans, health.lost_spans), (delivered as u64, 0));
        eventually(|| same("spans", stack.jaeger.spans(name, json!({})).len(), delivered));
        let losses = health.failed_metric_exports as f64;
        assert_eq!(view(&stack.prometheus).stat("Losses"), Some(cell(losses)));
    }
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn what_the_collector_took_survives_its_own_death_and_the_backends() {
    if agent::played() {
        return;
    }
    let mut stack = Stack::start();
    stack.prometheus.program.kill();
    stack.jaeger.program.kill();
    let service = Service::new("short", &stack.collector.otlp, Protocol::Http);
    let mut agent = service.start();
    agent.run(&DURING.map(Step::Call));
    agent.finish();

    stack.collector.program.restart();
    stack.prometheus.program.restart();
    stack.jaeger.program.restart();
    eventually(|| View::last_hour(&stack.prometheus).shows(&total(&[&DURING])));
    eventually(|| same("spans", stack.jaeger.spans("short", json!({})).len(), DURING.len()));
}
