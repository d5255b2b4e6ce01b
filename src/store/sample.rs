//! Reads a few records from all over a ledger, in a time that does not grow with its length.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use super::{layout, parse::read_usual};
use crate::model::Record;

const SAMPLES: u64 = 64;
const BYTES_PER_SAMPLE: u64 = 32 << 10;

/// Whatever cannot be read is passed over, and so are the rotated files that are packed.
pub(crate) fn sample_records(ledger: &Path, mut visit: impl FnMut(&mut Record)) {
    let mut paths = vec![ledger.to_owned()];
    paths.extend(layout::rotated(ledger).into_iter().flatten().map(|file| file.path));
    let samples = SAMPLES.div_ceil(paths.len() as u64);
    for path in paths {
        let _ = sample_file(&path, samples, &mut visit);
    }
}

fn sample_file(path: &Path, samples: u64, visit: &mut impl FnMut(&mut Record)) -> io::Result<()> {
    let mut file = File::open(path)?;
    let last_start = file.metadata()?.len().saturating_sub(BYTES_PER_SAMPLE);
    let mut bytes = Vec::new();
    let mut record = Record::default();
    for sample in 0..=samples {
        file.seek(SeekFrom::Start(last_start / samples * sample))?;
        bytes.clear();
        (&file).take(BYTES_PER_SAMPLE).read_to_end(&mut bytes)?;
        for line in bytes.split(|byte| *byte == b'\n') {
            if read_usual(line, &mut record) {
                visit(&mut record);
            }
        }
    }
    Ok(())
}
