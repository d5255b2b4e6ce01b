//! Through the middleware, each call counts once at its exact cost, whatever rig's spans say.

use scripted::Reply;
use tracing::{Instrument, info_span};

use super::{
    Figure, cached_reply,
    driver::{Api, ways},
    metered_for, true_cost,
};

const APIS: [Api; 3] = [Api::Messages, Api::Chat, Api::Responses];

async fn assert_counts_once_at_its_exact_cost(apis: &[Api]) {
    for way in ways(apis, true) {
        let metered = metered_for(way.api);
        let replies = [cached_reply(way.api)];
        way.ask(&replies).await;

        assert_eq!(metered.counts(), (1, Some(5000), Some(100)), "{way:?}");
        assert_eq!(Figure::of(&metered.total()), Figure::Exact(true_cost(&replies[0])), "{way:?}");
        metered.finish();
    }
}

#[tokio::test]
async fn a_call_counts_once_at_its_exact_cost() {
    assert_counts_once_at_its_exact_cost(&APIS).await;
}

#[tokio::test]
async fn a_call_under_a_span_of_the_application_has_its_usage_id() {
    for way in ways(&APIS, true) {
        let metered = metered_for(way.api);
        let replies = [cached_reply(way.api)];
        way.ask(&replies).instrument(info_span!("work", usage_id = "triage")).await;

        assert_eq!(metered.record().usage_id, "triage", "{way:?}");
        assert_eq!(Figure::of(&metered.total()), Figure::Exact(true_cost(&replies[0])), "{way:?}");
        metered.finish();
    }
}

#[tokio::test]
async fn each_turn_of_an_agent_is_one_call() {
    for way in ways(&APIS, true).into_iter().filter(|way| way.is_agent) {
        let metered = metered_for(way.api);
        let replies = [cached_reply(way.api).calling("clock", "{}"), Reply::new(700, 30)];
        way.ask(&replies).await;

        assert_eq!(metered.counts(), (2, Some(5700), Some(130)), "{way:?}");
        let truth = true_cost(&replies[0]) + true_cost(&replies[1]);
        assert_eq!(Figure::of(&metered.total()), Figure::Exact(truth), "{way:?}");
        metered.finish();
    }
}

#[tokio::test]
async fn geminis_thoughts_and_cache_reads_are_counted_as_billed() {
    assert_counts_once_at_its_exact_cost(&[Api::Gemini]).await;
}
