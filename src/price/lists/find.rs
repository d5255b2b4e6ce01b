//! Finds a call's model in each list, and decides whose rates are the seller's own.

use jiff::{
    Timestamp,
    civil::{Date, Weekday},
    tz::Offset,
};

use super::{
    Lists, PriceList,
    genai::{CatalogModel, Inquiry},
    region::Region,
    seller,
    table::{LiteLlmTable, TableModel},
};
use crate::{
    price::{
        Lack, Unit,
        card::Factor,
        pattern,
        resolve::Query,
        rules::{Peak, RULES, Rule},
        schedule::Schedule,
    },
    provider::{bare_model, is_date_suffix},
};

/// Bedrock's second endpoint, which has prices of its own.
pub(super) const MANTLE: &str = "aws.bedrock.mantle";

/// Those who sell their own models.
const MAKERS: &str = "openai anthropic gcp.gemini mistral cohere deepseek x_ai moonshot_ai aliyun zai zhipuai minimax";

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
    /// The other sellers that a router may have chosen.
    pub(super) other_routes: Vec<&'a str>,
    lists: &'a Lists,
    seller: Option<&'a str>,
    time: Timestamp,
    provider: &'a str,
}

impl<'a> Found<'a> {
    /// Also says what is lacking, if neither list has the model.
    pub(super) fn of(lists: &'a Lists, query: Query<'a>, region: &Region) -> (Self, Option<Lack>) {
        let sellers = lists.sellers(query);
        let mut names = pattern::names(query.record, query.provider);
        let first = match names.next() {
            Some(name) => Self::at_any_of(lists, query, &sellers, region, name),
            None => Self::named(lists, query, sellers.first().copied(), region, ""),
        };
        if first.is_listed() {
            return (first, None);
        }
        if has_second_try(query)
            && let Some(name) = names.next()
        {
            let second = Self::at_any_of(lists, query, &sellers, region, name);
            if second.is_listed() {
                return (second, None);
            }
        }

        let has_seller =
            !sellers.is_empty() || lists.table().has_seller(query.provider.unwrap_or_default());
        let lack = if has_seller {
            Lack::UnknownModel
        } else if query.provider.is_some() {
            Lack::UnknownProvider
        } else if query.record.server_address.is_some() {
            Lack::UnknownHost
        } else {
            Lack::NoProvider
        };
        (first, Some(lack))
    }

    /// Of a router's several sellers, it takes the first that lists the model.
    fn at_any_of(
        lists: &'a Lists,
        query: Query<'a>,
        sellers: &[&'a str],
        region: &Region,
        name: &str,
    ) -> Self {
        if let [only] = sellers {
            return Self::named(lists, query, Some(only), region, name);
        }
        for seller in sellers {
            let found = Self::named(lists, query, Some(seller), region, name);
            if found.is_listed() {
                return Self { other_routes: sellers.to_vec(), ..found };
            }
        }
        Self::named(lists, query, None, region, name)
    }

    fn named(
        lists: &'a Lists,
        query: Query<'a>,
        seller: Option<&'a str>,
        region: &Region,
        name: &str,
    ) -> Self {
        let record = query.record;
        let provider = query.provider.unwrap_or_default();
        let lower_case = bare_model(name).to_ascii_lowercase();
        let mut name = lower_case.as_str();
        // Vertex's OpenAI endpoint puts the publisher in front.
        if seller == Some("google") {
            name = name.strip_prefix("google/").unwrap_or(name);
        }
        let mut is_base_of_fine_tune = false;
        if let Some((base, _)) = name.split_once(".ft-") {
            name = base;
            is_base_of_fine_tune = true;
        }
        // Hugging Face's router takes the seller after a colon.
        if provider == "huggingface"
            && let Some((model, _)) = name.split_once(':')
        {
            name = model;
        }
        let url = [&record.server_address, &record.url_path]
            .map(|it| it.as_deref().unwrap_or_default())
            .concat();
        let successor = RULES.rule.iter().find_map(|rule| {
            rule.billed_as.as_deref().filter(|_| rule.covers(provider, name, &url, record.time))
        });
        let name = successor.unwrap_or(name);
        let asked = record.request_model.as_deref().unwrap_or_default().to_ascii_lowercase();
        // Only the name that was asked for shows that a router chose the model.
        let covers = |rule: &&Rule| {
            rule.covers(provider, name, &url, record.time)
                || (rule.rates.contains_key(&Unit::Routing)
                    && rule.covers(provider, &asked, &url, record.time))
        };
        let sellers = table_sellers(provider, record.server_address.as_deref());
        let table = lists.table();
        let in_table = |name: &str| look_up(table, &sellers, name);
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
            other_routes: Vec::new(),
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
        let seems_different = match (self.table, matched_in_table) {
            (Some(own), Some(other)) => !own.standard().agrees_with(&other.standard()),
            _ => self.name.strip_prefix(&matched.id).is_some_and(starts_with_minor_version),
        };
        seems_different
            && self.inquiry().is_some_and(|inquiry| inquiry.matches_any_ending(&matched.id))
    }

    fn is_listed(&self) -> bool {
        self.catalog.is_some() || self.table.is_some()
    }

    pub(super) fn inquiry(&self) -> Option<Inquiry<'_>> {
        let mut time = self.time;
        // Where a rule has the peak hours, the catalog is asked about noon, which is off-peak.
        if self.peak().is_some() {
            let noon = Offset::UTC.to_datetime(time).date().at(12, 0, 0, 0);
            time = Offset::UTC.to_timestamp(noon).unwrap_or(time);
        }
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

    pub(super) fn peak_factor(&self) -> Option<Factor> {
        let peak = self.peak()?;
        let time = Offset::UTC.to_datetime(self.time);
        let is_among = |spans: &[(Date, Date)]| {
            spans.iter().any(|(first, last)| (*first..=*last).contains(&time.date()))
        };
        let is_weekend = matches!(time.weekday(), Weekday::Saturday | Weekday::Sunday)
            && self.time >= peak.weekdays_only_since.start();
        let is_peak_hour = peak.hours.iter().any(|(from, to)| (*from..*to).contains(&time.hour()));
        if !is_peak_hour || is_weekend || is_among(&peak.holidays) || self.time < peak.since.start()
        {
            None
        } else if is_among(&peak.possible_holidays) {
            Some(Factor::Between(1.0, peak.factor))
        } else {
            Some(Factor::Exactly(peak.factor))
        }
    }

    pub(super) fn preferred_list(&self) -> Option<PriceList> {
        self.rules.iter().rev().find_map(|rule| rule.prefer)
    }

    pub(super) fn tables_date(&self) -> Date {
        self.lists.table().date
    }

    /// Whether the catalog's rates are only another seller's.
    pub(super) fn is_at_anothers_price(&self) -> bool {
        self.catalog.as_ref().is_some_and(|model| model.is_borrowed)
            && !self.rules.iter().any(|rule| rule.at_makers_price)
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
            _ => {
                region.may_have_other_aws_prices()
                    && (self.is_regional || Region::is_in_name(&self.name))
            }
        };
        let has_no_rates = model.schedule.base().is_empty();
        let is_overruled = self.preferred_list() == Some(PriceList::LiteLlm);
        // The catalog's prices are dated, so they stay wherever they say the same today.
        let is_replaced = (self.is_at_anothers_price() || has_own_price || is_overruled)
            && !model.schedule.agrees_with(&table);
        (!is_replaced && !has_no_rates).then_some(&model.schedule)
    }
}

