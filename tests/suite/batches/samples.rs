//! Recorded results and transcripts, with the counts that their `SOURCES.md` gives.

use serde_json::{Value, json};

use crate::{cli::Folder, support::repository};

fn folder_with(file: &str) -> Folder {
    let folder = Folder::new();
    folder.write(
        "sample",
        std::fs::read(repository().join("../shared/sockets-and-batches").join(file)).unwrap(),
    );
    folder
}

fn counts(record: &Value) -> [u64; 4] {
    ["input_tokens", "cache_read_tokens", "output_tokens", "reasoning_tokens"]
        .map(|key| record[key].as_u64().unwrap_or(0))
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_batches() {
    for (file, provider, url, expected, dollars) in [
        (
            "openai-batch-output.jsonl",
            "openai",
            "api.openai.com/v1/files/f/content",
            [[18, 0, 109, 64], [18, 0, 115, 64]],
            0.0000457,
        ),
        (
            "anthropic-batch-results.jsonl",
            "anthropic",
            "api.anthropic.com/v1/messages/batches/b/results",
            [[20, 0, 5, 0], [19, 0, 4, 0]],
            0.000042,
        ),
        (
            "gemini-batch-inline.json",
            "gemini",
            "generativelanguage.googleapis.com/v1beta/batches/b",
            [[13, 0, 44, 43], [13, 0, 54, 53]],
            0.0001264,
        ),
        (
            "xai-batch-results.json",
            "xai",
            "api.x.ai/v1/batches/b/results",
            [[204, 192, 83, 82], [204, 128, 64, 62]],
            0.0004332,
        ),
    ] {
        let folder = folder_with(file);
        let live = folder.run(&format!("extract sample --url https://{url}")).exits(0).json_lines();
        (0..2).for_each(|_| {
            _ = folder
                .run(&format!("import batch sample --provider {provider} --ledger l.jsonl"))
                .exits(0)
        });
        for records in [live, folder.run("calls l.jsonl --json").json_lines()] {
            assert_eq!(records.iter().map(counts).collect::<Vec<_>>(), expected, "{file}");
            let cost: f64 = records.iter().map(|record| record["cost_usd"].as_f64().unwrap()).sum();
            assert!((cost - dollars).abs() < 1e-12, "{file}: {cost}");
        }
        assert_eq!(folder.run("report l.jsonl --json").json()["coverage"], "complete", "{file}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_sockets() {
    let extract = |file, url: &str| {
        folder_with(file).run(&format!("extract sample --url wss://{url}")).exits(0).json_lines()
    };
    let all_counts = |records: &[Value]| records.iter().map(counts).collect::<Vec<_>>();

    let records = extract("openai-realtime-tool-round.ws.jsonl", "api.openai.com/v1/realtime");
    assert_eq!(all_counts(&records), [[63, 0, 22, 0], [103, 64, 13, 0]]);
    assert_eq!(records[1]["response_id"], "resp_E6U11zrzQPfORkorcByyP");
    // 39 at $4 a million, 64 at $0.40 and 13 at $16.
    assert_eq!(
        (&records[1]["request_model"], &records[1]["cost_usd"]),
        (&json!("gpt-realtime"), &json!(0.0003896))
    );

    let records = extract("openai-realtime-audio-turn.ws.jsonl", "api.openai.com/v1/realtime");
    assert_eq!(all_counts(&records), [[0; 4], [41, 0, 164, 0]]);
    assert_eq!(
        (&records[0]["request_model"], &records[0]["response_id"]),
        (&json!("gpt-realtime-whisper"), &json!("item_E6U0xpLmn5e80rVGpEeKv"))
    );
    assert_eq!(records[0]["details"], json!({"input_audio_seconds": 3}));
    // 14 at $4, 27 at $32, 28 at $16 and 136 at $64.
    assert_eq!(records[1]["cost_usd"], 0.010072);
    assert!(
        records
            .iter()
            .all(|record| record["cost_usd"].is_number() && record["cost_gaps"].is_null())
    );

    let records = extract("xai-realtime-tool-round.ws.jsonl", "api.x.ai/v1/realtime");
    assert_eq!(all_counts(&records), [[7, 0, 113, 0], [0, 0, 269, 0]]);
    assert_eq!([0, 1].map(|at| &records[at]["details"]["input_audio_seconds"]), [1, 4]);
    // At $4.80 an hour. The four seconds may include the first.
    let seconds = |cost: &Value| (cost.as_f64().unwrap() / 4.8 * 3600.0 * 1e4).round() / 1e4;
    assert_eq!(
        [&records[0]["cost_usd"], &records[1]["cost_usd"], &records[1]["cost_max_usd"]]
            .map(seconds),
        [1.0, 3.0, 4.0]
    );

    let url = "generativelanguage.googleapis.com/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent";
    let records = extract("gemini-live-two-turns.ws.jsonl", url);
    assert_eq!(all_counts(&records), [[1185, 0, 51, 0], [1251, 0, 63, 0]]);
    assert_eq!([0, 1].map(|at| &records[at]["details"]["output_audio_tokens"]), [44, 63]);
    assert!(
        records
            .iter()
            .all(|record| record["cost_usd"].is_number() && record["cost_gaps"].is_null())
    );
}
