//! Without the middleware, rig's own spans give the right cost or a range that holds it.

use scripted::Reply;
use tracing::{Instrument, info_span};
use tracing_llm::Prices;

use super::{
    CACHE_READ, CACHE_WRITE, CACHE_WRITE_1H, Figure, INPUT, OUTPUT, cached_reply, cost,
    driver::{Api, Version, Way, ways},
    metered, metered_for, rates_with_writes, true_cost,
};
use crate::support::Metered;

fn direct(version: Version, api: Api) -> Way {
    Way { version, api, is_agent: false, is_stream: false, has_middleware: false }
}

async fn figure(way: Way, reply: &Reply) -> Figure {
    let metered = metered_for(way.api);
    way.ask(std::slice::from_ref(reply)).await;
    let total = metered.total();
    assert_eq!(total.calls, 1, "{way:?}");
    metered.finish();
    Figure::of(&total)
}

#[tokio::test]
async fn every_figure_holds_the_true_cost() {
    for way in ways(&[Api::Messages, Api::Chat, Api::Responses, Api::Gemini], false) {
        let only_read = Reply::new(5000, 100).cached(3000, 0);
        for reply in [cached_reply(way.api), only_read, Reply::new(5000, 900)] {
            let figure = figure(way, &reply).await;
            assert!(figure.holds(true_cost(&reply)), "{way:?}: {figure:?} for {reply:?}");
            // Only an agent's turn can lack the model.
            assert!(way.is_agent || figure != Figure::Unknown, "{way:?}");
        }
    }
}

#[tokio::test]
async fn openai_is_exact() {
    for way in ways(&[Api::Chat, Api::Responses], false) {
        if way.is_agent && way.api == Api::Chat {
            continue;
        }
        for reply in [cached_reply(way.api), Reply::new(5000, 100)] {
            assert_eq!(figure(way, &reply).await, Figure::Exact(true_cost(&reply)), "{way:?}");
        }
    }
}

#[tokio::test]
async fn openai_is_a_range_for_a_model_that_bills_cache_writes() {
    let metered = metered(super::rates().cache_write(CACHE_WRITE));
    let reply = Reply::new(5000, 100).cached(3000, 0);
    let least = true_cost(&reply);
    direct(Version::V036, Api::Responses).ask(&[reply]).await;

    let most = cost(&[(2000, CACHE_WRITE), (3000, CACHE_READ), (100, OUTPUT)]);
    assert_eq!(Figure::of(&metered.total()), Figure::Between(least, most));
}

#[tokio::test]
async fn anthropics_cache_counts_are_added_to_the_input_of_036() {
    let metered = metered(rates_with_writes());
    let reply = Reply::new(5000, 100).cached(3000, 0);
    let truth = true_cost(&reply);
    direct(Version::V036, Api::Messages).ask(&[reply]).await;

    assert_eq!(metered.counts(), (1, Some(5000), Some(100)));
    assert_eq!(Figure::of(&metered.total()), Figure::Exact(truth));
}

#[tokio::test]
async fn a_cache_write_may_have_either_lifetime() {
    let reply = cached_reply(Api::Messages);
    let most = cost(&[(800, INPUT), (3000, CACHE_READ), (1200, CACHE_WRITE_1H), (100, OUTPUT)]);
    let figure = figure(direct(Version::V036, Api::Messages), &reply).await;
    assert_eq!(figure, Figure::Between(true_cost(&reply), most));
}

#[tokio::test]
async fn any_of_anthropics_input_may_be_cached_in_033() {
    let least = cost(&[(5000, CACHE_READ), (100, OUTPUT)]);
    let most = cost(&[(5000, CACHE_WRITE_1H), (100, OUTPUT)]);
    let figure = figure(direct(Version::V033, Api::Messages), &cached_reply(Api::Messages)).await;
    assert_eq!(figure, Figure::Between(least, most));
}

#[tokio::test]
async fn an_anthropic_stream_without_cache_counts_is_a_lower_bound() {
    for version in [Version::V033, Version::V036] {
        let way = Way { is_stream: true, ..direct(version, Api::Messages) };
        let least = cost(&[(800, INPUT), (100, OUTPUT)]);
        assert_eq!(figure(way, &cached_reply(way.api)).await, Figure::AtLeast(least), "{way:?}");
    }
}

#[tokio::test]
async fn geminis_output_is_exact_only_if_it_is_too_short_to_hide_a_cache_read() {
    for way in ways(&[Api::Gemini], false).into_iter().filter(|way| !way.is_agent) {
        let short = Reply::new(5000, 100);
        assert_eq!(figure(way, &short).await, Figure::Exact(true_cost(&short)), "{way:?}");

        // The span says 3,100 tokens of output.
        let least = cost(&[(1900, INPUT), (3100, CACHE_READ)]);
        let most = cost(&[(5000, INPUT), (3100, OUTPUT)]);
        let figure = figure(way, &cached_reply(way.api)).await;
        assert_eq!(figure, Figure::Between(least, most), "{way:?}");
    }
}

#[tokio::test]
async fn an_agents_turn_is_priced_by_the_plan_that_its_warning_suggests() {
    let way = Way { is_agent: true, is_stream: true, ..direct(Version::V036, Api::Chat) };
    let replies = [cached_reply(way.api)];
    {
        let metered = Metered::with(|builder| builder.prices(Prices::default()));
        way.ask(&replies).await;
        assert_eq!(Figure::of(&metered.total()), Figure::Unknown);
        let warnings = metered.warnings();
        let plan = "[[plan]]; model = \"scripted\"; input = ";
        assert!(warnings.iter().any(|warning| warning.contains(plan)), "{warnings:?}");
    }
    assert_eq!(figure(way, &replies[0]).await, Figure::Exact(true_cost(&replies[0])));
}

/// The manual says so. rig records into the current span, which has no such fields.
#[tokio::test]
async fn under_a_span_of_the_application_only_an_agents_calls_are_seen() {
    for way in ways(&[Api::Messages, Api::Chat, Api::Responses], false) {
        let metered = metered_for(way.api);
        let replies = [cached_reply(way.api)];
        way.ask(&replies).instrument(info_span!("work", usage_id = "triage")).await;

        assert_eq!(metered.total().calls, u64::from(way.is_agent), "{way:?}");
        assert!(Figure::of(&metered.total()).holds(true_cost(&replies[0])), "{way:?}");
    }
}
