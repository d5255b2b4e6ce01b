use super::*;
use crate::price::lists::WHOLE_CATALOG;

/// A catalog of our own, whose rates are easy to add up.
const NEWER: &str = r#"[
  {"id": "newcomer", "name": "N", "api_pattern": "https://api\\.newcomer\\.example", "models": [
    {"id": "m", "match": {"equals": "m"},
     "prices": [
       {"prices": {"input_mtok": 1, "output_mtok": 2}},
       {"constraint": {"start_date": "2027-01-01"}, "prices": {"input_mtok": 10, "output_mtok": 20}}],
     "price_variants": [
       {"when": {"speed": "fast"}, "prices": {"output_mtok": 12}},
       {"when": {"service_tier": "flex"}, "prices": {"output_mtok": 1}},
       {"when": {"processing": "batch"}, "prices": {"output_mtok": 0.5}}]},
    {"id": "hears", "match": {"equals": "hears"}, "prices": {
      "input_mtok": 1, "cache_read_mtok": 0.5, "input_audio_mtok": 8, "cache_audio_read_mtok": 4}}]}]"#;

fn newer() -> Prices {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data.json"), NEWER).unwrap();
    let plans = "catalog = 'data.json'\n[[plan]]\nhost = 'proxy'\nprovider = 'Newcomer'";
    std::fs::write(folder.path().join("prices.toml"), plans).unwrap();
    Prices::from_file(folder.path().join("prices.toml")).unwrap()
}

fn listed(record: &Record) -> Dollars {
    dollars(&Prices::default(), record)
}

fn lack(record: &Record) -> Option<Lack> {
    Prices::default().quote(record).lack
}

#[test]
fn a_provider_that_only_a_newer_catalog_knows_is_found_by_url_or_by_name() {
    let prices = newer();
    assert_eq!(dollars(&prices, &at("api.newcomer.example", 443, call("", "m"))), Ok(3.0));
    assert_eq!(dollars(&prices, &at("proxy", 80, call("", "m"))), Ok(3.0));
    assert!(prices.catalog_date().is_some());
}

#[test]
fn time_tier_and_speed_choose_the_rate() {
    let (prices, m) = (newer(), || call("newcomer", "m"));
    for (record, expected) in [
        (Record { time: "2027-01-01T00:00:00Z".parse().unwrap(), ..m() }, Ok(30.0)),
        (Record { time: jiff::Timestamp::MIN, ..m() }, Ok(3.0)),
        (Record { service_tier: Some("ON_DEMAND_FLEX".into()), ..m() }, Ok(2.0)),
        (Record { service_tier: Some("batch".into()), ..m() }, Ok(1.5)),
        (Record { speed: Some("fast".into()), ..m() }, Ok(13.0)),
        (Record { speed: Some("faster".into()), ..m() }, unknown(CostGap::Speed)),
    ] {
        assert_eq!(dollars(&prices, &record), expected, "{record:?}");
    }
}

#[test]
fn a_dearer_tier_never_gets_the_standard_price() {
    let at_tier =
        |tier: &str, record| listed(&Record { service_tier: Some(tier.into()), ..record });
    for tier in ["priority", "ON_DEMAND_PRIORITY", "fast"] {
        assert_eq!(at_tier(tier, call("openai", "gpt-5")), Ok(2.5 + 20.0));
        assert_eq!(at_tier(tier, call("azure.ai.openai", "gpt-5")), Ok(2.5 + 20.0));
        assert_eq!(at_tier(tier, call("gcp.gemini", "gemini-2.5-flash")), Ok(0.54 + 4.5));
        assert_eq!(at_tier(tier, call("cohere", "command-r-plus")), at_least(18.0, CostGap::Tier));
    }
    assert_eq!(
        at_tier("priority", call("anthropic", "claude-haiku-4-5")),
        unknown(CostGap::Prepaid)
    );
}

#[test]
fn searches_are_never_left_out_of_a_price() {
    let searching = |provider| {
        let searches = [(Detail::WebSearches, 100)];
        listed(&using(Usage::new(1_000_000, 0), &searches, call(provider, "claude-haiku-4-5")))
    };
    assert_eq!(searching("anthropic"), Ok(1.0 + 1.0));
    assert_eq!(searching("aws.bedrock").map_err(|(_, most, _)| most), Err(None));
}

#[test]
fn a_stream_that_ends_on_its_opening_zeros_is_not_free() {
    let zeros = using(Usage::new(0, 0), &[], call("anthropic", "claude-haiku-4-5"));
    assert_eq!(listed(&zeros), Ok(0.0));
    assert_eq!(listed(&Record { state: State::Partial, ..zeros }), unknown(CostGap::Usage));
}

#[test]
fn gemini_has_its_price_at_the_openai_endpoint_of_vertex() {
    assert_eq!(listed(&call("gcp.vertex_ai", "google/gemini-2.5-flash")), Ok(0.3 + 2.5));
}

#[test]
fn cached_audio_is_exact_only_when_the_response_says_how_much() {
    let usage = Usage { cache_read_tokens: Some(1_000_000), ..Usage::new(3_000_000, 0) };
    let mut record = using(usage, &[(Detail::InputAudio, 1_000_000)], call("newcomer", "hears"));
    assert_eq!(dollars(&newer(), &record), between(2.0 + 4.0, 1.0 + 0.5 + 8.0, CostGap::Counts));
    record.details.set(Detail::CacheReadText, 1_000_000);
    assert_eq!(dollars(&newer(), &record), Ok(1.0 + 0.5 + 8.0));
}

