//! The file of budgets.

use std::fs;

use tracing_llm::{Budgets, Dimension};
use tracing_subscriber::Registry;

use super::*;
use crate::support::{
    Metered,
    process::{child, role, succeed},
};

fn load(text: &str) -> Result<Budgets, tracing_llm::Error> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("budgets.toml"), text).unwrap();
    Budgets::from_file(folder.path().join("budgets.toml"))
}

#[test]
fn a_file_as_people_type_and_save_it_is_enforced() {
    for conditions in [
        r#"where = { "tag.plan" = "free", "tag.tier" = "1" }"#,
        "[budget.where]\ntag.plan = 'free'\ntag.tier = 1",
    ] {
        let text = format!(
            "\u{feff}time_zone = \"europe/berlin\"\nwait = \"2 seconds\"\n[[budget]]\ntokens = 3_000\neach = \"conversation\"\nperiod = \"Month\"\n{conditions}"
        );
        let _metered =
            Metered::with(|builder| builder.budgets(load(&text.replace('\n', "\r\n")).unwrap()));
        let work = |plan| {
            info_span!("work", tag.plan = plan, tag.tier = 1, gen_ai.conversation.id = "one")
        };
        work("paid").in_scope(|| (0..5).for_each(|_| answer(request().admit_blocking().unwrap())));
        let (calls, refusal) = work("free").in_scope(|| exhaust(request));
        assert_eq!(
            (calls, refusal.budget()),
            (3, "3,000 tokens a month for conversation_id=one, tag.plan=free, tag.tier=1")
        );
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_line_and_cause() {
    for (text, line, cause) in [
        ("\n[[budget]]\nperiod = \"day\"", 2, "either `usd` or `tokens`"),
        ("[[budget]]\nusd = 1\ntokens = 1", 1, "either `usd` or `tokens`"),
        ("[[budget]]\nusd = -1", 2, "0 or more"),
        ("[[budget]]\nusd = nan", 2, "0 or more"),
        ("[[budget]]\nusd = \"$50\"", 2, "$50"),
        ("[[budget]]\ntokens = -5", 2, "-5"),
        ("[[budget]]\nusd = 1\nperiod = \"year\"", 3, "\"day\", \"week\" or \"month\""),
        ("[[budget]]\nusd = 1\nwarn_at = [0.8]", 3, "whole percentages"),
        ("[[budget]]\nusd = 1\nwarn_at = [\"300%\"]", 3, "from 1 to 255"),
        ("[[budget]]\nusd = 1\nenforce = \"no\"", 3, "boolean"),
        ("holds = \"some\"", 1, "\"ceiling\" or \"presumed\""),
        ("[[budget]]\nusd = 1\neach = \"tenant\"", 3, "`tag.tenant`"),
        ("[[budget]]\nusd = 1\neach = \"model\"", 3, "`tag.tenant`"),
        ("[[budget]]\nusd = 1\nwhere = { plan = \"free\" }", 3, "\"plan\" must be"),
        ("[[budget]]\nusd = 1\nwhere = { \"tag.plan\" = [\"a\"] }", 3, "one value"),
        ("[[budget]]\nusd = 1\nperod = \"day\"", 3, "perod"),
        ("[[budget]]\nusd = 1\ntime_zone = \"UTC\"", 3, "time_zone"),
        ("[[budgets]]\nusd = 1", 1, "budgets"),
        ("[budget]\nusd = 1", 1, "sequence"),
        ("time_zone = \"Mars/Olympus\"", 1, "Europe/Berlin"),
        ("wait = \"-1s\"", 1, "30s"),
    ] {
        let error = load(text).unwrap_err();
        let message = error.to_string();
        assert!(
            error.is_budgets()
                && message.contains(&format!("budgets.toml, line {line}: "))
                && message.contains(cause),
            "{text}: {message}"
        );
    }
    let by_model = tracing_llm::builder().ignore_env().enforce_each(Dimension::Model, five_cents());
    assert!(by_model.build::<Registry>().err().unwrap().is_budgets());
}

#[test]
fn a_file_that_is_named_and_missing_stops_the_start() {
    if role().is_some() {
        return eprint!("{}", tracing_llm::init().unwrap_err());
    }
    assert!(
        succeed(child("agent").env("TRACING_LLM_BUDGETS", "missing.toml"))
            .starts_with("missing.toml: ")
    );
}
