//! An application starts, logs, traces and prints with us as it did without us.

mod starting;
#[cfg(unix)]
mod tls;
mod unchanged;
