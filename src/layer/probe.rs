//! Finds out whether the subscriber has a `tracing-opentelemetry` layer, of any version.
//!
//! A subscriber can be asked only for a type that we can name, and another version's we cannot. But
//! each version shows an error's causes before the error, where log layers show the error first.

use std::{
    cell::{Cell, RefCell},
    error::Error,
    fmt,
    sync::OnceLock,
    thread,
};

use tracing::{
    Dispatch, Level, Metadata,
    callsite::{DefaultCallsite, Identifier},
    field::{FieldSet, Value},
    metadata::Kind,
    span::Attributes,
};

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

    pub(super) fn exists(&self, dispatch: impl FnOnce() -> Option<Dispatch>) -> bool {
        match self.known() {
            Some(exists) => exists,
            // Our own bridge must not answer the probe.
            None if IS_PROBING.get() => true,
            None => dispatch().is_some_and(|it| *self.0.get_or_init(|| probe(it))),
        }
    }
}

/// It runs on a thread of its own, since the caller's filters are half way through another span.
fn probe(dispatch: Dispatch) -> bool {
    let open_span = move || {
        IS_PROBING.set(true);
        let (fields, error): (_, &(dyn Error + 'static)) = (METADATA.fields(), &Probe::Error);
        let field = fields.iter().next()?;
        let values = [(&field, Some(&error as &dyn Value))];
        // No filter is asked, so every layer sees it. It is never closed, so none exports it.
        dispatch.new_span(&Attributes::new_root(&METADATA, &fields.value_set(&values)));
        let of_a_bridge = [Step::AskForCause, Step::ShowCause, Step::ShowError];
        Some(STEPS.take().windows(3).any(|steps| steps == of_a_bridge))
    };
    let thread = thread::Builder::new().name("tracing-llm-probe".to_owned()).spawn(open_span);
    thread.is_ok_and(|thread| matches!(thread.join(), Ok(Some(true))))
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
