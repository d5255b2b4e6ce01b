//! Real traffic, read in place: as it was, and with each cause planted in it.

use std::{fs, path::PathBuf};

use tracing_llm::MissCause::*;

use super::*;
use crate::{
    cli::{Folder, Ran},
    support::Metered,
};

fn shared(path: &str) -> PathBuf {
    crate::support::repository().join("../shared").join(path)
}

#[test]
#[ignore = "needs the recorded traffic in ../shared"]
fn real_misses_have_their_causes_and_nothing_else_is_a_miss() {
    let labels = fs::read_to_string(shared("cache-traffic/expected.tsv")).unwrap();
    let rows: Vec<Vec<_>> = labels.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let mut wrong = Vec::new();
    for of_file in rows.chunk_by(|one, next| one[0] == next[0]) {
        let file = shared("cache-traffic").join(of_file[0][0]);
        let records = Ran::of(Folder::new().command(["extract", "--exchanges"]).arg(file))
            .exits(0)
            .json_lines();
        assert_eq!(records.len(), of_file.len());
        for (row, record) in of_file.iter().zip(&records) {
            let expected = match row[5] {
                // A later client wrote the same text with other escapes, so it passes for a new conversation.
                "expired" => None,
                // The conversation begins anew, or at another provider.
                "hit" | "cold" | "short" | "cannot judge" | "compacted" | "model changed" => None,
                cause => Some(cause.replace(' ', "_")),
            };
            if record["cache_miss"]["cause"] != json!(expected) {
                wrong.push(format!("{row:?}: {}", record["cache_miss"]));
            }
            let parts = record["input_parts"].as_object().unwrap().values();
            assert_eq!(
                parts.map(|tokens| tokens.as_u64().unwrap()).sum::<u64>(),
                record["input_tokens"],
                "{row:?}"
            );
        }
        if of_file[0][0] == "anthropic-tool-added.jsonl" {
            // Written at $3.75 a million, where reading is $0.30.
            assert_eq!(
                records[2]["cache_miss"],
                json!({"cause": "tools_changed", "tokens": 4910, "usd": 0.0169395, "at": "tools"})
            );
        }
    }
    assert_eq!((rows.len(), wrong), (111, Vec::new()));
}

/// A recorded request, and where in it the system prompt, the tools, the messages and a setting are.
struct Sample {
    file: &'static str,
    system: &'static str,
    tools: &'static str,
    messages: &'static str,
    setting: (&'static str, &'static str),
}

const SAMPLES: [Sample; 5] = [
    Sample {
        file: "anthropic-agent-loop",
        system: "/system/0/text",
        tools: "/tools",
        messages: "messages",
        setting: ("thinking", "thinking"),
    },
    Sample {
        file: "openhands-no-markers",
        system: "/messages/0/content/0/text",
        tools: "/tools",
        messages: "messages",
        setting: ("prompt_cache_key", "prompt_cache_key"),
    },
    Sample {
        file: "openai-responses-growing",
        system: "/instructions",
        tools: "/tools",
        messages: "input",
        setting: ("service_tier", "service_tier"),
    },
    Sample {
        file: "gemini-agent-loop",
        system: "/systemInstruction/parts/0/text",
        tools: "/tools/0/functionDeclarations",
        messages: "contents",
        setting: ("", ""),
    },
    Sample {
        file: "bedrock-nova-tool-choice",
        system: "/system/0/text",
        tools: "/toolConfig/tools",
        messages: "messages",
        setting: ("thinking", "thinking"),
    },
];

impl Sample {
    /// Its URL and its last request, with a clock and one more tool.
    fn load(&self) -> (String, Value) {
        let lines =
            fs::read_to_string(shared(&format!("cache-traffic/{}.jsonl", self.file))).unwrap();
        let last: Value = lines.lines().last().unwrap().parse().unwrap();
        let (mut url, mut request) = (
            last["url"].as_str().unwrap(),
            last["request"].as_str().unwrap().parse::<Value>().unwrap(),
        );
        if self.file.starts_with("openhands") {
            (url, request["model"]) =
                ("https://api.openai.com/v1/chat/completions", "gpt-4o".into());
        }
        if self.file.starts_with("bedrock") {
            let last_message = request["messages"].as_array_mut().unwrap().last_mut().unwrap();
            last_message["content"]
                .as_array_mut()
                .unwrap()
                .push(json!({"cachePoint": {"type": "default"}}));
        }
        let system = request.pointer_mut(self.system).unwrap();
        *system = format!("Time: 09:00. {}", system.as_str().unwrap()).into();
        self.tools_of(&mut request).insert(0, json!({"name": "planted"}));
        (url.to_owned(), request)
    }

