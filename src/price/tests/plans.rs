use super::*;

fn prices(plans: impl IntoIterator<Item = Plan>) -> Prices {
    plans.into_iter().try_fold(Prices::default(), Prices::with_plan).unwrap()
}

fn flat(plan: Plan, dollars: f64) -> Plan {
    plan.rates(Rates::per_million(dollars, 0.0))
}

#[test]
fn every_kind_of_token_is_charged_once_and_exactly() {
    let rates = Rates::per_million(3.0, 15.0).cache_read(0.3).cache_write(3.75);
    let rates = rates.cache_write_1h(6.0).per_web_search(0.01);
    let usage = Usage {
        cache_read_tokens: Some(700),
        cache_write_tokens: Some(200),
        ..Usage::new(1000, 7)
    };
    let details = [(Detail::CacheWrite1h, 50), (Detail::WebSearches, 2)];
    let record = using(usage, &details, call("venice", "m"));

    let pico = 100 * 3_000_000
        + 700 * 300_000
        + 150 * 3_750_000
        + 50 * 6_000_000
        + 7 * 15_000_000
        + 2 * 10_000_000_000;
    let price = stored(&prices([Plan::provider("venice").rates(rates)]), &record);
    assert_eq!(price, Some((Usd::from_pico(pico), CostSource::Plan)));
}

#[test]
fn cached_input_costs_the_input_rate_unless_it_has_its_own() {
    let usage = Usage { cache_read_tokens: Some(400_000), ..Usage::new(1_000_000, 0) };
    let record = using(usage, &[], call("venice", "m"));
    assert_eq!(dollars(&prices([flat(Plan::provider("venice"), 2.0)]), &record), Ok(2.0));
}

#[test]
fn a_count_without_a_rate_is_not_charged_as_zero() {
    let prices = load("[[plan]]\nprovider = 'venice'\ninput = 2").unwrap();
    let record = call("venice", "m");
    assert_eq!(dollars(&prices, &record), at_least(2.0, CostGap::Rate));
    let searched = using(Usage::new(1, 0), &[(Detail::WebSearches, 1)], record.clone());
    assert_eq!(dollars(&prices, &searched), at_least(0.000_002, CostGap::Rate));
    let heard = transcript(9, record.clone());
    assert_eq!(dollars(&prices, &heard), unknown(CostGap::Rate));
    assert_eq!(dollars(&prices, &Record { output_tokens: None, ..record }), Ok(2.0));
}

#[test]
fn absurd_stored_counts_do_not_overflow() {
    let prices = prices([Plan::provider("venice").rates(Rates::per_million(1e7, 1e7))]);
    let most = Some(u64::MAX);
    let record = Record { input_tokens: most, output_tokens: most, ..call("venice", "m") };
    assert_eq!(dollars(&prices, &record), unknown(CostGap::Counts));
}

#[test]
fn free_is_a_true_zero_even_without_counts() {
    let record = using(Usage::default(), &[], at("localhost", 8080, call("", "")));
    let price = stored(&prices([Plan::host("localhost").free()]), &record);
    assert_eq!(price, Some((Usd::ZERO, CostSource::Plan)));
}

