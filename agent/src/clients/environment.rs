//! How to reach a server, from the variables that its own command line reads.

use std::fs;
use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Identity, Url};

/// What differs between the servers' conventions.
pub struct Conventions {
    pub server: &'static str,
    /// Of the TLS variables, such as `NOMAD` in `NOMAD_CACERT`.
    pub prefix: &'static str,
    pub address: &'static str,
    pub default_address: &'static str,
    pub token: &'static str,
    pub token_header: &'static str,
    /// A variable that makes an address without a scheme `https`.
    pub use_tls: Option<&'static str>,
    /// A variable, and the value of it that turns verification off.
    pub skip_verify: (&'static str, bool),
}

/// Looks up one variable. An empty one counts as unset.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn process(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Conventions {
    pub fn configure(
        &self,
        env: Lookup<'_>,
        client: ClientBuilder,
    ) -> anyhow::Result<(Url, ClientBuilder)> {
        let client = client.default_headers(self.token(env)?);
        let address = env(self.address).unwrap_or_else(|| self.default_address.to_owned());
        if let Some(socket) = address.strip_prefix("unix://") {
            return Ok((
                "http://localhost".parse()?,
                client.unix_socket(socket).tls_certs_only([]),
            ));
        }
        let use_tls = self.use_tls.map_or(Ok(None), |name| flag(env, name))? == Some(true);
        let scheme = if address.contains("://") {
            ""
        } else if use_tls {
            "https://"
        } else {
            "http://"
        };
        let url: Url = format!("{scheme}{address}")
            .parse()
            .with_context(|| format!("{} is not an address", self.address))?;
        match url.scheme() {
            // A machine that speaks only plain HTTP may have no root certificates to load.
            "http" => Ok((url, client.tls_certs_only([]))),
            "https" => self.tls(env, url, client),
            _ => bail!("{} must start with http://, https:// or unix://", self.address),
        }
    }

    fn token(&self, env: Lookup<'_>) -> anyhow::Result<HeaderMap> {
        let token = match env(&format!("{}_FILE", self.token)) {
            Some(path) => Some(String::from_utf8_lossy(&read(path.as_ref())?).into_owned()),
            None => env(self.token),
        };
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let mut value = HeaderValue::from_str(token.trim())
                .with_context(|| format!("{} is not a token", self.token))?;
            value.set_sensitive(true);
            headers.insert(self.token_header, value);
        }
        Ok(headers)
    }

    fn tls(
        &self,
        env: Lookup<'_>,
        mut url: Url,
        mut client: ClientBuilder,
    ) -> anyhow::Result<(Url, ClientBuilder)> {
        let prefix = self.prefix;
        let variable = |name: &str| env(&format!("{prefix}_{name}"));
        let authorities: Vec<PathBuf> = match (variable("CACERT"), variable("CAPATH")) {
            (Some(file), _) => vec![file.into()],
            (None, Some(dir)) => {
                let entries = fs::read_dir(&dir).with_context(|| format!("cannot read {dir}"))?;
                entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect()
            }
            (None, None) => Vec::new(),
        };
        if !authorities.is_empty() {
            let roots = Certificate::from_pem_bundle(&read_all(&authorities)?).ok();
            let roots = roots.filter(|roots| !roots.is_empty());
            client =
                client.tls_certs_only(roots.with_context(|| {
                    format!("{prefix}_CACERT or _CAPATH holds no PEM certificate")
                })?);
        }
        match (variable("CLIENT_CERT"), variable("CLIENT_KEY")) {
            (Some(certificate), Some(key)) => {
                let identity = Identity::from_pem(&read_all(&[certificate.into(), key.into()])?);
                client =
                    client
                        .identity(identity.with_context(|| {
                            format!("cannot use {prefix}_CLIENT_CERT and _KEY")
                        })?);
            }
            (None, None) => {}
            _ => bail!("{prefix}_CLIENT_CERT and {prefix}_CLIENT_KEY go together"),
        }
        if let Some(name) = variable("TLS_SERVER_NAME") {
            let (host, port) =
                (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
            let addresses = format!("{host}:{port}")
                .to_socket_addrs()
                .with_context(|| format!("cannot resolve {host}"))?;
            client = client.resolve_to_addrs(&name, &addresses.collect::<Vec<_>>());
            url.set_host(Some(&name))
                .with_context(|| format!("{prefix}_TLS_SERVER_NAME is not a host name"))?;
        }
        let (name, skipping) = self.skip_verify;
        Ok((url, client.tls_danger_accept_invalid_certs(flag(env, name)? == Some(skipping))))
    }
}

/// Reads a boolean as Go does.
fn flag(env: Lookup<'_>, name: &str) -> anyhow::Result<Option<bool>> {
    match env(name).map(|value| value.to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("1" | "t" | "true") => Ok(Some(true)),
        Some("0" | "f" | "false") => Ok(Some(false)),
        Some(_) => bail!("{name} must be true or false"),
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<u8>> {
    Ok(paths.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::consul::CONVENTIONS;

    fn url(variables: &[(&str, &str)]) -> anyhow::Result<String> {
        let env = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Ok(CONVENTIONS.configure(&env, ClientBuilder::new())?.0.into())
    }

    #[test]
    fn an_address_is_read_as_consuls_own_tools_read_it() {
        let (bare, tls) = (("CONSUL_HTTP_ADDR", "127.0.0.1:8501"), ("CONSUL_HTTP_SSL", "T"));
        assert_eq!(url(&[]).unwrap(), "http://127.0.0.1:8500/");
        assert_eq!(url(&[bare]).unwrap(), "http://127.0.0.1:8501/");
        assert_eq!(url(&[bare, tls]).unwrap(), "https://127.0.0.1:8501/");
        let named = url(&[bare, tls, ("CONSUL_TLS_SERVER_NAME", "server.dc1.consul")]);
        assert_eq!(named.unwrap(), "https://server.dc1.consul:8501/");
    }

    #[test]
    fn a_bad_variable_is_named() {
        for (name, value) in [
            ("CONSUL_HTTP_ADDR", "ftp://127.0.0.1"),
            ("CONSUL_HTTP_SSL_VERIFY", "maybe"),
            ("CONSUL_HTTP_TOKEN", "two\nlines"),
            ("CONSUL_CLIENT_KEY", "key.pem"),
        ] {
            let error = url(&[(name, value), ("CONSUL_HTTP_SSL", "1")]).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}
