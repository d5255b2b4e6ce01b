//! Results go to standard output; progress and warnings go to standard error.

use std::{
    fmt::{self, Display},
    io::{self, BufWriter, Write},
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};
use tracing::{Event, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_llm::text::is_control;
use tracing_subscriber::{Layer, layer, registry::LookupSpan};

pub use tracing_llm::text::{UNKNOWN, counted, digits, printable};

/// Its buffer is as large as a pipe's.
pub fn buffered_stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Writes a result. A reader that has seen enough, as `head` does, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = buffered_stdout();
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a value as one line of JSON.
pub fn json_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // JSON is written a few bytes at a time, and each write to `out` is a dynamic call.
    let mut buffer = BufWriter::new(out);
    value.serialize(&mut Serializer::with_formatter(&mut buffer, PrintableJson))?;
    buffer.into_inner()?.write_all(b"\n")
}

/// JSON lets some of the characters that a terminal obeys stand unescaped.
struct PrintableJson;

impl Formatter for PrintableJson {
    fn write_string_fragment<W>(&mut self, out: &mut W, mut text: &str) -> io::Result<()>
    where
        W: Write + ?Sized,
    {
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return out.write_all(text.as_bytes());
        }
        while let Some((at, obeyed)) = text.char_indices().find(|(_, c)| is_control(*c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(obeyed))?;
            text = &text[at + obeyed.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

pub fn warn(message: impl Display) {
    tell("warning", message);
}

/// Writes to standard error. The message may quote a file, so only its line breaks are obeyed.
pub fn tell(kind: &str, message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(printable).collect();
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{kind}: {}", lines.join("\n"));
}

/// A bar over so many bytes. It shows only on a terminal, and clears itself when dropped.
pub fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    ProgressBar::new(bytes)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}

/// Shows the library's warnings as our own.
pub fn warnings<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    struct Warnings;

    impl<S: Subscriber> Layer<S> for Warnings {
        fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                if field.name() == "message" {
                    warn(format_args!("{value:?}"));
                }
            });
        }
    }

    Warnings.with_filter(LevelFilter::WARN)
}
