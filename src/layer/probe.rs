//! Finds out whether the subscriber has a `tracing-opentelemetry` layer, of any version.
//!
//! A subscriber can be asked only for a type that we can name, and another version's we cannot. But
//! each version formats an error's `source()` before the error itself, and log layers do the reverse.
//!
//! So we open a span with such an error, once, and watch what the layers do with it. That happens on
//! the caller's thread. Another thread could wait for ever for a lock that the caller holds, such as
//! that of standard output.

use std::{
    cell::{Cell, RefCell},
    error::Error,
    fmt,
    sync::OnceLock,
};

use tracing::{
    Dispatch, Level, Metadata, Subscriber,
    callsite::{DefaultCallsite, Identifier},
    field::{FieldSet, Value},
    metadata::{Kind, LevelFilter},
    span::Attributes,
    subscriber::NoSubscriber,
};
use tracing_subscriber::layer::SubscriberExt;

use crate::plumbing::catch_panic;

static CALLSITE: DefaultCallsite = DefaultCallsite::new(&METADATA);
static METADATA: Metadata<'static> = Metadata::new(
    "probe",
    "tracing_llm::probe",
    Level::TRACE,
    None,
    None,
    None,
    FieldSet::new(&["probe"], Identifier(&CALLSITE)),
    Kind::SPAN,
);

thread_local! {
    static IS_PROBING: Cell<bool> = const { Cell::new(false) };
    /// What the layers have done with the probe's error, in order.
    static STEPS: RefCell<Vec<Step>> = const { RefCell::new(Vec::new()) };
}

/// Whether the application has a bridge of its own.
#[derive(Default)]
pub(crate) struct OtherBridge(OnceLock<bool>);

impl OtherBridge {
    /// Settles it without a probe.
    pub(crate) fn assume(&self, exists: bool) {
        self.0.get_or_init(|| exists);
    }

    /// `None` until it is settled.
    pub(crate) fn known(&self) -> Option<bool> {
        self.0.get().copied()
    }

    /// For work that does no harm without a bridge, and so is not worth a probe.
    pub(super) fn may_exist(&self) -> bool {
        self.known() != Some(false)
    }

    pub(super) fn exists(&self, dispatch: impl FnOnce() -> Option<Dispatch>) -> bool {
        if let Some(exists) = self.known() {
            return exists;
        }
        // Our own bridge must not answer the probe.
        if IS_PROBING.get() {
            return true;
        }
        let Some(dispatch) = dispatch() else { return false };
        // Threads that get here together each probe, since one may hold a lock that another needs.
        IS_PROBING.set(true);
        let is_found = catch_panic(|| probe(&dispatch)).flatten() == Some(true);
        IS_PROBING.set(false);
        *self.0.get_or_init(|| is_found)
    }
}

/// Every layer sees the span, whatever its filter. It is never closed, so none exports it.
fn probe(dispatch: &Dispatch) -> Option<bool> {
    wipe_filters_answers();
    let fields = METADATA.fields();
    let field = fields.iter().next()?;
    let error: &(dyn Error + 'static) = &Probe::Error;
    let values = [(&field, Some(&error as &dyn Value))];
    dispatch.new_span(&Attributes::new_root(&METADATA, &fields.value_set(&values)));
    let of_a_bridge = [Step::AskForCause, Step::ShowCause, Step::ShowError];
    Some(STEPS.take().windows(3).any(|steps| steps == of_a_bridge))
}

/// Layers' filters leave their answers on the thread, for the next span that is made there.
/// `tracing-subscriber` wipes them whenever a global filter, of any subscriber, says no.
fn wipe_filters_answers() {
    NoSubscriber::new().with(LevelFilter::OFF).enabled(&METADATA);
}

#[derive(PartialEq)]
enum Step {
    AskForCause,
    ShowCause,
    ShowError,
}

fn note(step: Step) {
    STEPS.with_borrow_mut(|steps| steps.push(step));
}

#[derive(Debug)]
enum Probe {
    Error,
    Cause,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        note(if let Self::Error = self { Step::ShowError } else { Step::ShowCause });
        f.write_str("tracing-llm looks for an OpenTelemetry layer")
    }
}

impl Error for Probe {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let Self::Error = self else { return None };
        note(Step::AskForCause);
        Some(&Self::Cause)
    }
}
