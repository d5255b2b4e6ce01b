//! Tags, and the other names that say whose a call is.

use http::{HeaderMap, StatusCode};
use serde_json::json;
use tracing::{field::Empty, info_span};
use tracing_llm::{Dimension, Report};

use crate::support::{
    Metered,
    process::{child, init, role, succeed},
    responses::*,
};

#[test]
fn the_nearest_span_wins_for_each_key_and_only_named_tags_are_labels() {
    let metered = Metered::with(|builder| builder.metric_tags(["plan"]).service_name("shop"));
    let request = info_span!("request", tag.tenant = Empty, tag.plan = "free", tag.seats = 5);
    request.record("tag.tenant", "acme");
    let agent = request.in_scope(|| tracing_llm::agent_span("writer"));
    agent
        .in_scope(|| info_span!("condense", usage_id = "condenser", tag.plan = ?Some("paid")))
        .in_scope(|| {
            let (mut call, mut headers) = (post(CHAT_URL), HeaderMap::new());
            headers.insert("x-request-id", "req_1".parse().unwrap());
            headers.insert("openai-project", "proj_1".parse().unwrap());
            call.head(StatusCode::OK, &headers);
            call.body(chat("", 100, 20).to_string().as_bytes());
        });
    drop((agent, request));

    let record = json!(metered.record());
    assert_eq!(record["tags"], json!({"tenant": "acme", "plan": "paid", "seats": "5"}));
    let names =
        ["usage_id", "agent", "service", "request_id", "project"].map(|name| record[name].clone());
    assert_eq!(json!(names), json!(["condenser", "writer", "shop", "req_1", "proj_1"]));
    let exported = metered.finish();
    assert_eq!(exported.span("chat").attributes["tag.tenant"], "acme");
    let labels = &exported.points("tracing_llm.cost").next().unwrap().labels;
    assert_eq!((labels.get("tag.plan"), labels.get("tag.tenant")), (Some(&json!("paid")), None));
}

#[test]
fn too_many_tags_or_too_long_a_value_is_counted_and_the_call_keeps_its_outer_tags() {
    let metered = Metered::start();
    let _tenant = info_span!("request", tag.tenant = "acme").entered();
    let many = info_span!(
        "many",
        tag.a = 1,
        tag.b = 1,
        tag.c = 1,
        tag.d = 1,
        tag.e = 1,
        tag.f = 1,
        tag.g = 1,
        tag.h = 1,
        tag.i = 1,
        tag.j = 1,
        tag.k = 1,
        tag.l = 1,
        tag.m = 1,
        tag.n = 1,
        tag.o = 1,
        tag.p = 1,
        tag.q = 1,
    );
    let long = "é".repeat(200);
    for span in [
        many,
        info_span!("long", tag.note = long),
        info_span!("long", tag.note = %long),
        info_span!("fine", tag.note = "x"),
    ] {
        span.in_scope(|| call_chat("", 100, 20));
    }

    let (records, health) = (metered.records(), metered.telemetry.health());
    assert!(
        records.len() == 4
            && records.iter().all(|record| record.tags.get("tenant").unwrap() == &"acme")
    );
    assert_eq!(
        (records[0].tags.iter().len(), records[2].tags.get("note").unwrap().as_str()),
        (16, &long[..256])
    );
    assert_eq!((health.cut_tags, health.warnings.len()), (3, 1), "{health:?}");
}

#[test]
fn a_call_keeps_the_tags_of_its_request_whoever_fetches_it() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger.jsonl");
    let metered = Metered::with(|builder| builder.ledger(&ledger).metric_tags(["tenant"]));
    info_span!("ask", tag.tenant = "acme")
        .in_scope(|| post(RESPONSES_URL).body(&response(&long_id(1), None)));
    info_span!("poll", tag.tenant = "poller").in_scope(|| fetch(&long_id(1), Some((1000, 100))));

    let summary = Report::new([&ledger]).by([Dimension::tag("tenant")]).read().unwrap().summary;
    assert_eq!(
        json!(summary.groups.iter().map(|it| (&it.key, it.totals.cost_usd)).collect::<Vec<_>>()),
        json!([[{"tag.tenant": "acme"}, 0.0035]])
    );
    let spent = |name| {
        metered
            .telemetry
            .reader()
            .balance(&tracing_llm::Budget::tokens(0).for_tag("tenant", name))
            .spent_tokens
    };
    assert_eq!(["acme", "poller"].map(spent), [1100, 0]);
    let listed = Report::new([&ledger]).read_calls(|record| {
        assert_eq!(json!(record.tags), json!({"tenant": "acme"}));
        std::ops::ControlFlow::Continue(())
    });
    assert_eq!(listed.unwrap().summary.total.calls, 1);
    assert_eq!(
        metered.finish().points("tracing_llm.cost").next().unwrap().labels["tag.tenant"],
        "acme"
    );
}

