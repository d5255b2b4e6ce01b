//! The forms that one model's name takes.

/// A model's own name, out of an ARN or a Google resource name.
pub(crate) fn bare_model(name: &str) -> &str {
    let is_resource =
        ["arn:", "models/", "publishers/", "projects/"].iter().any(|start| name.starts_with(start));
    if is_resource { name.rsplit('/').next().unwrap_or(name) } else { name }
}

/// Whether `suffix` is how a provider dates a snapshot of a model.
pub(crate) fn is_date_suffix(suffix: &str) -> bool {
    let shape = || suffix.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    ["-0000-00-00", "-00000000", "@00000000"].iter().any(|date| shape().eq(date.bytes()))
}
