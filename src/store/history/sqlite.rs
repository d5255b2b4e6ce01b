//! The index as an SQLite file, which any number of processes share.

use std::{
    fs::{self, File},
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    index::{Checkpoint, Fault, Index, Locator, Row},
    overlay::Overlay,
};
use crate::{
    account::{Account, Key, Spend, Sums},
    model::Name,
};

/// Only opening and recovering make a reader wait.
const READ_PATIENCE: Duration = Duration::from_secs(5);

/// With a write-ahead log, readers and the writer do not wait for each other. A power cut may undo
/// the last commits, which are then made again.
const SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -8192;
    PRAGMA journal_size_limit = 16777216;";

/// The time of a loss, which touches every period.
const ANY_TIME: i64 = i64::MAX;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE state (generation INTEGER NOT NULL, checkpoint BLOB NOT NULL);
    CREATE TABLE rows (number INTEGER PRIMARY KEY, file INTEGER, id INTEGER, response INTEGER, time INTEGER, row BLOB);
    CREATE INDEX by_time ON rows (time);
    CREATE INDEX by_id ON rows (id);
    CREATE INDEX by_response ON rows (response) WHERE response IS NOT NULL;
    CREATE TABLE usage_ids (key INTEGER PRIMARY KEY, value BLOB);
    CREATE TABLE accounts (scope INTEGER, date INTEGER, value BLOB, PRIMARY KEY (scope, date)) WITHOUT ROWID;";

pub(super) struct Sqlite {
    db: Connection,
    path: PathBuf,
    /// Every process that uses the index holds a shared lock on this.
    pub(super) users: File,
}

impl Sqlite {
    pub(super) fn create(path: &Path) -> Result<(), Fault> {
        let db = Connection::open(path)?;
        db.execute_batch(SCHEMA)?;
        db.execute("INSERT INTO state VALUES (0, ?)", [encode(0, &Checkpoint::default())?])?;
        Ok(())
    }

    pub(super) fn open(path: &Path, users: File) -> Result<Self, Fault> {
        let db = Connection::open(path)?;
        db.busy_timeout(READ_PATIENCE)?;
        db.execute_batch(SETTINGS)?;
        Ok(Self { db, path: path.to_owned(), users })
    }

    /// Removes up to `limit` of the rows after `number` that came from one of the first `files`.
    pub(super) fn take_rows(
        &self,
        files: u32,
        number: i64,
        limit: usize,
    ) -> Result<Vec<(i64, Row)>, Fault> {
        let sql = "SELECT number, id, row FROM rows WHERE number > ? AND file < ? ORDER BY number LIMIT ?";
        let rows = self.rows(sql, params![number, files, limit as i64])?;
        let last = rows.last().map_or(number, |(number, _)| *number);
        self.run(
            "DELETE FROM rows WHERE number > ? AND number <= ? AND file < ?",
            params![number, last, files],
        )?;
        Ok(rows)
    }

    /// Whether at most one row in so many is of these microseconds.
    pub(super) fn is_rare(&self, times: &Range<i64>, one_in: u32) -> Result<bool, Fault> {
        let sql =
            "SELECT coalesce((SELECT max(number) FROM rows) - (SELECT min(number) FROM rows), 0)";
        let most = self.db.query_row(sql, [], |row| row.get::<_, i64>(0))? / i64::from(one_in);
        let sql = "SELECT 1 FROM rows WHERE time >= ? AND time < ? LIMIT 1 OFFSET ?";
        Ok(!self.db.prepare(sql)?.exists([times.start, times.end, most])?)
    }

    /// Gives `visit` the rows of these microseconds and the losses, each with whether another row has
    /// one of its locators.
    pub(super) fn each_of(
        &self,
        times: &Range<i64>,
        mut visit: impl FnMut(Row, bool) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut statement = self.db.prepare(
            "SELECT id, row,
                EXISTS (SELECT 1 FROM rows WHERE id = own.id AND number <> own.number)
                OR EXISTS (SELECT 1 FROM rows WHERE response = own.response AND number <> own.number)
            FROM rows AS own WHERE time BETWEEN ? AND ?",
        )?;
        for bounds in [[times.start, times.end.saturating_sub(1)], [ANY_TIME; 2]] {
            let mut rows = statement.query(bounds)?;
            while let Some(row) = rows.next()? {
                visit(decode(row.get(0)?, &row.get::<_, Vec<u8>>(1)?)?, row.get(2)?)?;
            }
        }
        Ok(())
    }

    fn run(&self, sql: &str, values: impl rusqlite::Params) -> Result<(), Fault> {
        self.db.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    fn rows(&self, sql: &str, values: impl rusqlite::Params) -> Result<Vec<(i64, Row)>, Fault> {
        let mut statement = self.db.prepare_cached(sql)?;
        let rows = statement.query_and_then(values, |row| {
            Ok((row.get(0)?, decode(row.get(1)?, &row.get::<_, Vec<u8>>(2)?)?))
        })?;
        rows.collect()
    }

    /// The value that `sql` selects, which was sealed with `key`.
    fn get<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        key: i64,
    ) -> Result<Option<T>, Fault> {
        let value: Option<Vec<u8>> =
            self.db.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?;
        value.map(|value| decode(key, &value)).transpose()
    }

    fn generation(&self) -> Result<u64, Fault> {
        let mut statement = self.db.prepare_cached("SELECT generation FROM state")?;
        Ok(statement.query_row([], |row| row.get::<_, i64>(0))?.cast_unsigned())
    }
}

