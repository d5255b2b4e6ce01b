//! Bytes in, reading out.
