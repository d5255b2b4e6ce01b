//! The answer to a request that creates a batch. Its results are read in [`batch`](crate::wire::batch).

use super::{Output, Rules, close_nothing, keep_usage};
use crate::wire::{batch::id_of_batch, draft::Draft, json::Json};

pub(super) const RULES: Rules = Rules { keep: keep_usage, read, close: close_nothing };

fn read<'a>(draft: &mut Draft, batch: Json<'a>) -> Output<'a> {
    let id = id_of_batch(batch);
    (draft.scan.facts.response_id, draft.scan.facts.batch_id) = (id.clone(), id);
    Ok(Json::default())
}
