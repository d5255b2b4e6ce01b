//! The files of plans and of budgets that the environment names.

use std::path::Path;

use crate::{model::Error, price::Prices, report::Budgets};

pub(super) fn plans(path: &Path) -> Result<Prices, Error> {
    #[cfg(feature = "toml")]
    return Ok(Prices::from_file(path)?);
    #[cfg(not(feature = "toml"))]
    return Err(needs_feature(path));
}

pub(super) fn budgets(path: &Path) -> Result<Budgets, Error> {
    #[cfg(feature = "toml")]
    return Budgets::from_file(path);
    #[cfg(not(feature = "toml"))]
    return Err(needs_feature(path));
}

#[cfg(not(feature = "toml"))]
fn needs_feature(path: &Path) -> Error {
    let path = path.display();
    Error::new(format!("cannot read {path}: tracing-llm was built without its `toml` feature"))
}
