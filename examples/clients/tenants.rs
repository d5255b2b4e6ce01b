//! A service that tells each request what it cost, and caps each tenant by month.
//!
//! `cargo run --example tenants --features reqwest` needs no key: the provider is scripted. It starts
//! the service on a loopback port, sends it some requests and prints the answers.

use std::error::Error;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use serde_json::{Value, json};
use tracing::{Instrument, info_span};
use tracing_llm::{Budget, Dimension, Reader, Run, Usd, reqwest::RequestBuilderExt};

#[derive(Clone)]
struct Service {
    http: reqwest::Client,
    provider: String,
    reader: Reader,
}

fn monthly_cap() -> Budget {
    Budget::cost(Usd::from_cents(1)).per_month()
}

async fn answer(
    State(service): State<Service>,
    Path(tenant): Path<String>,
    question: String,
) -> (StatusCode, Json<Value>) {
    // The tag reaches every call beneath this span, whatever its usage id.
    let run = info_span!("request", tag.tenant = tenant).in_scope(Run::start);
    let reply = service.think(&question).instrument(run.span()).await;

    let cost = run.summary().total.display_cost();
    let balance = service.reader.balance_async(&monthly_cap().for_tag("tenant", &tenant)).await;
    let (status, text) = match reply {
        Ok(text) => (StatusCode::OK, text),
        Err(error) if tracing_llm::is_refusal(&error) => {
            (StatusCode::PAYMENT_REQUIRED, "this month's allowance is spent".into())
        }
        Err(error) => (StatusCode::BAD_GATEWAY, error.to_string().into()),
    };
    (status, Json(json!({"text": text, "cost": cost, "remaining_usd": balance.remaining_usd})))
}

impl Service {
    async fn think(&self, question: &str) -> reqwest::Result<Value> {
        let summary =
            self.ask(question).instrument(info_span!("condense", usage_id = "condenser")).await?;
        self.ask(&summary.to_string()).instrument(info_span!("reply", usage_id = "agent")).await
    }

    async fn ask(&self, input: &str) -> reqwest::Result<Value> {
        let request = json!({"model": "scripted", "input": input, "max_output_tokens": 200});
        let request = self.http.post(format!("{}/v1/responses", self.provider)).json(&request);
        let mut reply: Value = request.send_metered().await?.error_for_status()?.json().await?;
        Ok(reply["output"][0]["content"][0]["text"].take())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let provider = scripted::Provider::start([scripted::Reply::new(500, 100)]);
    let builder = tracing_llm::builder().prices(scripted::prices());
    let telemetry = builder.enforce_each(Dimension::tag("tenant"), monthly_cap()).init()?;

    let http = reqwest::Client::builder().no_proxy().build()?;
    let service =
        Service { http: http.clone(), provider: provider.url.clone(), reader: telemetry.reader() };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let routes = Router::new().route("/{tenant}", post(answer)).with_state(service);
    tokio::spawn(axum::serve(listener, routes).into_future());

    println!("A request is two scripted calls of $0.002, and each tenant has $0.01 a month.\n");
    for tenant in ["acme", "acme", "acme", "acme", "globex"] {
        let response =
            http.post(format!("http://{address}/{tenant}")).body("Hello?").send().await?;
        println!("{tenant:7}{} {}", response.status().as_u16(), response.text().await?);
    }
    println!("\n{}", telemetry.reader().summary());
    Ok(())
}