#[test]
fn a_look_alike_is_not_priced() {
    for host in ["api.openai.com.example.net", "api.openai.community", "example.net"] {
        assert_eq!(lack(&at(host, 443, call("", "gpt-4o"))), Some(Lack::UnknownHost), "{host}");
    }
    let in_path = at("example.net", 443, call("", "gemini-2.5-flash"));
    assert_eq!(
        listed(&Record { url_path: Some("/x.googleapis.com".into()), ..in_path }),
        unknown(CostGap::Model)
    );
    assert_eq!(lack(&call("", "gpt-4o")), Some(Lack::NoProvider));
    assert_eq!(lack(&call("not-openai", "gpt-4o")), Some(Lack::UnknownProvider));
    assert_eq!(lack(&call("litellm", "openai/gpt-4o")), Some(Lack::UnknownProvider));
}

#[test]
fn only_a_model_known_to_be_free_costs_zero() {
    assert_eq!(listed(&call("gcp.gemini", "gemma-4-31b-it")), Ok(0.0));
    assert_eq!(listed(&call("gcp.vertex_ai", "gemma-4-31b-it")), unknown(CostGap::Model));
    assert_eq!(listed(&call("cerebras", "qwen-3-coder-480b")), unknown(CostGap::Model));
    assert_eq!(listed(&call("openai", "whisper-1")), unknown(CostGap::Rate));
}

#[test]
fn audio_is_priced_by_its_length() {
    assert_eq!(listed(&transcript(60, call("openai", "whisper-1"))), Ok(0.006));
}

#[test]
fn missing_or_contradictory_counts_are_not_exact() {
    let no_input = Record { input_tokens: None, ..call("openai", "gpt-4o") };
    assert_eq!(listed(&no_input), at_least(10.0, CostGap::Usage));
    assert_eq!(
        listed(&Record { state: State::Partial, ..no_input }),
        at_least(10.0, CostGap::Usage)
    );
    let usage = Usage { cache_write_tokens: Some(2_000_000), ..Usage::new(1_000_000, 0) };
    assert_eq!(
        listed(&using(usage, &[], call("openai", "gpt-4o"))),
        between(5.0, 7.5, CostGap::Counts)
    );
}

#[test]
fn a_long_lived_cache_write_never_gets_the_ordinary_rate() {
    let usage = Usage { cache_write_tokens: Some(1000), ..Usage::new(1000, 0) };
    let hour = |record| listed(&using(usage.clone(), &[(Detail::CacheWrite1h, 1000)], record));
    assert_eq!(
        hour(call("aws.bedrock", "claude-sonnet-4-5-20250929")),
        between(0.006, 0.0066, CostGap::Region)
    );
    assert_eq!(hour(call("openai", "gpt-4o")), at_least(0.0025, CostGap::Rate));

    let anthropic = WHOLE_CATALOG.find_provider(Some("anthropic"), None).unwrap().unwrap();
    for model in anthropic.models().map(|model| model.id()) {
        let ordinary = listed(&using(usage.clone(), &[], call("anthropic", model)));
        let uncached = listed(&using(Usage::new(1000, 0), &[], call("anthropic", model)));
        assert!(ordinary == uncached || hour(call("anthropic", model)) != ordinary, "{model}");
    }
}

#[test]
fn the_model_that_was_asked_for_stands_in_only_when_none_answered() {
    let asked = |record| Record { request_model: Some("gpt-4o".into()), ..record };
    assert_eq!(listed(&asked(call("azure.ai.openai", ""))), Ok(12.5));
    assert_eq!(lack(&asked(call("azure.ai.openai", "x"))), Some(Lack::UnknownModel));
}

#[test]
fn a_global_bedrock_profile_does_not_get_the_regional_rate() {
    let asked = |profile: &str| Record {
        request_model: Some(format!("arn:aws:bedrock:us-east-1:1:{profile}").into()),
        ..call("aws.bedrock", "claude-sonnet-4-5-20250929")
    };
    let global = "inference-profile/global.anthropic.claude-sonnet-4-5-20250929-v1:0";
    assert_eq!(listed(&asked(global)), Ok(3.0 + 15.0));
    assert_eq!(
        listed(&asked("application-inference-profile/a1b2")),
        between(18.0, 19.8, CostGap::Region)
    );
}

#[test]
fn a_discount_comes_off_the_list_price() {
    for discount in ["'20%'", "' 20.0 % '", "20"] {
        let prices = load(format!("[[plan]]\nprovider = 'openai'\ndiscount = {discount}")).unwrap();
        let (cost, source) = stored(&prices, &call("openai", "gpt-4o")).unwrap();
        assert_eq!((cost.to_dollars(), source), (10.0, CostSource::Plan));
        assert_eq!(dollars(&prices, &call("openai", "x")), unknown(CostGap::Model));
    }
}

#[test]
fn every_provider_of_the_catalog_is_reached_through_its_canonical_name() {
    for id in WHOLE_CATALOG.providers().map(|provider| provider.id()) {
        let name = canonical_provider(id);
        assert_eq!(lack(&call(&name, "?")), Some(Lack::UnknownModel), "{id}");
        let is_route = id.starts_with("huggingface_") || id == "openai-decisions";
        assert!(is_route || crate::provider::known(id).is_some(), "{id}");
    }
}
