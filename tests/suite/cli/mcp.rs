//! The server, through the official client.

use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequestParams, CallToolResult},
    service::RunningService,
    transport::TokioChildProcess,
};
use serde_json::{Value, json};

use super::{Folder, ledgers::*};

struct Agent {
    client: RunningService<RoleClient, ()>,
    folder: Folder,
}

impl Agent {
    async fn on(ledger: &str) -> Self {
        let folder = Folder::new();
        folder.write("a", ledger).write("budgets.toml", "[[budget]]\nusd = 30");
        let command = tokio::process::Command::from(folder.command([
            "mcp",
            "a",
            "--budgets",
            "budgets.toml",
        ]));
        Self { client: ().serve(TokioChildProcess::new(command).unwrap()).await.unwrap(), folder }
    }

    async fn call(&self, tool: &'static str, arguments: Value) -> CallToolResult {
        let arguments = arguments.as_object().unwrap().clone();
        self.client
            .call_tool(CallToolRequestParams::new(tool).with_arguments(arguments))
            .await
            .unwrap()
    }

    async fn ask(&self, tool: &'static str, arguments: Value) -> Value {
        let result = self.call(tool, arguments).await;
        result.structured_content.unwrap_or_else(|| panic!("{:?}", result.content))
    }

    async fn refusal(&self, tool: &'static str, arguments: Value) -> String {
        let result = self.call(tool, arguments).await;
        assert_eq!(result.is_error, Some(true));
        result.content[0].as_text().unwrap().text.clone()
    }
}

#[tokio::test]
async fn it_offers_read_only_tools_with_the_reports_filters() {
    let agent = Agent::on("").await;
    let mut tools = agent.client.list_all_tools().await.unwrap();
    tools.sort_by_key(|tool| tool.name.clone());
    assert_eq!(
        tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
        ["budgets", "calls", "compare", "explain", "report"]
    );
    for tool in tools {
        assert_eq!(tool.annotations.unwrap().read_only_hint, Some(true));
        if tool.name == "budgets" {
            continue;
        }
        for filter in ["since", "until", "usage_id", "model", "provider", "conversation"] {
            assert!(tool.input_schema["properties"][filter]["description"].is_string(), "{filter}");
        }
    }
}

#[tokio::test]
async fn it_filters_and_groups() {
    let agent = Agent::on(&varied()).await;
    let report = agent.ask("report", json!({"by": ["model"], "since": "2026-12-01"})).await;
    assert_eq!(report["total"]["cost_usd"], 14.0);
    assert_eq!(report["groups"][0]["key"], json!({"model": "gpt-4o"}));
    assert_eq!(report["groups"][0]["cost_usd"], 10.0);
    let calls = agent.ask("calls", json!({"usage_id": "agent", "conversation": "chat-1"})).await;
    assert_eq!((&calls["calls"][0]["id"], &calls["matching"]), (&json!("b"), &json!(1)));
}

#[tokio::test]
async fn it_sees_later_records_and_what_they_leave_unknown() {
    let agent = Agent::on("").await;
    let empty = agent.ask("report", json!({})).await;
    assert_eq!(
        (&empty["coverage"], &empty["total"]["cost_usd"]),
        (&json!("no_data"), &json!(null))
    );

    agent.folder.write("a", call(1, "agent", 2.0) + &unpriced(2, "gpu") + "oops\n");
    for tool in ["report", "calls"] {
        let answer = agent.ask(tool, json!({})).await;
        assert_eq!(
            (&answer["coverage"], &answer["total"]["cost_usd"]),
            (&json!("partial"), &json!(2.0))
        );
        let caveats = answer["caveats"].to_string();
        assert!(caveats.contains("llama") && caveats.contains("line 3 is damaged"), "{caveats}");
    }
}

