//! One connection, used by blocking calls that each have a time limit.
//!
//! It may lead to a pooler, which gives each transaction whichever connection to the server is free.
//! So every statement is in a transaction that makes its own settings, and nothing outlasts that.

use std::{cell::Cell, pin::pin, time::Duration};

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::{
    SinkExt,
    future::{join3, try_join_all},
};
use tokio_postgres::{Client, Error, Row};

use super::{
    Fault, Store,
    connect::{self, Connected},
    schema,
    value::{Scalar, Values, typed},
};
use crate::plumbing::{Runtime, wait_for};

const THREAD_NAME: &str = "tracing-llm-postgres";

/// How many rows of a long answer are in memory at once.
const FETCH: &str = "FETCH 2000 FROM rows";

/// The database's own defaults must not matter.
const SETTINGS: &str = "SET LOCAL client_min_messages = error; SET LOCAL jit = off;
    SET LOCAL cursor_tuple_fraction = 1; SET LOCAL lock_timeout = 0;";

/// Writers find rows by their keys, and a plan that was made while a table was empty would not.
/// Starting parallel workers takes longer than any of their statements.
const FOR_WRITING: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0;";

/// A replica that freezes in its turn holds up the others for no longer than this.
const FOR_REPLICAS: &str = "SET LOCAL idle_in_transaction_session_timeout = '10s';";

/// If the server crashes and forgets an opening, the sender has the same line.
const FOR_ADMITTING: &str = "SET LOCAL synchronous_commit = off;";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Reading,
    Upkeep,
    Sending,
    Admitting,
}

impl Purpose {
    fn is_for_a_replica(self) -> bool {
        matches!(self, Self::Sending | Self::Admitting)
    }

    /// For one statement. Reports and upkeep may go through the whole store.
    fn timeout(self) -> Duration {
        Duration::from_secs(if self.is_for_a_replica() { 30 } else { 3600 })
    }

    fn settings(self) -> String {
        let own: &[&str] = match self {
            Self::Reading => &[],
            Self::Upkeep => &[FOR_WRITING],
            Self::Sending => &[FOR_WRITING, FOR_REPLICAS],
            Self::Admitting => &[FOR_WRITING, FOR_REPLICAS, FOR_ADMITTING],
        };
        // The server gives up when we do, so that no process of it is left at work for nobody.
        let timeout = self.timeout().as_millis();
        format!("{SETTINGS} {} SET LOCAL statement_timeout = {timeout}", own.concat())
    }
}

pub(crate) struct Session {
    client: Client,
    pub(super) is_encrypted: bool,
    purpose: Purpose,
    /// Begins a transaction in which each statement sees what others have committed by then.
    begin: String,
    is_in_transaction: Cell<bool>,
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

impl Session {
    /// Unless it is only for reading, it brings the schema up to date.
    pub(crate) fn open(store: &Store, purpose: Purpose) -> Result<Self, Fault> {
        let driver = if purpose.is_for_a_replica() {
            Runtime::without_thread(THREAD_NAME).map(Driver::Caller)
        } else {
            Runtime::with_thread(THREAD_NAME).map(Driver::OwnThread)
        };
        let driver = driver.map_err(Fault::new)?;
        let (Driver::Caller(runtime) | Driver::OwnThread(runtime)) = &driver;

        let is_for_writing = purpose != Purpose::Reading;
        let connecting = connect::to_any_host(store, is_for_writing)?;
        let (sender, answer) = oneshot::channel();
        runtime.spawn(async move { drop(sender.send(connecting.await)) });
        let Connected { client, is_encrypted } =
            driver.wait(answer, purpose.timeout())?.map_err(Fault::new)??;

        let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", purpose.settings());
        let session =
            Self { client, is_encrypted, purpose, begin, is_in_transaction: false.into(), driver };
        if is_for_writing {
            schema::migrate(&session)?;
        }
        Ok(session)
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
        Ok(self.driver.wait(work, self.purpose.timeout())??)
    }

