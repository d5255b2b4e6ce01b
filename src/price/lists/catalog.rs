//! The catalog: the JSON price list that the `genai-prices` crate reads.
//!
//! That crate's [`Calculator`] decodes all the JSON that it is given and compiles every pattern in it, which
//! is slow for the whole catalog. So a model is priced by an *excerpt*: a calculator that is given only the
//! model's seller, that seller's fallbacks, and those of their models whose names could match.
//!
//! An excerpt may have too many models but never too few, and keeps their order. The calculator takes
//! the first that matches, so it gives the same answer as the whole catalog would.

use std::{
    borrow::Cow,
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use genai_prices::Calculator;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    age,
    lazy::{Lazy, byte_range_in},
};
use crate::plumbing::lock;

/// The cache is emptied when it has this many excerpts.
const MAX_EXCERPTS: usize = 1024;

#[derive(Debug)]
pub(super) struct Catalog {
    json: Cow<'static, str>,
    /// Each with its id, in the catalog's order.
    sellers: Vec<(String, Lazy<Seller>)>,
    /// By seller and model.
    excerpts: Mutex<HashMap<(String, String), Arc<Excerpt>>>,
    /// Finds a seller by its URL. It has every seller's pattern, and no models.
    url_matcher: OnceLock<Option<Calculator>>,
    date: OnceLock<Option<Date>>,
}

#[derive(Debug)]
pub(super) struct Excerpt {
    pub(super) calculator: Calculator,
    /// One of its models has a price for certain hours.
    pub(super) may_vary_within_day: bool,
}

#[derive(Debug)]
struct Seller {
    url_pattern: String,
    /// The sellers whose prices stand in for the models that this one lacks.
    fallbacks: Vec<String>,
    models: Vec<ModelEntry>,
}

/// As much of a model as tells whether an excerpt needs it.
#[derive(Debug)]
struct ModelEntry {
    /// Of its JSON object in the catalog's text.
    range: Range<usize>,
    /// `None` if the rule could not be read. The model is then in every excerpt of its seller.
    name_rule: Option<NameRule>,
}

/// A seller in the catalog's own format, with the members that pricing needs. The calculator requires an
/// `id` and a `name`, so those are written, though never read.
#[derive(Serialize, Deserialize)]
struct SellerJson<'a> {
    #[serde(skip_deserializing)]
    id: &'a str,
    #[serde(skip_deserializing)]
    name: &'a str,
    api_pattern: String,
    fallback_model_providers: Option<Vec<String>>,
    #[serde(borrow)]
    models: Option<Vec<&'a RawValue>>,
}

/// A model's `match` in the catalog, loosened: a name that equals a text, or starts or ends with it, also
/// contains it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum NameRule {
    And(Vec<NameRule>),
    Or(Vec<NameRule>),
    #[serde(alias = "equals", alias = "starts_with", alias = "ends_with")]
    Contains(String),
    Regex(String),
}

