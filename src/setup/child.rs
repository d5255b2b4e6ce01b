//! What one process hands to another through the environment.

use std::ffi::OsString;

use tracing::Dispatch;

use super::env;
use crate::{
    export,
    layer::{Names, Position},
    model::Name,
};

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
    let Some(Position { tree, node, .. }) = Position::current(&dispatch) else { return Vec::new() };
    let names = node.map_or_else(
        || tree.inherited.clone(),
        |node| {
            node.mark_child_process();
            node.names()
        },
    );
    // An empty value keeps the child from inheriting one that no longer applies.
    let text = |name: Option<Name>| name.unwrap_or_default().replace('\0', "").into();
    let mut variables = vec![
        (env::USAGE_ID, text(names.usage_id)),
        (env::AGENT_NAME, text(names.agent_name)),
        (env::CONVERSATION_ID, text(names.conversation_id)),
    ];
    variables.extend(tree.meter.ledger.as_ref().map(|ledger| (env::LEDGER, (&ledger.path).into())));
    variables.extend(tree.plans_path.as_ref().map(|path| (env::PRICES, path.into())));
    variables.extend(export::child_env().into_iter().map(|(name, value)| (name, value.into())));
    variables
}

pub(super) fn inherited_names() -> Names {
    let name = |variable| Name::non_empty(&env::path(variable)?.to_string_lossy());
    Names {
        usage_id: name(env::USAGE_ID),
        agent_name: name(env::AGENT_NAME),
        conversation_id: name(env::CONVERSATION_ID),
    }
}
