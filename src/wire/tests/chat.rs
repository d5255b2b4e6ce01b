//! OpenAI Chat and its dialects.

use super::*;

fn stream(events: &[Value]) -> Response {
    Response::stream(Format::OpenAiChat, events)
}

fn with_usage(usage: Value) -> Response {
    Response::whole(Format::OpenAiChat, json!({"choices": [], "usage": usage}))
}

fn counts(input: u64, output: u64) -> Value {
    json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output})
}

fn text(usage: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": {"content": "Hi"}}], "usage": usage})
}

fn stop(index: u64, usage: Value) -> Value {
    json!({"choices": [{"index": index, "delta": {}, "finish_reason": "stop"}], "usage": usage})
}

fn closing(usage: Value) -> Value {
    json!({"choices": [], "usage": usage})
}

#[test]
fn a_stream_without_usage_is_unreported() {
    let response = stream(&[text(Value::Null), stop(0, Value::Null)]).then("data: [DONE]\n\n");
    for end in [End::Complete, End::Dropped] {
        let scan = response.ending(end);
        assert_eq!(scan.verdict(), (State::Unreported, Outcome::Ok, None));
        assert_eq!(scan.usage, Usage::default());
    }
}

#[test]
fn empty_chunks_around_the_usage_erase_nothing() {
    let filter = json!({"id": "", "model": "", "choices": [], "prompt_filter_results": []});
    let annotation = json!({"id": "", "choices": [{"index": 0, "finish_reason": null}]});
    let events = [vec![filter.clone()], fixtures::chat().events, vec![annotation, filter]];
    assert_eq!(stream(&events.concat()).read(), fixtures::chat().stream().read());
}

#[test]
fn the_first_id_stands_when_every_chunk_has_its_own() {
    let chunk = |id| json!({"id": id, "choices": [{"delta": {"content": "Hi"}}]});
    let scan = stream(&["", "", "first", "second"].map(chunk)).read();
    assert_eq!(scan.facts.response_id.as_deref(), Some("first"));
}

#[test]
fn usage_is_found_where_moonshot_and_groq_put_it() {
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 4, "cached_tokens": 16});
    let moonshot = json!({"choices": [{"delta": {}, "finish_reason": "stop", "usage": usage}]});
    let mut groq = stop(0, Value::Null);
    groq["x_groq"] = json!({"usage": usage});
    for last in [moonshot, groq] {
        let alone = stream(&[text(Value::Null), last]);
        assert_eq!(alone.read().measured(), tokens(30, 4).cached(16));
        let repeated = alone.then(stream(&[closing(usage.clone())]).body);
        assert_eq!(repeated.read().measured(), tokens(30, 4).cached(16));
    }
}

#[test]
fn llama_cpp_timings_stand_in_for_usage_and_never_replace_it() {
    let mut last = stop(0, Value::Null);
    last["timings"] = json!({"cache_n": 20, "prompt_n": 6, "predicted_n": 9, "prompt_ms": 1.5});
    assert_eq!(stream(&[last.clone()]).read().measured(), tokens(26, 9).cached(20));
    assert_eq!(stream(&[stop(0, counts(27, 8)), last]).read().measured(), tokens(27, 8));
}

#[test]
fn running_counts_are_snapshots_and_partial_until_the_end() {
    let events =
        [text(counts(9, 1)), text(counts(9, 2)), stop(0, counts(9, 3)), closing(counts(9, 3))];
    assert_eq!(stream(&events).read().measured(), tokens(9, 3));

    let dropped = stream(&events[..2]).ending(End::Dropped);
    assert_eq!(dropped.verdict(), (State::Partial, Outcome::Cancelled, None));
    assert_eq!(dropped.usage, tokens(9, 2));
    assert_eq!(stream(&events[..2]).read().state, State::Partial);
    assert_eq!(stream(&events[..2]).then("data: [DONE]\n\n").read().measured(), tokens(9, 2));
}

#[test]
fn running_counts_of_several_choices_wait_for_their_total() {
    let events =
        [text(counts(9, 1)), stop(1, counts(9, 2)), stop(0, counts(9, 3)), closing(counts(9, 5))];
    assert_eq!(stream(&events[..3]).ending(End::Dropped).state, State::Partial);
    let scan = stream(&events).ending(End::Dropped);
    assert_eq!(scan.finish_reasons, ["stop", "stop"]);
    assert_eq!(scan.measured(), tokens(9, 5));
}

