//! A voice session's messages, beside parsing each into a `Value`, as the application has to.

use std::hint::black_box;

use serde_json::{Value, json};
use tracing_llm::Socket;
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{clocks::timed, common::streams::INPUT, take_turns};

const ROUNDS: usize = 25;
const RESPONSES: u32 = 20;
const URL: &str = "wss://api.openai.com/v1/realtime?model=gpt-realtime";

/// Each response has 50 pieces of audio, each with a word of its transcript.
fn messages(session: u64, audio_bytes: usize) -> Vec<String> {
    let audio = "UklG".repeat(audio_bytes / 4);
    let mut messages = Vec::new();
    for response in 0..RESPONSES {
        let id = format!("resp_{session}_{response}");
        messages.push(json!({"type": "response.created", "response": {"id": id}}));
        for _ in 0..50 {
            let delta = |kind, delta| json!({"type": kind, "response_id": id, "delta": delta});
            messages.push(delta("response.output_audio.delta", audio.as_str()));
            messages.push(delta("response.output_audio_transcript.delta", " word"));
        }
        let usage = json!({"input_tokens": INPUT, "output_tokens": 250});
        let response = json!({"id": id, "status": "completed", "usage": usage});
        messages.push(json!({"type": "response.done", "response": response}));
    }
    messages.iter().map(Value::to_string).collect()
}

pub fn beside_parsing() {
    for audio_bytes in [400, 32_000] {
        let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
        let _default = tracing::subscriber::set_default(registry().with(layer));
        let same_each_time = messages(0, audio_bytes);
        let mut parse = || {
            timed(|| {
                for message in &same_each_time {
                    black_box(serde_json::from_str::<Value>(message).unwrap());
                }
            })
        };
        let mut sessions = 0;
        let mut meter = || {
            sessions += 1;
            let messages = messages(sessions, audio_bytes);
            timed(|| {
                let mut socket = Socket::new(URL);
                messages.iter().for_each(|message| socket.message(message));
            })
        };
        take_turns(
            &format!("A response on a socket, in 50 pieces of {audio_bytes} bytes"),
            ROUNDS,
            RESPONSES,
            [
                ("`serde_json` parses its messages", &mut parse),
                ("`Socket` meters them", &mut meter),
            ],
        );
        let input = telemetry.reader().summary().total.input_tokens;
        assert_eq!(input, Some(sessions * u64::from(RESPONSES) * INPUT));
    }
}
