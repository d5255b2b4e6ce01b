//! Finds a call's model in each list, and decides whose rates are the seller's own.

use jiff::{Timestamp, civil::Weekday, tz::Offset};

use super::{
    Lists,
    genai::{CatalogModel, Inquiry},
    region::Region,
    seller,
    table::{LiteLlmTable, TableModel},
};
use crate::{
    price::{
        Lack, Unit, pattern,
        resolve::Query,
        rules::{Peak, RULES, Rule},
        schedule::Schedule,
    },
    provider::{bare_model, is_date_suffix},
};

/// Bedrock's second endpoint, which has prices of its own.
pub(super) const MANTLE: &str = "aws.bedrock.mantle";

/// What the lists and the rules have on one model at one seller.
pub(super) struct Found<'a> {
    /// As the lists were asked for it.
    pub(super) name: String,
    pub(super) catalog: Option<CatalogModel>,
    pub(super) table: Option<TableModel<'a>>,
    /// The table's entry is the one for the call's own region.
    pub(super) is_regional: bool,
    pub(super) rules: Vec<&'static Rule>,
    /// It is a fine-tune, and what was found is the model that it was made from.
    pub(super) is_base_of_fine_tune: bool,
    lists: &'a Lists,
    seller: Option<&'a str>,
    time: Timestamp,
    provider: &'a str,
}

impl<'a> Found<'a> {
    /// With what is lacking, if neither list has the model.
    pub(super) fn of(lists: &'a Lists, query: Query<'a>, region: &Region) -> (Self, Option<Lack>) {
        let (record, seller) = (query.record, lists.seller(query));
        let provider = query.provider.unwrap_or_default();
        // A model that answers under an unlisted name need not cost what was asked for. Bedrock
        // gets a second try, as its request may name only an opaque profile.
        let names = pattern::names(record, query.provider).take(if provider == "aws.bedrock" {
            2
        } else {
            1
        });
        let mut tried = names.map(|name| Self::named(lists, query, seller, region, name));
        let first = tried.next().unwrap_or_else(|| Self::named(lists, query, seller, region, ""));
        if first.is_listed() {
            return (first, None);
        }
        let lack = match query.provider {
            _ if seller.is_some() || lists.table().models.contains_key(provider) => {
                Lack::UnknownModel
            }
            Some(_) => Lack::UnknownProvider,
            None if record.server_address.is_some() => Lack::UnknownHost,
            None => Lack::NoProvider,
        };
        tried.find(Self::is_listed).map_or((first, Some(lack)), |second| (second, None))
    }

    fn named(
        lists: &'a Lists,
        query: Query<'a>,
        seller: Option<&'a str>,
        region: &Region,
        name: &str,
    ) -> Self {
        let (record, provider) = (query.record, query.provider.unwrap_or_default());
        // Vertex's OpenAI endpoint puts the publisher in front.
        let name = bare_model(name).to_ascii_lowercase();
        let name =
            name.strip_prefix("google/").filter(|_| seller == Some("google")).unwrap_or(&name);
        let (name, is_base_of_fine_tune) =
            name.split_once(".ft-").map_or((name, false), |(base, _)| (base, true));
        let asked = record.request_model.as_deref().unwrap_or_default().to_ascii_lowercase();
        // Only the name that was asked for shows that a router chose the model.
        let covers = |rule: &&Rule| {
            rule.covers(provider, name, record.time)
                || (rule.rates.contains_key(&Unit::Routing)
                    && rule.covers(provider, &asked, record.time))
        };
        let sellers = table_sellers(provider, record.server_address.as_deref());
        let (table, in_table) =
            (lists.table(), |name: &str| look_up(lists.table(), &sellers, name));
        let regional = region.aws().and_then(|aws| {
            sellers.iter().find_map(|seller| table.get(seller, &format!("{aws}/{name}")))
        });
        let mut found = Self {
            name: name.to_owned(),
            catalog: None,
            table: regional.or_else(|| in_table(name)),
            is_regional: regional.is_some(),
            rules: RULES.rule.iter().filter(covers).collect(),
            is_base_of_fine_tune: is_base_of_fine_tune || asked.contains(":custom-model"),
            time: record.time,
            lists,
            seller,
            provider,
        };
        found.catalog = found
            .inquiry()
            .and_then(Inquiry::find)
            .filter(|model| !found.is_another_model(model, in_table(&model.id)));
        found
    }

    /// The catalog matches some names by their start, and so takes a new model for an older one.
    fn is_another_model(
        &self,
        matched: &CatalogModel,
        matched_in_table: Option<TableModel<'_>>,
    ) -> bool {
        let is_loose =
            || self.inquiry().is_some_and(|inquiry| inquiry.matches_any_ending(&matched.id));
        match (self.table, matched_in_table) {
            (Some(own), Some(other)) => {
                !own.standard().agrees_with(&other.standard()) && is_loose()
            }
            _ => {
                let rest = self.name.strip_prefix(&matched.id).unwrap_or_default().as_bytes();
                matches!(
                    rest,
                    [b'-' | b'.', b'1'..=b'9'] | [b'-' | b'.', b'1'..=b'9', b'-' | b'@', ..]
                ) && is_loose()
            }
        }
    }

