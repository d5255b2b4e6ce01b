//! Where a call was processed, as its response, its host or its path shows, and what that adds.

use super::find::Found;
use crate::{
    model::Record,
    price::{card::Factor, rules::Day},
};

/// OpenAI only stores data in these, at no charge.
const STORAGE_ONLY: [&str; 7] = ["au", "ca", "gb", "in", "jp", "kr", "sg"];

/// Gemini has cost more outside Vertex AI's global endpoint since this day.
const GEMINI_SURCHARGE: Day = Day(jiff::civil::date(2026, 7, 1));

pub(super) enum Region {
    Anywhere,
    /// Such as `us` or `eu`.
    Named(String),
    /// A location of Vertex AI other than `global`.
    Vertex,
    /// On Vertex AI, at a location that was not seen.
    VertexUnseen,
    Aws(String),
}

impl Region {
    pub(super) fn of(record: &Record, provider: Option<&str>) -> Self {
        if let Some(region) = &record.region {
            return Self::Named(region.to_ascii_lowercase());
        }
        let host = record.server_address.as_deref().unwrap_or_default();
        let named =
            |name: Option<&str>| name.map_or(Self::Anywhere, |name| Self::Named(name.to_owned()));
        match provider.unwrap_or_default() {
            "openai" => named(
                host.strip_suffix(".api.openai.com").filter(|name| !STORAGE_ONLY.contains(name)),
            ),
            "x_ai" => named(
                host.strip_suffix(".api.x.ai")
                    .map(|name| if name.starts_with("us-") { "us" } else { name }),
            ),
            "mistral" => {
                named(host.strip_prefix("api.").and_then(|rest| rest.strip_suffix(".mistral.ai")))
            }
            "aws.bedrock" => {
                let after =
                    host.split('.').skip_while(|label| !label.starts_with("bedrock")).nth(1);
                after.map_or(Self::Anywhere, |region| Self::Aws(region.to_owned()))
            }
            "gcp.vertex_ai" => {
                let path = record.url_path.as_deref().unwrap_or_default();
                match (path.split('/').skip_while(|segment| *segment != "locations").nth(1), host) {
                    (Some("global"), _) | (None, "aiplatform.googleapis.com") => Self::Anywhere,
                    (None, _) if !host.ends_with(".googleapis.com") => Self::VertexUnseen,
                    _ => Self::Vertex,
                }
            }
            _ => Self::Anywhere,
        }
    }

    pub(super) fn aws(&self) -> Option<&str> {
        if let Self::Aws(region) = self { Some(region) } else { None }
    }

    /// The catalog has the prices of three regions of AWS. This is false only for those.
    pub(super) fn may_have_other_aws_prices(&self) -> bool {
        !matches!(self.aws(), Some("us-east-1" | "us-east-2" | "us-west-2"))
    }

    /// Whether a Bedrock id names a group of regions with prices of its own, as in `eu.amazon.nova`.
    pub(super) fn is_in_name(model: &str) -> bool {
        ["eu.", "apac.", "au.", "jp.", "ca.", "us-gov."]
            .iter()
            .any(|prefix| model.starts_with(prefix))
    }

    pub(super) fn factor(&self, found: &Found<'_>, record: &Record) -> Factor {
        let same = Factor::Exactly(1.0);
        // A model that the table lists without a surcharge has none, unless a rule is sure of one.
        let listed = |name: &str| match (found.table, found.rule_factor(name)) {
            (Some(table), _) if table.factor(name).is_some() => {
                table.factor(name).map(Factor::Exactly)
            }
            (Some(_), Some(Factor::Between(..))) => Some(same),
            (_, rule) => rule,
        };
        match self {
            Self::Anywhere => same,
            Self::Named(name) => {
                listed(if name == "ae" { "eu" } else { name }).unwrap_or(Factor::AtLeast(1.0))
            }
            _ if found.name.starts_with("gemini") && record.time < GEMINI_SURCHARGE.start() => same,
            Self::Vertex => listed("regional").unwrap_or(same),
            Self::VertexUnseen => match listed("regional") {
                Some(Factor::Exactly(most) | Factor::Between(_, most)) => {
                    Factor::Between(1.0, most)
                }
                _ => same,
            },
            Self::Aws(_)
                if !self.may_have_other_aws_prices()
                    || found.is_regional
                    || found.name.starts_with("global.") =>
            {
                same
            }
            Self::Aws(_) if found.table.is_some() && Self::is_in_name(&found.name) => same,
            Self::Aws(region) if region.starts_with("us-gov") => {
                listed("gov").unwrap_or(Factor::AtLeast(1.0))
            }
            // Claude has one regional price, and a `us.` profile one for all its regions.
            Self::Aws(_) if found.name.contains("claude") || found.name.starts_with("us.") => same,
            Self::Aws(_) => Factor::AtLeast(1.0),
        }
    }
}
