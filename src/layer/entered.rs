//! The runs that this thread is in.
//!
//! A client may take its parent span when its future is made, as rig does. Its calls are then not
//! beneath a run that the future is put in afterwards, though they are made while that is entered.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

use super::Node;

/// The target of the spans that [`Run`](crate::Run) opens.
pub(crate) const RUN_TARGET: &str = "tracing_llm::run";

thread_local! {
    static ENTERED: RefCell<Vec<Weak<Node>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn enter(run: &Arc<Node>) {
    let _ = ENTERED.try_with(|entered| entered.borrow_mut().push(Arc::downgrade(run)));
}

pub(super) fn exit(run: &Arc<Node>) {
    let _ = ENTERED.try_with(|entered| {
        let mut entered = entered.borrow_mut();
        if let Some(index) = entered.iter().rposition(|node| node.as_ptr() == Arc::as_ptr(run)) {
            entered.remove(index);
        }
    });
}

pub(super) fn innermost() -> Option<Arc<Node>> {
    ENTERED.try_with(|entered| entered.borrow().last()?.upgrade()).ok().flatten()
}
