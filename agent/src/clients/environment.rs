//! How to reach a server: by the variables that its own command line reads, or else by its table
//! in the config file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use nomadpaas_daemon::Sources;
use nomadpaas_shared::text;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Identity, Url};
use tokio::net::lookup_host;

use crate::model::settings::Access;

/// The environment variables that one server's own CLI reads, and its defaults.
#[derive(Clone, Copy)]
pub struct EnvVars {
    pub server: &'static str,
    /// The prefix of the TLS variables, such as `NOMAD` in `NOMAD_CACERT`.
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

/// Where the settings for connecting to one server come from: variables, then the config file.
pub struct ConnectionSources<'a> {
    pub vars: &'a EnvVars,
    pub env: Lookup<'a>,
    pub file: &'a Access,
}

/// Where a client connects, and which settings decided that. It is for messages, and holds no
/// secret.
#[derive(Clone)]
pub struct ConnectionInfo {
    pub vars: EnvVars,
    pub address: String,
    /// The variable or key that gave the address. `None` if it is the default.
    pub address_setting: Option<String>,
    /// The variable or file that gave the token. `None` if there is no token.
    pub token_setting: Option<String>,
}

/// A value, with the variable or key that gave it.
struct Setting {
    name: String,
    value: String,
}

impl ConnectionSources<'_> {
    pub fn configure(
        &self,
        sources: &mut Sources,
        client: ClientBuilder,
    ) -> anyhow::Result<(Url, ClientBuilder)> {
        let EnvVars { address, default_address, use_tls, .. } = *self.vars;
        let client = client.default_headers(self.token(sources)?);
        let Setting { name, value: address } = self
            .address()
            .unwrap_or_else(|| Setting { name: address.into(), value: default_address.into() });
        if let Some(socket) = address.strip_prefix("unix://") {
            let client = client.unix_socket(socket).tls_certs_only([]);
            return Ok(("http://localhost".parse()?, client));
        }
        let use_tls = use_tls.map_or(Ok(None), |name| self.flag(name))?;
        let Access { ca_file, cert_file, server_name, .. } = self.file;
        let implies_tls = [ca_file, cert_file, server_name].iter().any(|it| it.is_some());
        let scheme = if address.contains("://") {
            ""
        } else if use_tls.unwrap_or(implies_tls) {
            "https://"
        } else {
            "http://"
        };
        let url: Url = format!("{scheme}{address}")
            .parse()
            .with_context(|| format!("{name} is not a valid address, such as {default_address}"))?;
        match url.scheme() {
            // A machine that speaks only plain HTTP may have no root certificates to load.
            "http" => Ok((url, client.tls_certs_only([]))),
            "https" => self.tls(sources, url, client),
            _ => bail!("{name} must start with http://, https:// or unix://"),
        }
    }

    pub fn info(&self) -> ConnectionInfo {
        let given = self.address();
        let address = given.as_ref().map_or(self.vars.default_address, |it| &it.value);
        // A URL may have a password before an `@`.
        let address = address.rsplit('@').next().unwrap_or_default().to_owned();
        let token = self.find_token(&mut Sources::default()).ok().flatten();
        ConnectionInfo {
            vars: *self.vars,
            address,
            address_setting: given.map(|it| it.name),
            token_setting: token.map(|it| it.name),
        }
    }

    fn address(&self) -> Option<Setting> {
        self.variable(self.vars.address).or(self.key("address", self.file.address.as_ref()))
    }

    fn find_token(&self, sources: &mut Sources) -> anyhow::Result<Option<Setting>> {
        let token = self.vars.token;
        let file = self.key("tokenFile", self.file.token_file.as_ref());
        Ok(match (self.variable(&format!("{token}_FILE")), self.variable(token), file) {
            (None, Some(token), _) => Some(token),
            (Some(file), ..) | (None, None, Some(file)) => {
                let token = file.token(sources)?;
                // An empty file may be half written. Carrying on with no token would change our
                // rights.
                ensure!(!token.value.is_empty(), "{} is empty", token.name);
                Some(token)
            }
            (None, None, None) => self.credential(sources)?,
        })
    }

    fn token(&self, sources: &mut Sources) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(Setting { name, value }) = self.find_token(sources)? {
            let value = HeaderValue::from_str(value.trim()).ok().filter(|it| it.to_str().is_ok());
            let mut value = value.with_context(|| format!("{name} does not hold a token"))?;
            value.set_sensitive(true);
            headers.insert(self.vars.token_header, value);
        }
        Ok(headers)
    }

    /// The token from systemd's `LoadCredential`. The unit loads every token file, even empty ones.
    fn credential(&self, sources: &mut Sources) -> anyhow::Result<Option<Setting>> {
        let Some(Setting { name, value: dir }) = self.variable("CREDENTIALS_DIRECTORY") else {
            return Ok(None);
        };
        let file = Setting { name, value: format!("{dir}/{}-token", self.table()) };
        if !Path::new(&file.value).exists() {
            sources.note(file.value.as_ref());
            return Ok(None);
        }
        Ok(Some(file.token(sources)?).filter(|token| !token.value.is_empty()))
    }

    fn tls(
        &self,
        sources: &mut Sources,
        mut url: Url,
        mut client: ClientBuilder,
    ) -> anyhow::Result<(Url, ClientBuilder)> {
        let (EnvVars { prefix, skip_verify, .. }, file) = (self.vars, self.file);
        let setting = |variable: &str, key, value: &Option<String>| {
            self.variable(&format!("{prefix}_{variable}")).or(self.key(key, value.as_ref()))
        };
        let authorities = self.variable(&format!("{prefix}_CACERT"));
        if let Some(authorities) = authorities.or(setting("CAPATH", "caFile", &file.ca_file)) {
            let roots = Certificate::from_pem_bundle(authorities.bundle(sources)?.as_bytes()).ok();
            let roots = roots.filter(|roots| !roots.is_empty());
            let none = || format!("{} holds no PEM certificate", authorities.name);
            client = client.tls_certs_only(roots.with_context(none)?);
        }
        let certificate = setting("CLIENT_CERT", "certFile", &file.cert_file);
        match (certificate, setting("CLIENT_KEY", "keyFile", &file.key_file)) {
            (Some(certificate), Some(key)) => {
                let pem = [certificate.read(sources)?, key.read(sources)?].join("\n");
                let unusable = || format!("cannot use {} and {}", certificate.name, key.name);
                client =
                    client.identity(Identity::from_pem(pem.as_bytes()).with_context(unusable)?);
            }
            (None, None) => {}
            (Some(lone), None) | (None, Some(lone)) => {
                bail!("{} is given alone; set both the client certificate and its key", lone.name)
            }
        }
        if let Some(Setting { name, value }) =
            setting("TLS_SERVER_NAME", "serverName", &file.server_name)
        {
            client = client
                .dns_resolver(FixedHostResolver(url.host_str().unwrap_or_default().to_owned()));
            url.set_host(Some(&value)).with_context(|| format!("{name} is not a host name"))?;
            ensure!(url.domain().is_some(), "{name} must be a host name, and not an address");
        }
        let (name, skipping) = *skip_verify;
        Ok((url, client.tls_danger_accept_invalid_certs(self.flag(name)? == Some(skipping))))
    }

    fn table(&self) -> String {
        self.vars.server.to_ascii_lowercase()
    }

    fn variable(&self, name: &str) -> Option<Setting> {
        (self.env)(name).map(|value| Setting { name: name.to_owned(), value })
    }

    fn key(&self, key: &str, value: Option<&String>) -> Option<Setting> {
        value.map(|value| Setting { name: format!("{}.{key}", self.table()), value: value.clone() })
    }

    /// Reads a boolean as Go does.
    fn flag(&self, name: &str) -> anyhow::Result<Option<bool>> {
        match (self.env)(name).map(|value| value.to_ascii_lowercase()).as_deref() {
            None => Ok(None),
            Some("1" | "t" | "true") => Ok(Some(true)),
            Some("0" | "f" | "false") => Ok(Some(false)),
            Some(_) => bail!("{name} must be true or false"),
        }
    }
}

