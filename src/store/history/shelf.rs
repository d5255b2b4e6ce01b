//! Finds the index that fits the ledger's files as they are now, or makes one.
//!
//! A process that is running goes on counting a file that has been deleted, and one that starts must
//! not. So an index is only pruned while nobody uses it, and until then there can be a second.
//! Processes whose budgets need other accounts, as in another time zone, have one of their own.

use std::{
    fs::{self, DirBuilder, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{
    BATCH_ROWS,
    index::{Checkpoint, Fault, Index},
    overlay::Overlay,
    sqlite::Sqlite,
};
use crate::{
    account::{Arrival, Coverage, Layout, MAX_USAGE_IDS},
    store::{follower::Follower, layout},
};

/// Starts an index's name. Raise the number whenever anything that is stored changes its shape or
/// its meaning: no release reads another's index.
const FORMAT: &str = concat!(
    "3-",
    env!("CARGO_PKG_VERSION_MAJOR"),
    "-",
    env!("CARGO_PKG_VERSION_MINOR"),
    "-",
    env!("CARGO_PKG_VERSION_PATCH"),
    "-"
);

const DATABASE: &str = "sqlite";
const USERS: &str = "users";
pub(super) const CONDEMNED: &str = "condemned";

/// Processes choose one at a time, and one of them may be pruning.
const PATIENCE: Duration = Duration::from_secs(30);

/// An index with other accounts is left for so long, in case its processes start again.
const SHELF_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// `None` if there is none, unless it `may_create` one.
pub(super) fn open(
    ledger: &Path,
    accounts: &Arc<Layout>,
    may_create: bool,
) -> Result<Option<Box<dyn Index>>, Fault> {
    let folder = layout::hidden_folder(ledger, "index");
    if !may_create && !folder.exists() {
        return Ok(None);
    }
    let _turn = wait_for_turn(&folder).map_err(|_| Fault::Unavailable)?;
    let (mut chosen, prefix) = (None, format!("{FORMAT}{:016x}-", accounts.fingerprint()));
    for path in databases(&folder) {
        let Ok(users) = File::create(path.with_extension(USERS)) else { continue };
        let is_unused = users.try_lock().is_ok();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_ours = name.starts_with(&prefix);
        let age = fs::metadata(&path).ok().and_then(|file| file.modified().ok()?.elapsed().ok());
        if !is_ours && name.starts_with(FORMAT) && age.is_some_and(|age| age < SHELF_LIFE) {
            continue;
        }
        if chosen.is_none() && is_ours && !path.with_extension(CONDEMNED).exists() {
            match Sqlite::open(&path, users)
                .and_then(|index| fit(index, ledger, accounts, is_unused))
            {
                Ok(Some(index)) => {
                    chosen = Some(index);
                    continue;
                }
                Err(Fault::Unavailable) => continue,
                Ok(None) | Err(Fault::Damaged) => {}
            }
        }
        if is_unused {
            remove(&path);
        }
    }
    if chosen.is_none() && may_create {
        chosen = Some(create(&folder, &prefix)?);
    }
    let Some(index) = chosen else { return Ok(None) };
    index
        .users
        .unlock()
        .and_then(|()| index.users.lock_shared())
        .map_err(|_| Fault::Unavailable)?;
    Ok(Some(Box::new(index)))
}

/// The index that was written last, whatever its accounts, for a reader that changes nothing.
pub(super) fn borrow(ledger: &Path) -> Option<Sqlite> {
    let is_usable = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(FORMAT))
            && !path.with_extension(CONDEMNED).exists()
    };
    let path = databases(&layout::hidden_folder(ledger, "index")).into_iter().find(is_usable)?;
    let users = File::open(path.with_extension(USERS)).ok()?;
    users.try_lock_shared().ok()?;
    // It may have been removed before the lock was ours.
    path.exists().then(|| Sqlite::open(&path, users).ok())?
}

