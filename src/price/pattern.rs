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
    Prefix {
        is_best_name: bool,
        len: usize,
    },
    /// Unless it `is_exact`, the call's name has a date after the plan's.
    Named {
        is_best_name: bool,
        is_exact: bool,
    },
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

    /// The closest fit of any of the call's names. `None` if none fits.
    pub(super) fn fit(&self, record: &Record, provider: Option<&str>) -> Option<Fit> {
        if *self == Self::Any {
            return Some(Fit::Any);
        }
        let mut closest = None;
        for (rank, name) in names(record, provider).enumerate() {
            for spelling in [name, bare_model(name)] {
                closest = closest.max(self.fit_name(spelling, rank == 0));
            }
        }
        closest
    }

    fn fit_name(&self, name: &str, is_best_name: bool) -> Option<Fit> {
        match self {
            Self::Any => Some(Fit::Any),
            Self::Prefix(prefix) => {
                strip_prefix_in_any_case(name, prefix)?;
                Some(Fit::Prefix { is_best_name, len: prefix.len() })
            }
            Self::Exact(model) => {
                let rest = strip_prefix_in_any_case(name, model)?;
                let is_exact = rest.is_empty();
                (is_exact || is_date_suffix(rest)).then_some(Fit::Named { is_best_name, is_exact })
            }
        }
    }
}

fn strip_prefix_in_any_case<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = name.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}
