//! The names that a call's model goes by, and how a plan matches them.

use crate::record::Record;

/// The names to price a call by, best first.
pub(super) fn names<'a>(
    record: &'a Record,
    provider: Option<&str>,
) -> impl Iterator<Item = &'a str> {
    let answered = record.response_model.as_deref();
    // Work billed to a second model must not get the price of the one that was asked for.
    let asked = record.request_model.as_deref().filter(|asked| {
        answered.is_none_or(|answered| record.part.is_none() && answered != *asked)
    });
    // Only the request tells Bedrock's global rate from its regional one.
    let names = if provider == Some("aws.bedrock") { [asked, answered] } else { [answered, asked] };
    names.into_iter().flatten()
}

/// A model's own name, out of an ARN or a Google resource name.
pub(super) fn bare(name: &str) -> &str {
    let is_resource =
        ["arn:", "models/", "publishers/", "projects/"].iter().any(|start| name.starts_with(start));
    if is_resource { name.rsplit('/').next().unwrap_or(name) } else { name }
}

/// The models that a plan covers, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    Any,
    Prefix(String),
    Exact(String),
}

/// How closely a [`Pattern`] fits a call, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Any,
    Prefix { best_name: bool, len: usize },
    Named { best_name: bool, to_the_letter: bool },
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        match text.split_once('*') {
            None => (!text.is_empty()).then_some(Self::Exact(text)),
            Some(("", "")) => Some(Self::Any),
            Some((prefix, "")) => Some(Self::Prefix(prefix.to_owned())),
            Some(_) => None,
        }
    }

    pub(super) fn fit(&self, record: &Record, provider: Option<&str>) -> Option<Fit> {
        let (Self::Prefix(start) | Self::Exact(start)) = self else { return Some(Fit::Any) };
        let fit = |name: &str, best_name| {
            let (head, rest) = name.split_at_checked(start.len())?;
            if !head.eq_ignore_ascii_case(start) {
                None
            } else if matches!(self, Self::Prefix(_)) {
                Some(Fit::Prefix { best_name, len: start.len() })
            } else {
                let to_the_letter = rest.is_empty();
                (to_the_letter || is_date(rest)).then_some(Fit::Named { best_name, to_the_letter })
            }
        };
        names(record, provider)
            .enumerate()
            .flat_map(|(rank, name)| [fit(name, rank == 0), fit(bare(name), rank == 0)])
            .max()?
    }
}

/// Whether `suffix` is how a provider dates a snapshot of a model.
fn is_date(suffix: &str) -> bool {
    let shape = || suffix.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    ["-0000-00-00", "-00000000", "@00000000"].iter().any(|date| shape().eq(date.bytes()))
}
