//! One replica creates a batch, and others download its results.

use super::*;
use crate::batches::{LINE_USD, OPENAI, openai_batch, openai_lines, request};

#[test]
#[ignore = "needs PostgreSQL"]
fn results_count_once_under_the_names_that_created_their_batch() {
    let server = Postgres::start();
    let creator = Replica::of(&server);
    creator.run(|| {
        let _job = info_span!("job", usage_id = "nightly", tag.tenant = "acme").entered();
        request("POST", &format!("{OPENAI}/batches"), openai_batch("validating", 0));
    });
    assert_eq!((creator.total().calls, stored(&server).coverage), (1, Coverage::Partial));

    for _ in 0..2 {
        let downloader = Replica::of(&server);
        downloader.run(|| {
            request("GET", &format!("{OPENAI}/batches/batch_1"), openai_batch("completed", 700));
            request("GET", &format!("{OPENAI}/files/file-Out/content"), openai_lines(700));
        });
        assert_eq!(downloader.telemetry.shutdown().warnings, [""; 0]);
    }
    let expected = (700, Usd::from_dollars(700.0 * LINE_USD), Coverage::Complete);
    for summary in [report(server.url()), creator.telemetry.reader().summary()] {
        let total = summary.usage_id("nightly").unwrap();
        assert_eq!(
            ((total.calls, total.cost_usd, summary.coverage), summary.groups.len()),
            (expected, 1)
        );
    }
    assert_eq!(server.run("SELECT count(*), count(*) FILTER (WHERE tags->>'tenant' = 'acme') FROM tracing_llm.calls"), "700|700");
}
