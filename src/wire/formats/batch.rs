//! The answer to a request that creates a batch. Its results are read in [`batch`](crate::wire::batch).

use super::{Output, Rules, close_nothing, keep_usage};
use crate::{
    model::Detail,
    wire::{
        batch::status,
        draft::Draft,
        json::{Json, Keep},
    },
};

pub(super) const RULES: Rules = Rules { keep, read, close: close_nothing };

fn keep(key: &[u8]) -> Keep {
    status::keep(key).unwrap_or_else(|| keep_usage(key))
}

fn read<'a>(draft: &mut Draft, batch: Json<'a>) -> Output<'a> {
    let id = status::id_of_batch(batch);
    draft.scan.facts.response_id = id.clone();
    draft.scan.facts.batch_id = id;
    if let Some(requests) = status::read(batch).and_then(|status| status.requests) {
        draft.fees().at_least(Detail::BatchRequests, requests);
    }
    Ok(Json::default())
}
