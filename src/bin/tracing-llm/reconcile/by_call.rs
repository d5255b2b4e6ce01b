//! Compares OpenRouter's calls by their ids.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::{
    bill::{Bill, day_of},
    item::{Item, Tokens},
    money::Money,
    ours::Spent,
    row::{Billed, Cause, Row, Subject},
};

const PROVIDER: &str = "openrouter";

/// Each call that differs has a row. Those that agree share one for each day and model.
pub fn compare(bill: &Bill, mut ours: BTreeMap<String, (Date, Spent)>) -> Vec<Row> {
    let is_finished = |day| bill.days.get(&(PROVIDER, day)).is_none_or(|day| day.is_finished);
    let subject = |day, item, id: Option<&String>| Subject {
        provider: PROVIDER,
        day,
        project: None,
        item,
        response_id: id.cloned(),
        is_finished: is_finished(day),
    };
    let mut pairs = Vec::new();
    for (id, line) in &bill.calls {
        let spent = ours.remove(id).map(|(_, spent)| spent).unwrap_or_default();
        pairs.push((
            subject(day_of(line.start), line.item.clone(), Some(id)),
            Billed::from(line),
            spent,
        ));
    }
    // The calls that are left are not on the bill.
    for (id, (day, spent)) in ours {
        let nothing = Billed {
            usd: Some(Money::ZERO),
            tokens: Some(Tokens::default()),
            requests: Some(0),
            ..Billed::default()
        };
        let item = Item::model(spent.names.first().map_or("unknown", |name| name));
        pairs.push((subject(day, item, Some(&id)), nothing, spent));
    }

    let mut rows = Vec::new();
    let mut agreeing = BTreeMap::<_, (Billed, Spent)>::new();
    for (subject, billed, spent) in pairs {
        let row = Row::compare(subject.clone(), billed.clone(), spent.clone());
        if matches!(row.cause, Cause::Match | Cause::Unfinished) {
            let (all_billed, all_spent) = agreeing.entry((subject.day, subject.item)).or_default();
            *all_billed += billed;
            *all_spent += spent;
        } else {
            rows.push(row);
        }
    }
    for ((day, item), (billed, spent)) in agreeing {
        let cause = if is_finished(day) { Cause::Match } else { Cause::Unfinished };
        rows.push(Row {
            cause,
            detail: None,
            ..Row::compare(subject(day, item, None), billed, spent)
        });
    }
    rows.sort_by(|a, b| (a.day, &a.model, &a.response_id).cmp(&(b.day, &b.model, &b.response_id)));
    rows
}
