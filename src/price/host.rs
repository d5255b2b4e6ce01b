use std::net::{IpAddr, Ipv6Addr};

/// A host that a plan names, on one port or on all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    name: String,
    port: Option<u16>,
}

impl Host {
    /// Reads `host`, `host:port` or a whole URL.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        if text.parse::<Ipv6Addr>().is_ok() {
            return Some(Self { name: text, port: None });
        }
        let url = if text.contains("://") { text } else { format!("http://{text}") };
        let url = url.parse::<http::Uri>().ok()?;
        let authority = url.authority()?;
        let (name, port) = (bare(authority.host()), authority.port_u16());
        let bad_port = port.is_none() && !authority.as_str().ends_with(authority.host());
        let is_name = !name.is_empty() && !name.contains(['*', ',', ';']);
        (is_name && !bad_port).then(|| Self { name: name.to_owned(), port })
    }

    pub(super) fn has_port(&self) -> bool {
        self.port.is_some()
    }

    pub(super) fn matches(&self, host: &str, port: Option<u16>) -> bool {
        let same_port = match (self.port, port) {
            (None, _) => true,
            (Some(own), Some(port)) => own == port,
            (Some(own), None) => matches!(own, 80 | 443),
        };
        same_port && self.name.eq_ignore_ascii_case(bare(host))
    }
}

/// A host without the brackets of an IPv6 address or the dot of a rooted name.
pub(super) fn bare(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches([']', '.'])
}

pub(super) fn is_loopback(host: &str) -> bool {
    let host = bare(host);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
