//! Why the store did not do what was asked.

use std::{error::Error, iter};

#[derive(Debug)]
pub(crate) struct Fault {
    pub(super) cause: String,
    pub(super) kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FaultKind {
    /// The session is of no more use.
    Broken,
    /// The server will never take one of the rows. The transaction was rolled back.
    BadData,
    /// Another writer has the turn. Nothing was done.
    Busy,
}

impl Fault {
    pub(super) fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), kind: FaultKind::Broken }
    }

    pub(super) fn busy() -> Self {
        Self { cause: "another writer has the turn".to_owned(), kind: FaultKind::Busy }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.kind == FaultKind::Busy
    }

    pub(super) fn is_bad_data(&self) -> bool {
        self.kind == FaultKind::BadData
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        /// Those of data exceptions, violated constraints and exceeded limits.
        const CLASSES_OF_BAD_DATA: [&str; 3] = ["22", "23", "54"];

        if let Some(refusal) = error.as_db_error() {
            let code = refusal.code().code();
            let is_bad_data = CLASSES_OF_BAD_DATA.iter().any(|class| code.starts_with(class));
            let kind = if is_bad_data { FaultKind::BadData } else { FaultKind::Broken };
            return Self { cause: refusal.message().to_owned(), kind };
        }
        let causes = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self::new(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
