//! The settings of a client that the adapter must know, so that its own options do not override them.

use genai::Client;

#[derive(Clone, Copy, Debug)]
pub(super) struct Config {
    pub(super) has_target_resolver: bool,
    pub(super) has_sink: bool,
    /// Whether `capture_usage` is set, either way.
    pub(super) decides_usage: bool,
    pub(super) keeps_chat_body: bool,
    pub(super) keeps_embed_body: bool,
}

impl Config {
    /// Reads the client's `Debug` output, since genai has no other way to get at its configuration.
    pub(super) fn of(client: &Client) -> Self {
        let text = format!("{client:?}");
        let (chat, embed) = text.rsplit_once("embed_options: ").unwrap_or((&text, ""));
        Self {
            has_target_resolver: !chat.contains("service_target_resolver: None"),
            has_sink: chat.contains("raw_frame_sink: Some("),
            decides_usage: chat.contains("capture_usage: Some("),
            keeps_chat_body: chat.contains("capture_raw_body: Some(true)"),
            keeps_embed_body: embed.contains("capture_raw_body: Some(true)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use genai::{
        ClientBuilder, ClientConfig,
        chat::{ChatOptions, CollectorSink},
        embed::EmbedOptions,
    };

    use super::*;

    #[test]
    fn each_setting_of_a_client_is_seen_apart() {
        let chat = |options| Client::builder().with_chat_options(options);
        let embed = EmbedOptions::new().with_capture_raw_body(true).with_capture_usage(true);
        let builders: [ClientBuilder; 5] = [
            Client::builder().with_service_target_resolver_fn(Ok),
            chat(ChatOptions {
                raw_frame_sink: Some(Arc::new(CollectorSink::new())),
                ..Default::default()
            }),
            chat(ChatOptions::default().with_capture_usage(false)),
            chat(ChatOptions::default().with_capture_raw_body(true)),
            Client::builder().with_config(ClientConfig::default().with_embed_options(embed)),
        ];
        for (set, builder) in builders.into_iter().enumerate() {
            let config = Config::of(&builder.build().unwrap());
            let seen = [
                config.has_target_resolver,
                config.has_sink,
                config.decides_usage,
                config.keeps_chat_body,
                config.keeps_embed_body,
            ];
            assert_eq!(seen, std::array::from_fn(|setting| setting == set));
        }
    }
}
