//! Where a hub is.

use std::net::IpAddr;
use std::str::FromStr;

use derive_more::Display;
use reqwest::Url;
use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Debug, Clone, PartialEq, Display, SerializeDisplay, DeserializeFromStr)]
#[display("{}", _0.as_str().trim_end_matches('/'))]
pub struct Address(Url);

impl Address {
    pub fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.host();
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn join(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(path.split('/'));
        url
    }
}

impl Default for Address {
    fn default() -> Self {
        "127.0.0.1:4700".parse().expect("it is an address")
    }
}

impl FromStr for Address {
    type Err = &'static str;

    /// With no scheme, it is HTTPS unless it is on loopback.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |text: &str| {
            let url = Url::parse(text).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
            url.filter(|it| it.username().is_empty() && it.query().or(it.fragment()).is_none())
                .map(Self)
                .ok_or("write the hub's address as https://HOST[:PORT]")
        };
        let text = text.trim().trim_end_matches('/').trim_end_matches("/api/v1");
        if text.contains(":/") || text.ends_with(':') {
            return parse(text);
        }
        let plain = parse(&format!("http://{text}"))?;
        if plain.is_loopback() { Ok(plain) } else { parse(&format!("https://{text}")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_leaves_the_machine_in_the_clear_only_when_asked() {
        for (typed, meant) in [
            ("hub.example:4700", "https://hub.example:4700/readyz"),
            ("http://hub.example", "http://hub.example/readyz"),
            ("localhost:4700", "http://localhost:4700/readyz"),
            ("[::1]:4700", "http://[::1]:4700/readyz"),
            ("https://example.com/paas/api/v1/", "https://example.com/paas/readyz"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().join("readyz").as_str(), meant);
        }
        for wrong in ["", "https://", "ftp://hub.example", "https://me:pw@hub.example", "a b"] {
            assert!(wrong.parse::<Address>().is_err(), "{wrong}");
        }
    }
}
