//! What a call cost.