impl Catalog {
    /// Checks only that it is a list of sellers.
    pub(super) fn parse(json: String) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }

        let mut sellers = Vec::new();
        for seller in serde_json::from_str::<Vec<&RawValue>>(&json)? {
            let Named { id } = serde_json::from_str(seller.get())?;
            sellers.push((id, Lazy::new(&json, seller.get())));
        }
        Ok(Self::new(json.into(), sellers))
    }

    /// For what [`Catalog::to_lines`] wrote. Finding line ends is far quicker than parsing.
    pub(super) fn from_lines(json: &'static str) -> Self {
        let mut sellers = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', json.as_bytes()) {
            let seller = json[start..end].trim_end_matches(',');
            let from_id = seller.strip_prefix(r#"{"id":""#);
            if let Some((id, _)) = from_id.and_then(|text| text.split_once('"')) {
                sellers.push((id.to_owned(), Lazy::new(json, seller)));
            }
            start = end + 1;
        }
        Self::new(json.into(), sellers)
    }

    fn new(json: Cow<'static, str>, sellers: Vec<(String, Lazy<Seller>)>) -> Self {
        Self {
            json,
            sellers,
            excerpts: Mutex::default(),
            url_matcher: OnceLock::new(),
            date: OnceLock::new(),
        }
    }

    /// The same JSON, with a seller on each line.
    pub(super) fn to_lines(&self) -> String {
        let mut lines = Vec::new();
        for (_, seller) in &self.sellers {
            lines.push(seller.text(&self.json).replace(['\r', '\n'], ""));
        }
        format!("[\n{}\n]\n", lines.join(",\n"))
    }

    /// The last day on which its data says that a price was checked.
    pub(super) fn date(&self) -> Option<Date> {
        *self.date.get_or_init(|| age::of_catalog(&self.json))
    }

    pub(super) fn seller_ids(&self) -> impl Iterator<Item = &str> {
        self.sellers.iter().map(|(id, _)| id.as_str())
    }

    pub(super) fn count_models(&self) -> usize {
        let sellers = self.seller_ids().filter_map(|id| self.seller(id));
        sellers.map(|seller| seller.models.len()).sum()
    }

    /// The id of the first seller whose pattern matches `url`.
    pub(super) fn seller_at(&self, url: &str) -> Option<&str> {
        let matcher = self.url_matcher.get_or_init(|| self.make_url_matcher()).as_ref()?;
        let seller = matcher.find_provider(None, Some(url)).ok().flatten()?;
        Some(seller.id())
    }

    fn make_url_matcher(&self) -> Option<Calculator> {
        let mut sellers = Vec::new();
        for id in self.seller_ids() {
            sellers.push(SellerJson::without_models(id, &self.seller(id)?.url_pattern));
        }
        calculator_of(&sellers)
    }

    /// A calculator that prices this model at this seller as the whole catalog would. `None` if the
    /// catalog has no such seller, or its JSON cannot be decoded.
    pub(super) fn excerpt(&self, seller: &str, model: &str) -> Option<Arc<Excerpt>> {
        let key = (seller.to_owned(), model.to_owned());
        if let Some(excerpt) = lock(&self.excerpts).get(&key) {
            return Some(Arc::clone(excerpt));
        }
        // Decoding is slow, so the lock is not held meanwhile. Two threads may then both do it.
        let excerpt = Arc::new(self.make_excerpt(seller, model)?);
        let mut excerpts = lock(&self.excerpts);
        if excerpts.len() >= MAX_EXCERPTS {
            excerpts.clear();
        }
        excerpts.insert(key, Arc::clone(&excerpt));
        Some(excerpt)
    }

    fn make_excerpt(&self, seller_id: &str, model: &str) -> Option<Excerpt> {
        /// An excerpt is never asked about a URL, and a real pattern is slow to compile.
        const UNUSED_PATTERN: &str = "x";

        let name = comparable(model);
        let fallbacks = &self.seller(seller_id)?.fallbacks;
        let mut may_vary_within_day = false;
        let mut sellers = Vec::new();
        for id in self.seller_ids() {
            if id != seller_id && !fallbacks.iter().any(|fallback| fallback == id) {
                continue;
            }
            let seller = self.seller(id)?;
            let mut models = Vec::new();
            for entry in &seller.models {
                if entry.name_rule.as_ref().is_none_or(|rule| rule.may_match(&name)) {
                    let model = &self.json[entry.range.clone()];
                    may_vary_within_day |= model.contains("start_time");
                    models.push(serde_json::from_str(model).ok()?);
                }
            }
            sellers.push(SellerJson {
                fallback_model_providers: Some(seller.fallbacks.clone()),
                models: Some(models),
                ..SellerJson::without_models(id, UNUSED_PATTERN)
            });
        }
        Some(Excerpt { calculator: calculator_of(&sellers)?, may_vary_within_day })
    }

    fn seller(&self, id: &str) -> Option<&Seller> {
        let (_, seller) = self.sellers.iter().find(|(known, _)| known == id)?;
        seller.get_or_decode(&self.json, |text| Seller::parse(&self.json, text))
    }
}

