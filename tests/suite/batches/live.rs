use serde_json::json;
use tracing::info_span;
use tracing_llm::{Budget, Call, CostGap, Coverage, Dimension, Report, Usd};

use super::*;
use crate::{cli::Folder, support::Metered};

fn as_tenant(work: impl FnOnce()) {
    info_span!(
        "job",
        usage_id = "nightly",
        tag.tenant = "acme",
        gen_ai.conversation.id = "thread-7"
    )
    .in_scope(work);
}

fn create_openai() {
    as_tenant(|| request("POST", &format!("{OPENAI}/batches"), openai_batch("validating", 0)));
}

fn poll_openai(completed: u64) {
    request("GET", &format!("{OPENAI}/batches/batch_1"), openai_batch("completed", completed));
}

fn download_openai(body: &str) {
    request("GET", &format!("{OPENAI}/files/file-Out/content"), body);
}

#[track_caller]
fn assert_settled(metered: &Metered, calls: u64, dollars: f64) {
    let summary = metered.summary();
    let expected = (calls, Usd::from_dollars(dollars), Coverage::Complete);
    assert_eq!(
        (summary.total.calls, summary.total.cost_usd, summary.coverage),
        expected,
        "{summary}"
    );
    assert_eq!(summary.usage_id("nightly").map(|it| it.calls), Some(calls), "{summary}");
}

#[track_caller]
fn assert_waits_for_results(metered: &Metered) {
    let total = metered.total();
    assert_eq!((total.coverage, total.cost_max_usd), (Coverage::Partial, None));
    assert_eq!(total.cost_gaps.get(&CostGap::Batch), Some(&1));
}

#[test]
fn a_batch_is_a_gap_until_its_results_are_seen_and_each_then_counts_once() {
    let metered = Metered::start();
    create_openai();
    poll_openai(3);
    assert_waits_for_results(&metered);

    let failed = json!({"id": "batch_req_9", "custom_id": "x", "response": {"status_code": 400, "body": {"error": {}}}});
    (0..2).for_each(|_| download_openai(&format!("{}{failed}\n", openai_lines(3))));
    assert_settled(&metered, 3, 3.0 * LINE_USD);
    let result = metered.records().into_iter().find(|it| it.input_tokens.is_some()).unwrap();
    assert_eq!((result.time.as_second(), result.batch_id.as_deref()), (RAN_AT, Some("batch_1")));
    assert_eq!(result.tags.get("tenant").unwrap().as_str(), "acme");
    assert_eq!(result.conversation_id.as_deref(), Some("thread-7"));
    metered.telemetry.shutdown();
    metered.receiver.exported().assert_metrics_sum_to(&metered.total());
}

#[test]
fn results_read_the_same_however_the_bytes_are_cut() {
    let whole = format!("\u{feff}{}", openai_lines(4).replace('\n', "\r\n"));
    for size in [1, 2, 7, 100, 1000] {
        let metered = Metered::start();
        let mut call =
            Call::for_request("GET", &format!("{OPENAI}/files/f/content")).unwrap().start();
        whole.as_bytes().chunks(size).for_each(|piece| call.feed(piece));
        call.finish();
        assert_eq!(metered.counts(), (4, Some(4000), Some(400)), "{size}");
        assert_eq!(metered.total().coverage, Coverage::Complete);
    }
}

#[test]
fn a_file_is_taken_for_another_kind_at_the_same_byte_however_it_is_cut() {
    for (strangers, calls) in [(15, 1), (16, 0)] {
        let whole = r#"{"a": 1}"#.repeat(strangers) + &openai_lines(1);
        for size in [1, whole.len()] {
            let metered = Metered::start();
            let mut call =
                Call::for_request("GET", &format!("{OPENAI}/files/f/content")).unwrap().start();
            whole.as_bytes().chunks(size).for_each(|piece| call.feed(piece));
            call.finish();
            assert_eq!(metered.total().measured, calls, "{strangers} strangers, cut every {size}");
        }
    }
}

#[test]
fn a_download_that_breaks_off_leaves_the_gap_and_a_whole_one_closes_it() {
    for is_created_here in [true, false] {
        let metered = Metered::start();
        is_created_here.then(|| (create_openai(), poll_openai(600)));
        as_tenant(|| {
            let mut call = Call::for_request("GET", &format!("{OPENAI}/files/file-Out/content"))
                .unwrap()
                .start();
            call.feed(openai_lines(300).as_bytes());
        });
        assert_waits_for_results(&metered);
        assert_eq!(metered.total().input_tokens, Some(300_000));
        download_openai(&openai_lines(600));
        assert_settled(&metered, 600, 600.0 * LINE_USD);
    }
}