#[tokio::test]
async fn a_long_answer_is_cut_says_so_and_can_be_paged_to_its_end() {
    let ledger: String = (0..300).map(|n| call(n, &format!("{n:0250}"), 1.0)).collect();
    let agent = Agent::on(&ledger).await;
    assert_eq!(agent.ask("calls", json!({})).await["next_offset"], 50);
    for (tool, list, usage_id) in
        [("report", "groups", "/key/usage_id"), ("calls", "calls", "/usage_id")]
    {
        let (mut offset, mut seen) = (json!(0), Vec::new());
        while !offset.is_null() {
            let answer = agent.ask(tool, json!({"offset": offset, "limit": 1_000_000})).await;
            assert!(answer.to_string().len() < 34 << 10);
            assert_eq!(answer["total"]["cost_usd"], 300.0);
            let items = answer[list].as_array().unwrap().iter();
            seen.extend(items.map(|item| item.pointer(usage_id).unwrap().clone()));
            assert_eq!(answer["truncated"], seen.len() < 300);
            offset = answer["next_offset"].clone();
        }
        assert_eq!(seen, (0..300).map(|n| format!("{n:0250}")).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_bad_question_or_ledger_is_explained_and_the_server_carries_on() {
    let agent = Agent::on(&varied()).await;
    assert!(agent.refusal("report", json!({"usageid": "agent"})).await.contains("`usageid`"));
    assert!(agent.refusal("calls", json!({"since": "soon"})).await.contains("expected a date"));
    std::fs::remove_file(agent.folder.path("a")).unwrap();
    assert!(agent.refusal("report", json!({})).await.contains("cannot use the ledger a"));
    agent.folder.write("a", varied());
    assert_eq!(agent.ask("report", json!({})).await["total"]["cost_usd"], 15.0);
}

#[test]
fn it_ends_with_its_input() {
    assert_eq!(Folder::new().write("a", "").run("mcp a").exits(0).stdout, "");
}

#[tokio::test]
async fn tags_can_be_found_grouped_by_and_filtered_on() {
    let call = |id, cost, tags| record(id, "agent", cost, json!({"tags": tags}));
    let calls = [
        call(1, 1.0, json!({"tenant": "acme", "plan": "free"})),
        call(2, 2.0, json!({"tenant": "globex"})),
    ];
    let agent = Agent::on(&calls.concat()).await;
    let answer = agent
        .ask(
            "report",
            json!({"by": ["tag.tenant", "month"], "tags": {"plan": "free"}, "tz": "Asia/Tokyo"}),
        )
        .await;
    assert_eq!(
        (&answer["tag_keys"], &answer["time_zone"]),
        (&json!(["plan", "tenant"]), &json!("Asia/Tokyo"))
    );
    assert_eq!(
        (&answer["groups"][0]["key"], &answer["matching"]),
        (&json!({"tag.tenant": "acme", "month": "2026-12"}), &json!(1))
    );
    assert!(agent.refusal("calls", json!({"tz": "Tokyo"})).await.starts_with("`tz`"));
}

#[tokio::test]
async fn it_compares_explains_and_says_how_full_budgets_are() {
    let agent = Agent::on(&varied()).await;
    let comparison =
        agent.ask("compare", json!({"since": "2026-12-02", "until": "2026-12-03"})).await;
    assert_eq!(comparison["change_usd"], (4.0 + 8.0) - (1.0 + 2.0));
    assert_eq!(
        agent.ask("explain", json!({"usage_id": "agent"})).await["calls_without_request"],
        2
    );
    assert_eq!(agent.ask("budgets", json!({})).await["allowances"][0]["used"], 15.0 / 30.0);
}

#[tokio::test]
async fn the_rows_of_a_comparison_add_up_to_its_change_whatever_the_limit() {
    let of_own_usage_id =
        |n| record(n, &format!("agent-{n}"), 1.0, json!({"time": "2026-12-02T12:00:00Z"}));
    let agent = Agent::on(&(0..15).map(of_own_usage_id).collect::<String>()).await;
    for (limit, rows) in [(3, 3 + 1), (50, 15)] {
        let question = json!({"since": "2026-12-02", "until": "2026-12-02", "by": ["usage_id"], "limit": limit});
        let answer = agent.ask("compare", question).await;
        let changes = answer["rows"].as_array().unwrap().iter();
        let changes: Vec<_> = changes.map(|row| row["change_usd"].as_f64().unwrap()).collect();
        assert_eq!((changes.len(), changes.iter().sum()), (rows, 15.0));
    }
}
