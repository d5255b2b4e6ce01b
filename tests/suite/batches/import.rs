use serde_json::json;
use tracing::info_span;

use super::*;
use crate::{cli::Folder, support::Metered};

fn import(folder: &Folder, what: &str) -> crate::cli::Ran {
    folder.run(&format!("import batch {what} --ledger ledger.jsonl --json"))
}

fn report(folder: &Folder) -> Value {
    folder.run("report ledger.jsonl --json --by usage_id,day").json()
}

fn folder_with_a_created_batch() -> Folder {
    let folder = Folder::new();
    let _metered = Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
    info_span!("job", usage_id = "nightly")
        .in_scope(|| request("POST", &format!("{OPENAI}/batches"), openai_batch("validating", 0)));
    request("GET", &format!("{OPENAI}/batches/batch_1"), openai_batch("completed", 2));
    folder
}

#[test]
fn results_count_once_however_often_and_in_whatever_form_they_are_imported() {
    let folder = Folder::new();
    let as_array: Vec<Value> =
        openai_lines(2).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    folder.write("a.jsonl", openai_lines(2)).write("b.json", format!("{:#}", json!(as_array)));
    assert_eq!(import(&folder, "a.jsonl --provider OpenAI").exits(0).json()["added"], 2);
    let before = folder.read("ledger.jsonl");
    assert_eq!(import(&folder, "b.json --provider openai").exits(0).json()["calls"], 2);
    assert_eq!(folder.read("ledger.jsonl"), before);
    {
        let _metered = Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
        request("GET", &format!("{OPENAI}/files/f/content"), openai_lines(2));
    }
    let report = report(&folder);
    assert_eq!(
        (&report["total"]["cost_usd"], &report["coverage"]),
        (&json!(2.0 * LINE_USD), &json!("complete"))
    );
    assert_eq!(report["groups"][0]["key"]["day"], "2026-11-20");
}

#[test]
fn the_batch_is_found_by_the_files_name_or_by_its_id() {
    for (file, option) in
        [("batch_1_output.jsonl", ""), ("file-Out.jsonl", ""), ("saved.jsonl", "--batch batch_1")]
    {
        let folder = folder_with_a_created_batch();
        assert_eq!(report(&folder)["total"]["cost_gaps"], json!({"batch": 1}));
        folder.write(file, openai_lines(2));
        import(&folder, &format!("{file} --provider openai {option}")).exits(0);
        let report = report(&folder);
        assert_eq!(
            (&report["coverage"], &report["total"]["calls"]),
            (&json!("complete"), &json!(2)),
            "{file}"
        );
        assert_eq!(report["groups"][0]["key"]["usage_id"], "nightly");
        assert_eq!(folder.run("calls ledger.jsonl --json").json_lines().len(), 2);
    }
}

#[test]
fn results_of_an_unnamed_batch_close_no_gap_until_it_is_named() {
    let folder = folder_with_a_created_batch();
    folder.write("batch_12.jsonl", openai_lines(2));
    import(&folder, "batch_12.jsonl --provider openai")
        .exits(0)
        .warns("(batch_1), import them again with --batch");
    assert_eq!(report(&folder)["coverage"], "partial");
    import(&folder, "batch_12.jsonl --provider openai --batch batch_1").exits(0);
    let report = report(&folder);
    assert_eq!((&report["coverage"], &report["total"]["calls"]), (&json!("complete"), &json!(2)));
    assert_eq!(report["groups"][0]["key"]["usage_id"], "nightly");
}

#[test]
fn a_damaged_file_is_a_gap_until_a_whole_one_is_imported() {
    let folder = Folder::new();
    folder.write("a.jsonl", &openai_lines(3)[..openai_lines(2).len() + 40]);
    import(&folder, "a.jsonl --provider openai").exits(3).warns("cannot read line 3");
    assert_eq!(report(&folder)["coverage"], "partial");
    folder.write("a.jsonl", openai_lines(3));
    import(&folder, "a.jsonl --provider openai").exits(0);
    assert_eq!(
        (&report(&folder)["coverage"], &report(&folder)["total"]["calls"]),
        (&json!("complete"), &json!(3))
    );
}

#[test]
fn bedrocks_record_ids_repeat_across_jobs_and_its_manifest_adds_nothing() {
    let folder = Folder::new();
    for job in ["aaaaaaaaaaa1", "bbbbbbbbbbb2"] {
        folder.write(&format!("out/{job}/in.jsonl.out"), bedrock_line("1") + &bedrock_line("2"));
        folder.write(
            &format!("out/{job}/manifest.json.out"),
            json!({"processedRecordCount": 2, "successRecordCount": 2, "inputTokenCount": 2000})
                .to_string(),
        );
    }
    let total = &import(&folder, "out --provider bedrock --model amazon.nova-pro-v1:0")
        .exits(0)
        .json()["total"];
    assert_eq!((&total["calls"], &total["cost_usd"]), (&json!(4), &json!(0.00224)));
}

#[test]
fn embeddings_which_have_no_id_count_once_each() {
    let line = |number: usize| {
        let body = json!({"object": "list", "data": [{"embedding": [0.1]}], "model": "text-embedding-3-small", "usage": {"prompt_tokens": 1_000_000, "total_tokens": 1_000_000}});
        format!(
            "{}\n",
            json!({"id": format!("batch_req_{number:024}"), "custom_id": "a", "response": {"status_code": 200, "body": body}})
        )
    };
    let folder = Folder::new();
    folder.write("a.jsonl", line(1) + &line(2) + &line(1));
    // $0.02 a million, halved.
    assert_eq!(
        import(&folder, "a.jsonl --provider openai").exits(0).json()["total"]["cost_usd"],
        0.02
    );
}

#[test]
fn equal_results_that_name_no_request_are_different_calls() {
    let embeddings = json!({"values": [0.1], "statistics": {"token_count": 3}});
    let result =
        json!({"instance": {"content": "same"}, "predictions": [{"embeddings": embeddings}]});
    let lines = format!("{result}\n{result}\n");
    let with_empty_lists = lines.replace("\"instance\"", "\"data\":[],\"instance\"");
    for file in [lines, with_empty_lists, format!("[{result},{result}]")] {
        let folder = Folder::new();
        folder.write("a.jsonl", file);
        for added in [2, 0] {
            let imported =
                import(&folder, "a.jsonl --provider vertex --model text-embedding-005").json();
            assert_eq!(imported["added"], added);
            assert_eq!(imported["total"]["input_tokens"], 2 * 3);
        }
    }
}

#[test]
fn a_result_with_an_empty_list_of_its_own_is_still_a_result() {
    let folder = Folder::new();
    folder.write("a.jsonl", openai_lines(2).replace("\"custom_id\"", "\"data\":[],\"custom_id\""));
    assert_eq!(import(&folder, "a.jsonl --provider openai").exits(0).json()["added"], 2);
}

#[test]
fn what_is_missing_or_is_no_result_is_named() {
    let folder = Folder::new();
    folder.write("input.jsonl", "{\"custom_id\": \"a\", \"body\": {}}\n");
    import(&folder, "input.jsonl").exits(2).warns("--provider");
    import(&folder, "input.jsonl --provider openai")
        .exits(3)
        .warns("it holds no results of a batch");
    assert_eq!(folder.read("ledger.jsonl"), "");
}
