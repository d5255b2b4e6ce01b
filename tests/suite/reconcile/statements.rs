//! A provider's books, written out in each of its formats. Each charge has rows of its own.

use serde_json::{Value, json};

use super::{
    DAY, MIDNIGHT,
    provider::{Charge, SEARCH},
};

const END: i64 = MIDNIGHT + 86_400;
const TIMES: [&str; 2] = ["2026-11-20T00:00:00Z", "2026-11-21T00:00:00Z"];

/// So many billionths, in units of ten to the power of `decimals` of them.
fn decimal(billionths: u64, decimals: u32) -> String {
    let scale = 10_u64.pow(decimals);
    format!("{}.{:02$}", billionths / scale, billionths % scale, decimals as usize)
}

fn csv(headings: &str, rows: impl Iterator<Item = String>) -> String {
    rows.fold(format!("{headings}\n"), |text, row| text + &row + "\n")
}

/// For each charge, its input, its output and any searches: the kind, the count and the amount.
fn items(charges: &[Charge]) -> impl Iterator<Item = (&Charge, &'static str, u64, u64)> {
    charges.iter().flat_map(|charge| {
        let [input, output] = charge.amounts();
        let all = [
            ("input", charge.input, input),
            ("output", charge.output, output),
            ("search", charge.searches, charge.searches * SEARCH),
        ];
        all.into_iter()
            .filter(|(_, count, _)| *count > 0)
            .map(move |(kind, count, amount)| (charge, kind, count, amount))
    })
}

/// Costs and usage: as JSON, and as CSV.
pub fn of_openai(charges: &[Charge]) -> Vec<Vec<String>> {
    let page = |results: Vec<Value>| {
        json!({"object": "page", "data": [{"object": "bucket", "start_time": MIDNIGHT, "end_time": END, "results": results}], "has_more": false}).to_string()
    };
    let name = |charge: &Charge, kind| match kind {
        "search" => "web search tool calls".to_owned(),
        _ => {
            format!("{}{}, {kind}", if charge.is_batch { "batch api | " } else { "" }, charge.model)
        }
    };
    let costs = items(charges).map(|(charge, kind, _, amount)| {
        json!({"object": "organization.costs.result", "amount": {"value": decimal(amount, 9), "currency": "usd"}, "line_item": name(charge, kind), "project_id": "proj_a", "user_email": "ann@example.com"})
    });
    let usage = charges.iter().map(|it| {
        json!({"object": "organization.usage.completions.result", "model": it.model, "project_id": "proj_a", "num_model_requests": 1, "input_tokens": it.input, "input_cached_tokens": 0, "output_tokens": it.output})
    });
    let costs_csv = items(charges).map(|(charge, kind, count, amount)| {
        format!(
            "{MIDNIGHT},{END},{},usd,{count}.0,tokens,\"{}\",proj_a,ann@example.com",
            decimal(amount, 9),
            name(charge, kind)
        )
    });
    let costs_csv = csv(
        "start_time,end_time,amount_value,amount_currency,quantity,quantity_unit,line_item,project_id,user_email",
        costs_csv,
    );
    let usage_csv = charges.iter().map(|it| {
        format!(
            "{MIDNIGHT},{END},proj_a,1.0,{},{},{}.0,{}.0,0.0",
            it.model, it.is_batch, it.input, it.output
        )
    });
    let usage_csv = csv(
        "start_time,end_time,project_id,num_model_requests,model,batch,input_tokens,output_tokens,input_cached_tokens",
        usage_csv,
    );
    vec![
        vec![page(costs.collect()), page(usage.collect())],
        vec![costs_csv.clone(), usage_csv],
        vec![costs_csv],
    ]
}

