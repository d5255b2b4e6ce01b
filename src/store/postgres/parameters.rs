//! Takes a connection string apart as libpq does. No error quotes the string, since it may hold a password.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::plumbing::env;

/// Each environment variable, with the parameter that it sets if the string does not.
const VARIABLES: [(&str, &str); 26] = [
    ("PGAPPNAME", "application_name"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGDATABASE", "dbname"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGOPTIONS", "options"),
    ("PGPASSWORD", "password"),
    ("PGPORT", "port"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSERVICE", "service"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGUSER", "user"),
];

/// Those of libpq's parameters that have no variable which we read.
const OTHER_NAMES: [&str; 16] = [
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "krbsrvname",
    "passfile",
    "ssl",
    "ssl_max_protocol_version",
    "sslcompression",
    "sslsni",
    "tcp_user_timeout",
];

const EXPECTED: &str =
    "it must start with postgres:// or postgresql://, or have the form `host=… dbname=…`";

/// The values, by libpq's names for them. An empty value counts as unset, and is not kept.
pub(super) struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub(super) fn read(text: &str) -> Result<Self, String> {
        let text = unquoted(text).trim();
        let url = text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://"));
        let pairs = match url {
            Some(url) => pairs_in_url(url)?,
            None => pairs_in_words(text)?,
        };

        let mut parameters = BTreeMap::new();
        for (variable, name) in VARIABLES {
            if let Some(value) = env::text(variable) {
                parameters.insert(name, value);
            }
        }
        // If a password has an unescaped `&` or space, the rest of it looks like further parameters. So
        // no error names a key that follows the password.
        let mut may_be_in_a_password = false;
        for (key, value) in pairs {
            let mut names = VARIABLES.iter().map(|(_, name)| *name).chain(OTHER_NAMES);
            match names.find(|name| *name == key) {
                Some(name) if value.is_empty() => _ = parameters.remove(name),
                Some(name) => _ = parameters.insert(name, value),
                None if may_be_in_a_password => {
                    return Err("a parameter that follows the password is unknown".to_owned());
                }
                None if key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') => {
                    return Err(format!("the parameter `{key}` is unknown"));
                }
                None => return Err("a parameter's name is malformed".to_owned()),
            }
            may_be_in_a_password |= key == "password";
        }
        Ok(Self(parameters))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// For a parameter that has an item for each host.
    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }
}

/// For messages: a parameter with the variable that may have set it.
pub(super) fn with_variable(name: &str) -> String {
    match VARIABLES.iter().find(|(_, its_name)| *its_name == name) {
        Some((variable, _)) => format!("`{name}` (or {variable})"),
        None => format!("`{name}`"),
    }
}

/// Takes off a pair of quotes, which files of environment variables often pass on as part of a value.
fn unquoted(text: &str) -> &str {
    for quote in ['"', '\''] {
        if let Some(inner) = text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return inner;
        }
    }
    text
}

/// `url` is what follows the scheme: `user:password@host:port,host:port/database?key=value&key=value`.
fn pairs_in_url(url: &str) -> Result<Vec<(String, String)>, String> {
    let (credentials, rest) = url.split_once('@').unwrap_or(("", url));
    // Otherwise, part of the password would be taken for a host or a parameter, which errors show.
    if credentials.contains('?') || rest.contains('@') {
        return Err("in a user's name or password, write @ as %40 and ? as %3F".to_owned());
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = location.split_once('/').unwrap_or((location, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let hosts = hosts.join(",");
    let ports = ports.join(",");

    let mut pairs = vec![("user", user), ("host", &hosts), ("port", &ports), ("dbname", database)];
    pairs.retain(|(_, value)| !value.is_empty());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=').unwrap_or((pair, "")));
    }
    if !password.is_empty() && !pairs.iter().any(|(key, _)| *key == "password") {
        pairs.push(("password", password));
    }
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(pairs.into_iter().map(|(key, value)| (decoded(key), decoded(value))).collect())
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// `key=value key='a value'`, where a backslash escapes the next character.
fn pairs_in_words(mut text: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    loop {
        let (key, rest) = text.split_once('=').ok_or(EXPECTED)?;
        let key = key.trim();
        let rest = rest.trim_start();
        if !key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
            return Err(EXPECTED.to_owned());
        }
        let is_quoted = rest.starts_with('\'');
        let mut characters = rest.strip_prefix('\'').unwrap_or(rest).chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if is_quoted => break,
                Some(space) if space.is_whitespace() && !is_quoted => break,
                Some(other) => value.push(other),
                None if is_quoted => return Err("a quote is not closed".to_owned()),
                None => break,
            }
        }
        pairs.push((key.to_owned(), value));
        text = characters.as_str().trim_start();
        if text.is_empty() {
            return Ok(pairs);
        }
    }
}
