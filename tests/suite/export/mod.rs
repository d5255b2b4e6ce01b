//! Our own export over OTLP.

mod delivery;
mod grpc;
mod label_cap;
mod pace;
mod receivers;
mod retries;
mod samples;
mod settings;
