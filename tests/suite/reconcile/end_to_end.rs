//! Two processes call providers that keep their own books, and `reconcile` explains every cent.

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tracing_llm::{Socket, reqwest::RequestBuilderExt};

use super::{
    DAY, causes,
    provider::{self, Books, Charge},
    reconcile, statements,
};
use crate::{cli::Folder, support::process};

/// For each provider: the model of the calls that we meter, of the one that is cancelled, and of the
/// traffic that we do not see.
const MODELS: [(&str, [&str; 3]); 3] = [
    ("openai", ["gpt-4o-2024-08-06", "gpt-4o-mini-2024-07-18", "gpt-4.1-2025-04-14"]),
    (
        "anthropic",
        ["claude-haiku-4-5-20251001", "claude-haiku-4-5-20251001", "claude-sonnet-4-5-20250929"],
    ),
    (
        "openrouter",
        ["openai/gpt-4o-2024-08-06", "openai/gpt-4o-mini-2024-07-18", "openai/gpt-4.1-2025-04-14"],
    ),
];

fn post(host: &str, provider: &str, model: &str, more: Value) -> reqwest::RequestBuilder {
    let mut body = json!({"model": model, "max_tokens": 1000, "messages": [{"role": "user", "content": "Hi"}]});
    more.as_object().unwrap().iter().for_each(|(key, value)| body[key] = value.clone());
    let path = if provider == "anthropic" { "messages" } else { "chat/completions" };
    reqwest::Client::new().post(format!("http://{host}/v1/{path}")).json(&body)
}

async fn read(request: reqwest::RequestBuilder) {
    request.send_metered().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
}

/// The first process creates the batches, and the second downloads them.
async fn work(is_first: bool, hosts: &[&str]) {
    let (client, [openai, anthropic, _, realtime]) =
        (reqwest::Client::new(), hosts.try_into().unwrap());
    for ((provider, [model, cancelled, _]), host) in MODELS.into_iter().zip(hosts) {
        read(post(host, provider, model, json!({}))).await;
        read(post(host, provider, model, json!({"stream": true}))).await;
        if is_first {
            let stalling =
                post(host, provider, cancelled, json!({"stream": true, "user": "impatient"}));
            stalling.send_metered().await.unwrap().chunk().await.unwrap();
        }
    }
    if is_first {
        read(
            client
                .post(format!("http://{openai}/v1/responses"))
                .json(&json!({"model": MODELS[0].1[0], "input": "Hi"})),
        )
        .await;
        read(post(
            anthropic,
            "anthropic",
            MODELS[1].1[0],
            json!({"tools": [{"type": "web_search_20250305"}]}),
        ))
        .await;
        read(client.post(format!("http://{openai}/v1/batches"))).await;
        return read(client.post(format!("http://{anthropic}/v1/messages/batches"))).await;
    }
    for path in ["batches/batch_1", "files/file-Out/content", "files/file-Out/content"] {
        read(client.get(format!("http://{openai}/v1/{path}"))).await;
    }
    read(client.get(format!("http://{anthropic}/v1/messages/batches/msgbatch_1/results"))).await;

    let url = format!("ws://{realtime}/v1/realtime?model=gpt-realtime");
    let (stream, _) = tokio_tungstenite::connect_async(&url).await.unwrap();
    let (mut sink, mut stream) =
        tracing_llm::tokio_tungstenite::meter(stream, Socket::new(&url)).split();
    for _ in 0..2 {
        sink.send(r#"{"type": "response.create"}"#.into()).await.unwrap();
        while !stream.next().await.unwrap().unwrap().to_text().unwrap().contains("response.done") {}
    }
}

#[tokio::test]
async fn every_cent_of_each_bill_is_explained() {
    if let Some(role) = process::role() {
        let (_telemetry, words) = (process::init(), Vec::from_iter(role.split(' ')));
        return work(words[0] == "first", &words[1..]).await;
    }
    let (folder, books) = (Folder::new(), [(); 3].map(|()| Books::default()));
    let (servers, realtime) =
        (books.each_ref().map(provider::serve), provider::serve_realtime(&books[0]));
    let hosts = [servers[0].host(), servers[1].host(), servers[2].host(), &realtime];
    let providers = ["openai", "anthropic", "openrouter", "openai"];
    let plans = hosts
        .iter()
        .zip(providers)
        .map(|(host, provider)| format!("[[plan]]\nhost = {host:?}\nprovider = {provider:?}\n"));
    folder.write("plans.toml", plans.collect::<String>());
    for part in ["first", "second"] {
        let mut child = process::child(&format!("{part} {}", hosts.join(" ")));
        process::succeed(
            child
                .env("TRACING_LLM_LEDGER", folder.path("today.jsonl"))
                .env("TRACING_LLM_PRICES", folder.path("plans.toml")),
        );
    }
    for ((provider, [.., unseen]), host) in MODELS.into_iter().zip(hosts) {
        post(host, provider, unseen, json!({})).send().await.unwrap();
    }
    // Today is unfinished, so both sides move to an earlier day.
    let move_back = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line.get_mut("time").into_iter().for_each(|time| *time = format!("{DAY}T12:00:00Z").into());
        format!("{line}\n")
    };
    folder.write(
        "ledger.jsonl",
        folder.read("today.jsonl").lines().map(move_back).collect::<String>(),
    );
    assert_eq!(
        folder.run("report ledger.jsonl --json").json()["total"]["cost_gaps"],
        json!({"usage": 3})
    );

    let writers = [statements::of_openai, statements::of_anthropic, statements::of_openrouter];
    for (((provider, models), books), write) in MODELS.into_iter().zip(books).zip(writers) {
        let (charges, mut all_files) = (books.charges(), Vec::new());
        for files in write(&charges) {
            let name = |text: &String| {
                all_files.push(format!("{provider}-{}", all_files.len()));
                folder.write(all_files.last().unwrap(), text);
                all_files.last().unwrap().clone()
            };
            let names: Vec<_> = files.iter().map(name).collect();
            // Anthropic's CSV has whole cents, and OpenRouter's whole millionths.
            let rounding = if files[0].starts_with("usage_date") { 0.005 } else { 0.000_001 }
                * (2 * charges.len()) as f64;
            check(&folder, &names.join(" "), &charges, models, rounding);
        }
        check(&folder, &all_files.join(" "), &charges, models, 0.000_01);
    }
}

