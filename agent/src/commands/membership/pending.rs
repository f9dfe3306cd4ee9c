//! The config file that `join` is about to save: the installed one, updated with the servers'
//! addresses and TLS files from the caller's environment. The rest of the file stays as it is,
//! comments included.

use std::net::SocketAddr;
use std::path;

use anyhow::{Context, ensure};
use secrecy::SecretString;
use toml_edit::{DocumentMut, TableLike, value};

use crate::node::tokens::rights::Role;

/// Folders that the unit's sandbox hides from the agent, whatever their permissions.
const HIDDEN: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];

/// How one of Nomad, Consul and Vault is named in the config file and in the environment.
pub struct Server {
    pub table: &'static str,
    /// The prefix of its address and token variables. That of its TLS ones is `table` in capitals.
    pub prefix: &'static str,
    /// Its ports without and with TLS. `None` for Vault, which is optional and may be remote.
    ports: Option<[u16; 2]>,
}

pub static SERVERS: [Server; 3] = [
    Server { table: "nomad", prefix: "NOMAD", ports: Some([4646, 4646]) },
    Server { table: "consul", prefix: "CONSUL_HTTP", ports: Some([8500, 8501]) },
    Server { table: "vault", prefix: "VAULT", ports: None },
];

/// Looks up this node's environment variables and listening sockets. Tests replace both.
pub struct NodeEnv<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub listener: &'a dyn Fn(u16) -> anyhow::Result<SocketAddr>,
}

pub struct PendingConfig {
    pub config: DocumentMut,
    /// The servers whose token is saved as a systemd credential, each with the new token if one was
    /// given. The credentials of the other servers are deleted.
    pub tokens: Vec<(&'static Server, Option<SecretString>)>,
}

impl PendingConfig {
    pub fn new(installed: &str, role: Role, node: &NodeEnv<'_>) -> anyhow::Result<Self> {
        let (mut config, mut tokens) = (installed.parse::<DocumentMut>()?, Vec::new());
        if role == Role::Reader || config.contains_key("writer") {
            config["writer"] = value(role == Role::Writer);
        }
        for server in &SERVERS {
            let variable = |suffix| (node.variable)(&format!("{}_{suffix}", server.prefix));
            let is_named = config.contains_key(server.table) || variable("ADDR").is_some();
            if server.ports.is_none() && (role == Role::Reader || !is_named) {
                config.remove(server.table);
                continue;
            }
            let table = config.entry(server.table).or_insert_with(toml_edit::table);
            let table = table.as_table_like_mut();
            let table = table
                .with_context(|| format!("{} in the config file must be a table", server.table))?;
            let token = variable("TOKEN");
            if token.is_some() {
                table.remove("tokenFile");
            }
            server.set_files(table, node)?;
            server.set_address(table, node)?;
            if !table.contains_key("tokenFile") {
                tokens.push((server, token.map(SecretString::from)));
            }
        }
        Ok(Self { config, tokens })
    }
}

impl Server {
    fn set_files(&self, table: &mut dyn TableLike, node: &NodeEnv<'_>) -> anyhow::Result<()> {
        let prefix = self.table.to_uppercase();
        for (variable, key) in [
            (format!("{}_TOKEN_FILE", self.prefix), "tokenFile"),
            (format!("{prefix}_CAPATH"), "caFile"),
            (format!("{prefix}_CACERT"), "caFile"),
            (format!("{prefix}_CLIENT_CERT"), "certFile"),
            (format!("{prefix}_CLIENT_KEY"), "keyFile"),
        ] {
            if let Some(file) = (node.variable)(&variable) {
                let file = path::absolute(file)?;
                let real = file.canonicalize().unwrap_or_else(|_| file.clone());
                ensure!(
                    !HIDDEN.iter().any(|folder| real.starts_with(folder)),
                    "the agent's systemd unit cannot see {}, which {variable} names; move it to \
                     /etc/nomadpaas",
                    real.display()
                );
                set(table, key, &file.to_string_lossy());
            }
        }
        Ok(())
    }

