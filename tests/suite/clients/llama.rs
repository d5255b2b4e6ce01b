//! A real model server, whose own metrics are the truth. `tests/llama/run` sets it up.

use std::{env, net::TcpListener, process::Stdio, time::Duration};

use tokio::process::{Child, Command};
use tracing_llm::{Coverage, Plan, Prices};

use super::driver::{APIS, Api, Client, Mode, http, ways};
use crate::support::Metered;

async fn start() -> (Child, String) {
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
    let (_server, url) = start().await;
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
