//! Our hidden folders beside a ledger. Whoever may use the ledger may use them, whichever user made them.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

/// `.ledger.jsonl.index`, for instance. It is hidden, so that `ledger.jsonl*` matches only ledgers.
pub(crate) fn hidden_folder(ledger: &Path, kind: &str) -> PathBuf {
    let ledger = real_path(ledger);
    let mut name = OsString::from(".");
    name.extend([ledger.file_name().unwrap_or_default(), ".".as_ref(), kind.as_ref()]);
    ledger.with_file_name(name)
}

/// Processes that reach one ledger through different links must look in the same place.
pub(super) fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

/// Who may read a folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    AsTheLedger,
    /// It has no names or amounts, and users who are given the ledger later must be able to read it.
    Everyone,
}

/// Makes a folder if need be, and gives it the owner and the permissions of `model`.
pub(super) fn make_folder(path: &Path, model: &Path, audience: Audience) -> io::Result<()> {
    if let Err(error) = fs::create_dir(path)
        && !path.is_dir()
    {
        return Err(error);
    }
    share(path, model, audience);
    Ok(())
}

/// Makes an empty file, with the owner and the permissions of its folder.
pub(super) fn create_file(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    if let Some(folder) = path.parent() {
        share(path, folder, Audience::AsTheLedger);
    }
    Ok(file)
}

/// Opens a file that exists only to be locked.
pub(super) fn open_lock(path: &Path) -> io::Result<File> {
    File::open(path).or_else(|_| create_file(path))
}

/// It does as much as this user may. Only root can give a file away, and only its owner can change it.
#[cfg(unix)]
fn share(path: &Path, model: &Path, audience: Audience) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};

    let (Ok(own), Ok(model)) = (fs::symlink_metadata(path), fs::metadata(model)) else { return };
    if own.is_symlink() {
        return;
    }
    if (own.uid(), own.gid()) != (model.uid(), model.gid()) {
        let _ = lchown(path, Some(model.uid()), Some(model.gid()))
            .or_else(|_| lchown(path, None, Some(model.gid())));
    }
    let mut mode = (model.mode() & 0o666) | 0o600;
    if audience == Audience::Everyone {
        mode |= 0o444;
    }
    if own.is_dir() {
        // Whoever may read a folder must be able to enter it.
        mode |= (mode & 0o444) >> 2;
    }
    if own.mode() & 0o777 != mode {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode));
    }
}

/// Elsewhere, a file inherits its permissions from its folder.
#[cfg(not(unix))]
fn share(_: &Path, _: &Path, _: Audience) {}
