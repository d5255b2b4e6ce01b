//! The stand-in for reqwest-eventsource's stream, held to the original.

use std::time::Duration;

use futures::{Stream, StreamExt};
use reqwest_eventsource::{Error, Event, ReadyState, retry::Constant};
use scripted::{Provider, Reply};
use tracing::info_span;
use tracing_llm::{Budget, Outcome, Usd, reqwest_eventsource::EventSource};

use super::{
    counts,
    driver::{APIS, Api, Client, Mode, Way},
    metered,
};
use crate::support::Metered;

fn request(api: Api, provider: &Provider) -> reqwest_012::RequestBuilder {
    let way = Way::new(Client::Reqwest012, api, Mode::Stream);
    way.http_012.post(format!("{}{}", provider.url, way.path())).json(&way.body())
}

/// The kind of each item, up to the first error.
async fn kinds(events: &mut (impl Stream<Item = Result<Event, Error>> + Unpin)) -> Vec<String> {
    let mut kinds = Vec::new();
    while let Some(item) = events.next().await {
        match item {
            Ok(Event::Open) => kinds.push("open".to_owned()),
            Ok(Event::Message(message)) => kinds.push(message.event),
            Err(error) => return [kinds, vec![error.to_string()]].concat(),
        }
    }
    kinds
}

#[tokio::test]
async fn it_gives_the_originals_events_and_counts_the_call() {
    for api in APIS {
        for (reply, expected) in [
            (Reply::new(100, 20), (1, Some(100), Some(20))),
            (Reply::refusal(429), (1, None, None)),
        ] {
            let (metered, [provider, twin]) =
                (metered(), [(); 2].map(|()| Provider::start([reply.clone()])));
            let mut ours = info_span!("made", usage_id = "maker")
                .in_scope(|| EventSource::new(request(api, &provider)).unwrap());
            let mut original = reqwest_eventsource::EventSource::new(request(api, &twin)).unwrap();

            assert_eq!(kinds(&mut ours).await, kinds(&mut original).await, "{api:?}");
            assert_eq!(ours.ready_state(), original.ready_state());
            assert_eq!(counts(metered.summary().usage_id("maker").unwrap()), expected);
        }
    }
}

#[tokio::test]
async fn each_connection_is_a_call_and_closing_cancels_the_open_one() {
    let (metered, provider) = (metered(), Provider::start([Reply::new(100, 20)]));
    let mut events = EventSource::new(request(Api::Responses, &provider)).unwrap();
    events.set_retry_policy(Box::new(Constant::new(Duration::ZERO, None)));
    kinds(&mut events).await;
    assert_eq!(events.next().await.unwrap().unwrap(), Event::Open);
    events.close();

    assert_eq!((events.ready_state(), events.next().await.is_none()), (ReadyState::Closed, true));
    let outcomes: Vec<_> = metered.records().iter().map(|record| record.outcome).collect();
    assert_eq!((outcomes, provider.requests().len()), (vec![Outcome::Ok, Outcome::Cancelled], 2));
}

#[tokio::test]
async fn a_spent_budget_keeps_it_from_connecting() {
    let _metered = Metered::with(|it| it.prices(super::prices()).enforce(Budget::cost(Usd::ZERO)));
    let provider = Provider::start([Reply::new(100, 20)]);
    let mut events = EventSource::new(request(Api::Chat, &provider)).unwrap();

    let refusal = events.next().await.unwrap().unwrap_err();
    assert!(matches!(&refusal, Error::InvalidStatusCode(status, _) if *status == 402), "{refusal}");
    assert!(events.next().await.is_none() && provider.requests().is_empty());
}
