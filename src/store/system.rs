//! What the standard library cannot ask the system. Where we cannot either, the answer is "unknown".

pub(super) use writer_locks::{announce_writer, announced_writers};

/// How much more this user may write to the disk that `path` is on.
#[cfg(all(feature = "index", unix))]
pub(super) fn free_bytes(path: &std::path::Path) -> Option<u64> {
    let disk = nix::sys::statvfs::statvfs(path).ok()?;
    // Some network file systems report no size at all.
    if disk.blocks() == 0 {
        return None;
    }
    (u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())).try_into().ok()
}

#[cfg(all(feature = "index", not(unix)))]
pub(super) fn free_bytes(_: &std::path::Path) -> Option<u64> {
    None
}

/// A writer shows that it lives by an advisory lock on a few bytes of the ledger, far past its end.
/// Unlike a file beside the ledger, that is seen wherever the ledger is, even if it is mounted alone.
///
/// The lock's start and length spell the writer's id. It belongs to the open file, and so goes with the
/// process however that ends.
#[cfg(all(
    feature = "index",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod writer_locks {
    use std::fs::File;

    use nix::{
        fcntl::{FcntlArg, fcntl},
        libc::{self, flock},
    };

    use crate::model::WriterId;

    /// An offset has 63 bits. The start has 62 of an id's, and the length has the other two.
    const END: i64 = (1 << 62) + 4;

    fn range(kind: libc::c_int, start: i64, length: i64) -> flock {
        let l_whence = libc::SEEK_SET as libc::c_short;
        flock { l_type: kind as libc::c_short, l_whence, l_start: start, l_len: length, l_pid: 0 }
    }

    pub(in crate::store) fn announce_writer(ledger: &File, writer: WriterId) {
        let lock = range(libc::F_RDLCK, (writer.0 >> 2) as i64, (writer.0 & 3) as i64 + 1);
        let _ = fcntl(ledger, FcntlArg::F_OFD_SETLK(&lock));
    }

    pub(in crate::store) fn announced_writers(ledger: &File) -> Vec<WriterId> {
        let mut writers = Vec::new();
        // The system names one lock in a range. Those on either side of it are asked for in turn.
        let mut ranges = vec![(0, END)];
        while let Some((start, end)) = ranges.pop() {
            let mut found = range(libc::F_WRLCK, start, end - start);
            let is_locked = start < end
                && fcntl(ledger, FcntlArg::F_OFD_GETLK(&mut found)).is_ok()
                && libc::c_int::from(found.l_type) != libc::F_UNLCK;
            // A lock of any other length is another program's.
            if is_locked && (1..=4).contains(&found.l_len) {
                writers.push(WriterId((found.l_start as u64) << 2 | (found.l_len as u64 - 1)));
                ranges.push((start, found.l_start));
                ranges.push((found.l_start + found.l_len, end));
            }
        }
        writers
    }
}

#[cfg(not(all(
    feature = "index",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod writer_locks {
    use std::fs::File;

    use crate::model::WriterId;

    pub(in crate::store) fn announce_writer(_: &File, _: WriterId) {}

    pub(in crate::store) fn announced_writers(_: &File) -> Vec<WriterId> {
        Vec::new()
    }
}