/// Costs and usage: from the older API, from the newer one, and as CSV.
pub fn of_anthropic(charges: &[Charge]) -> Vec<Vec<String>> {
    let [starting_at, ending_at] = TIMES;
    let cost_type = |kind| if kind == "search" { "web_search" } else { "tokens" };
    let counts = |it: &Charge| json!({"uncached_input_tokens": it.input, "cache_read_input_tokens": 0, "cache_creation": {"ephemeral_5m_input_tokens": 0}, "output_tokens": it.output});
    let with = |mut row: Value, more: Value| {
        more.as_object().unwrap().iter().for_each(|(key, value)| row[key] = value.clone());
        row
    };
    let bucket = |results: Vec<Value>| {
        json!({"data": [{"starting_at": starting_at, "ending_at": ending_at, "results": results}], "has_more": false}).to_string()
    };
    let older_costs = items(charges).map(|(it, kind, _, amount)| json!({"amount": decimal(amount, 7), "currency": "USD", "workspace_id": null, "model": it.model, "cost_type": cost_type(kind)}));
    let older_usage =
        charges.iter().map(|it| with(counts(it), json!({"model": it.model, "workspace_id": null})));

    let flat = |rows: Vec<Value>| {
        json!({"data": rows, "has_more": false, "data_refreshed_at": "2026-11-22T00:00:00Z"})
            .to_string()
    };
    let row = |group: Value| json!({"starting_at": starting_at, "ending_at": ending_at, "group": with(group, json!({"workspace_id": "wrkspc_default"}))});
    let newer_costs = items(charges).map(|(it, kind, _, amount)| {
        with(
            row(json!({"model": it.model, "cost_type": cost_type(kind)})),
            json!({"cost": {"amount": decimal(amount, 7), "currency": "USD"}}),
        )
    });
    let newer_usage = charges.iter().map(|it| {
        with(
            row(json!({"model": it.model})),
            json!({"usage": with(counts(it), json!({"requests": 1}))}),
        )
    });

    let display = |it: &Charge| {
        if it.model.contains("haiku") { "Claude Haiku 4.5" } else { "Claude Sonnet 4.5" }
    };
    let costs_csv = items(charges).map(|(it, kind, _, amount)| {
        format!(
            "{DAY},{},Ann's,ann-laptop,≤ 200k,{kind},{},{}",
            display(it),
            decimal((amount + 5_000_000) / 10_000_000, 2),
            cost_type(kind).trim_end_matches('s')
        )
    });
    let usage_csv = charges.iter().map(|it| {
        format!("{DAY} 12:00,{},ann-laptop,Ann's,{},0,0,0,{}", it.model, it.input, it.output)
    });
    let usage_headings = "usage_date_utc,model_version,api_key,workspace,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens";
    vec![
        vec![bucket(older_costs.collect()), bucket(older_usage.collect())],
        vec![flat(newer_costs.collect()), flat(newer_usage.collect())],
        vec![
            csv(
                "usage_date_utc,model,workspace,api_key,context_window,token_type,cost_usd,cost_type",
                costs_csv,
            ),
            csv(usage_headings, usage_csv),
        ],
    ]
}

/// By call and by day: each as CSV, and as JSON.
pub fn of_openrouter(charges: &[Charge]) -> Vec<Vec<String>> {
    let dollars = |it: &Charge| it.total() as f64 / 1e9;
    let calls = charges.iter().map(|it| {
        format!(
            "{},{DAY} 12:00:00.5,{},0,{},{},0,{},ann-laptop",
            it.id,
            decimal(it.total() / 1000, 6),
            it.input,
            it.output,
            it.model
        )
    });
    let looked_up = charges.iter().map(|it| json!({"data": {"id": it.id, "created_at": TIMES[0], "model": it.model, "total_cost": dollars(it), "native_tokens_prompt": it.input, "native_tokens_completion": it.output}}).to_string());
    let days = charges
        .iter()
        .map(|it| format!("{DAY},{},{},0,1,{},{}", it.model, dollars(it), it.input, it.output));
    let activity = charges.iter().map(|it| json!({"date": DAY, "model": it.model, "usage": dollars(it), "requests": 1, "prompt_tokens": it.input, "completion_tokens": it.output}));
    vec![
        vec![csv(
            "generation_id,created_at,cost_total,byok_usage_inference,tokens_prompt,tokens_completion,tokens_cached,model_permaslug,api_key_name",
            calls,
        )],
        looked_up.collect(),
        vec![csv("Date,Slug,Usage,BYOK Usage,Requests,Prompt Tokens,Completion Tokens", days)],
        vec![json!({"data": activity.collect::<Vec<_>>()}).to_string()],
    ]
}