fn check(
    folder: &Folder,
    files: &str,
    charges: &[Charge],
    [_, cancelled, unseen]: [&str; 3],
    rounding: f64,
) {
    let ran = reconcile(folder, &format!("{files} --json --check")).exits(1);
    let (outcome, dollars) = (ran.json(), |billionths: u64| billionths as f64 / 1e9);
    let figure = |value: &Value| value.as_f64().unwrap();
    let unmetered =
        dollars(charges.iter().filter(|it| it.model == unseen).map(Charge::total).sum());
    assert!(
        (figure(&outcome["bill_usd"]) - dollars(charges.iter().map(Charge::total).sum())).abs()
            <= rounding,
        "{files}: {outcome:#}"
    );
    assert!(
        (figure(&outcome["causes"]["unmetered"]) - unmetered).abs() <= rounding,
        "{files}: {outcome:#}"
    );

    let rows = causes(&outcome);
    assert!(
        (rows.iter().map(|row| row.2.unwrap()).sum::<f64>() - figure(&outcome["difference_usd"]))
            .abs()
            < 1e-9
    );
    let mut differing: Vec<_> = rows
        .iter()
        .filter(|row| row.1 != "match")
        .map(|row| (row.1.as_str(), row.0.as_str()))
        .collect();
    differing.sort_unstable();
    assert_eq!(
        differing,
        [("unmetered", unseen), ("within_range", cancelled)],
        "{files}: {outcome:#}"
    );
    let table = reconcile(folder, &format!("{files} --check --tolerance {}", unmetered + rounding))
        .exits(0);
    assert!(!(table.stdout + &ran.stdout).to_lowercase().contains("ann"));
}
