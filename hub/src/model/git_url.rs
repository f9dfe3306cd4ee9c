//! The URL of a Git repository, and the prefixes of URLs that an admin allows.
//!
//! A URL is checked here and then read by Git, curl or SSH. So it may have only characters that all
//! of them read the same way.

use nomadpaas_shared::names::TenantName;
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 1024;

/// The placeholder in a prefix for the name of the source's tenant. No valid URL has braces.
const TENANT: &str = "{tenant}";

#[derive(Debug, Clone, Copy, PartialEq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Scheme {
    Https,
    Http,
    Ssh,
    Git,
    File,
}

impl Scheme {
    const ALL: [Self; 5] = [Self::Https, Self::Http, Self::Ssh, Self::Git, Self::File];

    fn split(text: &str) -> Option<(Self, &str)> {
        let (name, rest) = text.split_once("://")?;
        Some((Self::ALL.into_iter().find(|it| it.to_string() == name)?, rest))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(try_from = "String", into = "String")]
#[display("{text}")]
pub struct GitUrl {
    text: String,
    pub scheme: Scheme,
    /// Only an SSH URL has a user.
    user: Option<String>,
    /// In lower case, and with its port if it has one.
    host: String,
    path: String,
}

impl GitUrl {
    /// Whether a password can be sent there without crossing a network in the clear.
    pub fn takes_password(&self) -> bool {
        let is_loopback = ["127.0.0.1", "[::1]", "localhost"].into_iter().any(|name| {
            self.host
                .strip_prefix(name)
                .is_some_and(|port| port.is_empty() || port.starts_with(':'))
        });
        self.scheme == Scheme::Https || (self.scheme == Scheme::Http && is_loopback)
    }

    /// Whether both URLs have the same scheme, host and port, and so may share a credential.
    pub fn has_server_of(&self, other: &Self) -> bool {
        (self.scheme, &self.host) == (other.scheme, &other.host)
    }
}

/// No error message quotes the text, which may hold a password.
impl TryFrom<String> for GitUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        const FORMS: &str = "write it as https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH";

        let (scheme, (authority, path)) = match Scheme::split(&text) {
            Some((scheme, rest)) => (scheme, rest.split_once('/').ok_or(FORMS)?),
            None if text.contains("://") => return Err(FORMS),
            None => {
                (Scheme::Ssh, text.split_once(':').filter(|it| it.0.contains('@')).ok_or(FORMS)?)
            }
        };
        let (user, host) = match authority.split_once('@') {
            Some((user, host)) if scheme == Scheme::Ssh && is_word(user, "._-") => {
                (Some(user.to_owned()), host)
            }
            Some(_) => return Err("leave the credential out of the URL, and give it on its own"),
            None => (None, authority),
        };
        if !(if scheme == Scheme::File { host.is_empty() } else { is_host(host) }) {
            return Err("its host is not a name or an address, with or without a port");
        }
        let path = path.trim_matches('/');
        if text.len() > MAX_BYTES || !path.split('/').all(is_segment) {
            return Err(
                "its path may have letters, digits, `%20` and any of `/._~+-`, and no `..`",
            );
        }
        let (host, path) = (host.to_ascii_lowercase(), path.to_owned());
        Ok(Self { text, scheme, user, host, path })
    }
}

/// Whether `text` is letters, digits and `marks`, and could not be taken for a command-line option.
fn is_word(text: &str, marks: &str) -> bool {
    let is_plain = text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it));
    is_plain && !text.is_empty() && !text.starts_with('-')
}

fn is_host(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.filter(|(_, port)| is_word(port, "")).map_or(text, |(name, _)| name);
    let bracketed = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    is_word(name, "._-") || bracketed.is_some_and(|it| it.parse::<std::net::Ipv6Addr>().is_ok())
}

fn is_segment(text: &str) -> bool {
    is_word(&text.replace("%20", "_"), "._~+-") && text != "." && !text.starts_with("..")
}

impl From<GitUrl> for String {
    fn from(url: GitUrl) -> Self {
        url.text
    }
}

