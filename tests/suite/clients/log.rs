//! The log that `init` sets up.

use scripted::{Provider, Reply, Twist};
use tracing::{info, info_span};

use super::driver::{Api, Client, Mode, Way};
use crate::support::process::{child, init, role, succeed};

#[tokio::test]
async fn a_reply_that_a_client_logs_is_withheld_unless_that_client_is_asked_for() {
    if role().is_some() {
        let _telemetry = init();
        let provider = Provider::start([Reply::new(1, 1).saying("{MARKER").with(Twist::Garbage)]);
        let way = Way::new(Client::AsyncOpenAi, Api::Chat, Mode::Whole);
        assert!(way.ask(&provider.url).await.is_err());
        let span = info_span!(target: "rig", "chat", gen_ai.prompt = "PROMPT", turn = 3);
        return span.in_scope(|| info!(target: "rig_demo", "our own words"));
    }
    for (directives, is_shown) in [("", false), ("trace", false), ("info,async_openai=info", true)]
    {
        let log = succeed(child("agent").env("RUST_LOG", directives));
        assert_eq!(log.contains("MARKER"), is_shown, "{directives}: {log}");
        assert_eq!(log.contains("RUST_LOG=info,async_openai=info shows it"), !is_shown, "{log}");
        assert!(log.contains("chat{turn=3}: rig_demo: our own words"), "{log}");
    }
}
