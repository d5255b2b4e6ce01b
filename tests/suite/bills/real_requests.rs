//! Ceilings, against what providers counted for recorded requests.

use std::fs;

use serde_json::Value;
use tracing_llm::{Budget, Call};

use crate::support::{Metered, repository};

/// The smallest window of any model in the recordings.
const WINDOW: u64 = 128_000;

#[test]
#[ignore = "needs ../shared"]
fn no_ceiling_is_below_the_real_input_and_only_media_or_stored_context_make_one_the_window() {
    let mut checked = 0;
    for file in fs::read_dir(repository().join("../shared/cache-traffic")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "jsonl") {
            continue;
        }
        let any = Budget::tokens(u64::MAX);
        let metered = Metered::with(|builder| builder.enforce(any));
        for (number, line) in fs::read_to_string(&path).unwrap().lines().enumerate() {
            let exchange: Value = serde_json::from_str(line).unwrap();
            let [url, request, response] =
                ["url", "request", "response"].map(|key| exchange[key].as_str().unwrap());
            let start =
                || Call::for_request("POST", url).unwrap().request_body(request.as_bytes()).start();
            start().fail("timeout");
            let cut = metered.records().pop().unwrap();
            start().body(response.as_bytes());
            let whole = metered.records().into_iter().rfind(|it| it.part.is_none()).unwrap();
            let Some(input) = whole.input_tokens else { continue };

            let place = format!("{}:{}", path.display(), number + 1);
            // Reasoning that is named by its id is kept by the provider too.
            let stored = ["previous_response_id", "cachedContent", r#""id":"rs_"#];
            let is_stored = stored.iter().any(|key| request.contains(key));
            match cut.limits.map(|limits| limits.input_tokens) {
                Some(Some(most)) => assert!(
                    (input..request.len() as u64 + WINDOW / 4).contains(&most),
                    "{place}: {most}"
                ),
                Some(None) => assert!(is_stored, "{place}"),
                // Hosted tools have no ceiling, and their hold must still be enough.
                None => assert!(cut.hold.unwrap().tokens >= Some(input), "{place}"),
            }
            checked += 1;
        }
    }
    assert!(checked > 100, "{checked}");
}
