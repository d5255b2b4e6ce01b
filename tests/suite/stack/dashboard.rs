//! Runs the dashboard's own queries, filled in as Grafana would.

use std::{collections::BTreeMap, sync::LazyLock};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    figures::{Cells, Figures, cell},
    same,
    servers::Prometheus,
};

static PANELS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let file = include_str!("../../../deploy/grafana/dashboards/tracing-llm.json");
    serde_json::from_str::<Value>(file).unwrap()["panels"].as_array().unwrap().clone()
});

/// By the row's labels, joined with spaces in the order of their names.
pub type Table = BTreeMap<String, Cells>;

/// The dashboard, with a range and filters chosen.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub prometheus: &'a Prometheus,
    pub from: Timestamp,
    pub to: Timestamp,
    pub service: &'a str,
    pub usage_id: &'a str,
}

impl<'a> View<'a> {
    /// As the dashboard opens.
    pub fn last_hour(prometheus: &'a Prometheus) -> Self {
        let to = now();
        let from = to - SignedDuration::from_hours(1);
        Self { prometheus, from, to, service: ".*", usage_id: ".*" }
    }

    /// A panel's values. Those of a chart are summed over its bars.
    pub fn table(&self, title: &str) -> Table {
        let mut table = Table::new();
        let panel = PANELS.iter().find(|panel| panel["title"] == title).expect(title);
        for (heading, target) in targets(panel) {
            for (row, value) in self.run(target) {
                table.entry(row).or_default().insert(heading.to_owned(), cell(value));
            }
        }
        table
    }

    /// The value of a panel that shows one number, unless it has no data.
    pub fn stat(&self, title: &str) -> Option<String> {
        self.table(title).remove("")?.remove("A")
    }

    /// Checks the panels that show one total each.
    pub fn shows(&self, expected: &Figures) -> Result<(), String> {
        const KINDS: [&str; 5] = ["Input", "Cache read", "Cache write", "Output", "Reasoning"];
        let others = [
            "Spend",
            "Coverage",
            "Calls",
            "Unpriced calls",
            "Uncovered calls",
            "Duplicates suppressed",
        ];
        let titles = KINDS.map(|kind| format!("{kind} tokens")).into_iter();
        let titles = titles.chain(others.map(String::from));
        let found = titles.filter_map(|title| self.stat(&title).map(|value| (title, value)));
        same("the totals", found.collect(), expected.stats())
    }

    /// Whether each query of each panel has data.
    pub fn has_data(&self) -> BTreeMap<String, bool> {
        let queries = PANELS.iter().flat_map(|panel| {
            targets(panel).map(move |(heading, target)| {
                (format!("{} {heading}", panel["title"]), !self.run(target).is_empty())
            })
        });
        queries.collect()
    }

    fn run(&self, target: &Value) -> Vec<(String, f64)> {
        let range = self.to.duration_since(self.from).as_millis() as i64;
        // Whole bars, the last of which may reach past the range.
        let step = (range / 100).max(1000);
        let bars = range.cast_unsigned().div_ceil(step.cast_unsigned()).cast_signed();
        let after = |bars: i64| (self.from + SignedDuration::from_millis(bars * step)).to_string();
        let (range, step) = (format!("{range}ms"), format!("{step}ms"));
        let variables = [
            ("$__range", range.as_str()),
            ("$__interval", &step),
            ("$lookback", "90d"),
            ("${service:regex}", self.service),
            ("${usage_id:regex}", self.usage_id),
        ];
        let query = target["expr"].as_str().unwrap().to_owned();
        let query = variables.iter().fold(query, |query, (name, value)| query.replace(name, value));

        let answer = if target["range"] == true {
            let (start, end) = (after(1), after(bars));
            let times = [("query", &*query), ("start", &start), ("end", &end), ("step", &step)];
            self.prometheus.ask("query_range", &times)
        } else {
            self.prometheus.ask("query", &[("query", &query), ("time", &self.to.to_string())])
        };
        answer.iter().map(|series| (labels(series), sum(series))).collect()
    }
}

/// To the millisecond, as Prometheus keeps time.
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap()
}

pub fn sum(series: &Value) -> f64 {
    let samples = series["values"].as_array().into_iter().flatten().chain(series.get("value"));
    samples.map(|sample| sample[1].as_str().unwrap().parse::<f64>().unwrap()).sum()
}

fn targets(panel: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let targets = panel["targets"].as_array().unwrap().iter();
    targets.map(|target| (target["refId"].as_str().unwrap(), target))
}

fn labels(series: &Value) -> String {
    let labels: BTreeMap<_, _> = series["metric"].as_object().unwrap().iter().collect();
    labels.values().map(|value| value.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}