fn calculator_of(sellers: &[SellerJson<'_>]) -> Option<Calculator> {
    Calculator::from_json(serde_json::to_vec(sellers).ok()?).ok()
}

impl Seller {
    /// `text` is a slice of `catalog`.
    fn parse(catalog: &str, text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Model {
            r#match: NameRule,
        }

        let seller: SellerJson<'_> = serde_json::from_str(text).ok()?;
        let mut models = Vec::new();
        for model in seller.models.unwrap_or_default() {
            let parsed: Option<Model> = serde_json::from_str(model.get()).ok();
            models.push(ModelEntry {
                range: byte_range_in(catalog, model.get()),
                name_rule: parsed.map(|model| model.r#match),
            });
        }
        Some(Self {
            url_pattern: seller.api_pattern,
            fallbacks: seller.fallback_model_providers.unwrap_or_default(),
            models,
        })
    }
}

impl<'a> SellerJson<'a> {
    fn without_models(id: &'a str, url_pattern: &str) -> Self {
        Self {
            id,
            name: id,
            api_pattern: url_pattern.to_owned(),
            fallback_model_providers: None,
            models: None,
        }
    }
}

impl NameRule {
    /// `false` only if it cannot match. Whether it does is for `genai-prices` to say.
    fn may_match(&self, comparable_name: &str) -> bool {
        match self {
            Self::And(rules) => rules.iter().all(|rule| rule.may_match(comparable_name)),
            Self::Or(rules) => rules.iter().any(|rule| rule.may_match(comparable_name)),
            Self::Contains(text) => comparable_name.contains(&comparable(text)),
            Self::Regex(pattern) => comparable_name.contains(&comparable(&fixed_start(pattern))),
        }
    }
}

/// Lower case, without hyphens. The calculator ignores case, and tries `-20260514` as `-2026-05-14` too.
fn comparable(name: &str) -> String {
    let mut name = name.to_lowercase();
    name.retain(|character| character != '-');
    name
}

/// Text that every match of a regular expression starts with. It may be empty.
fn fixed_start(pattern: &str) -> String {
    let mut start = String::new();
    // Alternatives need not start alike.
    if pattern.contains('|') {
        return start;
    }
    let mut rest = pattern.strip_prefix('^').unwrap_or(pattern).chars();
    while let Some(character) = rest.next() {
        match character {
            'a'..='z' | '0'..='9' | '-' | '/' => start.push(character),
            '\\' if rest.next() == Some('.') => start.push('.'),
            // These make the character before them optional.
            '?' | '*' | '{' => {
                start.pop();
                break;
            }
            _ => break,
        }
    }
    start
}

#[cfg(test)]
mod tests {
    use genai_prices::{PriceRequest, Usage};

    use super::*;
    use crate::price::lists::{BUNDLED_CATALOG, BUNDLED_CATALOG_JSON, WHOLE_CATALOG};

    #[test]
    fn the_bundled_catalog_has_a_seller_on_each_line() {
        let parsed = Catalog::parse(BUNDLED_CATALOG_JSON.to_owned()).unwrap();
        assert!(parsed.to_lines() == BUNDLED_CATALOG_JSON);
        assert!(BUNDLED_CATALOG.seller_ids().eq(WHOLE_CATALOG.providers().map(|it| it.id())));
        let models: usize = WHOLE_CATALOG.providers().map(|it| it.models().count()).sum();
        assert_eq!(BUNDLED_CATALOG.count_models(), models);
    }

    #[test]
    fn an_excerpt_takes_a_name_for_the_model_that_the_whole_catalog_does() {
        let matched = |catalog: &Calculator, seller: &str, name: &str| {
            let usage = Usage::new();
            let request = PriceRequest::new(name, &usage).with_provider_id(seller);
            catalog.calculate(&request).ok().map(|price| price.model_id)
        };
        let mut random = fastrand::Rng::with_seed(1);
        let endings = ["", "", "-20260514", "-2026-05-14", "@20260514", "-latest", "-tts", "z"];
        let all: Vec<_> = WHOLE_CATALOG.providers().collect();
        let mut found = 0;
        for _ in 0..1500 {
            let maker = random.choice(&all).unwrap();
            let models: Vec<_> = maker.models().collect();
            let Some(model) = random.choice(models) else { continue };
            // Azure and Google borrow other sellers' prices.
            let seller = random.choice([maker.id(), maker.id(), "azure", "google"]).unwrap();
            let name = format!("{}{}", model.id(), random.choice(endings).unwrap());

            let expected = matched(&WHOLE_CATALOG, seller, &name);
            let excerpt = BUNDLED_CATALOG.excerpt(seller, &name).unwrap();
            assert_eq!(matched(&excerpt.calculator, seller, &name), expected, "{name} at {seller}");
            found += usize::from(expected.is_some());
        }
        assert!(found > 200);
    }

    #[test]
    fn only_what_a_pattern_requires_is_its_fixed_start() {
        assert_eq!(fixed_start(r"^gpt-5\.6-sol-\d{8}$"), "gpt-5.6-sol-");
        assert_eq!(fixed_start("^gpt-4o?-mini"), "gpt-4");
        assert_eq!(fixed_start("^gpt.5"), "gpt");
        assert_eq!(fixed_start("^gpt|^o3"), "");
        assert_eq!(fixed_start("^(typesafe/)?jev"), "");
    }
}
