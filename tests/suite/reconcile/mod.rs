//! `reconcile`: on files of our own making, on real ones, and on the bill of a provider that we run.

mod causes;
mod end_to_end;
mod files;
mod provider;
mod statements;

use serde_json::{Value, json};

use crate::cli::{Folder, Ran};

const DAY: &str = "2026-11-20";
const MIDNIGHT: i64 = 1_795_132_800;

/// A ledger's line, which `more` adds to or changes.
fn call(id: &str, model: &str, [input, output]: [u64; 2], dollars: f64, more: Value) -> String {
    let mut call = json!({
        "v": 2, "id": id, "time": format!("{DAY}T12:00:00Z"), "provider": "openai", "response_model": model, "state": "measured",
        "input_tokens": input, "output_tokens": output, "cost_usd": dollars, "cost_source": "catalog",
    });
    more.as_object().unwrap().iter().for_each(|(key, value)| call[key] = value.clone());
    format!("{call}\n")
}

/// OpenAI's CSV of costs, with a line's item, project, quantity and dollars in each row.
fn costs_csv(rows: &[(&str, &str, u64, &str)]) -> String {
    let heading = "start_time,end_time,amount_value,amount_currency,quantity,line_item,project_id,user_email\n";
    let row = |(item, project, quantity, dollars): &(&str, &str, u64, &str)| {
        format!(
            "{MIDNIGHT},{},{dollars},usd,{quantity}.0,\"{item}\",{project},ann@example.com\n",
            MIDNIGHT + 86_400
        )
    };
    heading.to_owned() + &rows.iter().map(row).collect::<String>()
}

fn reconcile(folder: &Folder, rest: &str) -> Ran {
    folder.run(&format!("reconcile ledger.jsonl --bill {rest}"))
}

/// Each row's model or line, cause and difference. A bill of tokens alone gives no difference in dollars.
fn causes(outcome: &Value) -> Vec<(String, String, Option<f64>)> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let row = |row: &Value| {
        let subject = text(&row["model"]).or(text(&row["line"])).unwrap_or("all".to_owned());
        (subject, text(&row["cause"]).unwrap(), row["difference_usd"].as_f64())
    };
    outcome["rows"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_causes(outcome: &Value, expected: &[(&str, &str, f64)]) {
    let found = causes(outcome);
    assert_eq!(
        found.iter().map(|(a, b, c)| (a.as_str(), b.as_str(), c.unwrap())).collect::<Vec<_>>(),
        expected,
        "{outcome:#}"
    );
}
