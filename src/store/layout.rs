//! Which files beside a ledger are its rotated ones.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use memchr::memmem;

use super::{
    file::{LedgerFile, OTHER_COMPRESSIONS, Stamp},
    inventory::Inventory,
    parse::LINE_START,
    sidecar::real_path,
};

/// How often something is tried again because a rotation got in its way.
pub(super) const ATTEMPTS: usize = 8;

/// How much of a file is looked at to tell what it is.
const SAMPLE_BYTES: u64 = 4096;

/// How many entries of each folder are looked at for a rotated file that was moved away.
const MAX_ENTRIES_SEARCHED: usize = 4096;

/// Unpacking more than this is put off while gzip may still be writing it.
const SMALL_BYTES: u64 = 1 << 20;
const QUIET: Duration = Duration::from_secs(1);

/// The ledger's rotated files, oldest first.
pub(super) fn rotated(ledger: &Path) -> io::Result<Vec<LedgerFile>> {
    Rotations::default().list(ledger)
}

/// The rotated files and then the ledger itself, as far as they can be found.
pub(super) fn all_files(ledger: &Path) -> Vec<LedgerFile> {
    let mut files = rotated(ledger).unwrap_or_default();
    files.extend(LedgerFile::at(ledger).ok().flatten());
    files
}

/// Whether the ledger has no rotated file, either beside it or in a folder that is beside it.
pub(super) fn has_no_rotated_files(ledger: &Path) -> bool {
    rotated(ledger).is_ok_and(|files| files.is_empty()) && !has_rotated_file_in_subfolder(ledger)
}

/// Looks where logrotate's `olddir` usually puts them. Another ledger's files may have the same names, so a
/// file counts only if this ledger's inventory has it, or it is packed in a way that hides its lines.
fn has_rotated_file_in_subfolder(ledger: &Path) -> bool {
    let ledger = real_path(ledger);
    let inventory = Inventory::load(&ledger);
    if inventory.is_empty() {
        return false;
    }
    let ledger_name = ledger.file_name().unwrap_or_default().to_string_lossy();
    let is_ours = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !is_rotation_of(&ledger_name, &name) && !may_be_rotation_of(&ledger_name, &name) {
            return false;
        }
        let Ok(Some(file)) = LedgerFile::at(path) else { return false };
        file.has_other_compression() || file.head().is_some_and(|head| inventory.has(head))
    };
    let paths_in = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.take(MAX_ENTRIES_SEARCHED).map(|entry| entry.path())
    };
    let folder = ledger.parent().unwrap_or(&ledger);
    paths_in(folder).any(|subfolder| paths_in(&subfolder).any(|path| is_ours(&path)))
}

/// Lists a ledger's rotated files again and again, and remembers what was slow to find out.
#[derive(Default)]
pub(super) struct Rotations {
    /// Pairs of a plain file and its gzipped twin, and whether the gzipped one has more.
    twins: Vec<([Stamp; 2], bool)>,
}

impl Rotations {
    /// Oldest first. Of a file and an unfinished copy of it, only the file is listed.
    pub(super) fn list(&mut self, ledger: &Path) -> io::Result<Vec<LedgerFile>> {
        let ledger = real_path(ledger);
        // While files are being renamed, one listing can miss some.
        let mut files = list_rotated(&ledger)?;
        for _ in 0..ATTEMPTS {
            let earlier = std::mem::replace(&mut files, list_rotated(&ledger)?);
            let name = |file: &LedgerFile| (file.path.clone(), file.stamp.identity);
            if files.iter().map(name).eq(earlier.iter().map(name)) {
                break;
            }
        }
        self.drop_lesser_twins(&mut files);
        files.sort_by_key(|file| file.stamp.modified);
        if let (Some(newest), Some(current)) = (files.last(), LedgerFile::at(&ledger)?)
            && is_start_of(newest, &current)
        {
            files.pop();
        }
        Ok(files)
    }