    fn is_listed(&self) -> bool {
        self.catalog.is_some() || self.table.is_some()
    }

    pub(super) fn inquiry(&self) -> Option<Inquiry<'_>> {
        // Where a rule has the peak hours, the catalog is asked about noon, which is off-peak.
        let noon =
            Offset::UTC.to_timestamp(Offset::UTC.to_datetime(self.time).date().at(12, 0, 0, 0));
        let time = noon.ok().filter(|_| self.peak().is_some()).unwrap_or(self.time);
        Some(Inquiry {
            catalog: self.lists.catalog(),
            seller: self.seller?,
            model: &self.name,
            time,
            variant: None,
        })
    }

    pub(super) fn peak(&self) -> Option<&'static Peak> {
        self.rules.iter().find_map(|rule| rule.peak.as_ref())
    }

    pub(super) fn peak_factor(&self) -> Option<f64> {
        let (peak, time) = (self.peak()?, Offset::UTC.to_datetime(self.time));
        let is_day_off = matches!(time.weekday(), Weekday::Saturday | Weekday::Sunday)
            && self.time >= peak.weekdays_only_since.start();
        let is_peak_hour = peak.hours.iter().any(|(from, to)| (*from..*to).contains(&time.hour()));
        (is_peak_hour && !is_day_off && self.time >= peak.since.start()).then_some(peak.factor)
    }

    /// The catalog's rates, unless the table's are nearer to what this seller charges here.
    pub(super) fn catalog_rates(&self, region: &Region) -> Option<&Schedule> {
        let model = self.catalog.as_ref()?;
        let Some(table) = self.table.map(TableModel::standard) else {
            return Some(&model.schedule);
        };
        // The catalog has one price for all of Google, and few for Bedrock's regions.
        let differs_from = |seller: &str, name: &str| {
            look_up(self.lists.table(), &[seller], name)
                .is_some_and(|other| !other.standard().agrees_with(&table))
        };
        let has_own_price = match self.provider {
            "gcp.vertex_ai" => differs_from("gcp.gemini", &self.name),
            _ => region.is_abroad() && (self.is_regional || Region::is_in_name(&self.name)),
        };
        let has_no_rates = model.schedule.base().iter().next().is_none();
        let is_overruled = self.rules.iter().any(|rule| rule.prefer_litellm);
        // The catalog's prices are dated, so they stay wherever they say the same today.
        let is_replaced = (model.is_borrowed || has_own_price || is_overruled)
            && !model.schedule.agrees_with(&table);
        (!is_replaced && !has_no_rates).then_some(&model.schedule)
    }
}

/// Whom the table lists a provider's models under, in the order in which to look.
fn table_sellers<'a>(provider: &'a str, host: Option<&str>) -> Vec<&'a str> {
    match provider {
        "azure.ai.openai" => vec![provider, "azure.ai.inference"],
        "azure.ai.inference" => vec![provider, "azure.ai.openai"],
        "gcp.gen_ai" => vec!["gcp.gemini", "gcp.vertex_ai"],
        "aws.bedrock" if host.is_some_and(|host| host.contains("bedrock-mantle")) => {
            vec![MANTLE, provider]
        }
        "aws.bedrock" => vec![provider, MANTLE],
        _ => vec![provider],
    }
}

/// By its name, or by that without its date. A fine-tune is listed by the model that it was made of.
fn look_up<'a>(table: &'a LiteLlmTable, sellers: &[&str], name: &str) -> Option<TableModel<'a>> {
    let name = name
        .match_indices(':')
        .nth(1)
        .filter(|_| name.starts_with("ft:"))
        .map_or(name, |(end, _)| &name[..end]);
    let undated =
        name.char_indices().find(|(at, _)| is_date_suffix(&name[*at..])).map(|(at, _)| &name[..at]);
    [Some(name), undated]
        .into_iter()
        .flatten()
        .find_map(|name| sellers.iter().find_map(|seller| table.get(seller, name)))
}

impl Lists {
    /// The id under which the catalog lists whoever served a call.
    fn seller<'a>(&'a self, query: Query<'_>) -> Option<&'a str> {
        let path = query.record.url_path.as_deref().unwrap_or_default();
        // Every provider of the bundled data has its name here. A newer file may have one that has not.
        let may_use_url =
            !query.is_named_by_user && (query.provider.is_none() || self.has_newer_catalog());
        let host = query.record.server_address.as_deref().filter(|_| may_use_url);
        let by_name =
            query.provider.and_then(|provider| seller::by_name(self.catalog(), provider, path));
        by_name.or_else(|| seller::by_url(self.catalog(), host?, path))
    }
}
