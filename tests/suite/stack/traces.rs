//! Jaeger holds an agent's tree, over either protocol, through the collector or straight.

use serde_json::{Value, json};

use super::{
    agent::{self, Runtime, Service, Step},
    dashboard::View,
    eventually, same,
    servers::{Jaeger, Protocol, Stack},
    work::Work,
};

const CALLS: [Work; 3] = [Work::Stream, Work::Embeddings(40), Work::Chat(100)];

/// Each span beneath its parents, with the usage that Jaeger holds as integers.
const TREE: [&str; 6] = [
    "invoke_agent lead",
    "invoke_agent lead > chat claude-sonnet-4-5 (cache_creation.input_tokens=200 cache_read.input_tokens=1000 cache_write.input_tokens=200 input_tokens=1210 output_tokens=50)",
    "invoke_agent lead > execute_tool search",
    "invoke_agent lead > execute_tool search > embeddings text-embedding-3-small (input_tokens=40)",
    "invoke_agent lead > execute_tool shell",
    "invoke_agent lead > execute_tool shell > chat gpt-4o (input_tokens=100 output_tokens=70 reasoning.output_tokens=30)",
];

/// The last call is made by a child process.
fn run() -> [Step; 1] {
    let [stream, embeddings, chat] = CALLS.map(Step::Call);
    let search = Step::Tool("search".into(), vec![embeddings]);
    let shell = Step::Tool("shell".into(), vec![Step::Delegate(vec![chat])]);
    [Step::Agent("lead".into(), vec![stream, search, shell])]
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn the_tree_and_the_totals_arrive_over_either_protocol_from_any_runtime() {
    if agent::played() {
        return;
    }
    let stack = Stack::start();
    for protocol in [Protocol::Http, Protocol::Grpc] {
        for runtime in [Runtime::None, Runtime::CurrentThread, Runtime::MultiThread] {
            let name = format!("{protocol:?}-{runtime:?}");
            let mut service = Service::new(&name, &stack.collector.otlp, protocol);
            service.runtime = runtime;
            let mut agent = service.start();
            agent.run(&run());
            agent.finish();

            assert_eq!(agent.stderr(), "", "{name}");
            assert_has_tree(&stack.jaeger, &name);
            let total = CALLS.into_iter().map(Work::figures).sum();
            let view =
                || View { service: &name, usage_id: "lead", ..View::last_hour(&stack.prometheus) };
            eventually(|| view().shows(&total));
        }
    }
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn straight_at_jaeger_traces_flow_and_one_message_explains_the_metrics() {
    if agent::played() {
        return;
    }
    let jaeger = Jaeger::start();
    for protocol in [Protocol::Http, Protocol::Grpc] {
        let service = Service::new(&format!("{protocol:?}"), &jaeger.otlp, protocol);
        let mut agent = service.start_eager();
        agent.run(&run());
        agent.wait_until(|health| health.failed_metric_exports >= 3);
        let (health, stderr) = (agent.finish(), agent.stderr());

        assert_has_tree(&jaeger, &service.name);
        assert_eq!((health.lost_spans, health.metric_exports), (0, 0));
        let [message] = stderr.lines().collect::<Vec<_>>()[..] else { panic!("{stderr}") };
        for part in ["it takes no metrics", "Jaeger", "OTEL_METRICS_EXPORTER=none"] {
            assert!(message.contains(part), "{message}");
        }
    }
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn long_values_and_odd_names_stop_neither_traces_nor_the_dashboard() {
    const NAME: &str = r#"say "hi": a\b"#;
    if agent::played() {
        return;
    }
    let stack = Stack::start();
    let service = Service::new("odd", &stack.collector.otlp, Protocol::Http);
    // Each in a request of its own, and more than the collector has consumers.
    for _ in 0..11 {
        let mut agent = service.start();
        agent.run(&[Step::Tool("x".repeat(70_000), vec![])]);
        agent.finish();
    }
    let mut agent = service.start();
    agent.run(&[Step::UsageId(NAME.into(), vec![Step::Call(Work::Chat(100))])]);
    agent.finish();

    eventually(|| same("spans", stack.jaeger.spans("odd", json!({})).len(), 13));
    assert_eq!(stack.jaeger.spans("odd", json!({"usage_id": NAME})).len(), 2);
    // As Grafana's `regex` format writes it.
    let usage_id = &NAME.replace('\\', r"\\");
    let view = || View { usage_id, ..View::last_hour(&stack.prometheus) };
    eventually(|| view().shows(&Work::Chat(100).figures()));
    // What the alert on a stuck queue reads.
    let queues = || {
        stack
            .prometheus
            .ask("query", &[("query", "otelcol_exporter_queue_size{exporter!=''} == 0")])
    };
    eventually(|| same("empty queues", queues().len(), 2));
}

#[track_caller]
fn assert_has_tree(jaeger: &Jaeger, service: &str) {
    let spans = eventually(|| {
        // The search that a usage id on the dashboard links to.
        let spans = jaeger.spans(service, json!({"usage_id": "lead"}));
        let mut tree: Vec<_> = spans.iter().map(|span| path(span, &spans) + &usage(span)).collect();
        tree.sort();
        same(service, tree, TREE.map(String::from).into()).map(|()| spans)
    });
    assert!(spans.iter().all(|span| span["traceID"] == spans[0]["traceID"]), "{spans:#?}");
    let process =
        |name: &str| &spans.iter().find(|span| span["operationName"] == name).unwrap()["processID"];
    assert_ne!(process("chat gpt-4o"), process("execute_tool shell"));
}

fn path(span: &Value, spans: &[Value]) -> String {
    let name = span["operationName"].as_str().unwrap();
    let Some(reference) = span["references"].get(0) else { return name.to_owned() };
    let parent = spans.iter().find(|span| span["spanID"] == reference["spanID"]);
    format!("{} > {name}", parent.map_or("(missing)".to_owned(), |parent| path(parent, spans)))
}

fn usage(span: &Value) -> String {
    let count = |tag: &Value| {
        let name = tag["key"].as_str()?.strip_prefix("gen_ai.usage.")?;
        (tag["type"] == "int64").then(|| format!("{name}={}", tag["value"]))
    };
    let mut counts: Vec<_> = span["tags"].as_array().unwrap().iter().filter_map(count).collect();
    counts.sort();
    if counts.is_empty() { String::new() } else { format!(" ({})", counts.join(" ")) }
}
