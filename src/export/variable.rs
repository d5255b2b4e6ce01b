//! Reads an `OTEL_*` variable whose value has to be parsed.

use crate::{
    pipeline::{Monitor, Topic},
    plumbing::Env,
};

/// A value that `parse` rejects counts as unset, as OpenTelemetry asks, and is warned of. `expected`
/// says in that warning what would have been accepted.
pub(super) fn parsed<T>(
    env: Env,
    variable: &str,
    expected: &str,
    monitor: &Monitor,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Option<T> {
    let text = env.text(variable)?;
    let value = parse(&text);
    if value.is_none() {
        monitor.warn_later(Topic::Settings, variable, || {
            format!("{variable} is {text:?}, which is ignored: use {expected}")
        });
    }
    value
}
