//! An `etcd://` URL. It may name several members, which no URL parser allows for.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::SecretString;

const DEFAULT_PORT: u16 = 2379;

#[derive(Clone, Default, derive_more::Display)]
#[display("etcd://{}{prefix}", members.join(","))]
pub struct Address {
    /// Each as `HOST:PORT`.
    pub(super) members: Vec<String>,
    /// What every key starts with.
    pub(super) prefix: String,
    pub(super) login: Option<(String, SecretString)>,
    pub(super) tls: bool,
    pub(super) ca: Option<PathBuf>,
    /// A client certificate, and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
}

impl Address {
    /// `rest` is what follows `etcd:`.
    pub fn parse(rest: &str) -> anyhow::Result<Self> {
        let rest = rest.strip_prefix("//").context("it has no //")?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, members) = authority.rsplit_once('@').unwrap_or(("", authority));
        let mut address = Self {
            members: members.split(',').map(member).collect::<anyhow::Result<_>>()?,
            ..Self::default()
        };
        if !login.is_empty() {
            let (user, password) = login.split_once(':').context("a user needs a password")?;
            let [user, password] = [user, password].map(|it| percent_decode_str(it).decode_utf8());
            address.login = Some((user?.into_owned(), password?.into_owned().into()));
        }

        let tail = Url::parse(&format!("etcd://host{tail}"))?;
        let prefix = Some(tail.path().trim_matches('/')).filter(|path| !path.is_empty());
        address.prefix = format!("/{}", prefix.unwrap_or("nomadpaas"));
        let (mut certificate, mut key) = (None, None);
        for (name, value) in tail.query_pairs() {
            match &*name {
                "tls" => address.tls = value.parse().context("tls is true or false")?,
                "ca" => address.ca = Some(value.as_ref().into()),
                "cert" => certificate = Some(value.as_ref().into()),
                "key" => key = Some(value.as_ref().into()),
                _ => bail!("the parameter {name} is not one of: tls ca cert key"),
            }
        }
        ensure!(certificate.is_some() == key.is_some(), "cert and key go together");
        address.identity = certificate.zip(key);
        address.tls |= address.ca.is_some() || address.identity.is_some();
        Ok(address)
    }
}

fn member(text: &str) -> anyhow::Result<String> {
    let url = Url::parse(&format!("etcd://{text}"))?;
    let host = url.host_str().filter(|host| !host.is_empty()).context("empty host")?;
    Ok(format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)))
}
