//! Keeps nesting right for a call whose own span a global filter has disabled.

use std::{cell::Cell, sync::Arc};

use tracing::{Span, span::Id};

use super::Node;

thread_local! {
    static CURRENT: Cell<Option<HiddenScope>> = const { Cell::new(None) };
}

/// Stands in for having entered the call's span.
#[derive(Clone)]
pub(crate) struct HiddenScope {
    node: Arc<Node>,
    /// The span that was current outside the call.
    outside: Option<Id>,
}

impl HiddenScope {
    pub(crate) fn run<T>(node: &Arc<Node>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<HiddenScope>);

        impl Drop for Restore {
            fn drop(&mut self) {
                let _ = CURRENT.try_with(|current| current.set(self.0.take()));
            }
        }

        let scope = Self { node: Arc::clone(node), outside: Span::current().id() };
        let _restore =
            Restore(CURRENT.try_with(|current| current.replace(Some(scope))).ok().flatten());
        work()
    }

    pub(super) fn current() -> Option<Self> {
        let peek = |current: &Cell<Option<Self>>| {
            let scope = current.take();
            current.set(scope.clone());
            scope
        };
        CURRENT.try_with(peek).ok().flatten()
    }

    /// Whether a search up the span tree has left the call on reaching `span`.
    pub(super) fn ends_at(&self, span: &Id) -> bool {
        self.outside.as_ref() == Some(span)
    }

    pub(super) fn node(&self) -> Arc<Node> {
        Arc::clone(&self.node)
    }
}