#[test]
fn the_most_specific_plan_wins_in_either_order() {
    let gemini = || Plan::provider("gemini");
    let mut plans = vec![
        flat(Plan::for_model("g*"), 0.25),
        flat(Plan::for_model("g-5"), 0.5),
        flat(Plan::provider("google"), 1.0),
        flat(gemini(), 2.0),
        flat(gemini().model("g*"), 3.0),
        flat(gemini().model("g-5*"), 4.0),
        flat(gemini().model("G-5"), 5.0),
        flat(gemini().model("g-5-2026-01-02"), 6.0),
        flat(gemini().service_tier("flex"), 7.0),
        flat(Plan::host("proxy"), 8.0),
        flat(Plan::host("proxy:81"), 9.0),
    ];
    let g5 = || call("gcp.gemini", "g-5");
    for _ in 0..2 {
        plans.reverse();
        let prices = prices(plans.clone());
        for (record, expected) in [
            (call("", "g-4"), 0.25),
            (call("", "g-5-20250807"), 0.5),
            (call("openai", "g-5"), 0.5),
            (at("elsewhere", 80, call("", "g-5")), 0.5),
            (call("gcp.vertex_ai", "g-5"), 1.0),
            (call("gcp.gemini", "other"), 2.0),
            (call("gcp.gemini", "g-4"), 3.0),
            (call("gcp.gemini", "g-5-mini"), 4.0),
            (call("gcp.gemini", "models/g-5"), 5.0),
            (call("gcp.gemini", "g-5-20250807"), 5.0),
            (Record { request_model: Some("g-5".into()), ..call("gcp.gemini", "x") }, 5.0),
            (call("gcp.gemini", "g-5-2026-01-02"), 6.0),
            (Record { service_tier: Some("flex".into()), ..g5() }, 7.0),
            (at("proxy", 80, g5()), 8.0),
            (at("PROXY", 81, g5()), 9.0),
        ] {
            assert_eq!(dollars(&prices, &record), Ok(expected), "{record:?}");
        }
    }
}

#[test]
fn a_plan_for_a_model_alone_covers_no_other_model() {
    let prices = prices([Plan::for_model("m").free()]);
    assert_eq!(dollars(&prices, &call("", "m")), Ok(0.0));
    assert_eq!(dollars(&prices, &call("", "m-mini")), unknown(CostGap::Model));
    assert_eq!(dollars(&prices, &call("", "")), unknown(CostGap::Model));
}

#[test]
fn a_second_model_does_not_get_the_plan_of_the_one_that_was_asked_for() {
    let prices = prices([Plan::provider("venice").model("main").free()]);
    let record = Record { request_model: Some("main".into()), ..call("venice", "advisor") };
    assert_eq!(dollars(&prices, &record), Ok(0.0));
    assert!(dollars(&prices, &Record { part: Some(1), ..record }).is_err());
}

#[test]
fn a_host_may_be_typed_as_a_url() {
    for (typed, host, port) in [
        ("https://user:pw@LLM.example.com/v1?x=1", "llm.example.com", Some(443)),
        ("llm.example.com:443", "llm.example.com.", None),
        (" localhost:8080/v1 ", "localhost", Some(8080)),
        ("http://[::1]:8080", "::1", Some(8080)),
        ("::1", "[::1]", Some(1)),
    ] {
        let prices = prices([Plan::host(typed).served_by("xAI").include_usage(true)]);
        assert_eq!(prices.plans.provider_for(host, port).cloned(), Some("x_ai".into()), "{typed}");
        assert_eq!(prices.include_usage(host, port), Some(true));
        assert_eq!(prices.plans.provider_for("example.com", port), None);
    }
}

#[test]
fn a_port_overrides_its_host_one_setting_at_a_time() {
    let prices = prices([
        Plan::host("box:81").include_usage(false),
        Plan::host("box").served_by("vllm").include_usage(true),
    ]);
    assert_eq!(prices.include_usage("box", Some(81)), Some(false));
    assert_eq!(prices.include_usage("box", Some(82)), Some(true));
    assert_eq!(prices.plans.provider_for("box", Some(81)).cloned(), Some("vllm".into()));
}

#[test]
fn every_spelling_of_a_provider_gives_the_conventions_name() {
    for (claim, name) in [
        (" OpenAI ", "openai"),
        ("azure.openai", "azure.ai.openai"),
        ("az.ai.inference", "azure.ai.inference"),
        ("x-ai", "x_ai"),
        ("mistral_ai", "mistral"),
        ("moonshotai", "moonshot_ai"),
        ("Vertex AI", "gcp.vertex_ai"),
        ("aws", "aws.bedrock"),
        ("open_router", "openrouter"),
        ("github_copilot", "github-copilot"),
        ("llama.cpp", "llamacpp"),
        ("Not-OpenAI", "not-openai"),
    ] {
        assert_eq!(canonical_provider(claim), name);
    }
}