#[test]
fn the_environment_sets_the_outermost_tags_and_a_child_gets_every_value_as_it_is() {
    const AWKWARD: &str = " a,b=c %20 \"é\" ";
    match role().as_deref() {
        Some("parent") => {
            let _telemetry = init();
            let variables = info_span!("request", tag.tenant = AWKWARD, tag.env = "test")
                .in_scope(tracing_llm::child_env);
            return drop(succeed(
                child("child")
                    .envs(variables)
                    .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=helper"),
            ));
        }
        Some(_) => {
            let _telemetry = init();
            return call_chat("", 100, 20);
        }
        None => {}
    }
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger.jsonl");
    succeed(
        child("parent")
            .env("TRACING_LLM_LEDGER", &ledger)
            .env("TRACING_LLM_TAGS", "env=prod, tag.share = 50%,"),
    );
    let record: serde_json::Value =
        std::fs::read_to_string(ledger).unwrap().lines().last().unwrap().parse().unwrap();
    assert_eq!(
        (&record["tags"], &record["service"]),
        (&json!({"tenant": AWKWARD, "env": "test", "share": "50%"}), &json!("helper"))
    );
}

#[test]
fn tags_that_every_call_has_do_not_hide_the_last_of_a_reports_keys() {
    let line = |id: usize, keys: &[usize]| {
        let tags: serde_json::Map<_, _> =
            keys.iter().map(|key| (format!("k{key:03}"), "v".into())).collect();
        format!(
            "{}\n",
            serde_json::json!({"v": 2, "id": format!("{id}"), "time": "2026-12-01T00:00:00Z", "state": "unreported", "tags": tags})
        )
    };
    let (most, folder) = (tracing_llm::Reading::MAX_TAG_KEYS, crate::cli::Folder::new());
    folder.write("a", String::from_iter((1..most).map(|key| line(key, &[0, key]))));
    assert_eq!(tracing_llm::Report::new([folder.path("a")]).read().unwrap().tag_keys.len(), most);
}

#[test]
fn a_name_is_the_same_however_it_was_recorded() {
    let metered = Metered::start();
    for name in ["None", "Some(x)", "\"q\"", "Some(\"x\")", "a\\n\t'b'\u{200b}", "\"", "Some(\n)"] {
        for span in [
            info_span!("text", tag.tenant = name, usage_id = name, gen_ai.conversation.id = name),
            info_span!("display", tag.tenant = %name, usage_id = %name, gen_ai.conversation.id = %name),
            info_span!("debug", tag.tenant = ?name, usage_id = ?name, gen_ai.conversation.id = ?name),
            info_span!("option", tag.tenant = ?Some(name), usage_id = ?Some(name), gen_ai.conversation.id = ?Some(name)),
        ] {
            span.in_scope(|| call_chat("", 100, 20));
            let record = json!(metered.records().last());
            assert_eq!(
                [&record["tags"]["tenant"], &record["usage_id"], &record["conversation_id"]],
                [name; 3],
                "{span:?}"
            );
        }
    }
}

#[test]
fn a_none_that_may_be_a_tenants_name_is_kept_only_as_a_tag() {
    struct Tenant(&'static str);

    impl std::fmt::Display for Tenant {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str(self.0)
        }
    }

    let metered = Metered::start();
    let absent = None::<&str>;
    let span = info_span!(
        "request",
        tag.tenant = %Tenant("None"),
        tag.team = %Tenant("Some(x)"),
        tag.plan = absent,
        usage_id = ?absent,
        gen_ai.conversation.id = ?absent,
    );
    span.in_scope(|| call_chat("", 100, 20));

    let record = metered.record();
    assert_eq!(json!(record.tags), json!({"tenant": "None", "team": "Some(x)"}));
    assert_eq!((record.usage_id.as_str(), record.conversation_id), ("default", None));
}
