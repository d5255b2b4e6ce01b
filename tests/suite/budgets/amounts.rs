//! What the reader says is spent and left.

use std::sync::mpsc;

use jiff::{Timestamp, ToSpan};
use tracing_llm::{BudgetStatus, Format, Usage};

use super::*;
use crate::support::Metered;

#[test]
fn a_balance_is_of_a_tag_a_usage_id_or_a_conversation_and_of_a_day_or_a_month() {
    let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now());
    let long_ago = now - (45 * 24).hours();
    // Enough other lines for the second ledger to get an index.
    let filler = |id| {
        format!(
            "{{\"v\":2,\"id\":\"{id}\",\"time\":\"2020-01-01T00:00:00Z\",\"state\":\"measured\",\"input_tokens\":0,\"cost_usd\":0}}\n"
        )
    };
    for lines in [None, Some(0), Some(5000)] {
        let ledger = folder.path().join(format!("{lines:?}"));
        let metered =
            Metered::with(
                |builder| if lines.is_some() { builder.ledger(&ledger) } else { builder },
            );
        let work = || {
            info_span!(
                "work",
                tag.tenant = "acme",
                usage_id = "agent",
                gen_ai.conversation.id = "one"
            )
        };
        work().in_scope(|| [long_ago, now, now].map(|time| answer(request().at(time).start())));
        tenant("globex").in_scope(|| answer(request().start()));
        let _open = work().in_scope(|| request().start());
        if let Some(lines) = lines {
            let mut file = std::fs::OpenOptions::new().append(true).open(&ledger).unwrap();
            std::io::Write::write_all(
                &mut file,
                (0..lines).map(filler).collect::<String>().as_bytes(),
            )
            .unwrap();
        }

        let (reader, cap) = (metered.telemetry.reader(), five_cents());
        for budget in
            [cap.for_tag("tenant", "acme"), cap.for_usage_id("agent"), cap.for_conversation("one")]
        {
            for (budget, calls) in
                [(budget, 3.0), (budget.per_month(), 2.0), (budget.per_day(), 2.0)]
            {
                let (balance, spent) = (reader.balance_at(&budget, now), dollars(calls * 0.0035));
                assert_eq!(
                    (balance.spent_usd, balance.spent_max_usd),
                    (spent, Some(spent)),
                    "{lines:?}"
                );
                assert_eq!(
                    (balance.remaining_usd, balance.spent_tokens),
                    (Some(dollars(0.05 - calls * 0.0035)), calls as u64 * 1100)
                );
                assert_eq!((balance.in_flight, balance.in_flight_usd), (1, Some(dollars(CEILING))));
            }
            let past = reader.balance_at(&budget.per_month(), long_ago);
            match lines {
                Some(_) => {
                    assert_eq!((past.spent_max_usd, past.in_flight), (Some(dollars(0.0035)), 0))
                }
                None => {
                    assert_eq!((past.spent_max_usd, past.status), (None, BudgetStatus::CannotTell))
                }
            }
        }
        let tokens = reader.balance(&Budget::tokens(5000).for_tag("tenant", "globex"));
        assert_eq!(
            (tokens.remaining_tokens, tokens.remaining_usd, tokens.in_flight),
            (Some(3900), None, 0)
        );
        assert_eq!(folder.path().join(format!(".{lines:?}.index")).exists(), lines == Some(5000));
    }
}

#[test]
fn a_watch_on_a_month_ignores_the_months_before() {
    let (metered, (sender, crossed)) = (Metered::start(), mpsc::channel());
    let budget = Budget::cost(dollars(0.005)).for_tag("tenant", "acme").per_month();
    let _watch = metered.telemetry.reader().on_exceeded(budget, move || sender.send(()).unwrap());
    let _tenant = tenant("acme").entered();
    for (days_ago, has_crossed) in [(45, false), (45, false), (0, false), (0, true)] {
        answer(request().at(Timestamp::now() - (days_ago * 24).hours()).start());
        assert_eq!(crossed.try_recv().is_ok(), has_crossed);
    }
}

#[test]
fn without_a_ledger_a_new_conversation_is_within_however_many_were_forgotten() {
    let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    let subscriber =
        tracing_subscriber::layer::SubscriberExt::with(tracing_subscriber::registry(), layer);
    let (_metered, _subscriber) = (Metered::start(), tracing::subscriber::set_default(subscriber));
    let call = |conversation: u32| {
        let _conversation = info_span!("chat", gen_ai.conversation.id = conversation).entered();
        Call::builder(Format::OpenAiChat)
            .provider("openai")
            .model("gpt-4o")
            .start()
            .usage(Usage::new(1, 1));
    };
    (0..34_000).for_each(call);
    call(0);

    let check = |conversation: u32| {
        telemetry.reader().check(&five_cents().for_conversation(&conversation.to_string()))
    };
    assert_eq!([0, 1].map(check), [BudgetStatus::CannotTell; 2]);
    assert!((33_000..35_000).map(check).all(|status| status == BudgetStatus::Within));
}
