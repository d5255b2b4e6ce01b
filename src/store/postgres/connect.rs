//! Connects to whichever of a store's hosts will do.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;
use tokio_postgres::{Client, Config, config::TargetSessionAttrs};

use super::{Fault, Store, address::Address};

/// For each host, unless the URL says otherwise.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How long a host has to itself, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

pub(super) struct Connected {
    pub(super) client: Client,
    pub(super) is_encrypted: bool,
}

/// It asks for the password at once, outside any runtime of ours, since the application's code may block.
pub(super) fn to_any_host(
    store: &Store,
    is_for_writing: bool,
) -> Result<impl Future<Output = Result<Connected, Fault>> + use<>, Fault> {
    let address = Arc::clone(&store.address);
    let mut hosts = address.hosts.clone();
    let password = store.password.as_ref().map(|ask| ask()).transpose();
    let password =
        password.map_err(|cause| Fault::new(format!("there is no password: {cause}")))?;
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
        attempts.extend(untried.next().map(|host| attempt(address, host)));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(connected))) => return Ok(connected),
            Ok(Some(Err(fault))) => causes.push(fault.cause),
            Ok(None) => return Err(Fault::new(causes.join("; "))),
            Err(_) => {}
        }
    }
}

async fn attempt(address: &Address, host: Config) -> Result<Connected, Fault> {
    let patience = host.get_connect_timeout().copied().unwrap_or(TIMEOUT);
    let tls = address.tls.for_one_connection();
    let answer = timeout(patience, host.connect(tls.clone())).await;
    let (client, connection) =
        answer.map_err(|_| Fault::new(format!("there was no answer within {patience:?}")))??;
    tokio::spawn(connection);
    Ok(Connected { client, is_encrypted: tls.was_used() })
}
