//! One connection, used by blocking calls that each have a time limit.

use std::{cell::RefCell, collections::HashMap, error::Error, iter, pin::pin, time::Duration};

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::SinkExt;
use tokio_postgres::{Client, Row, Statement, types::ToSql};

use super::{Store, schema};
use crate::plumbing::{Runtime, wait_for};

const THREAD_NAME: &str = "tracing-llm-postgres";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// For a replica's statements, after which it connects anew.
const LIVE_TIMEOUT: Duration = Duration::from_secs(30);

/// For those of reports and upkeep, which may go through the whole store.
const LONG_TIMEOUT: Duration = Duration::from_secs(3600);

/// How many rows of a long answer are in memory at once.
const FETCH: &str = "FETCH 2000 FROM rows";

/// The database's own defaults must not matter.
const SETTINGS: &str =
    "SET client_min_messages = error; SET jit = off; SET cursor_tuple_fraction = 1;
    SET default_transaction_isolation = 'read committed'";

/// Writers find rows by their keys, and a plan that was made while a table was empty would not.
/// Starting parallel workers takes longer than any of their statements.
const FOR_WRITING: &str = "SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0";

/// A replica that freezes in its turn holds up the others for no longer than this.
const FOR_REPLICAS: &str = "SET idle_in_transaction_session_timeout = '10s'";

pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) struct Session {
    pub(super) client: Client,
    pub(super) store: Store,
    timeout: Duration,
    statements: RefCell<HashMap<&'static str, Statement>>,
    driver: Driver,
}

/// It runs the connection, and closes it when it is dropped.
enum Driver {
    /// The caller's thread does the work. That is a thread of ours, and so in no other runtime.
    Caller(Runtime),
    /// The caller may be inside the application's runtime, where another cannot be run.
    OwnThread(Runtime),
}

impl Driver {
    fn wait<F: Future>(&self, work: F, timeout: Duration) -> Result<F::Output, Fault> {
        let output = match self {
            Self::Caller(runtime) => {
                runtime.block_on(async { tokio::time::timeout(timeout, work).await.ok() })
            }
            Self::OwnThread(_) => wait_for(work, timeout),
        };
        output.ok_or_else(|| Fault::new(format!("there was no answer within {timeout:?}")))
    }
}

/// After one, the session is of no more use, unless a transaction was rolled back for bad data.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(super) cause: String,
    /// The server will never take one of the rows.
    pub(super) is_bad_data: bool,
}

impl Fault {
    pub(super) fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_bad_data: false }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error() {
            // The classes of data exceptions, violated constraints and exceeded limits.
            let is_bad_data =
                ["22", "23", "54"].iter().any(|class| refusal.code().code().starts_with(class));
            return Self { cause: refusal.message().to_owned(), is_bad_data };
        }
        let causes = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self::new(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl Session {
    /// Brings the schema up to date.
    pub(crate) fn for_replica(store: &Store) -> Result<Self, Fault> {
        let runtime = Runtime::without_thread(THREAD_NAME).map_err(Fault::new)?;
        let session = Self::open(store, Driver::Caller(runtime), LIVE_TIMEOUT)?;
        session.run(FOR_REPLICAS)?;
        session.prepared_to_write()
    }

    pub(super) fn for_upkeep(store: &Store) -> Result<Self, Fault> {
        Self::connect(store)?.prepared_to_write()
    }

    pub(super) fn connect(store: &Store) -> Result<Self, Fault> {
        let runtime = Runtime::with_thread(THREAD_NAME).map_err(Fault::new)?;
        Self::open(store, Driver::OwnThread(runtime), LONG_TIMEOUT)
    }

    fn open(store: &Store, driver: Driver, statement_timeout: Duration) -> Result<Self, Fault> {
        let (sender, connected) = oneshot::channel();
        let address = store.0.clone();
        let (Driver::Caller(runtime) | Driver::OwnThread(runtime)) = &driver;
        runtime.spawn(async move {
            match address.config.connect(address.tls.clone()).await {
                Ok((client, connection)) => drop((sender.send(Ok(client)), connection.await)),
                Err(error) => drop(sender.send(Err(error))),
            }
        });
        let timeout = store.0.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let client = driver.wait(connected, timeout)?.map_err(Fault::new)??;
        let statements = RefCell::default();
        let session = Self { client, store: store.clone(), timeout, statements, driver };
        session.run(SETTINGS)?;
        Ok(Self { timeout: statement_timeout, ..session })
    }

    fn prepared_to_write(self) -> Result<Self, Fault> {
        schema::migrate(&self)?;
        self.run(FOR_WRITING)?;
        Ok(self)
    }

    pub(super) fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        Ok(self.driver.wait(work, self.timeout)??)
    }

    /// Any number of statements, with no values.
    pub(crate) fn run(&self, sql: &str) -> Result<(), Fault> {
        self.wait(self.client.batch_execute(sql))
    }

    pub(super) fn statement(&self, sql: &'static str) -> Result<Statement, Fault> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(sql))?;
        self.statements.borrow_mut().insert(sql, statement.clone());
        Ok(statement)
    }

    pub(super) fn query(&self, sql: &'static str, values: Values<'_>) -> Result<Vec<Row>, Fault> {
        self.wait(self.client.query(&self.statement(sql)?, values))
    }

    pub(super) fn one_row(&self, sql: &'static str, values: Values<'_>) -> Result<Row, Fault> {
        self.wait(self.client.query_one(&self.statement(sql)?, values))
    }

    pub(super) fn execute(&self, sql: &'static str, values: Values<'_>) -> Result<u64, Fault> {
        self.wait(self.client.execute(&self.statement(sql)?, values))
    }

    /// For a statement whose one value is a list. With an empty one, nothing is sent.
    pub(super) fn execute_for_each<T: ToSql + Sync>(
        &self,
        sql: &'static str,
        list: &[T],
    ) -> Result<u64, Fault> {
        if list.is_empty() { Ok(0) } else { self.execute(sql, &[&list]) }
    }

    pub(super) fn copy(&self, sql: &'static str, rows: String) -> Result<u64, Fault> {
        let statement = self.statement(sql)?;
        self.wait(async {
            let mut sink = pin!(self.client.copy_in(&statement).await?);
            sink.send(Bytes::from(rows)).await?;
            sink.finish().await
        })
    }

    /// Gives `take` the rows of a query a few at a time. It needs a transaction.
    pub(super) fn stream(
        &self,
        sql: &str,
        values: Values<'_>,
        mut take: impl FnMut(Vec<Row>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.wait(
            self.client.execute(&format!("DECLARE rows NO SCROLL CURSOR FOR {sql}"), values),
        )?;
        loop {
            let rows = self.wait(self.client.query(FETCH, &[]))?;
            if rows.is_empty() {
                return self.run("CLOSE rows");
            }
            take(rows)?;
        }
    }

    /// Runs `work` in a transaction, while no other writer does.
    pub(super) fn in_turn<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.run("BEGIN; SELECT tracing_llm.take_turn()")?;
        // A later release may have migrated the schema since we connected.
        match schema::require_current(self).and_then(|()| work()) {
            Ok(done) => self.run("COMMIT").map(|()| done),
            Err(fault) if fault.is_bad_data => self.run("ROLLBACK").and(Err(fault)),
            Err(fault) => Err(fault),
        }
    }

    /// Runs `work` on one state of the store.
    pub(super) fn in_snapshot<T>(
        &self,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        let done = work()?;
        self.run("COMMIT").map(|()| done)
    }
}
