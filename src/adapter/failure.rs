//! The fixed code for a client's error. Its text is never recorded.

use std::{error::Error, io, iter};

use crate::model::NOT_SENT;
pub(super) use crate::wire::error::{CONNECTION, TIMEOUT};

/// For an error from sending a request or from reading its response.
pub(super) fn code(error: &(dyn Error + 'static)) -> &'static str {
    let causes = || iter::successors(Some(error), |error| (*error).source());
    if causes().any(was_never_sent) {
        NOT_SENT
    } else if causes().any(is_timeout) {
        TIMEOUT
    } else {
        CONNECTION
    }
}

fn was_never_sent(error: &(dyn Error + 'static)) -> bool {
    #[cfg(feature = "reqwest-012")]
    if error.downcast_ref().is_some_and(reqwest_012::Error::is_builder) {
        return true;
    }
    #[cfg(feature = "reqwest")]
    if error.downcast_ref().is_some_and(reqwest::Error::is_builder) {
        return true;
    }
    error.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
        || has_kind(error, io::ErrorKind::ConnectionRefused)
}

/// Each layer of a client has a timeout type of its own.
fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    #[cfg(any(feature = "reqwest", feature = "rig"))]
    if error.downcast_ref().is_some_and(reqwest::Error::is_timeout) {
        return true;
    }
    #[cfg(feature = "reqwest-012")]
    if error.downcast_ref().is_some_and(reqwest_012::Error::is_timeout) {
        return true;
    }
    has_kind(error, io::ErrorKind::TimedOut)
        || error.is::<tokio::time::error::Elapsed>()
        || error.is::<tower::timeout::error::Elapsed>()
}

fn has_kind(error: &(dyn Error + 'static), kind: io::ErrorKind) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == kind)
}

/// For the error of a service or a body, which need not implement [`Error`].
pub(super) fn code_of_any(error: &dyn std::any::Any) -> &'static str {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return code(error);
    }
    #[cfg(feature = "reqwest-012")]
    if let Some(error) = error.downcast_ref::<reqwest_012::Error>() {
        return code(error);
    }
    if let Some(error) = error.downcast_ref::<Box<dyn Error + Send + Sync>>() {
        code(&**error)
    } else if let Some(error) = error.downcast_ref::<hyper_util::client::legacy::Error>() {
        code(error)
    } else {
        error.downcast_ref::<io::Error>().map_or(CONNECTION, |error| code(error))
    }
}
