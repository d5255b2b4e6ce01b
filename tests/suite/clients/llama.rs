//! A real model server, whose own metrics are the truth. `tests/llama/run` sets it up.

use std::{env, net::TcpListener, process::Stdio, time::Duration};

use tokio::process::{Child, Command};
use tracing_llm::{Coverage, Plan, Prices};

use super::driver::{APIS, Api, Client, Mode, http, ways};
use crate::support::Metered;

async fn start(options: &[&str]) -> (Child, String) {
    let variable = |name| {
        env::var_os(name).unwrap_or_else(|| panic!("run tests/llama/run, which sets {name}"))
    };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = Command::new(variable("TRACING_LLM_LLAMA_SERVER"))
        .arg("--model")
        .arg(variable("TRACING_LLM_LLAMA_MODEL"))
        .args(["--alias", "smol", "--host", "127.0.0.1", "--port", &port.to_string()])
        .args(["--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--temp", "0"])
        .args(["--jinja", "--metrics", "--offline", "--no-webui"])
        .args(options)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let url = format!("http://127.0.0.1:{port}");
    for _ in 0..600 {
        assert_eq!(server.try_wait().unwrap(), None, "the server has exited");
        let health = http().get(format!("{url}/health")).send().await;
        if health.is_ok_and(|response| response.status().is_success()) {
            return (server, url);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    panic!("the server was not ready in two minutes");
}

/// Input that was not in the cache, and output.
async fn servers_count(url: &str) -> [u64; 2] {
    let metrics = http().get(format!("{url}/metrics")).send().await.unwrap().text().await.unwrap();
    ["llamacpp:prompt_tokens_total ", "llamacpp:tokens_predicted_total "].map(|name| {
        metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap()
    })
}

#[tokio::test]
#[ignore = "needs llama.cpp and a model: run tests/llama/run"]
async fn our_counts_equal_the_servers_own_through_every_client() {
    let (_server, url) = start(&[]).await;
    let prices =
        Prices::default().with_plan(Plan::host("127.0.0.1").free().include_usage(true)).unwrap();
    let metered = Metered::with(|builder| builder.prices(prices));

    let mut ways = ways(&APIS, &[Mode::Whole, Mode::Stream]);
    // Its types require fields that llama.cpp's Responses API leaves out.
    ways.retain(|way| (way.client, way.api) != (Client::AsyncOpenAi, Api::Responses));
    for way in &ways {
        let text = way.text(&url).await;
        let total = metered.total();
        let fresh_input = total.input_tokens.unwrap() - total.cache_read_tokens.unwrap_or(0);
        println!("{way}: {text:?}");
        assert_eq!([fresh_input, total.output_tokens.unwrap()], servers_count(&url).await, "{way}");
    }

    let total = metered.total();
    assert_eq!((total.measured, total.coverage), (ways.len() as u64, Coverage::Complete));
    metered.finish();
    println!("{}\nThe server's own count: {:?}", metered.summary(), servers_count(&url).await);
}

#[tokio::test]
#[ignore = "needs llama.cpp and a model: run tests/llama/run"]
async fn what_spoils_its_cache_is_named_and_the_tokens_lost_are_those_that_it_worked_through_again()
{
    use serde_json::{Value, json};
    use tracing_llm::{MissCause, reqwest::RequestBuilderExt};

    // The model's own template leaves tools out.
    const TEMPLATE: &str = "{% for tool in tools %}{{ tool | tojson }}\n{% endfor %}\
        {% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n";
    let (_server, url) = start(&["--chat-template", TEMPLATE]).await;
    let metered = Metered::start();
    let tool = |name: &str| json!({"type": "function", "function": {"name": name, "description": "Does a thing. ".repeat(20), "parameters": {"type": "object"}}});
    let message = |role: &str, text: &str| json!({"role": role, "content": format!("{text} {}", "And so on. ".repeat(15))});
    let mut request = json!({
        "model": "smol", "max_tokens": 1, "tools": [tool("read"), tool("write")],
        "messages": [message("system", "It is 09:00."), message("user", "Begin.")],
    });
    type Change<'a> = &'a dyn Fn(&mut Value);
    let turns: [(Option<MissCause>, Change); 6] = [
        (None, &|_| {}),
        (None, &|_| {}),
        (Some(MissCause::ToolsReordered), &|request| {
            request["tools"].as_array_mut().unwrap().reverse()
        }),
        (Some(MissCause::SystemValue), &|request| {
            request["messages"][0] = message("system", "It is 09:05.")
        }),
        (Some(MissCause::HistoryEdited), &|request| {
            request["messages"][1] = message("user", "Start.")
        }),
        (None, &|_| {}),
    ];
    let mut last_input = 0;
    for (number, (cause, spoil)) in turns.into_iter().enumerate() {
        spoil(&mut request);
        let [before, _] = servers_count(&url).await;
        let sent = http().post(format!("{url}/v1/chat/completions")).json(&request).send_metered();
        sent.await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        let worked_through = servers_count(&url).await[0] - before;

        let record = metered.records().pop().unwrap();
        let added = record.input_tokens.unwrap() - last_input;
        let expected = cause.map(|cause| (cause, worked_through - added));
        assert_eq!(
            record.cache_miss.map(|miss| (miss.cause, miss.tokens)),
            expected,
            "turn {number}"
        );
        last_input += added;
        let messages = request["messages"].as_array_mut().unwrap();
        messages.extend([
            message("assistant", &format!("Step {number}.")),
            message("user", &format!("After {number}?")),
        ]);
    }
}
