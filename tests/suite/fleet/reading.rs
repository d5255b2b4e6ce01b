//! The reader and the tool on a store.

use rmcp::{ServiceExt, model::CallToolRequestParams, transport::TokioChildProcess};
use tracing_llm::Call;

use super::{
    ledgers::{Quality, random},
    *,
};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_response_that_two_replicas_poll_counts_once_for_whoever_began_it() {
    let (server, id) = (Postgres::start(), long_id(1));
    let [creator, first, second] = [(); 3].map(|()| Replica::of(&server));
    creator.run(|| {
        let _owner = info_span!("work", usage_id = "research").entered();
        Call::for_request("POST", RESPONSES_URL).unwrap().start().body(&response(&id, None));
    });
    for poller in [&first, &second] {
        poller.run(|| [None, Some((1000, 100))].map(|usage| fetch(&id, usage)));
        poller.total();
    }

    let summary = creator.telemetry.reader().summary();
    let total = summary.usage_id("research").unwrap();
    assert_eq!(
        (total.calls, total.duplicates, total.cost_usd, total.coverage),
        (1, 4, cost_of(1), Coverage::Complete)
    );
    assert_eq!(summary, report(server.url()));
    assert_eq!(
        server.run("SELECT usage_id, cost_usd FROM tracing_llm.calls"),
        "research|0.003500000000"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_response_that_is_seen_thousands_of_times_does_not_have_to_be_read_thousands_of_times() {
    let server = Postgres::start();
    let replica = Replica::of(&server);
    for _ in 0..10 {
        replica.run(|| (0..300).for_each(|_| fetch(&long_id(1), Some((1000, 100)))));
        replica.total();
    }
    let total = stored(&server);
    assert_eq!((total.calls, total.duplicates, total.cost_usd), (1, 2999, cost_of(1)));
    assert_eq!(replica.total(), total);
    assert_eq!(server.run("SELECT count(*), count(twins) FROM tracing_llm.sightings"), "3000|1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tool_prints_for_a_store_what_it_does_for_the_file() {
    let (server, folder) = filled(&random(7, 300, Quality::Unbounded));
    folder.write("budgets.toml", "[[budget]]\nusd = 0.05\neach = \"tag.tenant\"\n");
    for command in [
        "report --json --by tag.tenant,model --top 3",
        "report --csv --by day --tz Asia/Tokyo --tag tenant=acme --provider openai",
        "report --compare --since 2026-12-01 --until 2026-12-20",
        "budgets --budgets budgets.toml --json",
    ] {
        let filed = folder.run(&format!("{command} all.jsonl"));
        let stored = Ran::of(folder.command(command.split(' ')).env(STORE, server.read_only_url()));
        assert!(filed.stdout.len() > 100, "{filed:?}");
        assert_eq!((stored.code, stored.stdout), (filed.code, filed.stdout), "{command}");
    }
    let listed = |source: &str| {
        folder.run(&format!("calls {source} --usage-id acme --json")).exits(0).json_lines().len()
    };
    assert_eq!(
        listed(&server.url()) as u64,
        report(folder.path("all.jsonl")).usage_id("acme").unwrap().calls
    );
    folder.run(&format!("report all.jsonl {}", server.url())).warns("a store is read alone");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_agent_can_ask_a_store() {
    let (server, folder) = filled(&random(8, 100, Quality::Exact));
    let command = tokio::process::Command::from(folder.command(["mcp", &server.read_only_url()]));
    let [totals, calls] = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = ().serve(TokioChildProcess::new(command).unwrap()).await.unwrap();
        let ask = async |tool| {
            client
                .call_tool(CallToolRequestParams::new(tool))
                .await
                .unwrap()
                .structured_content
                .unwrap()
        };
        [ask("report").await, ask("calls").await]
    });
    let total = report(folder.path("all.jsonl")).total;
    assert_eq!(
        (&totals["total"], &calls["matching"]),
        (&serde_json::json!(total), &total.calls.into())
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn doctor_tells_how_a_store_stands_and_changes_nothing() {
    let (mut server, folder) = (Postgres::start(), Folder::new());
    let doctor = |url: String| Ran::of(folder.command(["doctor"]).env(STORE, url));
    doctor(server.url()).exits(0).prints("on first use").prints("not encrypted");
    folder.run(&format!("report {}", server.url())).warns("nothing has been sent");

    Replica::of(&server).telemetry.shutdown();
    doctor(server.url()).exits(0).prints("schema version 2");
    doctor(server.read_only_url()).exits(1).prints("may not write");
    server.kill();
    doctor(server.url()).exits(1).prints("Start the server");
}

fn exporting_replica(url: String) -> crate::support::Metered {
    crate::support::Metered::with(|builder| builder.store(url).store_timeout(PATIENCE))
}

/// The calls and the dollars in the replica's metrics, once it has shut down.
fn exported_by(replica: &crate::support::Metered) -> (f64, f64) {
    replica.telemetry.shutdown();
    let exported = replica.receiver.exported();
    (exported.metric("tracing_llm.calls"), exported.metric("tracing_llm.cost"))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_response_that_several_replicas_fetch_is_in_the_metrics_of_one() {
    let server = Postgres::start();
    let replicas = [(); 3].map(|()| exporting_replica(server.url()));
    for replica in &replicas {
        tracing::dispatcher::with_default(&replica.dispatch, || {
            for number in 0..10 {
                fetch(&long_id(number), None);
                fetch(&long_id(number), Some((1000, 100)));
            }
        });
    }
    let exported = replicas.each_ref().map(exported_by);
    let calls: f64 = exported.iter().map(|(calls, _)| calls).sum();
    let dollars: f64 = exported.iter().map(|(_, dollars)| dollars).sum();
    assert_eq!((calls, Usd::from_dollars(dollars)), (10.0, cost_of(10)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fetch_is_exported_although_the_store_goes_away_before_it_has_the_line() {
    let mut server = Postgres::start();
    let replica = exporting_replica(server.url());
    replica.total();
    server.kill();
    fetch(&long_id(1), Some((1000, 100)));
    assert_eq!(exported_by(&replica), (1.0, 0.0035));
}