#[test]
fn zeros_on_every_chunk_are_not_a_measurement() {
    let events = [text(counts(0, 0)), stop(0, counts(0, 0)), closing(counts(7, 2))];
    assert_eq!(stream(&events[..2]).read().state, State::Unreported);
    assert_eq!(stream(&events).read().measured(), tokens(7, 2));
    assert_eq!(
        stream(&[stop(0, counts(7, 2)), closing(counts(0, 0))]).read().measured(),
        tokens(7, 2)
    );
    let replayed = stream(&[text(Value::Null), stop(0, counts(0, 0))]);
    assert_eq!(replayed.read().state, State::Unreported);
    assert_eq!(
        replayed.head(200, &[("x-openrouter-cache-status", "HIT")]).read().measured(),
        tokens(0, 0)
    );
}

#[test]
fn every_name_for_the_cache_is_a_part_of_the_input_and_counts_once() {
    for name in
        ["prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens", "cache_read_input_tokens"]
    {
        let mut usage = counts(100, 5);
        usage[name] = json!(64);
        usage["prompt_cache_miss_tokens"] = json!(36);
        for standard in [Value::Null, json!(0), json!(64)] {
            usage["prompt_tokens_details"] = json!({"cached_tokens": standard});
            assert_eq!(
                with_usage(usage.clone()).read().measured(),
                tokens(100, 5).cached(64),
                "{usage}"
            );
        }
    }
}

#[test]
fn what_only_the_total_shows_is_output() {
    let xai = json!({
        "prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 100,
        "completion_tokens_details": {"reasoning_tokens": 60},
    });
    assert_eq!(with_usage(xai.clone()).read().measured(), tokens(30, 70).reasoned(60));
    let mut normalised = xai;
    normalised["completion_tokens"] = json!(70);
    assert_eq!(with_usage(normalised).by("x_ai").read().measured(), tokens(30, 70).reasoned(60));

    let gemini = json!({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109});
    assert_eq!(with_usage(gemini).read().measured(), tokens(35, 74));
    let only_thought = json!({"prompt_tokens": 35, "total_tokens": 99});
    assert_eq!(with_usage(only_thought).read().measured(), tokens(35, 64));
}

#[test]
fn mistral_audio_is_input_tokens_with_its_seconds_beside_them() {
    let usage = json!({
        "prompt_tokens": 11, "completion_tokens": 15, "total_tokens": 401,
        "prompt_audio_seconds": 4, "prompt_tokens_details": {"audio_tokens": 375},
    });
    let expected =
        tokens(386, 15).detailed(Detail::InputAudio, 375).detailed(Detail::InputAudioSeconds, 4);
    assert_eq!(with_usage(usage).by("mistral").read().measured(), expected);
}

#[test]
fn top_level_reasoning_is_extra_only_for_perplexity() {
    let mut usage = counts(10, 50);
    usage["reasoning_tokens"] = json!(30);
    assert_eq!(
        with_usage(usage.clone()).by("databricks").read().measured(),
        tokens(10, 50).reasoned(30)
    );

    (usage["citation_tokens"], usage["num_search_queries"]) = (json!(7), json!(2));
    let expected = tokens(10, 87).reasoned(30).detailed(Detail::OutputCitation, 7);
    assert_eq!(
        with_usage(usage).by("perplexity").read().measured(),
        expected.detailed(Detail::WebSearches, 2)
    );
}

#[test]
fn counts_that_contradict_each_other_are_kept() {
    let mut usage = counts(10, 16);
    usage["completion_tokens_details"] = json!({"reasoning_tokens": 19});
    assert_eq!(with_usage(usage).read().measured(), tokens(10, 16).reasoned(19));
}

#[test]
fn the_tier_and_the_fingerprint_are_read() {
    let body = json!({"service_tier": "flex", "system_fingerprint": "fp_1", "model": "a\u{e9}\"b"});
    let scan = Response::whole(Format::OpenAiChat, body).read();
    assert_eq!(scan.facts.service_tier.as_deref(), Some("flex"));
    assert_eq!(scan.system_fingerprint.as_deref(), Some("fp_1"));
    assert_eq!(scan.facts.response_model.as_deref(), Some("aé\"b"));
}
