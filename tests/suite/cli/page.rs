use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Folder, ledgers::*};

fn page(ledger: &str) -> String {
    let folder = Folder::new();
    folder.write("a.jsonl", ledger).run("report a.jsonl --html spend.html").exits(0);
    folder.read("spend.html")
}

/// What the pointer shows over each column of the chart.
fn columns(page: &str) -> Vec<&str> {
    let titles = page.split(r#"class="column" title=""#).skip(1);
    titles.map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn each_day_shows_its_spend_as_known_bounded_unknown_or_absent() {
    let on = |day: &str, line: String| line.replace("2026-12-01", day);
    let ledger = [
        on("2026-12-01", call(1, "agent", 1.0) + &call(2, "judge", 0.5)),
        on("2026-12-03", call(3, "agent", 2.0) + &unpriced(4, "gpu")),
        on("2026-12-04", unpriced(5, "gpu")),
        on("2026-12-05", call(6, "local", 0.0)),
    ];
    let page = page(&ledger.concat());
    assert_eq!(
        columns(&page),
        [
            "Dec 1: $1.50 for 2 calls",
            "Dec 2: no calls are recorded",
            "Dec 3: ≥ $2.00 for 2 calls",
            "Dec 4: -- for 1 call",
            "Dec 5: $0.00 for 1 call",
        ]
    );
    for text in ["≥ $3.50", "By usage id", "By model", "llama at an unknown provider (2 calls)"] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn the_chart_fits_a_day_a_year_or_a_wrong_clock() {
    let start: Timestamp = "2026-01-05T00:00:00Z".parse().unwrap();
    for (hours, unit, count) in [
        (5, "hour", 24),
        (24 * 364, "week", 53),
        (24 * 1000, "month", 34),
        (24 * 365 * 7000, "period", 100),
    ] {
        let at = |hours| json!({"time": start + SignedDuration::from_hours(hours)});
        let page = page(&(record(1, "agent", 1.0, at(0)) + &record(2, "agent", 2.0, at(hours))));
        assert!(page.contains(&format!("Spend by {unit}")), "{unit}");
        let columns = columns(&page);
        assert_eq!(columns.len(), count, "{unit}");
        assert!(columns[0].ends_with("$1.00 for 1 call"));
        assert_eq!(columns.iter().filter(|title| title.ends_with("$2.00 for 1 call")).count(), 1);
    }
}

#[test]
fn thousands_of_usage_ids_are_folded_and_all_counted() {
    let page = page(&(0..6000).map(|n| call(n, &format!("task-{n}"), 0.5)).collect::<String>());
    for text in ["$3000.00", "5,988 more rows", "Not listed, but in the totals: 1,000 rows"] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn names_stay_text_and_the_page_loads_nothing() {
    let name = r#""><script src=x></script>"#;
    let page = page(&record(1, name, 1.0, json!({"response_model": name, "provider": name})));
    assert!(page.contains("&quot;&gt;&lt;script src=x&gt;"));
    for loads in ["<script", "<link", "<img", "url(", "@import", "http:", "https:"] {
        assert!(!page.contains(loads), "{loads}");
    }
}

#[test]
fn an_empty_ledger_gives_a_page_with_no_amount() {
    let page = page("");
    assert!(page.contains("No data") && !page.contains('$'));
}

#[test]
fn a_page_replaces_a_page_but_never_a_ledger() {
    let folder = Folder::new();
    folder.write("a", varied()).write("other", varied()).write("empty", "");
    fs::hard_link(folder.path("a"), folder.path("link")).unwrap();
    for target in ["a", "./a", "link", "other", "empty"] {
        let before = folder.read(target);
        folder.run(&format!("report a empty --html {target}")).exits(2).warns("would overwrite");
        assert_eq!(folder.read(target), before);
    }
    folder.run("report empty --html page").exits(0);
    folder.run("report a --html page").exits(0);
    assert!(folder.read("page").contains("$15.00"));
    folder.run("report a --html page").exits(0);
}
