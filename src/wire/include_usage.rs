//! Adds `stream_options.include_usage` to a request, and leaves its every other byte as it was.

use std::ops::Range;

use super::json::{Json, Tape};

/// `None` if the request sets that option itself, or is not one JSON object.
pub(crate) fn with_include_usage(body: &[u8]) -> Option<Vec<u8>> {
    let (leading_space, text) = body.split_at(body.len() - body.trim_ascii_start().len());
    let mut tape = Tape::default();
    let document = tape.index_request(text)?;
    let request = document.root();
    if request.raw() != text.trim_ascii_end() {
        return None;
    }

    let (replaced, replacement) = match member(request, b"stream_options")? {
        Member::Missing => append(request, r#""stream_options":{"include_usage":true}"#),
        Member::Null(span) => (span, r#"{"include_usage":true}"#.to_owned()),
        Member::Given(options) => match member(options, b"include_usage")? {
            Member::Missing => append(options, r#""include_usage":true"#),
            Member::Null(span) => (span, "true".to_owned()),
            Member::Given(_) => return None,
        },
    };
    let (before, after) = (text.get(..replaced.start)?, text.get(replaced.end..)?);
    Some([leading_space, before, replacement.as_bytes(), after].concat())
}

enum Member<'a> {
    Missing,
    Null(Range<usize>),
    Given(Json<'a>),
}

/// `None` if `object` is not an object. Also `None` if `wanted` is repeated or any key has an escape,
/// since a server might then find another member than we do.
fn member<'a>(object: Json<'a>, wanted: &[u8]) -> Option<Member<'a>> {
    if !object.is_object() {
        return None;
    }
    let mut found = Member::Missing;
    for (key, value) in object.members() {
        let is_repeated = key == wanted && !matches!(found, Member::Missing);
        if is_repeated || key.contains(&b'\\') {
            return None;
        }
        if key == wanted {
            found = if value.exists() { Member::Given(value) } else { Member::Null(value.span()) };
        }
    }
    Some(found)
}

/// The empty place after the last member of `object`, and what to write there.
fn append(object: Json<'_>, member: &str) -> (Range<usize>, String) {
    let without_brace = object.raw().strip_suffix(b"}").unwrap_or_default();
    let place = object.span().start + without_brace.trim_ascii_end().len();
    let comma = if object.is_filled() { "," } else { "" };
    (place..place, [comma, member].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_option_is_added() {
        for (body, asking) in [
            (
                "{ \"b\": 1.50, \"a\": \"\\u00e9\"\n}\n",
                "{ \"b\": 1.50, \"a\": \"\\u00e9\",\"stream_options\":{\"include_usage\":true}\n}\n",
            ),
            (
                r#"{"stream_options": null, "a": 1}"#,
                r#"{"stream_options": {"include_usage":true}, "a": 1}"#,
            ),
            (r#"{"stream_options": { }}"#, r#"{"stream_options": {"include_usage":true }}"#),
            (
                r#"{"stream_options": {"x": {}}}"#,
                r#"{"stream_options": {"x": {},"include_usage":true}}"#,
            ),
            (
                r#"{"stream_options": {"include_usage": null}}"#,
                r#"{"stream_options": {"include_usage": true}}"#,
            ),
            (
                r#"{"a": {"stream_options": 1}}"#,
                r#"{"a": {"stream_options": 1},"stream_options":{"include_usage":true}}"#,
            ),
        ] {
            assert_eq!(with_include_usage(body.as_bytes()), Some(asking.into()));
        }
    }

    #[test]
    fn a_request_that_sets_the_option_or_has_another_shape_is_left_alone() {
        for body in [
            r#"{"stream_options": {"include_usage": false}}"#,
            r#"{"stream_options": {"include_usage": true}}"#,
            r#"{"stream\u005foptions": {"include_usage": false}}"#,
            r#"{"stream_options": 7}"#,
            r#"{"stream": true"#,
            r#"{"stream": true} {}"#,
            "[]",
        ] {
            assert_eq!(with_include_usage(body.as_bytes()), None, "{body}");
        }
    }
}
