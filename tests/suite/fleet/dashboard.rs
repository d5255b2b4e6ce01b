//! Every query of the fleet's dashboard, as the read-only role, beside a report on the file.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tracing_llm::{Budget, Dimension, Group};

use super::{
    ledgers::{NAMES, Quality, random},
    *,
};
use crate::budgets::{answer, request, tenant};

const DASHBOARD: &str = include_str!("../../../deploy/grafana/fleet/tracing-llm-fleet.json");
const RANGE: [&str; 2] = ["2026-11-10T06:00:00Z", "2026-12-20T18:00:00Z"];

/// Asks as Grafana does, and notes which panels were asked.
struct Viewer<'a> {
    server: &'a Postgres,
    dashboard: Value,
    variables: BTreeMap<&'static str, String>,
    asked: BTreeSet<String>,
}

impl Viewer<'_> {
    fn run(&self, sql: &Value) -> Vec<Value> {
        let mut sql = sql.as_str().unwrap().to_owned();
        for (name, value) in &self.variables {
            sql = sql.replace(
                &format!("${{{name}:sqlstring}}"),
                &format!("'{}'", value.replace('\'', "''")),
            );
        }
        let sql = sql
            .replace("$__timeFrom()", &format!("'{}'", RANGE[0]))
            .replace("$__timeTo()", &format!("'{}'", RANGE[1]));
        let sql = sql.replace(
            "$__timeGroup(time, $__interval)",
            "floor(extract(epoch from time)/86400)*86400",
        );
        assert!(!sql.contains('$'), "{sql}");
        self.server.rows(&sql)
    }

    fn panel(&mut self, title: &str) -> Vec<Value> {
        self.asked.insert(title.to_owned());
        let panel = self.dashboard["panels"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["title"] == title)
            .unwrap();
        let [target] = &panel["targets"].as_array().unwrap()[..] else { panic!("{title}") };
        self.run(&target["rawSql"])
    }

    /// Picks what a variable's list offers under this text.
    fn choose(&mut self, name: &'static str, text: &str) {
        let variable = self.dashboard["templating"]["list"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name);
        let offer =
            self.run(&variable.unwrap()["query"]).into_iter().find(|offer| offer["__text"] == text);
        self.variables.insert(name, offer.unwrap()["__value"].as_str().unwrap().to_owned());
    }
}

fn usd(value: &Value) -> Option<Usd> {
    serde_json::from_value(value.clone()).unwrap()
}

#[track_caller]
fn assert_row(row: &Value, totals: &Totals) {
    assert_eq!(
        (usd(&row["Spend"]), usd(&row["At most"])),
        (totals.cost_usd, totals.cost_max_usd),
        "{row}"
    );
    let shown = ["Coverage", "Calls", "Input", "Cache read", "Output"].map(|column| &row[column]);
    assert_eq!(
        json!(shown),
        json!([
            totals.coverage,
            totals.calls,
            totals.input_tokens,
            totals.cache_read_tokens,
            totals.output_tokens
        ])
    );
}

