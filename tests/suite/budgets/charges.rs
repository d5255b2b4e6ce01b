//! A budget of a few dollars can be left on: mishaps neither lock a tenant out, nor let spend through.

use std::time::{Duration, Instant};

use futures::future::join_all;
use reqwest::multipart::{Form, Part};
use serde_json::Value;
use tracing_llm::{Balance, Coverage, Prices, Socket, reqwest::RequestBuilderExt};

use super::{provider::Provider, *};
use crate::cli::Folder;
use crate::support::{Metered, process::eventually};

const CHAT: &str = "/v1/chat/completions";
const MESSAGES: &str = "/v1/messages";

/// A provider, and a service with this budget that does not wait for holds.
struct Service {
    provider: Provider,
    metered: Metered,
    budget: Budget,
}

impl Service {
    fn start(provider: &'static str, budget: Budget) -> Self {
        let provider = Provider::start(provider);
        let metered =
            Metered::with(|it| provider.priced(it).enforce(budget).budget_wait(Duration::ZERO));
        Self { provider, metered, budget }
    }

    fn under(provider: &'static str, usd: f64) -> Self {
        Self::start(provider, Budget::cost(dollars(usd)))
    }

    fn balance(&self) -> Balance {
        self.metered.telemetry.reader().balance(&self.budget)
    }

    fn charged(&self) -> f64 {
        (self.balance().spent_usd + self.balance().presumed_usd).to_dollars()
    }

    /// Whether it was sent. It is then given up after `patience`.
    async fn give_up_on(&self, path: &str, script: &str, body: &Value, patience: Duration) -> bool {
        let request = self.provider.post(path, script).json(body);
        if script == "reasoning" {
            let response = request.send_metered().await.unwrap();
            let is_sent = response.status().is_success();
            tokio::time::sleep(patience).await;
            return is_sent;
        }
        request.timeout(patience).send_metered().await.is_err_and(|error| error.is_timeout())
    }

    /// Repeats a request until one is refused. What was billed must then be near the limit.
    async fn spends_about(&self, limit: f64, lowest_share: f64, send: impl AsyncFn() -> bool) {
        let mut sent = 0;
        while send().await {
            sent += 1;
            assert!(sent < 200, "it is never refused");
        }
        eventually(|| self.provider.books().billed_usd >= limit * lowest_share);
        let billed = self.provider.books().billed_usd;
        assert!(billed <= limit + billed / f64::from(sent), "${billed} in {sent} calls");
    }
}

