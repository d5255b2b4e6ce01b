//! Reads a saved file line by line, whichever editor or shell wrote it.

use std::io::{self, BufRead, BufReader, Read};

/// Each line without its `\n`. A byte order mark is taken off any line, since files that were
/// concatenated have one at each joint. UTF-16 is an error.
pub(super) fn of(file: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    BufReader::new(file).split(b'\n').map(|line| {
        let line = line?;
        if matches!(*line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(io::Error::other("it is encoded as UTF-16; save it as UTF-8"));
        }
        match line.strip_prefix("\u{feff}".as_bytes()) {
            Some(rest) => Ok(rest.to_vec()),
            None => Ok(line),
        }
    })
}