    /// While gzip or gunzip runs, or after it was killed, a file stands beside a part of itself.
    /// `files` are sorted by their paths.
    fn drop_lesser_twins(&mut self, files: &mut Vec<LedgerFile>) {
        let earlier = std::mem::take(&mut self.twins);
        let mut lesser = Vec::new();
        for packed in files.iter().filter(|file| file.is_gzipped()) {
            let plain_path = packed.path.with_extension("");
            let Ok(place) = files.binary_search_by(|file| file.path.cmp(&plain_path)) else {
                continue;
            };
            let plain = &files[place];
            if plain.head().zip(packed.head()).is_some_and(|(a, b)| a != b) {
                continue;
            }
            let stamps = [plain.stamp, packed.stamp];
            let known = earlier.iter().find(|(pair, _)| *pair == stamps).map(|(_, it)| *it);
            let packed_has_more = known.or_else(|| has_more_than(packed, plain));
            self.twins.extend(packed_has_more.map(|has_more| (stamps, has_more)));
            if packed_has_more == Some(true) {
                lesser.push(plain_path);
            } else {
                lesser.push(packed.path.clone());
            }
        }
        files.retain(|file| !lesser.contains(&file.path));
    }
}

/// `None` if the gzipped file is large and still being written.
fn has_more_than(packed: &LedgerFile, plain: &LedgerFile) -> Option<bool> {
    let is_fresh = |file: &LedgerFile| {
        file.stamp.modified.and_then(|time| time.elapsed().ok()).is_some_and(|age| age < QUIET)
    };
    if plain.stamp.length > SMALL_BYTES {
        match (is_fresh(packed), is_fresh(plain)) {
            (true, false) => return None,
            (false, true) => return Some(true),
            _ => {}
        }
    }
    // The length that a gzipped file states is nonsense unless it is whole, so it must be unpacked.
    let next_byte = packed.bytes(plain.stamp.length, 1);
    Some(next_byte.and_then(|mut bytes| bytes.read_exact(&mut [0])).is_ok())
}

fn list_rotated(ledger: &Path) -> io::Result<Vec<LedgerFile>> {
    let entries = match fs::read_dir(ledger.parent().unwrap_or(ledger)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let ledger_name = ledger.file_name().unwrap_or_default().to_string_lossy();
    let mut inventory = None;
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        if is_rotation_of(&ledger_name, &name.to_string_lossy()) {
            files.extend(LedgerFile::at(&entry.path())?);
        } else if may_be_rotation_of(&ledger_name, &name.to_string_lossy())
            && let Some(file) = LedgerFile::at(&entry.path())?
        {
            let inventory = inventory.get_or_insert_with(|| Inventory::load(ledger));
            if file.head().is_some_and(|head| inventory.has(head)) {
                files.push(file);
            }
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// The ledger's whole name, then a number or a date, then perhaps `.gz`.
fn is_rotation_of(ledger: &str, name: &str) -> bool {
    let Some(suffix) = without_compression(name).strip_prefix(ledger) else { return false };
    let digits = suffix.bytes().filter(u8::is_ascii_digit).count();
    let is_numeric = suffix.bytes().all(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(&byte));
    // `worker-2` is more likely another ledger than a rotation of `worker`.
    let is_date = suffix.starts_with(['-', '_']) && digits >= "202612".len();
    is_numeric && (is_date || (suffix.starts_with('.') && digits > 0))
}

/// `ledger.1.jsonl`, as logrotate's `extension` names it. It could as well be another ledger, so it
/// counts only if this one remembers it.
fn may_be_rotation_of(ledger: &str, name: &str) -> bool {
    let ledger = ledger.rsplit_once('.');
    let name = without_compression(name).rsplit_once('.');
    ledger.zip(name).is_some_and(|((ledger_stem, ledger_extension), (stem, extension))| {
        extension == ledger_extension && is_rotation_of(ledger_stem, stem)
    })
}

fn without_compression(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((unpacked, kind)) if kind == "gz" || OTHER_COMPRESSIONS.contains(&kind) => unpacked,
        _ => name,
    }
}

/// Whether the name ends as that of a rotated file does.
pub(super) fn looks_rotated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.match_indices(['.', '-', '_']).any(|(end, _)| is_rotation_of(&name[..end], &name))
}

/// Whether the ledger still begins with its copy, as `copytruncate` leaves them between its two steps.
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
    let mut ledgers = Vec::new();
    let mut names = Vec::<String>::new();
    for entry in entries {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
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