fn claude(more: Value) -> Value {
    let mut body = json!({"model": "claude-sonnet-4-6", "max_tokens": 1024, "messages": [{"role": "user", "content": "Hi"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

fn file_tool() -> Value {
    let schema = json!({"type": "object", "properties": {"file": {"type": "string"}, "source": {"type": "image"}}});
    let used = json!({"type": "tool_use", "id": "t", "name": "read", "input": {"file": "a", "image": "b", "content": [{"type": "document"}]}});
    json!({"tools": [{"name": "read", "input_schema": schema}], "messages": [{"role": "assistant", "content": [used]}]})
}

#[tokio::test]
async fn an_overloaded_provider_has_billed_nothing_and_lowers_no_coverage() {
    let service = Service::under("anthropic", 5.0);
    assert_eq!(service.provider.ask(MESSAGES, "529 Busy", &claude(file_tool())).await.0, 529);
    service.provider.ask(MESSAGES, "503 The model is Overloaded.", &claude(json!({}))).await;
    assert_eq!((service.charged(), service.metered.total().coverage), (0.0, Coverage::Complete));
}

#[tokio::test]
async fn another_error_is_charged_nothing_and_keeps_its_range() {
    let service = Service::under("openai", 5.0);
    let body = json!({"model": "gpt-5", "input": "Go on", "previous_response_id": long_id(99)});
    for script in ["503 Try later", "500 Oops"] {
        service.provider.ask("/v1/responses", script, &body).await;
    }
    let total = service.metered.total();
    assert_eq!((service.charged(), total.coverage), (0.0, Coverage::Partial));
    assert!(total.cost_max_usd > Some(dollars(1.0)));
}

#[tokio::test]
async fn a_gateway_that_lost_touch_and_a_timeout_are_charged_twenty_seconds() {
    let service = Service::under("openai", 5.0);
    let body =
        json!({"model": "gpt-5", "messages": [{"role": "user", "content": "x".repeat(3000)}]});
    for script in ["502 Bad gateway", "504 Gateway timeout"] {
        service.provider.ask(CHAT, script, &body).await;
    }
    for _ in 0..2 {
        assert!(service.give_up_on(CHAT, "unanswered", &body, Duration::from_millis(300)).await);
    }
    let each = body.to_string().len().div_ceil(3) as f64 * 1.25e-6 + 20.0 * 200.0 * 10e-6;
    assert_eq!(service.balance().presumed_usd, dollars(4.0 * each));
    assert!(2.0 * each > service.provider.books().billed_usd);
    assert_eq!(service.provider.ask(CHAT, "", &body).await.0, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_button_on_a_picture_costs_cents() {
    let service = Service::under("anthropic", 5.0);
    let source = json!({"type": "base64", "media_type": "image/png", "data": "A".repeat(900_000)});
    let content =
        json!([{"type": "image", "source": source}, {"type": "text", "text": "What is it?"}]);
    let body = claude(json!({"stream": true, "messages": [{"role": "user", "content": content}]}));
    assert!(service.give_up_on(MESSAGES, "reasoning", &body, Duration::from_millis(200)).await);

    eventually(|| service.provider.books().billed_usd > 0.0);
    // 4,800 tokens for the picture, and 1,024 of output at most.
    let range = service.provider.books().billed_usd..5000.0 * 3e-6 + 1024.0 * 15e-6;
    assert!(range.contains(&service.charged()), "{}", service.charged());
}

#[test]
fn hanging_up_a_voice_call_costs_cents_and_its_gate_does_not_wait_for_a_transcription() {
    let budget = Budget::cost(dollars(5.0));
    let metered = Metered::with(|builder| builder.enforce(budget).budget_wait(Duration::ZERO));
    for number in 0..4 {
        let mut socket = Socket::new("wss://api.openai.com/v1/realtime?model=gpt-realtime");
        let session = json!({"input_audio_transcription": {"model": "whisper-1"}});
        socket.message(json!({"type": "session.updated", "session": session}).to_string());
        socket.message(r#"{"type": "input_audio_buffer.committed", "item_id": "item"}"#);
        socket.gate().admit_blocking("").unwrap();
        socket.message(r#"{"type": "response.create"}"#);
        socket.message(
            json!({"type": "response.created", "response": {"id": long_id(number)}}).to_string(),
        );
        socket.message(r#"{"type": "response.output_audio.delta", "delta": "AAAA"}"#);
    }
    let presumed = metered.telemetry.reader().balance(&budget).presumed_usd;
    assert!(Usd::ZERO < presumed && presumed < dollars(0.5), "{presumed}");
}

#[tokio::test]
async fn thirty_calls_run_at_once_whatever_names_signatures_and_local_tools_they_have() {
    let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": "s".repeat(400)});
    for more in [
        file_tool(),
        json!({"messages": [{"role": "assistant", "content": [thinking]}]}),
        json!({"tools": [{"type": "bash_20250124", "name": "bash"}]}),
        json!({"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}),
    ] {
        let service = Service::under("anthropic", 5.0);
        let body = claude(more);
        let answers =
            join_all((0..30).map(|_| service.provider.ask(MESSAGES, "slow", &body))).await;
        assert!(answers.iter().all(|(status, _)| *status == 200), "{body}");
        assert_eq!(service.provider.books().most_at_once, 30);
    }
}

#[tokio::test]
async fn speech_and_a_picture_hold_what_they_order() {
    let folder = Folder::new();
    folder.write("plans.toml", "[[plan]]\nmodel = 'dall-e-3'\nper_image = 0.04");
    let prices = Prices::from_file(folder.path("plans.toml")).unwrap();
    let budget = Budget::cost(dollars(1000.0));
    let metered = Metered::with(|it| it.prices(prices).enforce(budget));
    let speech = json!({"model": "tts-1", "voice": "alloy", "input": "x".repeat(1000)});
    let picture = json!({"model": "dall-e-3", "prompt": "A cat", "n": 2});
    let [_speech, _picture] =
        [("audio/speech", speech), ("images/generations", picture)].map(|(path, body)| {
            let builder =
                Call::for_request("POST", &format!("https://api.openai.com/v1/{path}")).unwrap();
            builder.request_body(body.to_string().as_bytes()).admit_blocking().unwrap()
        });
    let held = metered.telemetry.reader().balance(&budget).held_usd;
    assert_eq!(held, dollars(1000.0 * 15e-6 + 2.0 * 0.04));
    answer(request().admit_blocking().unwrap());
}

#[tokio::test]
async fn a_request_waits_no_longer_than_its_own_timeout() {
    let provider = Provider::start("openai");
    let _metered =
        Metered::with(|builder| provider.priced(builder).enforce(Budget::cost(dollars(0.001))));
    let _holding = request().admit_blocking().unwrap();
    let began = Instant::now();
    let waiting = provider.post(CHAT, "").json(&json!({"model": "gpt-4o", "messages": []}));
    let refused = waiting.timeout(Duration::from_secs(1)).send_metered().await.unwrap();
    assert!(began.elapsed() < tracing_llm::Builder::DEFAULT_BUDGET_WAIT);
    assert_eq!((refused.status().as_u16(), provider.books().requests), (402, 0));
    assert!(refused.text().await.unwrap().contains("for 1s"));
}

#[tokio::test]
async fn streams_that_are_cut_while_the_model_reasons_are_charged_by_their_time() {
    let service = Service::under("openai", 0.005);
    let body = json!({"model": "gpt-5", "stream": true, "messages": [{"role": "user", "content": "Think"}]});
    let send =
        async || service.give_up_on(CHAT, "reasoning", &body, Duration::from_millis(300)).await;
    service.spends_about(0.005, 0.3, send).await;
}

#[tokio::test]
async fn an_answer_from_a_model_with_no_price_is_charged_as_the_one_that_was_asked_for() {
    let service = Service::under("openai", 0.05);
    let body = json!({"model": "gpt-4o", "max_tokens": 100, "messages": [{"role": "user", "content": "x".repeat(4000)}]});
    service
        .spends_about(0.05, 1.0, async || service.provider.ask(CHAT, "alias", &body).await.0 == 200)
        .await;
    assert_eq!(service.balance().presumed_usd, dollars(service.provider.books().billed_usd));
    assert_eq!(service.metered.total().cost_usd, None);
}

#[tokio::test]
async fn speech_that_is_billed_by_tokens_which_it_never_reports_is_charged() {
    let service = Service::under("openai", 0.2);
    let body = json!({"model": "gpt-4o-mini-tts", "voice": "alloy", "input": "x".repeat(900)});
    let send = async || service.provider.ask("/v1/audio/speech", "", &body).await.0 == 200;
    service.spends_about(0.2, 0.5, send).await;
}

#[tokio::test]
async fn a_transcript_in_plain_text_is_charged_by_its_recording() {
    let mut minute = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x80\x3e\0\0".to_vec();
    minute.resize(60 * 16_000, 0);
    let heading = |name| format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    let start = format!("{}whisper-1\r\n{}", heading("model"), heading("file"));
    let form = [start.as_bytes(), &minute, b"\r\n--b--\r\n"].concat();

    let seen = Service::under("openai", 0.05);
    let send = async || {
        let request = seen.provider.post("/v1/audio/transcriptions", "").body(form.clone());
        request.send_metered().await.unwrap().error_for_status().is_ok()
    };
    seen.spends_about(0.05, 1.0, send).await;

    // Of a form that is streamed, only the length is known.
    let unseen = Service::under("openai", 0.05);
    let send = async || {
        let form = Form::new().text("model", "whisper-1").part("file", Part::bytes(minute.clone()));
        let request = unseen.provider.post("/v1/audio/transcriptions", "").multipart(form);
        request.send_metered().await.unwrap().error_for_status().is_ok()
    };
    unseen.spends_about(0.05, 0.25, send).await;
}

#[tokio::test]
async fn pictures_that_time_out_are_charged() {
    let service = Service::under("openai", 2.0);
    let body = json!({"model": "gpt-image-1", "prompt": "A cat", "quality": "high"});
    let patience = Duration::from_millis(300);
    let send = async || service.give_up_on("/v1/images/generations", "", &body, patience).await;
    service.spends_about(2.0, 0.3, send).await;
}

#[tokio::test]
async fn a_batch_holds_the_ceilings_of_the_requests_in_its_body() {
    let one = json!({"requests": [{"custom_id": "a", "params": claude(json!({}))}]});
    let service = Service::under("anthropic", 5.0);
    assert_eq!(service.provider.ask("/v1/messages/batches", "", &one).await.0, 200);
    // At half the price, and with all input written to the cache for an hour.
    let input = claude(json!({})).to_string().len() + 2000;
    assert_eq!(service.balance().presumed_usd, dollars(input as f64 * 3e-6 + 1024.0 * 7.5e-6));

    let large = json!({"requests": vec![one["requests"][0].clone(); 100]});
    let service = Service::start("anthropic", Budget::tokens(100 * 1024));
    for _ in 0..20 {
        service.provider.ask("/v1/messages/batches", "", &large).await;
    }
    assert_eq!(service.provider.books().requests, 1);
}

#[tokio::test]
async fn a_batch_holds_the_ceilings_of_the_requests_in_its_file_until_it_is_settled() {
    let service = Service::under("openai", 5.0);
    let body = json!({"model": "gpt-4o", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]});
    let line = json!({"custom_id": "a", "method": "POST", "url": CHAT, "body": body});
    let file = Part::text(format!("\u{feff}{line}\r\n\r\n{line}\n{line}")).file_name("batch.jsonl");
    let upload = service
        .provider
        .post("/v1/files", "")
        .multipart(Form::new().text("purpose", "batch").part("file", file));
    let uploaded: Value = upload.send_metered().await.unwrap().json().await.unwrap();

    let creation = json!({"input_file_id": uploaded["id"], "endpoint": CHAT});
    let (_, batch) = service.provider.ask("/v1/batches", "", &creation).await;
    assert_eq!(service.balance().presumed_usd, dollars(3.0 * CEILING / 2.0));
    assert_eq!(service.metered.total().calls, 1);

    let id = serde_json::from_str::<Value>(&batch).unwrap()["id"].take();
    let failed = json!({"id": id, "object": "batch", "status": "failed", "request_counts": {"completed": 0}});
    let url = format!("https://api.openai.com/v1/batches/{}", id.as_str().unwrap());
    Call::for_request("GET", &url).unwrap().start().body(failed.to_string().as_bytes());
    assert_eq!(service.charged(), 0.0);
}

#[tokio::test]
async fn a_batch_whose_requests_were_not_seen_is_refused_under_any_budget() {
    for budget in [Budget::cost(dollars(1000.0)), Budget::tokens(1_000_000_000)] {
        let service = Service::start("openai", budget);
        let (status, refusal) =
            service.provider.ask("/v1/batches", "", &json!({"input_file_id": "file-9"})).await;
        assert!(status == 402 && refusal.contains("its requests were not seen"), "{refusal}");
    }
}

#[tokio::test]
async fn stored_context_is_in_the_ceiling_by_its_counts_if_it_was_seen_and_else_as_the_window() {
    let service = Service::under("anthropic", 50.0);
    let long = claude(json!({"system": "x".repeat(40_000)}));
    let first: Value =
        serde_json::from_str(&service.provider.ask(MESSAGES, "", &long).await.1).unwrap();
    let context = first["usage"]["input_tokens"].as_u64().unwrap() + 100;

    for (previous, is_seen) in [(first["id"].clone(), true), (long_id(99).into(), false)] {
        let body = claude(json!({"thread": {"type": "continue", "previous_message_id": previous}}));
        service.provider.ask(MESSAGES, "500 Oops", &body).await;
        let limits = service.metered.records().pop().unwrap().limits.unwrap();
        let own = body.to_string().len() as u64 + 2000;
        assert_eq!(limits.input_tokens, is_seen.then_some(own + context));
    }
}

#[test]
fn presumed_holds_let_more_calls_go_at_once() {
    let body = json!({"model": "gpt-5", "messages": []}).to_string();
    let at_once = |configure: fn(tracing_llm::Builder) -> tracing_llm::Builder| {
        let budget = Budget::cost(dollars(2.0));
        let _metered =
            Metered::with(|it| configure(it).enforce(budget).budget_wait(Duration::ZERO));
        let admit = || {
            Call::for_request("POST", CHAT_URL)?.request_body(body.as_bytes()).admit_blocking().ok()
        };
        std::iter::from_fn(admit).collect::<Vec<_>>().len()
    };
    // 128,000 tokens of output, against 4,000, at $10 a million.
    assert_eq!((at_once(|it| it), at_once(tracing_llm::Builder::hold_presumed)), (2, 50));
}
