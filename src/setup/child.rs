//! What one process hands to another through the environment.

use std::{ffi::OsString, path::PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use tracing::{Dispatch, Subscriber};
use tracing_subscriber::Layer;

use super::env;
use crate::{
    layer::{Attribution, MeteringLayer},
    model::{Name, TAG_PREFIX, Tags},
    pipeline::{Monitor, Topic},
    plumbing::Env,
};

/// The settings that child processes share with this one. It is a layer only so that [`child_env`] can
/// find it in the subscriber.
pub(super) struct ChildSettings {
    pub(super) ledger: Option<PathBuf>,
    pub(super) store_url: Option<String>,
    pub(super) plans: Option<PathBuf>,
    pub(super) budgets: Option<PathBuf>,
}

impl<S: Subscriber> Layer<S> for ChildSettings {}

/// The variables that put a child process's calls beneath the current span.
///
/// They hold the trace context, the usage id, the conversation id, the tags, the ledger, the store's URL
/// with its password, and the files of plans and budgets that the environment names. Plans and budgets
/// that were set in code are not handed down.
///
/// A child that uses this crate reads them at start-up. Without the layer, the list is empty.
///
/// ```no_run
/// std::process::Command::new("sub-agent").envs(tracing_llm::child_env()).status()?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn child_env() -> Vec<(&'static str, OsString)> {
    let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
    let Some(MeteringLayer(tree)) = dispatch.downcast_ref() else { return Vec::new() };
    let Some(ChildSettings { ledger, store_url, plans, budgets }) = dispatch.downcast_ref() else {
        return Vec::new();
    };
    let names = tree.hand_down(tree.current(&dispatch).as_deref());
    // An empty value keeps the child from inheriting one that no longer applies.
    let text = |name: Option<Name>| name.unwrap_or_default().replace('\0', "").into();
    let mut variables = vec![
        (env::USAGE_ID, text(names.usage_id)),
        (env::AGENT_NAME, text(names.agent_name)),
        (env::CONVERSATION_ID, text(names.conversation_id)),
        (env::TAGS, encode_tags(&names.tags).into()),
    ];
    if let Some(path) = ledger {
        variables.push((env::LEDGER, path.into()));
    }
    if let Some(url) = store_url {
        variables.push((env::STORE, url.into()));
    }
    if let Some(path) = plans {
        variables.push((env::PRICES, path.into()));
    }
    if let Some(path) = budgets {
        variables.push((env::BUDGETS, path.into()));
    }
    #[cfg(feature = "otel")]
    for (name, value) in crate::export::child_env() {
        variables.push((name, value.into()));
    }
    variables
}

/// The names and tags that this process's parent handed down.
pub(super) fn inherited(env: Env, monitor: &Monitor) -> Attribution {
    let name = |variable| Name::non_empty(&env.path(variable)?.to_string_lossy());
    let mut names = Attribution {
        usage_id: name(env::USAGE_ID),
        agent_name: name(env::AGENT_NAME),
        conversation_id: name(env::CONVERSATION_ID),
        ..Attribution::default()
    };
    let tags = env.text(env::TAGS).unwrap_or_default();
    for tag in tags.split(',').filter(|tag| !tag.trim().is_empty()) {
        let Some((key, value)) = tag.split_once('=').filter(|(key, _)| !key.trim().is_empty())
        else {
            monitor.warn_later(Topic::Settings, env::TAGS, || {
                format!("{} takes key=value,key=value, so its {tag:?} is left out", env::TAGS)
            });
            continue;
        };
        let key = percent_decode_str(key.trim()).decode_utf8_lossy();
        let value = percent_decode_str(value.trim()).decode_utf8_lossy();
        let key = key.strip_prefix(TAG_PREFIX).unwrap_or(&key);
        let fits = names.tags.set_text(key, &value);
        if !fits {
            names.has_cut_tags = true;
        }
    }
    names
}

/// As `key=value,key=value`, which [`inherited`] reads.
fn encode_tags(tags: &Tags) -> String {
    const SPECIAL: &AsciiSet = &CONTROLS.add(b' ').add(b',').add(b'=').add(b'%');
    let encode = |(key, value): (&Name, &Name)| {
        format!("{}={}", utf8_percent_encode(key, SPECIAL), utf8_percent_encode(value, SPECIAL))
    };
    tags.iter().map(encode).collect::<Vec<_>>().join(",")
}