    /// Gives a statement a transaction of its own if there is none, at no further wait for the network.
    async fn transacted<T>(
        &self,
        statement: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if self.is_in_transaction.get() {
            return statement.await;
        }
        // Each is sent when it is first polled, so in this order.
        let begin = self.client.batch_execute(&self.begin);
        let commit = self.client.batch_execute("COMMIT");
        let (begun, answer, committed) = join3(begin, statement, commit).await;
        let answer = begun.and(answer)?;
        committed.map(|()| answer)
    }

    /// Any number of statements, with no values.
    pub(super) fn run(&self, sql: &str) -> Result<(), Fault> {
        self.wait(self.transacted(self.client.batch_execute(sql)))
    }

    pub(super) fn query(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, Fault> {
        self.wait(self.transacted(self.client.query_typed(sql, &typed(values))))
    }

    pub(super) fn one_row(&self, sql: &str, values: Values<'_>) -> Result<Row, Fault> {
        self.wait(self.transacted(self.client.query_typed_one(sql, &typed(values))))
    }

    pub(super) fn execute(&self, sql: &str, values: Values<'_>) -> Result<u64, Fault> {
        self.wait(self.transacted(self.client.execute_typed(sql, &typed(values))))
    }

    /// For a statement whose one value is a list. With an empty one, nothing is sent.
    pub(super) fn execute_for_each(&self, sql: &str, list: Vec<impl Scalar>) -> Result<u64, Fault> {
        if list.is_empty() { Ok(0) } else { self.execute(sql, &[&list]) }
    }

    /// Sends a query many times at once, and has them answered in order.
    pub(super) fn query_many<'a>(
        &self,
        sql: &str,
        each: impl Iterator<Item = Values<'a>>,
    ) -> Result<Vec<Vec<Row>>, Fault> {
        let ask =
            async |values| self.transacted(self.client.query_typed(sql, &typed(values))).await;
        self.wait(try_join_all(each.map(ask)))
    }

    /// It needs a transaction, within which the driver prepares the statement and closes it again.
    pub(super) fn copy(&self, sql: &str, rows: String) -> Result<u64, Fault> {
        self.wait(async {
            let statement = self.client.prepare(sql).await?;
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
        take: impl FnMut(Vec<Row>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.declare_rows(sql, values)?;
        self.fetch_rows(take)
    }

    /// The rows are those of this moment, whatever the transaction changes before it fetches them.
    pub(super) fn declare_rows(&self, sql: &str, values: Values<'_>) -> Result<(), Fault> {
        self.execute(&format!("DECLARE rows NO SCROLL CURSOR FOR {sql}"), values).map(drop)
    }

    pub(super) fn fetch_rows(
        &self,
        mut take: impl FnMut(Vec<Row>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        loop {
            let rows = self.query(FETCH, &[])?;
            if rows.is_empty() {
                return self.run("CLOSE rows");
            }
            take(rows)?;
        }
    }

    /// Runs `work` in a transaction, while no other writer does. A replica waits only briefly for
    /// that, since it has more to see to.
    pub(super) fn in_turn<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        let lock_timeout = if self.purpose.is_for_a_replica() { "200ms" } else { "0" };
        self.in_transaction(|| {
            let turn = self.one_row("SELECT tracing_llm.take_turn($1)", &[&lock_timeout])?;
            let version = turn.try_get::<_, Option<i32>>(0)?.ok_or_else(Fault::busy)?;
            // A later release may have migrated the schema since we connected.
            schema::require_known(version)?;
            work()
        })
    }

    pub(super) fn in_transaction<T>(
        &self,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.run_transaction(&self.begin, work)
    }

    /// Runs `work` on one state of the store.
    pub(super) fn in_snapshot<T>(
        &self,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let settings = self.purpose.settings();
        self.run_transaction(
            &format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}"),
            work,
        )
    }

    fn run_transaction<T>(
        &self,
        begin: &str,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.is_in_transaction.set(true);
        let done = match self.run(begin).and_then(|()| work()) {
            Ok(done) => self.run("COMMIT").map(|()| done),
            Err(fault) if fault.is_bad_data() || fault.is_busy() => {
                self.run("ROLLBACK").and(Err(fault))
            }
            // The session is of no more use, and closing it rolls back.
            Err(fault) => Err(fault),
        };
        self.is_in_transaction.set(false);
        done
    }
}
