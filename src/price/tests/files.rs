use super::*;

const CLEAN: &str = "[[plan]]\nprovider = \"openai\"\nmodel = \"m\"\ninput = 3.0\noutput = 15.0\n";

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.to_uppercase(),
        CLEAN.replace(".0", ""),
        CLEAN.replace("\"openai\"", "' OpenAI '  # ours"),
        "plan = [{ provider = 'openai', input = 1_0, output = 8e0 }]".to_owned(),
    ] {
        assert_eq!(dollars(&load(&text).unwrap(), &call("openai", "m")), Ok(18.0), "{text}");
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_line_and_cause() {
    for (plan, line, cause) in [
        ("provider = 'opnai'\nfree = true", 7, "unknown provider \"opnai\""),
        ("host = 'h'\nprovider = 'my-openai'", 8, "unknown provider"),
        ("host = 'h'\ninptu = 3", 8, "unknown key \"inptu\""),
        ("host = 'h'\ninput = '3'", 8, "without quotes"),
        ("host = 'h'\ninput = 3,5", 8, ""),
        ("host = 'h'\ninput = -3", 8, "between 0 and"),
        ("host = 'h'\ninput = 1\noutput = nan", 9, "between 0 and"),
        ("host = 'h'\ninput = 1\nInput = 2", 9, "only once"),
        ("host = 'h'\noutput = 3", 6, "needs an `input`"),
        ("host = 'h'\ndiscount = 0.2", 8, "\"20%\" or \"0.2%\""),
        ("host = 'h'\ndiscount = 1", 8, "\"100%\" or \"1%\""),
        ("host = 'h'\ndiscount = '120%'", 8, "between 0% and 100%"),
        ("host = 'h'\nfree = true\ninput = 1", 6, "only one of"),
        ("host = 'h'\nfree = false", 6, "sets no price"),
        ("host = 'h'\nprovider = 'groq'\nmodel = 'm'", 6, "sets no price"),
        ("host = 'h'\nmodel = '*-mini'\nfree = true", 8, "only at its end"),
        ("host = 'h:99999'\nfree = true", 7, "one host"),
        ("host = '*.example.com'\nfree = true", 7, "one host"),
        ("free = true", 6, "needs a `provider`, a `host` or a `model`"),
        ("model = '*'\nfree = true", 7, "would price every call"),
        ("model = 'm'", 6, "sets no price"),
        ("provider = 'groq'\ninclude_usage = true", 8, "needs a `host`"),
        ("provider = 'OpenAI'\nmodel = 'M'\nfree = true", 6, "earlier plan"),
        ("host='h'\nprovider='groq'\n[[plan]]\nhost='H'\nprovider='xai'", 11, "another `provider`"),
        ("catalog = 'data.json'", 7, "above the first"),
        ("host = 'h'\nfree = true\n[[plans]]", 9, "unknown key \"plans\""),
    ] {
        let error = load(format!("{CLEAN}[[plan]]\n{plan}").replace('\n', "\r\n")).unwrap_err();
        assert_eq!(error.line(), Some(line), "{plan}: {error}");
        let text = error.to_string();
        assert!(text.contains(cause) && text.contains(&format!("line {line}: ")), "{text}");
    }
}

#[test]
fn an_unreadable_file_is_refused_with_its_cause() {
    let cause = |bytes: &[u8]| load(bytes).unwrap_err().to_string();
    assert!(cause(&vec![b'#'; (1 << 20) + 1]).ends_with("larger than 1 MiB"));
    assert!(cause(b"\xff\xfe[\0").ends_with("not UTF-8"));
    assert!(cause(b"catalog = 'absent.json'").contains("absent.json: "));
}

#[test]
fn pasting_the_advice_prices_the_call() {
    let fast = Record { speed: Some("fast".into()), ..call("anthropic", "claude-sonnet-5") };
    let mut cases = vec![
        (call("acme", "m"), 4.0),
        (call("", "m"), 4.0),
        (at("api.openai.com", 443, call("openai", "a\"b\\c\n\u{1b}[31m\u{7f}é")), 4.0),
        (fast, 4.0),
        (using(Usage::new(0, 0), &[(Detail::WebSearches, 3)], call("venice", "m")), 6.0),
    ];
    if cfg!(feature = "catalog") {
        cases.push((at("llm.example.com", 443, call("", "gpt-4o")), 2.5 + 10.0));
        let written =
            Usage { cache_write_tokens: Some(1_000_000), ..Usage::new(1_000_000, 1_000_000) };
        cases.push((
            using(written, &[(Detail::CacheWrite12h, 1_000_000)], call("openai", "gpt-5")),
            2.0 + 10.0,
        ));
        let tier = Some("priority".into());
        cases.push((Record { service_tier: tier, ..call("cohere", "command-r-plus") }, 4.0));
        cases.push((at("[::1]", 8080, call("", "m")), 0.0));
        cases.push((at("localhost", 11434, call("ollama", "m")), 0.0));
    }
    for (record, expected) in cases {
        let advice = load(CLEAN).unwrap().quote(&record).lack.unwrap().advice(&record).unwrap();
        assert!(advice.chars().all(|c| c == '\n' || !c.is_control()), "{advice}");
        let pasted = format!("{CLEAN}{}", advice.split_once('\n').unwrap().1);
        let filled = pasted.replace("<dollars per million tokens>", "2").replace("<dollars>", "2");
        assert_eq!(dollars(&load(&filled).unwrap(), &record), Ok(expected), "{advice}");
        assert_eq!(load(&pasted).is_ok(), pasted == filled, "a blank rate must be refused");
    }
}

#[test]
fn there_is_no_advice_where_no_plan_would_help() {
    for record in [call("", ""), using(Usage::default(), &[], call("openai", "gpt-5"))] {
        assert_eq!(
            Prices::default().quote(&record).lack.and_then(|lack| lack.advice(&record)),
            None
        );
    }
}

#[test]
fn the_example_in_the_manual_loads() {
    let manual = include_str!("../../../docs/reference/prices.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let record = at("localhost", 11434, call("ollama", "m"));
    assert_eq!(dollars(&load(example).unwrap(), &record), Ok(0.0));
}