fn wait_for_turn(folder: &Path) -> io::Result<File> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    // It may be there already. If it cannot be made, the next step says so.
    let _ = builder.create(folder);
    let (turn, started) = (File::create(folder.join("turn"))?, Instant::now());
    loop {
        match turn.try_lock() {
            Err(fs::TryLockError::WouldBlock) if started.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(2));
            }
            locked => return locked.map(|()| turn).map_err(io::Error::from),
        }
    }
}

/// The one that was written last comes first.
fn databases(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> =
        paths.filter(|it| it.extension().is_some_and(|it| it == DATABASE)).collect();
    paths.sort_by_cached_key(|path| {
        std::cmp::Reverse(fs::metadata(path).and_then(|it| it.modified()).ok())
    });
    paths
}

fn create(folder: &Path, prefix: &str) -> Result<Sqlite, Fault> {
    // A name is never used twice, as processes may still have a deleted index open under it.
    let number = crate::plumbing::unique_number();
    let path = folder.join(format!("{prefix}{number:016x}.{DATABASE}"));
    let users = File::create(path.with_extension(USERS)).map_err(|_| Fault::Unavailable);
    let index =
        users.and_then(|users| Sqlite::create(&path).and_then(|()| Sqlite::open(&path, users)));
    index.inspect_err(|_| remove(&path))
}

fn remove(database: &Path) {
    for extension in [DATABASE, "sqlite-wal", "sqlite-shm", "sqlite-journal", USERS, CONDEMNED] {
        let _ = fs::remove_file(database.with_extension(extension));
    }
}

/// `None` if the index holds lines that the files no longer have, and cannot be rid of them.
fn fit(
    index: Sqlite,
    ledger: &Path,
    accounts: &Arc<Layout>,
    is_unused: bool,
) -> Result<Option<Sqlite>, Fault> {
    index.begin_reading()?;
    let checkpoint = index.checkpoint()?;
    index.end();
    let mut follower = Follower::new(ledger.to_owned());
    follower.resume(checkpoint.bookmarks.clone());
    follower.survey();

    let known =
        |number| checkpoint.bookmarks.iter().any(|it| it.number == number && it.head.is_some());
    let known = follower.bookmarks.iter().filter(|bookmark| known(bookmark.number));
    let (gone, kept): (Vec<_>, Vec<_>) = known.partition(|bookmark| bookmark.is_gone);
    let Some(last_gone) = gone.iter().map(|bookmark| bookmark.number).max() else {
        return Ok(Some(index));
    };
    // Rotation deletes the oldest files. After anything else, the index is made anew.
    let can_prune = is_unused
        && !kept.is_empty()
        && kept.iter().all(|it| it.number > last_gone && it.arrival == Arrival::Read)
        && gone.iter().all(|bookmark| bookmark.arrival == Arrival::Read)
        && checkpoint.usage_ids.len() < MAX_USAGE_IDS;
    if can_prune {
        prune(&index, accounts, checkpoint, last_gone + 1).inspect_err(|_| index.end())?;
    }
    Ok(can_prune.then_some(index))
}

/// Takes out the first `files`: for each row, just what it would add to all the others.
fn prune(
    index: &Sqlite,
    accounts: &Arc<Layout>,
    mut checkpoint: Checkpoint,
    files: u32,
) -> Result<(), Fault> {
    let (generation, mut after) = (index.begin_writing(Duration::ZERO)?, 0);
    while let rows @ [.., (last, _)] = index.take_rows(files, after, BATCH_ROWS)?.as_slice() {
        let mut overlay = Overlay::new(accounts);
        for (_, row) in rows {
            overlay.enter(row, row.arrival, Some(index))?;
        }
        index.add_totals(-1, &overlay)?;
        checkpoint.lost_records =
            checkpoint.lost_records.saturating_sub(overlay.books.tally.missing.lost_records);
        after = *last;
    }
    checkpoint.bookmarks.retain(|bookmark| bookmark.number >= files);
    checkpoint.openings.retain(|opening| opening.file >= files);
    let in_use = index
        .usage_ids()?
        .into_iter()
        .filter(|(_, sums)| sums.totals().coverage != Coverage::NoData);
    checkpoint.usage_ids = in_use.filter_map(|(name, _)| name).collect();
    index.commit(generation + 1, &checkpoint)
}