#[test]
fn neither_its_errors_nor_a_part_of_its_results_settle_a_batch() {
    let metered = Metered::start();
    create_openai();
    let mut batch = openai_batch("completed", 1000);
    batch["error_file_id"] = "file-Errors".into();
    request("GET", &format!("{OPENAI}/batches/batch_1"), batch);

    let failed = json!({"id": "batch_req_9", "custom_id": "x", "response": {"status_code": 400, "body": {"error": {}}}});
    request("GET", &format!("{OPENAI}/files/file-Errors/content"), format!("{failed}\n"));
    assert_waits_for_results(&metered);
    download_openai(&openai_lines(50));
    assert_waits_for_results(&metered);
    download_openai(&openai_lines(1000));
    assert_settled(&metered, 1000, 1.75);
}

#[test]
fn a_line_that_is_cut_short_costs_only_itself_and_keeps_the_gap() {
    let metered = Metered::start();
    create_openai();
    poll_openai(3);
    download_openai(&format!("{}{}\n{}", openai_line(0), &openai_line(1)[..150], openai_line(2)));
    assert_eq!(metered.total().input_tokens, Some(2000));
    assert_waits_for_results(&metered);
}

#[test]
fn any_other_download_makes_no_record() {
    let folder = Folder::new();
    let metered = Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
    let input = json!({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"model": "gpt-4o"}});
    let training =
        json!({"messages": [{"role": "user", "content": "Hi"}], "usage": {"prompt_tokens": 5}});
    for body in [
        format!("{input}\n"),
        format!("{training}\n").repeat(40),
        "%PDF-1.7\n\u{1}{".to_owned(),
        String::new(),
    ] {
        download_openai(&body);
    }
    poll_openai(2);
    assert!(Call::for_request("POST", "https://api.shipengine.com/v1/batches").is_none());
    assert_eq!((metered.records(), metered.total().coverage), (Vec::new(), Coverage::NoData));
}

#[test]
fn a_batch_that_came_to_nothing_is_no_gap() {
    let metered = Metered::start();
    create_openai();
    request("GET", &format!("{OPENAI}/batches/batch_1"), openai_batch("in_progress", 0));
    assert_waits_for_results(&metered);
    request(
        "GET",
        &format!("{OPENAI}/batches"),
        json!({"object": "list", "data": [openai_batch("failed", 0)]}),
    );
    assert_eq!((metered.total().calls, metered.total().coverage), (0, Coverage::NoData));
}

#[test]
fn another_process_finds_the_names_in_the_ledger_and_in_its_index() {
    for filler in [0, 5000] {
        let folder = Folder::new();
        let start = || Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
        {
            let creator = start();
            create_openai();
            poll_openai(2);
            request(
                "GET",
                &format!("{OPENAI}/files/other/content"),
                (10..10 + filler).map(openai_line).collect::<String>(),
            );
            creator.summary();
        }
        let downloader = start();
        downloader.summary();
        info_span!("worker", usage_id = "downloader")
            .in_scope(|| download_openai(&openai_lines(2)));
        downloader.telemetry.shutdown();

        let by = [Dimension::UsageId, Dimension::tag("tenant"), Dimension::Conversation];
        let summary = Report::new([folder.path("ledger.jsonl")])
            .by(by)
            .only(Dimension::Conversation, "thread-7")
            .read()
            .unwrap()
            .summary;
        let names: Vec<_> =
            summary.groups[0].key.iter().map(|(_, name)| name.unwrap().as_str()).collect();
        assert_eq!((names, summary.total.calls), (vec!["nightly", "acme", "thread-7"], 2));
        assert_eq!(
            (downloader.total().calls, downloader.total().coverage),
            (2 + filler as u64, Coverage::Complete)
        );
    }
}

#[test]
fn all_of_a_batch_that_outruns_the_ledger_reaches_the_metrics() {
    const RESULTS: usize = 12_000;
    let folder = Folder::new();
    let metered = Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
    as_tenant(|| download_openai(&openai_lines(RESULTS)));
    assert_eq!(metered.telemetry.shutdown().failed_metric_exports, 0);
    let total = metered.total();
    assert_eq!(total.calls, RESULTS as u64);
    metered.receiver.exported().assert_metrics_sum_to(&total);
}

#[test]
fn a_batch_larger_than_the_memory_for_duplicates_still_counts_once() {
    const RESULTS: usize = 140_000;
    let metered = Metered::start();
    as_tenant(|| request("POST", ANTHROPIC, json!({"id": "msgbatch_1", "type": "message_batch"})));
    let results: String = (0..RESULTS).map(anthropic_line).collect();
    (0..2).for_each(|_| request("GET", &format!("{ANTHROPIC}/msgbatch_1/results"), &results));
    assert_settled(&metered, RESULTS as u64, 105.0);
}

