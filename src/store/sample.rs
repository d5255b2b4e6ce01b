//! Reads a few records from all over a ledger, in a time that does not grow with its length.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use super::{file::LedgerFile, layout, parse::read_our_own};
use crate::model::Record;

const SAMPLES: u64 = 64;
const BYTES_PER_SAMPLE: u64 = 32 << 10;

/// What is no record is passed over: a line that a sample cuts, or the bytes of a packed file.
pub(crate) fn sample_records(ledger: &Path, mut visit: impl FnMut(&mut Record)) {
    let files = layout::all_files(ledger);
    let samples = SAMPLES.div_ceil(files.len().max(1) as u64);
    for LedgerFile { path, .. } in files {
        let _ = sample_file(&path, samples, &mut visit);
    }
}

fn sample_file(path: &Path, samples: u64, visit: &mut impl FnMut(&mut Record)) -> io::Result<()> {
    let mut file = File::open(path)?;
    let last_start = file.metadata()?.len().saturating_sub(BYTES_PER_SAMPLE);
    let mut bytes = Vec::new();
    let mut record = Record::default();
    // One more than `samples`, so that both ends of the file are among them.
    for sample in 0..=samples {
        file.seek(SeekFrom::Start(last_start / samples * sample))?;
        bytes.clear();
        (&file).take(BYTES_PER_SAMPLE).read_to_end(&mut bytes)?;
        for line in bytes.split(|byte| *byte == b'\n') {
            if read_our_own(line, &mut record) {
                visit(&mut record);
            }
        }
    }
    Ok(())
}
