//! The requests that move a batch's files, and are no calls themselves.

use http::{HeaderMap, StatusCode};

use super::{download::Download, upload::Upload};
use crate::model::Ending;

pub(super) enum Transfer {
    Download(Box<Download>),
    #[cfg_attr(
        not(feature = "_adapter"),
        expect(dead_code, reason = "only adapters watch uploads")
    )]
    Upload(Box<Upload>),
}

impl Transfer {
    pub(super) fn head(&mut self, status: StatusCode, headers: &HeaderMap) {
        match self {
            Self::Download(download) => download.head(status, headers),
            Self::Upload(upload) => upload.head(status),
        }
    }

    /// Takes the next bytes of the response.
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        match self {
            Self::Download(download) => download.feed(bytes),
            Self::Upload(upload) => upload.feed(bytes),
        }
    }

    pub(super) fn end(self, ending: Ending) {
        match self {
            Self::Download(download) => download.end(ending),
            Self::Upload(upload) => upload.end(),
        }
    }
}
