//! What lies beside a ledger: its rotated files, and our own hidden folders.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use memchr::memmem;

use super::{
    file::{LedgerFile, OTHER_COMPRESSIONS},
    parse::LINE_START,
};

/// How often something is tried again because a rotation got in its way.
pub(super) const ATTEMPTS: usize = 8;

/// How much of a file is looked at to tell what it is.
const SAMPLE_BYTES: u64 = 4096;

/// `.ledger.jsonl.index`, for instance. It is hidden, so that `ledger.jsonl*` matches only ledgers.
pub(crate) fn hidden_folder(ledger: &Path, kind: &str) -> PathBuf {
    let (ledger, mut name) = (real(ledger), OsString::from("."));
    name.extend([ledger.file_name().unwrap_or_default(), ".".as_ref(), kind.as_ref()]);
    ledger.with_file_name(name)
}

/// The ledger's rotated files, oldest first. One that is still being copied or packed is left out.
pub(super) fn rotated(ledger: &Path) -> io::Result<Vec<LedgerFile>> {
    let ledger = real(ledger);
    // While files are being renamed, one listing can miss some.
    let mut files = list_rotated(&ledger)?;
    for _ in 0..ATTEMPTS {
        let earlier = std::mem::replace(&mut files, list_rotated(&ledger)?);
        let name = |file: &LedgerFile| (file.path.clone(), file.stamp.identity);
        if files.iter().map(name).eq(earlier.iter().map(name)) {
            break;
        }
    }
    let (current, all) = (LedgerFile::at(&ledger)?, files.clone());
    files.retain(|file| {
        let plain = || all.binary_search_by(|it| it.path.cmp(&file.path.with_extension(""))).ok();
        !(file.is_gzipped() && plain().is_some_and(|plain| is_being_packed(&all[plain], file)))
    });
    files.sort_by_key(|file| file.stamp.modified);
    let newest = files.last().zip(current.as_ref());
    if newest.is_some_and(|(newest, current)| is_start_of(newest, current)) {
        files.pop();
    }
    Ok(files)
}

fn list_rotated(ledger: &Path) -> io::Result<Vec<LedgerFile>> {
    let entries = match fs::read_dir(ledger.parent().unwrap_or(ledger)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let (name, mut files) = (ledger.file_name().unwrap_or_default().to_string_lossy(), Vec::new());
    for entry in entries {
        let entry = entry?;
        if is_rotation_of(&name, &entry.file_name().to_string_lossy()) {
            files.extend(LedgerFile::at(&entry.path())?);
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// The ledger's whole name, then a number or a date, then perhaps `.gz`.
fn is_rotation_of(ledger: &str, name: &str) -> bool {
    let Some(suffix) = name.strip_prefix(ledger) else { return false };
    let packed = suffix
        .rsplit_once('.')
        .filter(|(_, kind)| *kind == "gz" || OTHER_COMPRESSIONS.contains(kind));
    let suffix = packed.map_or(suffix, |(unpacked, _)| unpacked);
    let digits = suffix.bytes().filter(u8::is_ascii_digit).count();
    let is_numeric = suffix.bytes().all(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(&byte));
    // `worker-2` is more likely another ledger than a rotation of `worker`.
    let is_date = suffix.starts_with(['-', '_']) && digits >= "202612".len();
    is_numeric && (is_date || (suffix.starts_with('.') && digits > 0))
}

/// Whether the name ends as that of a rotated file does.
pub(super) fn looks_rotated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.match_indices(['.', '-', '_']).any(|(end, _)| is_rotation_of(&name[..end], &name))
}

fn is_being_packed(plain: &LedgerFile, packed: &LedgerFile) -> bool {
    packed.head().is_none_or(|head| Some(head) == plain.head())
}

/// As `copytruncate` leaves them between its two steps.
fn is_start_of(copy: &LedgerFile, current: &LedgerFile) -> bool {
    let length = copy.stamp.length.min(SAMPLE_BYTES);
    let end_of_copy = |file: &LedgerFile| {
        let mut sample = Vec::new();
        let mut bytes = file.bytes(copy.stamp.length - length, length).ok()?;
        bytes.read_to_end(&mut sample).ok().map(|_| sample)
    };
    !copy.is_gzipped()
        && copy.stamp.length <= current.stamp.length
        && end_of_copy(copy).is_some_and(|sample| Some(sample) == end_of_copy(current))
}

/// The ledgers in a folder and beneath it, by name. Each stands for its rotated files too.
pub(super) fn ledgers_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let (mut ledgers, mut names) = (Vec::new(), Vec::<String>::new());
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.starts_with('.') || names.iter().any(|ledger| is_rotation_of(ledger, &name)) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            ledgers.extend(ledgers_in(&path)?);
        } else if LedgerFile::at(&path)?
            .is_some_and(|it| name.contains(".jsonl") || has_our_lines(&it))
        {
            ledgers.push(path);
            names.push(name);
        }
    }
    Ok(ledgers)
}

/// A file that cannot be opened may be a ledger. Reading it will say what is wrong.
fn has_our_lines(file: &LedgerFile) -> bool {
    let mut sample = b"\n".to_vec();
    let _ = file.bytes(0, SAMPLE_BYTES).and_then(|mut bytes| bytes.read_to_end(&mut sample));
    let starts_a_line = |start: usize| {
        super::lines::trim(&sample[1..start]).is_empty() || sample[start - 1] == b'\n'
    };
    memmem::find_iter(&sample, LINE_START).any(starts_a_line) || File::open(&file.path).is_err()
}

/// Whether `path` is a pipe, a device or one of this process's descriptors. Those are never read.
pub(super) fn is_write_only(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptors.iter().any(|descriptor| path.starts_with(descriptor))
        || fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// Processes that reach one ledger through different links must look in the same place.
fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

#[cfg(test)]
mod tests {
    use super::is_rotation_of;

    #[test]
    fn numbers_and_dates_after_the_whole_name_are_rotations() {
        for suffix in [".1", ".12.gz", "-20261231", "-2026-12-31.gz", ".2026-12-31T09", ".3.zst"] {
            assert!(is_rotation_of("spend.jsonl", &format!("spend.jsonl{suffix}")), "{suffix}");
        }
        for name in
            ["spend", "spend.gz", "spend.bak", "spend-2", "spend2", "spend.1.jsonl", "spend."]
        {
            assert!(!is_rotation_of("spend", name), "{name}");
        }
    }
}
