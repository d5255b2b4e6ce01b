//! The reference names everything that is exported, and every variable and count of health.

use std::{collections::BTreeSet, fs, path::Path};

use futures::{StreamExt, executor::block_on, stream};
use tracing_llm::Health;

use crate::support::{Metered, responses::*};

const PAGES: &str = concat!(
    include_str!("../../docs/reference/spans.md"),
    include_str!("../../docs/reference/metrics.md"),
    include_str!("../../docs/reference/backends.md"),
    include_str!("../../docs/reference/health.md"),
    include_str!("../../docs/reference/variables.md"),
);

#[track_caller]
fn assert_documented(names: impl IntoIterator<Item = String>) {
    let names: BTreeSet<_> = names.into_iter().collect();
    assert!(!names.is_empty());
    let missing: Vec<_> =
        names.iter().filter(|name| !PAGES.contains(&format!("`{name}`"))).collect();
    assert!(missing.is_empty(), "the reference lacks {missing:#?}");
}

/// The code of a file, or of the files in a folder, less their tests.
fn source(path: impl AsRef<Path>) -> String {
    let path = crate::support::repository().join(path);
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| source(entry.unwrap().path())).collect();
    }
    fs::read_to_string(path).unwrap().split("#[cfg(test)]").next().unwrap().to_owned()
}

/// What stands between each `opening` and the next quote.
fn quoted<'a>(code: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(opening).skip(1).filter_map(|rest| Some(rest.split_once('"')?.0))
}

#[test]
fn the_reference_names_all_that_an_agent_exports() {
    let metered = Metered::with(|builder| builder.time_every_chunk());
    tracing_llm::agent_span("writer").in_scope(|| {
        let events = anthropic_events("").into_iter().map(|event| Ok::<_, ()>(sse(&event)));
        block_on(post("https://api.anthropic.com/v1/messages").bytes(stream::iter(events)).count());
        tracing_llm::tool_span("search").in_scope(|| call_chat("", 100, 20));
        post(CHAT_URL).fail("timeout");
    });

    let exported = metered.finish();
    let points = || exported.metrics.values().flatten();
    let attributes = exported.spans.iter().map(|span| &span.attributes);
    let objects = attributes.chain(points().map(|point| &point.labels));
    assert_documented(objects.flat_map(|object| object.as_object().unwrap().keys().cloned()));
    assert_documented(points().map(|point| point.metric.clone()));
}

/// No one run exports them all.
#[test]
fn the_reference_names_every_attribute_and_metric_in_the_source() {
    let names = source("src/model/attribute.rs");
    let (current, _older) = names.split_once("fn renamed").unwrap();
    let code = [
        current,
        &source("src/call/attributes.rs"),
        &source("src/export/annotate.rs"),
        &source("src/export/backend.rs"),
        &source("src/export/cap.rs"),
        &source("src/export/metrics"),
    ]
    .concat();
    for namespace in ["gen_ai.", "tracing_llm.", "openai.", "server.", "http.", "error."] {
        let opening = format!("\"{namespace}");
        let names = quoted(&code, &opening).filter(|name| !name.is_empty() && !name.ends_with('.'));
        assert_documented(names.map(|name| format!("{namespace}{name}")));
    }
    assert_documented(quoted(&code, "usage!(\"").map(|count| format!("gen_ai.usage.{count}")));
}

#[test]
fn the_reference_names_every_code_variable_and_health_count() {
    let errors = source("src/wire/error.rs");
    assert_documented(quoted(&errors, "    (\"").chain(quoted(&errors, "= \"")).map(String::from));
    for file in ["src/setup/env.rs", "src/pipeline/health.rs"] {
        assert_documented(
            quoted(&source(file), "= \"").filter(|name| *name != "otel").map(String::from),
        );
    }
    let health = serde_json::to_value(Health::default()).unwrap();
    assert_documented(health.as_object().unwrap().keys().cloned());
}
