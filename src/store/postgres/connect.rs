//! Connects to whichever of a store's hosts will do.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;
use tokio_postgres::{Client, Config, config::TargetSessionAttrs};

use super::{Fault, Store, address::Address};

/// How long each host has to answer, unless the URL sets `connect_timeout`.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How long a host has to itself, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

pub(super) struct Connected {
    pub(super) client: Client,
    pub(super) is_encrypted: bool,
}

/// This is no `async fn`, so that it asks for the password before the future runs on our runtime. The
/// password comes from the application's callback, which may block.
pub(super) fn to_any_host(
    store: &Store,
    is_for_writing: bool,
) -> Result<impl Future<Output = Result<Connected, Fault>> + use<>, Fault> {
    let address = Arc::clone(&store.address);
    let mut hosts = address.hosts.clone();
    let password = match store.password.as_ref().map(|ask| ask()) {
        Some(Ok(password)) => Some(password),
        Some(Err(cause)) => return Err(Fault::new(format!("there is no password: {cause}"))),
        None => None,
    };
    let passes_over_standbys = is_for_writing && hosts.len() > 1;
    for host in &mut hosts {
        if let Some(password) = &password {
            host.password(password);
        }
        if passes_over_standbys {
            host.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
    }
    Ok(async move { first_to_answer(&address, hosts).await })
}

async fn first_to_answer(address: &Address, hosts: Vec<Config>) -> Result<Connected, Fault> {
    let mut untried = hosts.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut causes = Vec::new();
    loop {
        if let Some(host) = untried.next() {
            attempts.push(attempt(address, host));
        }
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(connected))) => return Ok(connected),
            Ok(Some(Err(fault))) => causes.push(fault.cause),
            // Every host has been tried, and has failed.
            Ok(None) => return Err(Fault::new(causes.join("; "))),
            // The head start is over. The attempts so far go on, and the next host joins them.
            Err(_) => {}
        }
    }
}

async fn attempt(address: &Address, host: Config) -> Result<Connected, Fault> {
    let time_limit = host.get_connect_timeout().copied().unwrap_or(TIMEOUT);
    let tls = address.tls.for_one_connection();
    let answer = timeout(time_limit, host.connect(tls.clone())).await;
    let (client, connection) =
        answer.map_err(|_| Fault::new(format!("there was no answer within {time_limit:?}")))??;
    tokio::spawn(connection);
    Ok(Connected { client, is_encrypted: tls.was_used() })
}
