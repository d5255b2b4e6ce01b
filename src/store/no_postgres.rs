//! Stands in for the store in a build without it.

use crate::model::Error;

#[derive(Clone)]
pub(crate) enum Store {}

impl Store {
    pub(crate) fn new(_url: &str) -> Result<Self, Error> {
        let message = "cannot use a store: tracing-llm was built without its `postgres` feature";
        Err(Error::in_store(message.to_owned()))
    }

    pub(crate) fn with_password_source(self, _: Option<super::PasswordSource>) -> Self {
        self
    }

    pub(crate) fn append(&self, _lines: &[u8]) -> Result<(), Error> {
        match *self {}
    }
}
