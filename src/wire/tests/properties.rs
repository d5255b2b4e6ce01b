//! What holds for every format.

use super::{fixtures::TEXTS, *};

#[test]
fn every_format_is_measured_whole_and_streamed() {
    for fixture in fixtures::all() {
        let whole = Response::whole(fixture.format, fixture.whole.clone());
        let stream = (!fixture.events.is_empty()).then(|| (fixture.stream(), TEXTS.len()));
        for (response, outputs) in [(whole, 0)].into_iter().chain(stream) {
            let scan = response.scan(End::Complete);
            assert_eq!(
                (scan.outputs, scan.is_stream),
                (outputs, outputs > 0),
                "{:?}",
                fixture.format
            );
            let scan = response.read();
            assert_eq!(
                [scan.facts.response_id.as_deref(), scan.facts.response_model.as_deref()],
                fixture.names
            );
            assert_eq!(scan.measured(), fixture.usage, "{:?}", fixture.format);
        }
    }
}

fn all_responses() -> impl Iterator<Item = Response> {
    let whole =
        fixtures::all().into_iter().map(|fixture| Response::whole(fixture.format, fixture.whole));
    let array = Response::whole(Format::Gemini, fixtures::gemini().events.into());
    whole.chain(fixtures::streams().map(|fixture| fixture.stream())).chain([array])
}

#[test]
fn a_cut_at_any_byte_changes_nothing() {
    for response in all_responses() {
        let whole = response.scan(End::Complete);
        for cut in 0..response.body.len() {
            let mut lengths = [cut, usize::MAX].into_iter();
            assert_eq!(
                response.scan_cut(End::Complete, || lengths.next().unwrap()),
                whole,
                "{cut}"
            );
        }
    }
}

#[test]
fn a_prefix_is_measured_only_with_the_final_counts() {
    let mut random = fastrand::Rng::with_seed(1);
    for response in all_responses() {
        let usage = response.read().usage;
        for length in 0..response.body.len() {
            let prefix = Response { body: response.body[..length].into(), ..response.clone() };
            let end = [End::Complete, End::Dropped, End::Broken][random.usize(..3)];
            let scan = prefix.scan(end);
            assert_eq!(prefix.scan_cut(end, || random.usize(..90)), scan);

            let Scan { state, outcome, .. } = scan.said;
            assert!(state != State::Measured || scan.said.usage == usage, "{scan:?}");
            assert_eq!(state >= State::Partial, scan.said.usage.has_tokens());
            let expected = match end {
                End::Broken => Outcome::Error,
                End::Dropped if state != State::Measured => Outcome::Cancelled,
                _ => Outcome::Ok,
            };
            assert_eq!(outcome, expected, "{:?} up to {length}", response.format);
        }
    }
}

#[test]
fn a_damaged_body_reads_the_same_however_it_is_cut() {
    const NOISE: &[u8] = b"\"\\{}[]:,\n\r -.09den\0\xff";
    let mut random = fastrand::Rng::with_seed(2);
    for response in all_responses() {
        for _ in 0..200 {
            let mut damaged = response.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..damaged.body.len());
                let end = damaged.body.len().min(at + random.usize(..3));
                damaged.body.splice(at..end, random.choice(NOISE).copied());
            }
            let (whole, text) = (damaged.scan(End::Complete), damaged.body.escape_ascii());
            assert_eq!(damaged.scan_cut(End::Complete, || random.usize(..60)), whole, "{text}");
        }
    }
}

/// Adds members to every object that lacks them.
fn fill(value: &mut Value, members: &[(&str, Value)]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, members)),
        Value::Object(object) => {
            // In these, whatever is unknown may be a fee.
            let others = object.iter_mut().filter(|(key, _)| {
                !matches!(
                    key.as_str(),
                    "billed_units"
                        | "cache_creation"
                        | "cache_write_tokens_details"
                        | "server_tool_use"
                )
            });
            others.for_each(|(_, member)| fill(member, members));
            for (key, member) in members {
                object.entry(*key).or_insert(member.clone());
            }
        }
        _ => {}
    }
}

fn scan_typed(format: Format, events: &[Value], members: &[(&str, Value)]) -> Scanned {
    let (mut scanner, mut outputs) = (Scanner::new(format, None), 0);
    for mut event in events.iter().cloned() {
        fill(&mut event, members);
        outputs += scanner.event(event.to_string().as_bytes());
    }
    Scanned { is_stream: scanner.is_stream(), outputs, said: scanner.finish(End::Complete) }
}

#[test]
fn typed_chunks_with_nulls_everywhere_read_like_the_bytes() {
    let keys = "id model type usage usageMetadata error choices delta message response content \
        text tool_calls finish_reason finishReason stop_reason stopReason blockReason promptFeedback \
        input_tokens output_tokens prompt_tokens cached_tokens cache_read_input_tokens iterations \
        cache_creation service_tier cost x_groq timings metadata messageStop throttlingException";
    let nulls: Vec<_> = keys.split_whitespace().map(|key| (key, Value::Null)).collect();
    for fixture in fixtures::streams() {
        assert_eq!(
            scan_typed(fixture.format, &fixture.events, &nulls),
            fixture.stream().scan(End::Complete)
        );
    }
}

#[test]
fn large_and_unknown_members_change_nothing() {
    let decoy = json!({"usage": {"input_tokens": 1}, "error": "no", "text": "é\"\\".repeat(6_000)});
    let members = [("added_later", decoy)];
    for mut fixture in fixtures::streams() {
        let expected = fixture.stream().scan(End::Complete);
        assert_eq!(scan_typed(fixture.format, &fixture.events, &members), expected);

        fixture.events.iter_mut().for_each(|event| match fixture.format {
            // Its outer object stands for the frame.
            Format::BedrockConverse => event
                .as_object_mut()
                .unwrap()
                .values_mut()
                .for_each(|payload| fill(payload, &members)),
            _ => fill(event, &members),
        });
        assert_eq!(fixture.stream().scan_cut(End::Complete, || 5_000), expected);
    }
}

#[test]
fn an_event_stream_may_use_all_of_its_syntax() {
    let body = "\u{feff}: OPENROUTER PROCESSING\n\nretry: 10\nid: 1\nevent:message\n\
        data:{\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}],\n\
        : between\n\
        data: \"usage\":{\"prompt_tokens\":3,\"completion_tokens\":4}}\n\n\
        data: [DONE]";
    assert_eq!(Response::new(Format::OpenAiChat, body).read().measured(), tokens(3, 4));
}