/// The start of the URLs that may be fetched. It matches whole hosts and path segments only.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix {
    scheme: Scheme,
    rest: String,
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_plain = |rest: &str| !rest.replace(TENANT, "").contains(['*', '{', '}']);
        let split = Scheme::split(&text).filter(|(_, rest)| is_plain(rest));
        let (scheme, rest) = split.ok_or_else(|| {
            format!(
                "{text:?} is not a URL prefix such as https://HOST/, ssh://HOST/{TENANT}/ or \
                 file:///FOLDER/"
            )
        })?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Ok(Self { scheme, rest: authority.to_ascii_lowercase() + path })
    }
}

impl Prefix {
    /// The prefix with `{tenant}` filled in. `None` if it has no such placeholder.
    pub fn of_tenant(&self, tenant: &TenantName) -> Option<Self> {
        let rest =
            self.rest.contains(TENANT).then(|| self.rest.replace(TENANT, tenant.as_str()))?;
        Some(Self { scheme: self.scheme, rest })
    }

    pub fn covers(&self, GitUrl { scheme, user, host, path, .. }: &GitUrl) -> bool {
        let user = user.as_ref().filter(|_| self.rest.contains('@'));
        let user = user.map(|it| format!("{it}@")).unwrap_or_default();
        let whole = format!("{user}{host}/{path}/");
        let Some(rest) = whole.strip_prefix(&self.rest) else { return false };
        let ends_a_part = self.rest.is_empty()
            || self.rest.ends_with(['/', ':'])
            || rest.starts_with(['/', ':'])
            || rest == ".git/";
        self.scheme == *scheme && ends_a_part
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(prefix: &str, url: &str) -> bool {
        let url = GitUrl::try_from(url.to_owned()).expect(url);
        Prefix::try_from(prefix.to_owned()).unwrap().covers(&url)
    }

    #[test]
    fn a_prefix_matches_whole_parts_and_no_look_alike() {
        for (prefix, url, expected) in [
            ("https://", "https://git.test/a", true),
            ("https://", "http://git.test/a", false),
            ("https://", "file:///srv/a", false),
            ("https://Git.test", "https://git.TEST:8443/a", true),
            ("https://git.test/", "https://git.test:8443/a", false),
            ("https://git.test:80", "https://git.test:8080/a", false),
            ("https://git.test", "https://git.test.other.test/a", false),
            ("https://git.test", "https://git.test.git/a", false),
            ("https://git.test/acme", "https://git.test/acme/My%20Shop", true),
            ("https://git.test/acme", "https://git.test/acme.git", true),
            ("https://git.test/acme", "https://git.test/acme-other/a", false),
            ("https://git.test/acme", "https://git.test/acme.git/a", false),
            ("ssh://git.test/acme/", "git@git.test:acme/a.git", true),
            ("ssh://git.test", "git.test@other.test:a", false),
            ("ssh://git@git.test/", "ssh://git@git.test/a", true),
            ("ssh://git@git.test/", "ssh://root@git.test/a", false),
            ("ssh://[::1]", "ssh://git@[::1]:22/a", true),
            ("file:///srv/git", "file:///srv/git/a", true),
            ("file:///srv/git", "file:///srv/github/a", false),
        ] {
            assert_eq!(covers(prefix, url), expected, "{prefix} {url}");
        }
    }

    #[test]
    fn what_another_program_might_read_differently_is_no_url() {
        for text in [
            "https://git.test/acme/../other",
            "https://git.test/acme/%2e%2e/other",
            "https://git.test/acme/..%20/other",
            "https://git.test/acme//other",
            "https://git.test/acme?x=/other",
            "https://git.test\\.other.test/a",
            "https://git.test:x@other.test/a",
            "https://token@git.test/a",
            "https://git.test/a\n",
            "ssh://-oX=y/a",
            "ssh://git@git.test@other.test/a",
            "git@git.test:-a",
            "ext::true",
            "file://host/a",
            "/srv/git/a",
        ] {
            assert!(GitUrl::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
