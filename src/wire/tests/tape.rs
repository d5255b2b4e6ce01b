//! The index of a JSON object, held to what `serde_json` makes of the same text.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::wire::json::{Json, Tape};

/// Some are longer than the stretch that is searched byte by byte, and some end in an escape.
const TEXTS: [&str; 12] = [
    "",
    "a",
    "type",
    "text",
    "two words",
    "fifteen_letters",
    "sixteen__letters",
    "a_key_that_is_longer_than_thirty_two_bytes",
    "a\"quote",
    "backslash\\",
    "line\nend",
    "größe",
];

fn random_object(random: &mut Rng, depth: usize) -> Value {
    let mut members = Map::new();
    for _ in 0..random.usize(..5) {
        let key = random.choice(TEXTS).unwrap();
        members.insert(key.to_owned(), random_value(random, depth));
    }
    members.into()
}

fn random_value(random: &mut Rng, depth: usize) -> Value {
    match random.usize(..if depth == 0 { 4 } else { 6 }) {
        0 => Value::Null,
        1 => json!(random.bool()),
        2 => json!(random.i32(..)),
        3 => json!(random.choice(TEXTS).unwrap().repeat(random.usize(..20))),
        4 => (0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => random_object(random, depth - 1),
    }
}

fn assert_same(indexed: Json<'_>, expected: &Value, text: &[u8]) {
    assert_eq!(&serde_json::from_slice::<Value>(&text[indexed.span()]).unwrap(), expected);
    assert_eq!(indexed.exists(), !expected.is_null());
    assert_eq!(indexed.raw().is_empty(), expected.is_null());

    let items = expected.as_array().map_or(&[][..], Vec::as_slice);
    assert_eq!(indexed.items().count(), items.len());
    for (item, expected) in indexed.items().zip(items) {
        assert_same(item, expected, text);
    }

    let member_count = expected.as_object().map_or(0, Map::len);
    assert_eq!(indexed.members().count(), member_count);
    assert_eq!(indexed.has_children(), items.len() + member_count > 0);
    for key in TEXTS {
        // Keys are looked up as they are written, with their escapes.
        let quoted = json!(key).to_string();
        let member = indexed.get(&quoted[1..quoted.len() - 1]);
        match expected.get(key) {
            Some(expected) => assert_same(member, expected, text),
            None => assert!(!member.exists(), "{key} in {expected}"),
        }
    }
}

#[test]
fn every_value_is_found_where_it_stands() {
    let mut random = Rng::with_seed(1);
    let mut tape = Tape::default();
    for _ in 0..2000 {
        let object = random_object(&mut random, 3);
        let pretty = format!("{object:#}");
        let with_space_before_colons = pretty.replace("\": ", "\"\t:\r\n");
        for text in [object.to_string(), pretty, with_space_before_colons] {
            let text = text.as_bytes();
            assert_same(tape.index(text).unwrap().root(), &object, text);
            assert_same(tape.index_request(text).unwrap().root(), &object, text);
        }
    }
}

#[test]
fn an_object_that_is_cut_short_has_no_index() {
    let mut random = Rng::with_seed(2);
    let mut tape = Tape::default();
    for _ in 0..200 {
        let text = random_object(&mut random, 3).to_string().into_bytes();
        for length in 0..text.len() {
            assert!(tape.index(&text[..length]).is_none());
            assert!(tape.index_request(&text[..length]).is_none());
        }
    }
}

#[test]
fn an_object_that_is_ill_formed_has_no_index() {
    let mut tape = Tape::default();
    for text in [
        r#"{"a":1,}"#,
        r#"{,"a":1}"#,
        r#"{"a" 1}"#,
        r#"{"a":}"#,
        r#"{"a":1 "b":2}"#,
        r#"{a:1}"#,
        r#"{"a":[1,]}"#,
        r#"{"a":[,1]}"#,
        r#"{"a":[1 2]}"#,
        r#"{"a":[1}}"#,
        r#"{"a":{"b":1]}"#,
        r#"{"a":nul}"#,
        "{\"a\":\u{1}1}",
    ] {
        // Keys are found in another way near the end of a text.
        for text in [text.to_owned(), format!("{text:40}")] {
            assert!(tape.index(text.as_bytes()).is_none(), "{text}");
            assert!(tape.index_request(text.as_bytes()).is_none(), "{text}");
        }
    }
}

#[test]
fn no_key_of_an_event_runs_past_the_end_of_its_line() {
    let text = b"{\"a\nb\":\"long enough to be searched in one stretch\"}";
    assert!(Tape::default().index(text).is_none());
}
