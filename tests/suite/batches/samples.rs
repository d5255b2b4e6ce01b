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

fn counts(record: &Value) -> [Option<u64>; 4] {
    ["input_tokens", "cache_read_tokens", "output_tokens", "reasoning_tokens"]
        .map(|key| record[key].as_u64())
}

#[test]
#[ignore = "needs ../shared"]
fn recorded_batches() {
    for (file, provider, url, expected, dollars) in [
        (
            "openai-batch-output.jsonl",
            "openai",
            "api.openai.com/v1/files/f/content",
            [[Some(18), Some(0), Some(109), Some(64)], [Some(18), Some(0), Some(115), Some(64)]],
            0.0000457,
        ),
        (
            "anthropic-batch-results.jsonl",
            "anthropic",
            "api.anthropic.com/v1/messages/batches/b/results",
            [[Some(20), Some(0), Some(5), None], [Some(19), Some(0), Some(4), None]],
            0.000042,
        ),
        (
            "gemini-batch-inline.json",
            "gemini",
            "generativelanguage.googleapis.com/v1beta/batches/b",
            [[Some(13), None, Some(44), Some(43)], [Some(13), None, Some(54), Some(53)]],
            0.0001264,
        ),
        (
            "xai-batch-results.json",
            "xai",
            "api.x.ai/v1/batches/b/results",
            [
                [Some(204), Some(192), Some(83), Some(82)],
                [Some(204), Some(128), Some(64), Some(62)],
            ],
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
    assert_eq!(
        all_counts(&records),
        [[Some(63), Some(0), Some(22), None], [Some(103), Some(64), Some(13), None]]
    );
    assert_eq!(records[1]["response_id"], "resp_E6U11zrzQPfORkorcByyP");
    // 39 at $4 a million, 64 at $0.40 and 13 at $16.
    assert_eq!(
        (&records[1]["request_model"], &records[1]["cost_usd"]),
        (&json!("gpt-realtime"), &json!(0.0003896))
    );

    let records = extract("openai-realtime-audio-turn.ws.jsonl", "api.openai.com/v1/realtime");
    assert_eq!(all_counts(&records), [[None; 4], [Some(41), Some(0), Some(164), None]]);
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
    assert_eq!(
        all_counts(&records),
        [[Some(7), None, Some(113), None], [Some(0), None, Some(269), None]]
    );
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
    assert_eq!(
        all_counts(&records),
        [[Some(1185), None, Some(51), None], [Some(1251), None, Some(63), None]]
    );
    assert_eq!([0, 1].map(|at| &records[at]["details"]["output_audio_tokens"]), [44, 63]);
    assert!(
        records
            .iter()
            .all(|record| record["cost_usd"].is_number() && record["cost_gaps"].is_null())
    );
}
