//! Cuts a file into pages of rows, whichever provider wrote it.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;

use super::{Fields, Page};

const MAX_BYTES: u64 = 512 << 20;

/// How deep nested objects are read. Real rows go no deeper than an object in an object.
const MAX_DEPTH: usize = 4;

/// How many lines may come before the headings of a CSV file.
const MAX_TITLE_LINES: u64 = 20;

type Object<'a> = BTreeMap<String, &'a RawValue>;

/// `blank` is what each page starts as.
pub fn pages(path: &Path, blank: &Page) -> Result<Vec<Page>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    let is_short = file.metadata()?.len() <= MAX_BYTES
        && file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BYTES;
    ensure!(is_short, "it is larger than 512 MiB; export fewer days at a time");
    ensure!(
        !matches!(*bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
        "it is encoded as UTF-16; save it as UTF-8"
    );
    ensure!(
        !bytes.starts_with(b"PK\x03\x04"),
        "it is a workbook or an archive; give the CSV file itself"
    );
    // Files that were joined have byte order marks in the middle.
    let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
    match text.trim_start().chars().next() {
        None => bail!("it is empty"),
        Some('{' | '[') => of_json(&text, blank),
        Some(_) => of_csv(text.trim_start(), blank),
    }
}

/// One page, several in a row, or an array of them.
fn of_json(text: &str, blank: &Page) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        for page in items(document.context("it is not valid JSON")?) {
            pages.push(
                of_envelope(page, blank.clone())
                    .with_context(|| format!("page {}", pages.len() + 1))?,
            );
        }
    }
    Ok(pages)
}

fn of_envelope(envelope: &RawValue, mut page: Page) -> Result<Page> {
    let members = object(envelope);
    let head = flattened(envelope, Fields::default());
    ensure!(
        !head.has("error") && !head.has("error_message"),
        "it is an error message, and not a bill"
    );
    page.has_more = head.text("has_more") == Some("true");
    if head.text("data_refreshed_at").is_some() {
        page.saved_at = page.saved_at.min(head.time("data_refreshed_at")?);
    }
    // If only the `data` array was saved, each of its items arrives here as an envelope of its own.
    for entry in items(members.get("data").copied().unwrap_or(envelope)) {
        let bucket = flattened(entry, Fields::default());
        match object(entry).get("results") {
            Some(results) => {
                page.add_bucket(&bucket)?;
                for row in items(results) {
                    page.add(&flattened(row, bucket.clone()))?;
                }
            }
            None => page.add(&bucket)?,
        }
    }
    Ok(page)
}

/// An array's items, or else the value itself.
fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value])
}

fn object(value: &RawValue) -> Object<'_> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

/// Adds the members of `row` to `fields`. `amount.value` becomes `amount_value`, as in CSV. A number is
/// kept as text, so that it loses no digits.
fn flattened(row: &RawValue, mut fields: Fields) -> Fields {
    let mut unread = vec![(String::new(), row, 0)];
    while let Some((prefix, value, depth)) = unread.pop() {
        for (key, value) in object(value) {
            let name = prefix.clone() + &key;
            match value.get().as_bytes() {
                [b'{', ..] if depth < MAX_DEPTH => unread.push((name + "_", value, depth + 1)),
                [b'{' | b'[', ..] => {}
                [b'"', ..] => {
                    fields.set(&name, serde_json::from_str::<String>(value.get()).ok().as_deref())
                }
                b"null" => fields.set(&name, None),
                // In lower case, since `Fields` takes `E+` for a spreadsheet's rounding. JSON's is exact.
                _ => fields.set(&name, Some(&value.get().to_lowercase())),
            }
        }
    }
    fields
}

fn csv_reader(table: &str) -> csv::Reader<&[u8]> {
    let first_line = table.lines().next().unwrap_or_default();
    let uses = |delimiter: &u8| first_line.bytes().filter(|byte| byte == delimiter).count();
    let delimiter = [b';', b'\t', b','].into_iter().max_by_key(uses).unwrap_or(b',');
    csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(table.as_bytes())
}

fn has_known_headings(table: &str) -> bool {
    let mut fields = Fields::default();
    let mut reader = csv_reader(table.lines().next().unwrap_or_default());
    let Ok(headings) = reader.headers() else { return false };
    for name in headings {
        fields.set(name, None);
    }
    super::layout_of(&fields).is_ok()
}

/// How many lines come before the headings, and the text from the headings on. People add a title
/// there, and Excel a hint at the delimiter.
fn skip_title(text: &str) -> (u64, &str) {
    let mut rest = text;
    for skipped in 0..=MAX_TITLE_LINES {
        if has_known_headings(rest) {
            return (skipped, rest);
        }
        let Some((_, after_line)) = rest.split_once('\n') else { break };
        rest = after_line;
    }
    (0, text)
}

fn of_csv(text: &str, blank: &Page) -> Result<Vec<Page>> {
    let (skipped, text) = skip_title(text);
    let mut reader = csv_reader(text);
    let headings = reader.headers()?.clone();
    let fields = |cells: &csv::StringRecord| {
        let mut fields = Fields::default();
        for (name, cell) in headings.iter().zip(cells) {
            fields.set(name, Some(cell));
        }
        fields
    };
    // Unknown headings are an error even if no row follows.
    super::layout_of(&fields(&headings))?;
    let width = headings.iter().filter(|name| !name.trim().is_empty()).count();

    let mut pages = Vec::new();
    let mut page = blank.clone();
    for record in reader.records() {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line) + skipped;
        // Where files were joined, the headings come again.
        if record == headings {
            pages.push(std::mem::replace(&mut page, blank.clone()));
        } else if record.iter().any(|cell| !cell.trim().is_empty()) {
            let is_whole = record.len() >= width
                && record.iter().skip(headings.len()).all(|cell| cell.trim().is_empty());
            ensure!(
                is_whole,
                "line {line} has {} cells under {width} headings; the file may be cut short",
                record.len()
            );
            page.add(&fields(&record)).with_context(|| format!("line {line}"))?;
        }
    }
    pages.push(page);
    Ok(pages)
}
