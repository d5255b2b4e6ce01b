//! Seeded random ledgers, with all that makes sightings hard to count.

use fastrand::Rng;
use serde_json::{Value, json};

use super::long_id;

/// Text that must stay text in a query, a `COPY` and a dashboard.
pub const NAMES: [&str; 7] = [
    "acme",
    "globex",
    "o'brien\"); DROP TABLE calls;--",
    "back\\slash,{x}\\.",
    "$__timeFrom() ${tag}",
    "all",
    "Zoë\n\t",
];

const MODELS: [&str; 3] = ["gpt-4o-2024-08-06", "gpt-4o-mini", "gpt-4.1"];

#[derive(Clone, Copy, PartialEq)]
pub enum Quality {
    Exact,
    /// Some costs are ranges.
    Bounded,
    /// Some are unknown, and some calls never ended.
    Unbounded,
    /// Some records are lost or damaged too.
    Lossy,
}

/// Lines of November and December 2026, each with its line break. No two are the same.
pub fn random(seed: u64, sightings: usize, quality: Quality) -> Vec<String> {
    let (mut random, mut lines) = (Rng::with_seed(seed), Vec::new());
    let is_open_ended = matches!(quality, Quality::Unbounded | Quality::Lossy);
    for number in 0..sightings {
        let origin = origin(&mut random, format!("{:016x}{seed:04x}{number:x}", number % 5 + 1));
        let with = |more: Value| {
            let mut line = origin.clone();
            line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            line.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            format!("{line}\n")
        };
        let opening = with(json!({"state": "open", "cost_gaps": ["usage"], "cost_max_usd": 0.25}));
        match random.u8(..40) {
            0 if is_open_ended => lines.push(opening),
            1 if is_open_ended => lines.push(with(json!({"note": "unattributed", "count": 1}))),
            2 if quality == Quality::Lossy => lines.push(with(json!({"note": "lost", "count": 3}))),
            3 if quality == Quality::Lossy => lines.push(format!("torn {seed} {number}\n")),
            4 => lines.extend([
                opening,
                format!("{}\n", json!({"v": 2, "spend": false, "closes": origin["id"]})),
            ]),
            5 => lines
                .push(with(json!({"state": "unreported", "outcome": "error", "http_status": 429}))),
            // Hits in a cache, of which a few have a second line that says something else.
            6..12 => {
                let response = (seed as usize) << 32 | random.usize(..6);
                lines.push(with(replay(response)));
                if random.u8(..30) == 0 {
                    let other = response + random.usize(..3);
                    lines.push(with(ending(&mut random, other, quality)));
                }
            }
            _ => {
                let response = (seed as usize) << 32 | random.usize(..sightings * 2 / 3);
                lines.extend(random.bool().then_some(opening));
                lines.push(with(ending(&mut random, response, quality)));
                if random.u8(..20) == 0 {
                    lines.push(with(ending(&mut random, response, quality)));
                }
            }
        }
    }
    lines
}

fn origin(random: &mut Rng, id: String) -> Value {
    let time = jiff::Timestamp::new(
        1_793_491_200 + random.i64(0..55 * 86_400),
        random.i32(0..1_000_000_000),
    );
    let mut name = || NAMES[random.usize(..NAMES.len())];
    let (usage_id, tenant, odd) = (name(), name(), name());
    let tags = [json!({}), json!({"tenant": tenant}), json!({"tenant": tenant, "it's": odd})];
    json!({
        "v": 2, "id": id, "time": time.unwrap().to_string(), "usage_id": usage_id, "provider": "openai",
        "conversation_id": random.bool().then(|| format!("chat-{}", random.u8(..12))),
        "tags": random.choice(tags), "service": random.choice([None, Some("api"), Some("worker")]).unwrap(),
        "agent": random.bool().then_some("writer"), "request_model": "gpt-4o",
        "trace_id": format!("{:032x}", random.u128(..)),
    })
}

fn replay(response: usize) -> Value {
    json!({
        "source": "replay", "response_id": long_id(response), "response_model": MODELS[response % 3],
        "state": "measured", "input_tokens": 1000 + response % 97, "output_tokens": 250,
        "cost_usd": 0, "cost_source": "provider",
    })
}

/// Sightings of one response mostly agree on its input and its model, as polls do.
fn ending(random: &mut Rng, response: usize, quality: Quality) -> Value {
    let input = 1000 + response as u64 % 97 + u64::from(random.u8(..10) == 0);
    let dollars = |pico: u64| pico as f64 / 1e12;
    let parts = [(); 5].map(|()| random.u64(..3_000_000_000));
    let (cost, names) =
        (parts.iter().sum::<u64>(), ["input", "cache_read", "cache_write", "output", "fees"]);
    let mut line = json!({
        "source": random.choice(["request", "request", "fetch", "replay", "span", "import"]),
        "response_id": (random.u8(..8) > 0).then(|| long_id(response)),
        "response_model": MODELS[response % 3],
        "state": "measured", "input_tokens": input, "output_tokens": random.u64(..500),
        "cache_read_tokens": random.bool().then_some(400), "cost_usd": dollars(cost), "cost_source": "provider",
    });
    if random.u8(..5) > 0 {
        line["cost_source"] = "catalog".into();
        line["cost_parts"] = names.into_iter().zip(parts.map(dollars)).collect();
        line["uncached_usd"] = dollars(parts[1] * 10).into();
    }
    match (random.u8(..12), quality) {
        (_, Quality::Exact) | (3.., _) => {}
        (0, _) | (_, Quality::Bounded) => {
            (line["cost_gaps"], line["cost_max_usd"]) =
                (json!(["usage"]), dollars(cost * 2).into());
            line["state"] = "partial".into();
        }
        _ => {
            for field in ["cost_usd", "cost_source", "cost_parts", "uncached_usd"] {
                line[field] = Value::Null;
            }
            line["cost_gaps"] = json!(["model"]);
        }
    }
    line
}