/// These methods are for a setting whose value is a path.
impl Setting {
    fn read(&self, sources: &mut Sources) -> anyhow::Result<String> {
        let cannot_read = || format!("cannot read {}", self.describe());
        let bytes = sources.read(self.value.as_ref()).with_context(cannot_read)?;
        Ok(text::decode(&bytes).with_context(cannot_read)?.into())
    }

    fn token(&self, sources: &mut Sources) -> anyhow::Result<Self> {
        let value = self.read(sources)?.trim().to_owned();
        Ok(Self { name: self.describe(), value })
    }

    /// The file, or every text file in the folder.
    fn bundle(&self, sources: &mut Sources) -> anyhow::Result<String> {
        sources.note(self.value.as_ref());
        let Ok(entries) = fs::read_dir(&self.value) else { return self.read(sources) };
        let paths = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
        let read = |path: PathBuf| {
            sources.read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let files = paths.map(read).collect::<Result<Vec<_>, _>>()?;
        Ok(files.iter().flat_map(|it| text::decode(it)).collect::<Vec<_>>().join("\n"))
    }

    /// Names the file in an error. A value that is not like a path is hidden: it may be a secret.
    fn describe(&self) -> String {
        let Self { name, value } = self;
        if value.contains('/') && !value.contains('\n') {
            format!("{value} ({name})")
        } else {
            format!("the file that {name} names")
        }
    }
}

/// Resolves every name to the server's real host, so the URL can use the name in its certificate.
struct FixedHostResolver(String);

impl Resolve for FixedHostResolver {
    fn resolve(&self, _: Name) -> Resolving {
        // The port is taken from the URL.
        let address = format!("{}:0", self.0);
        Box::pin(async move { Ok(Box::new(lookup_host(address).await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests;