/// Whether the rest of a model's name is like `.1`, `-5` or `-5-20260514`, and not like a date or a size.
fn starts_with_minor_version(rest: &str) -> bool {
    matches!(
        rest.as_bytes(),
        [b'-' | b'.', b'1'..=b'9'] | [b'-' | b'.', b'1'..=b'9', b'-' | b'@', ..]
    )
}

/// Whether a call whose first name is unlisted is priced by its second.
///
/// Elsewhere, a model that answers under an unlisted name need not cost what was asked for: a gateway
/// may have chosen another, and a deployment can be called anything.
fn has_second_try(Query { record, provider, is_named_by_user, .. }: Query<'_>) -> bool {
    let is_alias = record.request_model.as_ref().is_some_and(|asked| asked.ends_with("latest"));
    match provider.unwrap_or_default() {
        // Bedrock's request may name an opaque profile. The other two answer under names of their own.
        "aws.bedrock" | "huggingface" | "cloudflare" => true,
        seller => MAKERS.split(' ').any(|maker| maker == seller) && !is_named_by_user && !is_alias,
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
fn look_up<'a>(
    table: &'a LiteLlmTable,
    sellers: &[&str],
    mut name: &str,
) -> Option<TableModel<'a>> {
    // `ft:gpt-4o:acme::id` is listed as `ft:gpt-4o`.
    if name.starts_with("ft:")
        && let Some((second_colon, _)) = name.match_indices(':').nth(1)
    {
        name = &name[..second_colon];
    }
    let at_any_seller = |name: &str| sellers.iter().find_map(|seller| table.get(seller, name));
    if let Some(model) = at_any_seller(name) {
        return Some(model);
    }
    let (date_start, _) = name.char_indices().find(|(at, _)| is_date_suffix(&name[*at..]))?;
    at_any_seller(&name[..date_start])
}

impl Lists {
    /// The ids under which the catalog lists whoever may have served a call. Only a router has several.
    fn sellers<'a>(&'a self, query: Query<'_>) -> Vec<&'a str> {
        let path = query.record.url_path.as_deref().unwrap_or_default();
        if query.provider == Some("huggingface") {
            let models = pattern::names(query.record, query.provider);
            return seller::behind_hugging_face(self.catalog(), path, models);
        }
        // Every provider of the bundled data has its name here. A newer file may have one that has not.
        let may_use_url =
            !query.is_named_by_user && (query.provider.is_none() || self.other_catalog().is_some());
        let host = query.record.server_address.as_deref().filter(|_| may_use_url);
        let by_name =
            query.provider.and_then(|provider| seller::by_name(self.catalog(), provider, path));
        Vec::from_iter(by_name.or_else(|| seller::by_url(self.catalog(), host?, path)))
    }
}