#[test]
fn a_batch_whose_counts_of_requests_overflow_is_still_one_call_of_unknown_cost() {
    let metered = Metered::start();
    let counts = json!({"processing": u64::MAX, "succeeded": 1});
    let batch = json!({"id": "msgbatch_1", "type": "message_batch", "request_counts": counts});
    request("POST", ANTHROPIC, batch);
    let total = metered.total();
    assert_eq!((total.calls, total.lost_records, total.cost_usd), (1, 0, None));
    assert_eq!(metered.record().response_id, Some("msgbatch_1".into()));
}

#[test]
fn anthropics_results_are_dated_by_their_batch_and_only_successes_count() {
    let metered = Metered::start();
    as_tenant(|| request("POST", ANTHROPIC, json!({"id": "msgbatch_1", "type": "message_batch"})));
    let ended = json!({"id": "msgbatch_1", "type": "message_batch", "processing_status": "ended", "ended_at": "2026-11-20T10:00:00Z"});
    request("GET", &format!("{ANTHROPIC}/msgbatch_1"), ended);
    let others = ["errored", "canceled", "expired"]
        .map(|kind| format!("{}\n", json!({"custom_id": "b", "result": {"type": kind}})));
    request(
        "GET",
        &format!("{ANTHROPIC}/msgbatch_1/results"),
        anthropic_line(1) + &others.concat(),
    );
    assert_settled(&metered, 1, 0.00075);
    assert_eq!(metered.records()[1].time.as_second(), RAN_AT);
}

#[test]
fn geminis_results_count_once_inline_and_from_a_file() {
    const API: &str = "https://generativelanguage.googleapis.com";
    let inline = json!({"inlinedResponses": {"inlinedResponses": [{"response": gemini_response(1)}, {"error": {"code": 3}}]}});
    for output in [inline, json!({"responsesFile": "files/batch-b1"})] {
        let metered = Metered::start();
        as_tenant(|| {
            request(
                "POST",
                &format!("{API}/v1beta/models/gemini-2.5-flash:batchGenerateContent"),
                json!({"name": "batches/b1"}),
            )
        });
        assert_waits_for_results(&metered);
        let metadata = json!({"output": output, "state": "BATCH_STATE_SUCCEEDED", "endTime": "2026-11-20T10:00:00Z"});
        request(
            "GET",
            &format!("{API}/v1beta/batches/b1"),
            format!(
                "{:#}",
                json!({"name": "batches/b1", "metadata": metadata, "response": output})
            ),
        );
        if output.get("responsesFile").is_some() {
            request(
                "GET",
                &format!("{API}/download/v1beta/files/batch-b1:download?alt=media"),
                json!({"key": "a", "response": gemini_response(1)}),
            );
        }
        assert_settled(&metered, 1, 0.000275);
        assert_eq!(metered.total().duplicates, 0);
        assert!(
            metered
                .records()
                .iter()
                .all(|it| it.input_tokens.is_none() || it.time.as_second() == RAN_AT)
        );
    }
}

#[test]
fn mistrals_inline_results_close_the_gap_once_the_job_is_over() {
    const JOBS: &str = "https://api.mistral.ai/v1/batch/jobs";
    let metered = Metered::start();
    as_tenant(|| request("POST", JOBS, json!({"id": "j1", "object": "batch", "status": "QUEUED"})));
    let line: Value =
        serde_json::from_str(&openai_line(1).replace("gpt-4o-2024-08-06", "mistral-small-2506"))
            .unwrap();
    let job = |status| json!({"id": "j1", "object": "batch", "status": status, "outputs": [line], "succeeded_requests": 1});
    request("GET", &format!("{JOBS}/j1?inline=true"), job("RUNNING"));
    assert_waits_for_results(&metered);
    request("GET", &format!("{JOBS}/j1?inline=true"), job("SUCCESS"));
    // $0.10 and $0.30 a million, halved.
    assert_settled(&metered, 1, 0.000065);
}

#[test]
fn xais_gap_stays_until_every_page_is_seen() {
    const BATCHES: &str = "https://api.x.ai/v1/batches";
    let page = |number: usize, next: Option<&str>| {
        let mut body = chat(&format!("{number:036}"), 1000, 100);
        body["usage"]["cost_in_usd_ticks"] = 20_000_000.into();
        json!({"results": [{"batch_request_id": "0", "batch_result": {"response": {"chat_get_completion": body}}}], "pagination_token": next})
    };
    let poll = |pending: u64| json!({"batch_id": "b1", "state": {"num_requests": 2, "num_pending": pending, "num_success": 2 - pending}});
    let metered = Metered::start();
    as_tenant(|| request("POST", BATCHES, json!({"batch_id": "b1"})));
    as_tenant(|| request("POST", &format!("{BATCHES}/b1/requests"), "{}"));
    request("GET", &format!("{BATCHES}/b1"), poll(1));
    request("GET", &format!("{BATCHES}/b1/results"), page(1, None));
    request("GET", &format!("{BATCHES}/b1"), poll(0));
    request("GET", &format!("{BATCHES}/b1/results"), page(1, Some("t")));
    assert_waits_for_results(&metered);
    request("GET", &format!("{BATCHES}/b1/results?pagination_token=t"), page(2, None));
    assert_settled(&metered, 2, 0.004);
}

