//! Where a store is, and how to connect to it.

use std::{error::Error, fmt, net::IpAddr};

use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use super::{
    parameters::{Parameters, with_variable},
    tls::Tls,
};

/// Those that the driver takes just as libpq does.
const PASSED_ON: [&str; 12] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "options",
    "password",
    "sslnegotiation",
    "user",
];

/// Parameters that ask for checks which we cannot make, each with the values that ask for none.
const SAFEGUARDS: [(&str, &[&str]); 7] = [
    ("gssencmode", &["disable", "prefer"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", &["allow"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
];

pub(super) struct Address {
    /// At least one, each with all other parameters, in the order in which they are tried.
    pub(super) hosts: Vec<Config>,
    pub(super) tls: Tls,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let parameters = Parameters::read(text)?;
        refuse_unsupported_safeguards(&parameters)?;
        let tls = Tls::new(&parameters)?;
        let mut common = common_config(&parameters)?;
        common.ssl_mode(tls.mode);
        Ok(Self { hosts: each_host(&parameters, &common)?, tls })
    }

    pub(super) fn without_password(&self, text: &str) -> String {
        // A shorter password would match parts of ordinary words.
        let password = self.hosts[0].get_password().filter(|password| password.len() >= 4);
        match password {
            Some(password) => text.replace(&*String::from_utf8_lossy(password), "[masked]"),
            None => text.to_owned(),
        }
    }
}

fn refuse_unsupported_safeguards(parameters: &Parameters) -> Result<(), String> {
    for (name, harmless) in SAFEGUARDS {
        if parameters.get(name).is_some_and(|value| !harmless.contains(&value)) {
            return Err(format!("{} asks for a check that is not supported", with_variable(name)));
        }
    }
    if parameters.get("service").is_some() && parameters.get("sslmode").is_none() {
        let service = with_variable("service");
        return Err(format!(
            "the file behind {service} is not read, so the URL must give `sslmode`"
        ));
    }
    Ok(())
}

fn common_config(parameters: &Parameters) -> Result<Config, String> {
    let target = parameters.get("target_session_attrs").map(|target| match target {
        "primary" => "read-write",
        "standby" => "read-only",
        "prefer-standby" => "any",
        other => other,
    });
    let translated = [
        ("target_session_attrs", target),
        ("keepalives_retries", parameters.get("keepalives_count")),
    ];
    let given = PASSED_ON.map(|name| (name, parameters.get(name))).into_iter().chain(translated);

    // A later word takes the place of an earlier one.
    let mut words = "application_name=tracing-llm keepalives_idle=30".to_owned();
    for (name, value) in given.filter_map(|(name, value)| Some((name, value?))) {
        words += &format!(" {name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    }
    let mut config: Config = words
        .parse()
        .map_err(|error: tokio_postgres::Error| error.source().unwrap_or(&error).to_string())?;
    if let Some(timeout) = parameters.get("tcp_user_timeout") {
        let milliseconds = timeout.parse().map_err(|_| "`tcp_user_timeout` is not a number")?;
        config.tcp_user_timeout(std::time::Duration::from_millis(milliseconds));
    }
    Ok(config)
}

fn each_host(parameters: &Parameters, common: &Config) -> Result<Vec<Config>, String> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|it| parameters.list(it));
    let count = names.len().max(addresses.len());
    if count == 0 {
        return Err("it names no host, and neither does PGHOST".to_owned());
    }
    if ![0, count].contains(&addresses.len()) || ![0, 1, count].contains(&ports.len()) {
        return Err("its lists of hosts, addresses and ports differ in length".to_owned());
    }
    let mut hosts = Vec::new();
    for place in 0..count {
        let mut host = common.clone();
        host.host(*names.get(place).unwrap_or_else(|| &addresses[place]));
        if let Some(address) = addresses.get(place) {
            host.hostaddr(address.parse::<IpAddr>().map_err(|_| "`hostaddr` is no IP address")?);
        }
        if let Some(port) = ports.get(place).or(ports.first()).filter(|port| !port.is_empty()) {
            host.port(port.parse().map_err(|_| "its port is not a number from 0 to 65535")?);
        }
        // A socket's file stays within the machine, and servers speak no TLS there.
        if addresses.is_empty() && !matches!(host.get_hosts(), [Host::Tcp(_)]) {
            host.ssl_mode(SslMode::Disable);
        }
        hosts.push(host);
    }
    Ok(hosts)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = &self.hosts[0];
        f.write_str("postgres://")?;
        for host in first.get_hosts() {
            match host {
                Host::Tcp(name) => f.write_str(name)?,
                #[cfg(unix)]
                Host::Unix(folder) => folder.display().fmt(f)?,
            }
        }
        first.get_ports().iter().try_for_each(|port| write!(f, ":{port}"))?;
        write!(f, "/{}", first.get_dbname().unwrap_or_default())
    }
}
