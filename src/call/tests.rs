//! A month of a service's calls under budgets, on a clock that the test drives.

use std::{fs, time::Duration};

use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tracing::Span;
use tracing_subscriber::layer::SubscriberExt;

use super::Call;
use crate::{Budget, Dimension, Usd, layer::Observation, model::Ending};

const TENANTS: usize = 20;
const CAP: f64 = 50.0;

/// Claude Opus 4.6's prices for one token.
const INPUT_USD: f64 = 5e-6;
const OUTPUT_USD: f64 = 25e-6;

/// Each tenant asks for about half as much again as its cap.
const ROUNDS_A_DAY: usize = 8;
const CALLS_AT_ONCE: usize = 3;

/// What the provider knows of one request.
struct Work {
    input_tokens: u64,
    output_tokens: u64,
    tokens_per_second: u64,
}

/// The provider's books on one tenant.
#[derive(Clone, Default)]
struct Account {
    billed: f64,
    dearest_call: f64,
    /// What it had been billed when it was first refused as spent.
    refused_at: Option<f64>,
}

impl Account {
    fn bill(&mut self, work: &Work, output_tokens: u64) {
        let cost = work.input_tokens as f64 * INPUT_USD + output_tokens as f64 * OUTPUT_USD;
        self.billed += cost;
        self.dearest_call = self.dearest_call.max(cost);
    }
}

fn request(random: &mut fastrand::Rng, tokens_per_second: u64) -> (Value, Work) {
    let text_bytes = random.u64(1000..20_000);
    let mut content = vec![json!({"type": "text", "text": "x".repeat(text_bytes as usize)})];
    let mut input_tokens = text_bytes * 10 / random.u64(28..45);
    if random.u8(..10) == 0 {
        content
            .push(json!({"type": "image", "source": {"type": "base64", "data": "A".repeat(5000)}}));
        input_tokens += random.u64(500..1600);
    }
    let messages = json!([{"role": "user", "content": content}]);
    let body = json!({"model": "claude-opus-4-6", "max_tokens": 16_000, "stream": true, "messages": messages});
    (body, Work { input_tokens, output_tokens: random.u64(200..8000), tokens_per_second })
}

/// Ends a call as if it had run for so many seconds.
fn end_after(mut call: Call, ending: Ending, seconds: f64) {
    let open = call.open.take().unwrap();
    open.node.end(&open.calls.tree, Span::none(), |seen| {
        let seen = Observation { duration: Duration::from_secs_f64(seconds), ..*seen };
        Some(open.take_tap()?.finish(&open.calls, ending, &seen))
    });
}

fn begin_stream(call: &mut Call, work: &Work) {
    let usage = json!({"input_tokens": work.input_tokens, "output_tokens": 1});
    call.chunk(
        &json!({"type": "message_start", "message": {"model": "claude-opus-4-6", "usage": usage}}),
    );
}

fn carry_out(mut call: Call, work: &Work, account: &mut Account, random: &mut fastrand::Rng) {
    let seconds = work.output_tokens as f64 / work.tokens_per_second as f64;
    match random.u8(..100) {
        // An HTTP error. Behind a 502, the model has run and is billed.
        0..3 => {
            let status = random.choice([429, 500, 502, 503, 529]).unwrap();
            if status == 502 {
                account.bill(work, work.output_tokens);
            }
            call.head(StatusCode::from_u16(status).unwrap(), &HeaderMap::new());
            end_after(call, Ending::Complete, 0.2);
        }
        // The user stops the stream part of the way through.
        3..8 => {
            let share = random.f64();
            begin_stream(&mut call, work);
            account.bill(work, (work.output_tokens as f64 * share) as u64);
            end_after(call, Ending::Cancelled, seconds * share);
        }
        // The client times out, and the provider bills the whole reply.
        8 => {
            account.bill(work, work.output_tokens);
            end_after(call, Ending::Failed("timeout"), 30.0);
        }
        _ => {
            begin_stream(&mut call, work);
            let usage = json!({"output_tokens": work.output_tokens});
            call.chunk(&json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}));
            account.bill(work, work.output_tokens);
            end_after(call, Ending::Complete, seconds);
        }
    }
}

/// The calls of one tenant that its budget lets go ahead together.
fn admit_some(
    tenant: usize,
    account: &mut Account,
    time: Timestamp,
    random: &mut fastrand::Rng,
) -> Vec<(Call, Work)> {
    let _span = tracing::info_span!("request", tag.tenant = tenant).entered();
    let mut admitted = Vec::new();
    for _ in 0..CALLS_AT_ONCE {
        // From 50 to 240 tokens a second.
        let (body, work) = request(random, 50 + 10 * tenant as u64);
        let body = body.to_string();
        let builder = Call::for_request("POST", "https://api.anthropic.com/v1/messages").unwrap();
        match builder.request_body(body.as_bytes()).at(time).admit_blocking() {
            Ok(call) => admitted.push((call, work)),
            Err(refusal) if refusal.is_temporary() => {}
            Err(_) => {
                account.refused_at.get_or_insert(account.billed);
            }
        }
    }
    admitted
}

#[test]
fn in_a_month_of_mishaps_each_tenant_is_billed_about_its_cap() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = |day: i64| folder.path().join(format!("day-{day}.jsonl"));
    let first_day: Timestamp = "2026-11-01T00:00:00Z".parse().unwrap();
    let budget = Budget::cost(Usd::from_dollars(CAP).unwrap()).per_month();
    let mut random = fastrand::Rng::with_seed(28);
    let mut accounts = vec![Account::default(); TENANTS];

    for day in 0..30 {
        let builder = crate::builder().ignore_env().ledger(ledger(day)).budget_wait(Duration::ZERO);
        let (layer, _telemetry) =
            builder.enforce_each(Dimension::tag("tenant"), budget).build().unwrap();
        let _subscriber =
            tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        let time = first_day + SignedDuration::from_hours(24 * day);
        for _ in 0..ROUNDS_A_DAY {
            for (tenant, account) in accounts.iter_mut().enumerate() {
                for (call, work) in admit_some(tenant, account, time, &mut random) {
                    carry_out(call, &work, account, &mut random);
                }
            }
        }

        // The process is killed with calls in flight. Tomorrow's gets a copy of the ledger as it is now,
        // which no writer holds open.
        let mut in_flight = Vec::new();
        for tenant in [random.usize(..TENANTS), random.usize(..TENANTS)] {
            for (call, work) in admit_some(tenant, &mut accounts[tenant], time, &mut random) {
                accounts[tenant].bill(&work, random.u64(..work.output_tokens));
                in_flight.push(call);
            }
        }
        fs::copy(ledger(day), ledger(day + 1)).unwrap();
    }

    for (tenant, Account { billed, dearest_call, refused_at }) in accounts.into_iter().enumerate() {
        assert!(refused_at >= Some(0.8 * CAP), "tenant {tenant} was refused at {refused_at:?}");
        assert!(billed <= 1.1 * CAP + dearest_call, "tenant {tenant} was billed ${billed}");
    }
}