    fn set_address(&self, table: &mut dyn TableLike, node: &NodeEnv<'_>) -> anyhow::Result<()> {
        let variable = |suffix| (node.variable)(&format!("{}_{suffix}", self.table.to_uppercase()));
        if let Some(name) = variable("TLS_SERVER_NAME") {
            set(table, "serverName", &name);
        }
        let has_tls = ["caFile", "certFile", "serverName"].iter().any(|it| table.contains_key(it))
            || variable("HTTP_SSL").is_some_and(|it| it.starts_with(['1', 't', 'T']));
        let address_variable = format!("{}_ADDR", self.prefix);
        let address = match ((node.variable)(&address_variable), self.ports) {
            (Some(given), _) => given,
            (None, Some(ports)) if !table.contains_key("address") => {
                let found = (node.listener)(ports[usize::from(has_tls)]);
                let remedy = || {
                    format!(
                        "cannot find {} on this node; start it, or set {address_variable} to its \
                         address",
                        self.table
                    )
                };
                found.with_context(remedy)?.to_string()
            }
            (None, _) => return Ok(()),
        };
        let scheme = if has_tls && !address.contains("://") { "https://" } else { "" };
        set(table, "address", &format!("{scheme}{address}"));
        Ok(())
    }
}

/// Sets `key` in place. `insert` would drop the comment above an existing key.
fn set(table: &mut dyn TableLike, key: &str, text: &str) {
    let item = table.entry(key).or_insert(value(text));
    if item.as_str() != Some(text) {
        *item = value(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pending(
        installed: &str,
        role: Role,
        variables: &[(&str, &str)],
    ) -> anyhow::Result<PendingConfig> {
        let variable =
            |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let listener = |port: u16| {
            ensure!(port != 8501, "nothing is there");
            Ok(SocketAddr::from(([10, 0, 0, 5], port)))
        };
        PendingConfig::new(installed, role, &NodeEnv { variable: &variable, listener: &listener })
    }

    #[test]
    fn a_variable_beats_the_file_which_beats_what_listens() {
        let installed = "\u{feff}[nomad]\r\n# Ours\r\naddress = 'a:1'\r\ntokenFile = '/t'\r\n";
        let kept = pending(installed, Role::Writer, &[]).unwrap();
        assert_eq!(kept.config["nomad"]["address"].as_str(), Some("a:1"));
        assert_eq!(kept.config["consul"]["address"].as_str(), Some("10.0.0.5:8500"));
        assert_eq!(kept.tokens.iter().map(|it| it.0.table).collect::<Vec<_>>(), ["consul"]);

        let given = [("NOMAD_ADDR", "b:2"), ("NOMAD_CACERT", "/\"ca"), ("NOMAD_TOKEN", "hunter2")];
        let changed = pending(installed, Role::Writer, &given).unwrap().config;
        assert_eq!(changed["nomad"]["address"].as_str(), Some("https://b:2"));
        assert_eq!(changed["nomad"]["caFile"].as_str(), Some("/\"ca"));
        let text = changed.to_string();
        assert!(text.contains("# Ours") && !text.contains("token") && !text.contains("hunter2"));
    }

    #[test]
    fn a_reader_never_writes_and_gets_nothing_of_vaults() {
        let vault = [("VAULT_ADDR", "https://vault:8200"), ("VAULT_TOKEN", "root")];
        let writer = pending("writer = false", Role::Writer, &vault).unwrap();
        assert_eq!(writer.config["writer"].as_bool(), Some(true));
        assert!(writer.config.contains_key("vault") && writer.tokens.len() == 3);

        let reader = pending(&writer.config.to_string(), Role::Reader, &vault).unwrap();
        assert_eq!(reader.config["writer"].as_bool(), Some(false));
        assert!(!reader.config.contains_key("vault") && reader.tokens.len() == 2);
    }

    #[test]
    fn what_the_unit_could_not_reach_is_refused_with_a_remedy() {
        for (variable, remedy) in [
            (("CONSUL_HTTP_SSL", "true"), "set CONSUL_HTTP_ADDR"),
            (("NOMAD_CACERT", "/tmp/ca.pem"), "NOMAD_CACERT names; move it"),
        ] {
            let error = pending("", Role::Writer, &[variable]).err().unwrap().to_string();
            assert!(error.contains(remedy), "{error}");
        }
    }
}
