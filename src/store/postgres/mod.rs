//! One count for many machines, in PostgreSQL. `docs/reference/fleet.md` describes it, and the
//! `.sql` files its tables.
//!
//! The store keeps each line as it was written. Under one lock, a writer loads the sightings that
//! new ones bear on, has [`account`](crate::account) divide them into calls, and stores the result
//! beside them. SQL only filters and sums that.

mod accounts;
mod address;
mod columns;
mod connect;
mod family;
mod fault;
mod parameters;
mod parcel;
mod read;
mod repairs;
mod schema;
mod session;
mod tail;
mod tls;
mod totals;
mod twins;
mod upkeep;
mod value;
mod write;
mod writers;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

pub(crate) use accounts::{AdmissionRequest, Standing};
use address::Address;
pub(crate) use fault::Fault;
pub(crate) use parcel::Parcel;
pub(crate) use read::Question;
pub(crate) use session::{Purpose, Session};
pub(crate) use tail::Tail;
pub use upkeep::{Pushed, StoreStatus};
pub(crate) use write::BATCH_LINES;

pub(crate) use writers::{Receipt, Replica, Setback};

use super::PasswordSource;
use crate::model::Error;

/// A PostgreSQL database that a fleet's records go to. It displays without its password.
///
/// An application only names it, to the [builder](crate::Builder::store), and a
/// [`Report`](crate::Report) takes its URL. These methods are for its upkeep. Each connects anew, and blocks.
///
/// ```no_run
/// let store = tracing_llm::Store::new("postgres://app@db.example.com/llm?sslmode=verify-full")?;
/// let pushed = store.push(["ledger.jsonl"])?;
/// println!("{} lines were new to {store}", pushed.new_lines);
/// # Ok::<(), tracing_llm::Error>(())
/// ```
#[derive(Clone)]
pub struct Store {
    address: Arc<Address>,
    password: Option<PasswordSource>,
}

impl Store {
    /// Reads a URL or `host=… dbname=…`, the `PG*` variables and the certificates that they name, as
    /// libpq would. It does not connect.
    ///
    /// # Errors
    ///
    /// If it is malformed, asks for a check that cannot be made, or such a file cannot be read.
    pub fn new(url: &str) -> Result<Self, Error> {
        let address = Address::parse(url.trim());
        let refusal = |cause| Error::in_store(format!("cannot use the store's URL: {cause}"));
        Ok(Self { address: Arc::new(address.map_err(refusal)?), password: None })
    }

    /// Asks for the password before each connection, as for [the builder](crate::Builder::store_password).
    #[must_use]
    pub fn with_password<E: fmt::Display>(
        self,
        ask: impl Fn() -> Result<String, E> + Send + Sync + 'static,
    ) -> Self {
        self.with_password_source(Some(super::password_source(ask)))
    }

    pub(crate) fn with_password_source(self, password: Option<PasswordSource>) -> Self {
        Self { password, ..self }
    }

    /// The URL that stands in the place of a ledger's path, if a [`Report`](crate::Report) would take it for one.
    pub fn url_in(path: &Path) -> Option<&str> {
        super::as_url(path)
    }

    /// Adds ledgers, with their rotated files. What it has already is passed over, and a damaged
    /// line that has been repaired is a loss no more.
    ///
    /// # Errors
    ///
    /// If a ledger cannot be read, or the store fails. What was added until then stays.
    pub fn push(
        &self,
        ledgers: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Result<Pushed, Error> {
        upkeep::push(self, &Vec::from_iter(ledgers.into_iter().map(Into::into)))
    }

    /// Deletes the calls that were last seen before `time`, and returns their number.
    ///
    /// # Errors
    ///
    /// If the store fails. Its totals then still equal the calls that are left.
    pub fn drop_before(&self, time: Timestamp) -> Result<u64, Error> {
        self.upkeep(|session| upkeep::drop_before(session, time))
    }

    /// Vouches that the losses before `time`, and the replicas that have been missing since before it,
    /// hid no spend. They lower coverage no more, and reports say so instead. Returns their number.
    ///
    /// # Errors
    ///
    /// If the store fails. Nothing is changed then.
    pub fn accept_before(&self, time: Timestamp) -> Result<u64, Error> {
        self.upkeep(|session| upkeep::accept_before(session, time))
    }

    /// Works out all that is derived from the sightings anew, and returns how many there are. Other
    /// writers wait meanwhile, and budgets go on.
    ///
    /// # Errors
    ///
    /// If the store fails. Nothing is changed then.
    pub fn rebuild(&self) -> Result<u64, Error> {
        self.upkeep(upkeep::rebuild)
    }

    /// Connects, and changes nothing.
    ///
    /// # Errors
    ///
    /// If it cannot, or the schema is of a later release.
    pub fn status(&self) -> Result<StoreStatus, Error> {
        Session::open(self, Purpose::Reading)
            .and_then(|it| upkeep::status(&it, self.address.tls.checks_name))
            .map_err(|fault| self.error(&fault))
    }

    /// Adds whole lines that this release has made.
    pub(crate) fn append(&self, lines: &[u8]) -> Result<(), Error> {
        self.upkeep(|session| {
            let parcels = Parcel::all_in(lines);
            parcels.chunks(BATCH_LINES).try_for_each(|batch| session.add(batch).map(drop))
        })
    }

    pub(crate) fn error(&self, fault: &Fault) -> Error {
        Error::in_store(format!(
            "cannot use the store {self}: {}",
            self.address.without_password(&fault.cause)
        ))
    }

    fn upkeep<T>(&self, work: impl FnOnce(&Session) -> Result<T, Fault>) -> Result<T, Error> {
        Session::open(self, Purpose::Upkeep)
            .and_then(|it| work(&it))
            .map_err(|fault| self.error(&fault))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}
