//! The agent's settings, from flags, then the environment, then a file.

#[cfg(test)]
mod reference;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use nomadpaas_daemon::Sources;
use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_shared::model::app::Driver;
use nomadpaas_shared::names::NodeName;
use nomadpaas_shared::translate::Sidecar;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::clients::{CaddyAdmin, Clients, Vault, acme, connect};
use crate::model::budget::Limits;
use crate::model::settings::issuers::{Issuers, VaultPki};
use crate::model::settings::{Access, Config, LiveSettings, Policy, Servers, firewall};
use crate::model::traefik::Release;
use crate::node::firewall::load_closed;
use crate::store::identity::Enrolment;

const NO_DATA_DIR: &str = "--data-dir is required, or dataDir in the config file";

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Flags {
    /// The folder for the agent's identity and its ledger
    #[arg(long, value_name = "DIR", env = "NOMADPAAS_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// A join token from the hub; needed only the first time, and harmless afterwards
    #[arg(long, value_name = "TOKEN", env = "NOMADPAAS_JOIN_TOKEN", hide_env_values = true)]
    join: Option<SecretString>,
    /// This agent's name in its cluster, set when it joins [default: the host name]
    #[arg(long, value_name = "NAME", env = "NOMADPAAS_NODE_NAME")]
    node_name: Option<NodeName>,
    /// Write routes to this .yml file, for Traefik's file provider
    #[arg(long, value_name = "FILE", env = "NOMADPAAS_TRAEFIK_FILE")]
    traefik_file: Option<PathBuf>,
    /// Load routes into the Caddy whose admin API is here, as HOST:PORT or unix//PATH
    #[arg(long, value_name = "ADDR", env = "NOMADPAAS_CADDY_ADMIN")]
    caddy_admin: Option<String>,
    /// Keep tenants' containers apart on this node, with nftables [default: on where it can run]
    #[arg(long, value_name = "on|off", hide_possible_values = true, env = "NOMADPAAS_FIREWALL")]
    firewall: Option<firewall::Switch>,
    /// Serve Prometheus metrics on this TCP address [default: none]
    #[arg(long, value_name = "ADDR", env = "NOMADPAAS_METRICS_LISTEN")]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    file: ConfigFile,
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct ConfigFile {
    /// The agent's TOML config file; flags and environment variables win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Settings {
    /// The folder for the agent's identity and its ledger. It is required. A change needs a
    /// restart.
    data_dir: Option<PathBuf>,
    /// This agent's name in its cluster, which is set when it joins. Default: the host name.
    node_name: Option<NodeName>,
    /// The `.yml` file to write this node's routes to, for Traefik's file provider. A change needs
    /// a restart.
    traefik_file: Option<PathBuf>,
    /// The release of this node's Traefik, so that the agent uses no setting that it lacks, and
    /// refuses service tags that need a newer one. Default: `"3.7"`.
    traefik_version: Release,
    /// The admin API of a Caddy to load this node's routes into, as `HOST:PORT` or `unix//PATH`. A
    /// change needs a restart.
    caddy_admin: Option<String>,
    /// Whether this agent may become its cluster's writer. Default: `true`.
    writer: Option<bool>,
    /// How many apps the cluster removes in a short time before it asks for confirmation.
    deletion_budget: Limits,
    /// The Nomad datacenters that jobs may run in. An empty list allows all of them. Give every
    /// agent that may be the writer the same value. Default: `[]`.
    datacenters: Vec<String>,
    /// The Nomad task drivers that apps may use. Give every agent that may be the writer the same
    /// value. Default: `["docker"]`.
    allowed_drivers: Option<BTreeSet<Driver>>,
    /// The folders of the nodes that apps may mount, with everything under them, as absolute paths.
    /// Give every agent that may be the writer the same value. Default: `[]`.
    allowed_host_paths: Vec<PathBuf>,
    /// Who issues certificates for apps' hosts. There is no default issuer. Give every agent of a
    /// cluster the same.
    certificates: Issuers,
    /// The firewall that keeps tenants' containers apart on this node. The flag and the variable
    /// are `on` or `off`, and set its key `enabled`.
    firewall: firewall::Settings,
    /// The sidecar proxy of components with the `mesh` trait. Give every agent the same. A change
    /// replaces those components' instances. Default: `{ proxy = "envoy" }`.
    mesh: Sidecar,
    /// The TCP address at which to serve Prometheus metrics, in plain HTTP with no key. Without it,
    /// none are served. A change needs a restart.
    metrics_listen: Option<SocketAddr>,
    /// How long the cluster remembers that an object was deleted. Restoring the hub from a backup
    /// that is older than this brings deleted apps back. Default: `"365d"`.
    #[serde(with = "humantime_serde")]
    keep_removals: Option<Duration>,
    /// How to reach Nomad. Each key's variable wins over it. `NOMAD_REGION` and `NOMAD_SKIP_VERIFY`
    /// work too, and have no key.
    nomad: Access,
    /// How to reach Consul. Each key's variable wins over it. `CONSUL_HTTP_SSL` and
    /// `CONSUL_HTTP_SSL_VERIFY` work too, and have no key.
    consul: Access,
    /// How to reach Vault. With an address for it, the agent keeps secrets there and not in Nomad's
    /// variables. Adding or removing Vault needs a restart. `VAULT_SKIP_VERIFY` works too, and has
    /// no key.
    vault: Access,
}

/// `nomadpaas-agent check-config`: checks all that `run` would read, except the data directory.
pub fn check_config(flags: &Flags) -> anyhow::Result<()> {
    let sources = &mut Sources::default();
    let mut file = flags.file.read(sources)?;
    // The systemd unit may pass the data directory as a flag.
    let lacks_data_dir = flags.data_dir.is_none() && file.data_dir.is_none();
    file.data_dir.get_or_insert_default();
    connect(&flags.resolve(file)?.live.load().servers, sources)?;
    let caveat = if lacks_data_dir { ", given a --data-dir" } else { "" };
    Ok(writeln!(io::stdout(), "The settings are valid{caveat}")?)
}

impl ConfigFile {
    /// Reads the firewall's settings from the file, with `NOMADPAAS_FIREWALL` overriding it.
    pub(crate) fn firewall(&self) -> anyhow::Result<firewall::Settings> {
        let variable = std::env::var("NOMADPAAS_FIREWALL").unwrap_or_default();
        let switch = clap::ValueEnum::from_str(&variable, false).ok();
        Ok(self.read(&mut Sources::default())?.firewall.switched(switch))
    }

    /// Builds the clients of Nomad, Consul and Vault, for a command that needs no other setting.
    pub(crate) fn clients(&self) -> anyhow::Result<Clients> {
        let sources = &mut Sources::default();
        let Settings { nomad, consul, vault, .. } = self.read(sources)?;
        connect(&Servers { nomad, consul, vault }, sources)
    }

    fn read(&self, sources: &mut Sources) -> anyhow::Result<Settings> {
        sources.toml(self.config.as_deref())
    }
}

impl Flags {
    /// `nomadpaas-agent load-firewall`. It checks no other setting, so that a mistake elsewhere in
    /// the file does not leave the node open.
    pub async fn load_firewall(self) -> anyhow::Result<()> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Needed {
            data_dir: Option<PathBuf>,
            firewall: firewall::Settings,
        }
        let file: Needed = Sources::default().toml(self.file.config.as_deref())?;
        let data_dir = self.data_dir.or(file.data_dir).context(NO_DATA_DIR)?;
        // A node whose enrolment cannot be read has still joined, so it gets the firewall.
        if matches!(Enrolment::read(&data_dir), Ok(None)) {
            return Ok(());
        }
        load_closed(&data_dir, &file.firewall.switched(self.firewall)).await
    }

    pub(crate) fn load(&self, sources: &mut Sources) -> anyhow::Result<Config> {
        self.resolve(self.file.read(sources)?)
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn simulated(data_dir: &std::path::Path) -> anyhow::Result<Config> {
        let flags = Flags { data_dir: Some(data_dir.to_owned()), ..Flags::default() };
        // Small enough that the few apps of a simulation can use the budget up.
        let deletion_budget = Limits { apps: 2, ..Limits::default() };
        flags.resolve(Settings { deletion_budget, ..Settings::default() })
    }

    fn resolve(&self, file: Settings) -> anyhow::Result<Config> {
        let flags = self.clone();
        let traefik_file = flags.traefik_file.or(file.traefik_file);
        if let Some(path) = &traefik_file {
            ensure!(
                path.extension().is_some_and(|extension| extension == "yml" || extension == "yaml"),
                "Traefik would not read {}: the name must end in .yml or .yaml",
                path.display()
            );
        }
        for path in &file.allowed_host_paths {
            ensure!(
                path.is_absolute(),
                "{} in allowedHostPaths is not absolute: start it with /",
                path.display()
            );
        }
        let servers = Servers { nomad: file.nomad, consul: file.consul, vault: file.vault };
        check_issuers(&file.certificates, &servers.vault)?;
        let keep_removals = file.keep_removals.unwrap_or(Duration::from_hours(365 * 24));
        ensure!(keep_removals >= Duration::from_secs(1), "keepRemovals must be at least 1s");
        let live = LiveSettings {
            servers,
            keep_removals,
            issuers: file.certificates,
            firewall: file.firewall.switched(flags.firewall),
            traefik_version: file.traefik_version,
            writer: file.writer.unwrap_or(true),
            deletion_budget: file.deletion_budget.check()?,
            policy: Policy {
                datacenters: file.datacenters,
                drivers: file.allowed_drivers.unwrap_or_else(|| [Driver::Docker].into()),
                host_paths: file.allowed_host_paths,
                sidecar: file.mesh,
            },
        };
        let caddy_admin = flags.caddy_admin.or(file.caddy_admin);
        caddy_admin.as_deref().map(CaddyAdmin::new).transpose()?;
        Ok(Config {
            data_dir: flags.data_dir.or(file.data_dir).context(NO_DATA_DIR)?,
            // A systemd unit passes an unset variable as an empty argument.
            join: flags.join.filter(|token| !token.expose_secret().is_empty()),
            node_name: flags.node_name.or(file.node_name),
            traefik_file: traefik_file.map(std::path::absolute).transpose()?,
            caddy_admin,
            metrics_listen: flags.metrics_listen.or(file.metrics_listen),
            live: Snapshot::new(live),
        })
    }
}

/// Checks the certificate issuers, so that a mistake shows at startup and not at the first order.
fn check_issuers(issuers: &Issuers, vault: &Access) -> anyhow::Result<()> {
    if let Some(VaultPki { mount, role, .. }) = &issuers.vault {
        ensure!(
            !mount.is_empty() && !role.is_empty(),
            "certificates.vault needs a mount and a role"
        );
        Vault::new(vault, &mut Sources::default())?;
    }
    if let Some(settings) = &issuers.acme {
        ensure!(
            Url::parse(&settings.directory).is_ok_and(|url| url.scheme() == "https"),
            "certificates.acme.directory must be an https:// address"
        );
        ensure!(
            settings.email.as_ref().is_none_or(|email| email.contains('@')),
            "certificates.acme.email is not an email address"
        );
        acme::client(settings)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::certificates::fixtures::{ACME, issuers};

    fn resolve(file: &str) -> anyhow::Result<Arc<LiveSettings>> {
        let file = nomadpaas_daemon::parse_toml(&format!("dataDir = 'data'\n{file}"))?;
        Ok(Flags::default().resolve(file)?.live.load())
    }

    #[test]
    fn only_docker_is_allowed_unless_the_file_says_more() {
        assert_eq!(resolve("").unwrap().policy.drivers, [Driver::Docker].into());
        let config = resolve("allowedDrivers = ['raw_exec']").unwrap();
        assert_eq!(config.policy.drivers, [Driver::RawExec].into());
    }

    #[test]
    fn a_setting_that_cannot_work_is_refused_with_its_cause() {
        for (file, cause) in [
            ("traefikFile = 'routes.json'", "must end in .yml"),
            ("traefikVersion = '2.11'", "a release of Traefik 3"),
            ("allowedDrivers = ['qemu']", "`docker`, `exec`, `raw_exec`"),
            ("caddyAdmin = 'https://127.0.0.1:2019'", "host:port"),
            ("allowedHostPaths = ['srv']", "not absolute"),
            ("deletionBudget.percent = 130", "at most 100"),
            ("mesh.proxy = 'builtin'", "missing field `image`"),
            ("mesh = { proxy = 'envoy', image = 'a:1' }", "unknown field `image`"),
            ("keepRemovals = '0s'", "at least 1s"),
            ("allowed_drivers = []", "line 2"),
            ("[nomad]\ntoken = 'a'", "line 3: unknown field `token`"),
        ] {
            let error = resolve(file).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_certificate_setting_that_cannot_work_is_named() {
        for (toml, cause) in [
            ("vault = {mount = '', role = 'edge'}", "a mount and a role"),
            ("acme.directory = 'http://ca.test'", "https://"),
            (&format!("{ACME}\nacme.email = 'ops'"), "acme.email"),
            (&format!("{ACME}\nacme.caFile = 'missing.pem'"), "cannot read missing.pem"),
            (&format!("{ACME}\nacme.caFile = 'Cargo.toml'"), "no PEM certificate"),
        ] {
            let error = check_issuers(&issuers(toml), &Access::default()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
