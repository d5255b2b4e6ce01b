//! What one process hands to another through the environment.

use std::{ffi::OsString, path::PathBuf};

use tracing::{Dispatch, Subscriber};
use tracing_subscriber::Layer;

use super::env;
use crate::{
    layer::{Attribution, MeteringLayer},
    model::Name,
};

/// The files to hand down. It is a layer only so that [`child_env`] can find it in the subscriber.
pub(super) struct SharedFiles {
    pub(super) ledger: Option<PathBuf>,
    pub(super) plans: Option<PathBuf>,
}

impl<S: Subscriber> Layer<S> for SharedFiles {}

/// The variables that put a child process's calls beneath the current span.
///
/// They hold the trace context, the usage id, the conversation id, the ledger and the file of plans.
/// A child that uses this crate reads them at start-up. Without the layer, the list is empty.
///
/// ```no_run
/// std::process::Command::new("sub-agent").envs(tracing_llm::child_env()).status()?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn child_env() -> Vec<(&'static str, OsString)> {
    let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
    let (Some(MeteringLayer(tree)), Some(SharedFiles { ledger, plans })) =
        (dispatch.downcast_ref(), dispatch.downcast_ref())
    else {
        return Vec::new();
    };
    let names = tree.hand_down(tree.current(&dispatch).as_deref());
    // An empty value keeps the child from inheriting one that no longer applies.
    let text = |name: Option<Name>| name.unwrap_or_default().replace('\0', "").into();
    let mut variables = vec![
        (env::USAGE_ID, text(names.usage_id)),
        (env::AGENT_NAME, text(names.agent_name)),
        (env::CONVERSATION_ID, text(names.conversation_id)),
    ];
    variables.extend(ledger.as_ref().map(|path| (env::LEDGER, path.into())));
    variables.extend(plans.as_ref().map(|path| (env::PRICES, path.into())));
    #[cfg(feature = "otel")]
    variables
        .extend(crate::export::child_env().into_iter().map(|(name, value)| (name, value.into())));
    variables
}

pub(super) fn inherited() -> Attribution {
    let name = |variable| Name::non_empty(&env::path(variable)?.to_string_lossy());
    Attribution {
        usage_id: name(env::USAGE_ID),
        agent_name: name(env::AGENT_NAME),
        conversation_id: name(env::CONVERSATION_ID),
    }
}
