//! The names that a call's model goes by, and how a plan matches them.

use crate::{
    model::Record,
    provider::{bare_model, is_date_suffix},
};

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
                (to_the_letter || is_date_suffix(rest))
                    .then_some(Fit::Named { best_name, to_the_letter })
            }
        };
        names(record, provider)
            .enumerate()
            .flat_map(|(rank, name)| [fit(name, rank == 0), fit(bare_model(name), rank == 0)])
            .max()?
    }
}
