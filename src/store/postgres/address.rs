//! A store's URL, as libpq reads one. No error quotes it.

use std::{error::Error, fmt, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::Host};

use super::tls::{self, Tls};
use crate::plumbing::env;

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: Tls,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("it must start with postgres:// or postgresql://".to_owned());
        }
        // Part of such a password would be taken for a name, and shown.
        if url
            .split_once('@')
            .is_some_and(|(before, after)| before.contains('?') || after.contains('@'))
        {
            return Err("in a user's name or password, write @ as %40 and ? as %3F".to_owned());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut settings = tls::Settings::from_env();
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            match settings.named(key) {
                Some(setting) => {
                    *setting = Some(percent_decode_str(value).decode_utf8_lossy().into())
                }
                None => others.push(pair),
            }
        }
        let parsed = format!("{base}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| error.source().unwrap_or(&error).to_string())?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host".to_owned());
        }
        if let Some(password) = env::text("PGPASSWORD").filter(|_| config.get_password().is_none())
        {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("tracing-llm");
        }
        if !query.contains("keepalives") {
            config.keepalives_idle(Duration::from_secs(30));
        }
        let tls = Tls::new(settings)?;
        config.ssl_mode(tls.mode);
        Ok(Self { config, tls })
    }

    pub(super) fn without_password(&self, text: &str) -> String {
        // A shorter one would riddle the text.
        let password = self.config.get_password().filter(|password| password.len() >= 4);
        password.map_or_else(
            || text.to_owned(),
            |it| text.replace(&*String::from_utf8_lossy(it), "[masked]"),
        )
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => f.write_str(host)?,
            #[cfg(unix)]
            Some(Host::Unix(folder)) => folder.display().fmt(f)?,
            None => self.config.get_hostaddrs().iter().take(1).try_for_each(|it| it.fmt(f))?,
        }
        self.config.get_ports().iter().take(1).try_for_each(|port| write!(f, ":{port}"))?;
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}
