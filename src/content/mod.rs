//! Opt-in capture of messages.