    fn tools_of<'a>(&self, request: &'a mut Value) -> &'a mut Vec<Value> {
        request.pointer_mut(self.tools).unwrap().as_array_mut().unwrap()
    }

    /// Gives the place that the miss is to name. `None` if the format has no such cause.
    fn plant(&self, cause: MissCause, request: &mut Value) -> Option<Option<String>> {
        let mut rewrite_system = |from: &str, to: &str| {
            let system = request.pointer_mut(self.system).unwrap();
            *system = system.as_str().unwrap().replacen(from, to, 1).into();
        };
        let place = match cause {
            SystemValue | SystemChanged => {
                if cause == SystemValue {
                    rewrite_system("09:00", "17:5")
                } else {
                    rewrite_system("Time", "Hour")
                }
                "system".to_owned()
            }
            ToolsReordered | ToolsChanged => {
                let tools = self.tools_of(request);
                if cause == ToolsReordered {
                    tools.swap(0, 1)
                } else {
                    drop(tools.remove(0))
                }
                "tools".to_owned()
            }
            HistoryEdited => {
                let first = usize::from(self.system.starts_with("/messages"));
                request[self.messages][first] =
                    json!({"role": "user", "parts": [{"text": "Edited"}]});
                format!("messages[{first}]")
            }
            SettingChanged if !self.setting.0.is_empty() => {
                request[self.setting.0] = "default".into();
                self.setting.1.to_owned()
            }
            ModelChanged if request["model"].is_string() => {
                request["model"] =
                    if self.file.starts_with("anthropic") { "claude-opus-4-1" } else { "gpt-4.1" }
                        .into();
                "model".to_owned()
            }
            Expired | Unexplained => return Some(None),
            _ => return None,
        };
        Some(Some(place))
    }
}

#[test]
#[ignore = "needs the recorded traffic in ../shared"]
fn each_cause_that_is_planted_in_each_format_is_named_with_its_place() {
    let causes = [
        SystemValue,
        SystemChanged,
        ToolsReordered,
        ToolsChanged,
        HistoryEdited,
        SettingChanged,
        ModelChanged,
        Expired,
        Unexplained,
    ];
    let metered = Metered::start();
    let mut planted = 0;
    for (sample, expected) in SAMPLES.iter().flat_map(|sample| causes.map(|cause| (sample, cause)))
    {
        let (url, mut request) = sample.load();
        // Each case is a conversation of its own, a day after the last.
        planted += 1;
        let (id, start) = (planted.to_string(), planted * 86_400);
        let _conversation = tracing::info_span!("case", gen_ai.conversation.id = id).entered();
        let written = if url.contains("anthropic") || url.contains("bedrock") { 6000 } else { 0 };
        exchange(&url, &request, start, [6000, 0, written]);
        let Some(place) = sample.plant(expected, &mut request) else { continue };
        exchange(
            &url,
            &request,
            start + if expected == Expired { 7200 } else { 30 },
            [6000, 0, written],
        );

        let record = metered.records().pop().unwrap();
        assert_eq!(cause(&record), Some((expected, place.as_deref())), "{}", sample.file);
        assert_eq!(record.cache_miss.unwrap().tokens, 6000);
    }
}

#[test]
#[ignore = "needs the ledgers in ../shared"]
fn the_months_broken_cache_is_the_first_finding_and_the_first_cause() {
    let folder = Folder::new();
    folder.write("month.jsonl.gz", fs::read(shared("ledgers/month.jsonl.gz")).unwrap());
    let first = &folder.run("explain month.jsonl.gz --json").exits(0).json()["findings"][0];
    assert!(first["usage_id"] == "coder" && first["usd"].as_f64() >= Some(60.0), "{first}");

    let comparison = folder
        .run("report month.jsonl.gz --compare --since 2026-12-26 --until 2027-01-01 --json")
        .json();
    assert!(
        (60.0..75.0).contains(&comparison["causes"]["cache_usd"].as_f64().unwrap()),
        "{}",
        comparison["causes"]
    );
    let keys: Vec<_> =
        comparison["rows"].as_array().unwrap().iter().map(|row| row["key"].clone()).collect();
    assert_eq!(
        keys[..2],
        [json!({"usage_id": "coder"}), json!({"conversation_id": "run-30-03"})],
        "{keys:?}"
    );
}