impl Index for Sqlite {
    fn begin_reading(&self) -> Result<u64, Fault> {
        self.end();
        self.run("BEGIN", [])?;
        self.generation()
    }

    fn begin_writing(&self, patience: Duration) -> Result<u64, Fault> {
        self.end();
        self.db.busy_timeout(patience)?;
        let begun = self.run("BEGIN IMMEDIATE", []);
        self.db.busy_timeout(READ_PATIENCE)?;
        begun.and_then(|()| self.generation())
    }

    fn commit(&self, generation: u64, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let generation = generation.cast_signed();
        let values = params![generation, encode(generation, checkpoint)?];
        self.run("UPDATE state SET generation = ?, checkpoint = ?", values)?;
        self.run("COMMIT", [])
    }

    fn end(&self) {
        if !self.db.is_autocommit() {
            let _ = self.run("ROLLBACK", []);
        }
    }

    fn checkpoint(&self) -> Result<Checkpoint, Fault> {
        let mut statement = self.db.prepare_cached("SELECT generation, checkpoint FROM state")?;
        let (generation, value): (_, Vec<u8>) = statement.query_row([], |row| row.try_into())?;
        decode(generation, &value)
    }

    fn find(&self, locator: Locator) -> Result<Vec<(i64, Row)>, Fault> {
        let (sql, key) = match locator {
            Locator::Id(key) => ("SELECT number, id, row FROM rows WHERE id = ?", key),
            Locator::Response(key) => ("SELECT number, id, row FROM rows WHERE response = ?", key),
        };
        self.rows(sql, [key.cast_signed()])
    }

    fn spend(&self, account: Account) -> Result<Spend, Fault> {
        let key @ [scope, date] = key_of(account);
        Ok(self
            .get("SELECT value FROM accounts WHERE scope = ? AND date = ?", key, scope ^ date)?
            .unwrap_or_default())
    }

    fn usage_ids(&self) -> Result<Vec<(Option<Name>, Sums)>, Fault> {
        let mut statement = self.db.prepare_cached("SELECT key, value FROM usage_ids")?;
        statement
            .query_and_then([], |row| decode(row.get(0)?, &row.get::<_, Vec<u8>>(1)?))?
            .collect()
    }

    fn add_row(&self, row: &Row) -> Result<(), Fault> {
        let (id, response) = (row.by_id.cast_signed(), row.digest.item.response());
        let response = response.map(|key| key.short().cast_signed());
        let time = row.digest.item.time().or((!row.digest.item.is_closing()).then_some(ANY_TIME));
        self.run(
            "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?)",
            params![row.file, id, response, time, encode(id, row)?],
        )
    }

    fn add_totals(&self, sign: i8, overlay: &Overlay) -> Result<(), Fault> {
        for (name, change) in overlay.books.tally.breakdown.usage_ids() {
            let key = name.map_or(0, |name| Key::of_id(name).short().cast_signed());
            let held = self.get("SELECT value FROM usage_ids WHERE key = ?", [key], key)?;
            let (_, mut sums): (Option<Name>, Sums) = held.unwrap_or_default();
            sums.add(sign, change);
            self.run(
                "REPLACE INTO usage_ids VALUES (?, ?)",
                params![key, encode(key, &(name, sums))?],
            )?;
        }
        // In the order of the table, each of its pages is visited once.
        let mut changes = Vec::from_iter(&overlay.spending.accounts);
        changes.sort_unstable_by_key(|(account, _)| key_of(**account));
        for (&account, &change) in changes {
            let (mut spend, key @ [scope, date]) = (self.spend(account)?, key_of(account));
            spend.add(sign, change);
            if spend == Spend::default() {
                self.run("DELETE FROM accounts WHERE scope = ? AND date = ?", key)?;
            } else {
                self.run(
                    "REPLACE INTO accounts VALUES (?, ?, ?)",
                    params![scope, date, encode(scope ^ date, &spend)?],
                )?;
            }
        }
        Ok(())
    }

    fn condemn(self: Box<Self>) {
        let _ = fs::write(self.path.with_extension(super::shelf::CONDEMNED), "");
    }
}

fn key_of(account: Account) -> [i64; 2] {
    [account.scope.hash.cast_signed(), account.date.into()]
}

/// SQLite notices a damaged page but not a damaged value, so each ends in a hash of itself and its key.
fn encode(key: i64, value: &impl Serialize) -> Result<Vec<u8>, Fault> {
    let mut bytes =
        postcard::to_extend(value, Vec::with_capacity(256)).map_err(|_| Fault::Damaged)?;
    bytes.extend(seal(key, &bytes));
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(key: i64, bytes: &[u8]) -> Result<T, Fault> {
    let sealed = bytes.split_last_chunk().filter(|(value, found)| **found == seal(key, value));
    sealed.and_then(|(value, _)| postcard::from_bytes(value).ok()).ok_or(Fault::Damaged)
}

fn seal(key: i64, value: &[u8]) -> [u8; 4] {
    (xxh3_64_with_seed(value, key.cast_unsigned()) as u32).to_le_bytes()
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(
                ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::ReadOnly
                | ErrorCode::CannotOpen
                | ErrorCode::PermissionDenied,
            ) => Self::Unavailable,
            _ => Self::Damaged,
        }
    }
}