#[test]
fn a_clouds_job_is_settled_once_its_files_hold_all_that_it_counts() {
    let metered = Metered::start();
    as_tenant(|| {
        let call = Call::for_request(
            "POST",
            "https://bedrock.us-east-1.amazonaws.com/model-invocation-job",
        )
        .unwrap();
        let arn =
            json!({"jobArn": "arn:aws:bedrock:us-east-1:1:model-invocation-job/abcdef123456"});
        call.request_body(br#"{"modelId": "amazon.nova-pro-v1:0"}"#)
            .start()
            .body(arn.to_string().as_bytes());
    });
    let get = |file: &str, body| {
        request("GET", &format!("https://bucket.s3.amazonaws.com/out/abcdef123456/{file}"), body)
    };
    get(
        "manifest.json.out",
        json!({"processedRecordCount": 2, "successRecordCount": 2, "inputTokenCount": 2000})
            .to_string(),
    );
    get("a.jsonl.out", bedrock_line("1"));
    assert_waits_for_results(&metered);
    get("b.jsonl.out", bedrock_line("2"));
    // $0.80 and $3.20 a million, halved.
    assert_settled(&metered, 2, 0.00112);
    drop(metered);

    const JOBS: &str = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/us-central1/batchPredictionJobs";
    let (metered, name) =
        (Metered::start(), "projects/p/locations/us-central1/batchPredictionJobs/77");
    as_tenant(|| request("POST", JOBS, json!({"name": name})));
    let output = json!({"gcsOutputDirectory": "gs://bucket/out/prediction-model-1"});
    request(
        "GET",
        &format!("{JOBS}/77"),
        json!({"name": name, "state": "JOB_STATE_SUCCEEDED", "completionStats": {"successfulCount": "1"}, "outputInfo": output}),
    );
    let lines = [
        json!({"request": {}, "response": gemini_response(1), "status": ""}),
        json!({"request": {}, "response": {}, "status": "Bad Request"}),
    ];
    request(
        "GET",
        "https://storage.googleapis.com/storage/v1/b/bucket/o/out%2Fprediction-model-1%2Fpredictions.jsonl?alt=media",
        format!("{}\n{}", lines[0], lines[1]),
    );
    assert_settled(&metered, 1, 0.000275);
}

#[test]
fn a_budget_in_dollars_refuses_a_batch_and_says_why() {
    let _metered = Metered::with(|builder| builder.enforce(Budget::cost(Usd::from_cents(100))));
    let refusal = Call::for_request("POST", ANTHROPIC).unwrap().admit_blocking().unwrap_err();
    assert!(refusal.to_string().contains("nothing bounds what a batch will cost"), "{refusal}");
}

#[test]
fn two_hundred_megabytes_are_read_in_the_memory_of_a_few_lines() {
    let (metered, line) =
        (Metered::start(), openai_line(0).replace("Hello", &"word ".repeat(40_000)));
    let mut call = Call::for_request("GET", &format!("{OPENAI}/files/f/content")).unwrap().start();
    let allocated = allocation_counter::measure(|| {
        for number in 0..1000 {
            let line = line.replacen("chatcmpl-0000", &format!("chatcmpl-{number:04}"), 1);
            line.as_bytes().chunks(16 << 10).for_each(|piece| call.feed(piece));
        }
    });
    call.finish();
    assert_eq!(metered.counts(), (1000, Some(1_000_000), Some(100_000)));
    assert!(allocated.bytes_max < 20 << 20, "{allocated:?}");
}

#[test]
fn equal_results_of_different_requests_are_different_calls() {
    const API: &str = "https://generativelanguage.googleapis.com/v1beta";
    let result = json!({"response": {"embedding": {"values": [0.1]}, "usageMetadata": {"promptTokenCount": 3}}});
    let output = json!({"inlinedResponses": {"inlinedResponses": [result, result]}});
    let folder = Folder::new();
    let start = || Metered::with(|builder| builder.ledger(folder.path("ledger.jsonl")));
    // The second process downloads both batches again.
    for _ in 0..2 {
        let metered = start();
        for batch in ["batches/monday", "batches/tuesday"] {
            let metadata = json!({"output": output, "state": "BATCH_STATE_SUCCEEDED"});
            request("GET", &format!("{API}/{batch}"), json!({"name": batch, "metadata": metadata}));
        }
        assert_eq!((metered.total().calls, metered.total().input_tokens), (4, Some(4 * 3)));
    }
}