fn check(viewer: &mut Viewer<'_>, ledger: PathBuf, tag: &str, value: Option<&str>) {
    viewer.choose("tag", tag);
    viewer.choose("value", value.unwrap_or("(any)"));
    let by = |dimension: Dimension| {
        let report = Report::new([&ledger])
            .since(RANGE[0].parse().unwrap())
            .until(RANGE[1].parse().unwrap())
            .by([dimension]);
        value
            .into_iter()
            .fold(report, |report, value| report.only(Dimension::tag(tag), value))
            .read()
            .unwrap()
            .summary
    };
    let total = by(Dimension::UsageId).total;
    for title in ["Spend", "Spend, at most", "Coverage", "Calls"] {
        let [row] = &viewer.panel(title)[..] else { panic!("{title}") };
        match title {
            "Spend" => assert_eq!(usd(&row["Spend"]), total.cost_usd),
            "Spend, at most" => assert_eq!(usd(&row["At most"]), total.cost_max_usd),
            _ => assert_eq!(row[title], json!(total)[title.to_lowercase()]),
        }
    }

    for (title, dimension) in [
        ("By tag", Dimension::tag(tag)),
        ("By model", Dimension::Model),
        ("By usage id", Dimension::UsageId),
        ("Costliest conversations", Dimension::Conversation),
    ] {
        let (rows, mut groups) = (viewer.panel(title), by(dimension).groups);
        let name = |group: &Group| json!(group.key.get(dimension));
        groups.retain(|group| dimension != Dimension::Conversation || !name(group).is_null());
        assert_eq!(rows.len(), groups.len(), "{title}");
        for group in groups {
            assert_row(rows.iter().find(|row| row["Name"] == name(&group)).unwrap(), &group.totals);
        }
    }

    let mut days = by(Dimension::Day).groups;
    days.retain(|day| day.totals.calls > 0);
    days.sort_by_key(|day| day.key.get(Dimension::Day).cloned());
    let bars = viewer.panel("Spend over time");
    assert_eq!(
        Vec::from_iter(bars.iter().map(|bar| usd(&bar["Spend"]))),
        Vec::from_iter(days.iter().map(|day| day.totals.cost_usd))
    );

    let (parts, shown) = (total.cost_parts.unwrap(), viewer.panel("By part"));
    let stated = total.cost_usd.unwrap().to_dollars()
        - parts.iter().map(|(_, part)| part).sum::<Usd>().to_dollars();
    let expected = parts.iter().map(|(_, part)| Some(part)).chain([Usd::from_dollars(stated)]);
    assert_eq!(
        Vec::from_iter(shown.iter().map(|row| usd(&row["Spend"]))),
        Vec::from_iter(expected)
    );
    let saved = total.uncached_usd.unwrap().to_dollars()
        - (parts.cache_read + parts.cache_write).to_dollars();
    assert_eq!(usd(&viewer.panel("Saved by the cache")[0]["Saved"]), Usd::from_dollars(saved));

    let missing = viewer.panel("Missing records");
    assert_eq!(missing[0]["Missing"], total.lost_records + total.damaged_lines);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_query_equals_the_report_whatever_a_tag_says() {
    for (seed, quality) in
        (20..).zip([Quality::Exact, Quality::Bounded, Quality::Unbounded, Quality::Lossy])
    {
        let (server, folder) = filled(&random(seed, 600, quality));
        let (dashboard, variables, asked) =
            (DASHBOARD.parse().unwrap(), BTreeMap::new(), BTreeSet::new());
        let mut viewer = Viewer { server: &server, dashboard, variables, asked };
        check(&mut viewer, folder.path("all.jsonl"), "tenant", None);
        for value in NAMES[2..].iter().skip(seed as usize % 2).step_by(2) {
            check(&mut viewer, folder.path("all.jsonl"), "it's", Some(value));
        }

        let budget = Budget::cost(Usd::from_cents(5)).per_month();
        let replica =
            Replica::with(&server, |it| it.enforce_each(Dimension::tag("tenant"), budget));
        replica.run(|| {
            tenant("it's new")
                .in_scope(|| (0..4).for_each(|_| answer(request().admit_blocking().unwrap())))
        });
        replica.telemetry.shutdown();
        let [budget] = &viewer.panel("Budgets")[..] else { panic!() };
        assert!(budget["Budget"].as_str().unwrap().contains("it's new"), "{budget}");
        assert_eq!(
            (usd(&budget["Spent"]), &budget["Limit"], &budget["Full"]),
            (cost_of(4), &json!(0.05), &json!(0.28))
        );

        let missed = json!({"v": 2, "id": "missed", "time": RANGE[0], "usage_id": "coder", "state": "measured",
            "cache_miss": {"cause": "expired", "tokens": 9, "usd": 0.25}, "input_parts": {"tools": 9}});
        folder.write("missed.jsonl", format!("{missed}\n"));
        Store::new(&server.url()).unwrap().push([folder.path("missed.jsonl")]).unwrap();
        viewer.choose("value", "(any)");
        assert_eq!(
            viewer.panel("Cache misses"),
            [json!({"Usage id": "coder", "Cause": "expired", "Spend": 0.25, "Calls": 1})]
        );
        assert_eq!(
            viewer.panel("Input by part, approximately"),
            [json!({"Part": "tools", "Tokens": 9})]
        );

        let titles = viewer.dashboard["panels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["title"].as_str().unwrap().to_owned());
        assert_eq!(viewer.asked, titles.collect());
    }
}
