//! The hub's settings, from flags, then the environment, then a file.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use nomadpaas_daemon::Sources;
use nomadpaas_shared::model::Hash;
use nomadpaas_shared::model::app::Strategy;
use serde::Deserialize;

use crate::model::settings::{
    ApiSettings, GitopsSettings, OidcSettings, TlsFiles, WebhookSettings,
};
use crate::state::store::Location;

const DEFAULT_PORT: u16 = 4700;

/// Where a command's settings come from.
#[derive(clap::Args)]
pub struct Setup {
    #[command(flatten)]
    flags: Settings,
    /// The hub's TOML config file; flags and environment variables win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Settings as one source gives them.
#[derive(Debug, Clone, Default, clap::Args, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// The folder for the hub's keys and, by default, its store
    ///
    /// It is required. A change needs a restart.
    #[arg(long, value_name = "DIR", env = "NOMADPAAS_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// The TCP address of the HTTP API and the dashboard [default: 127.0.0.1:4700]
    ///
    /// A change needs a restart.
    #[arg(long, value_name = "ADDR", env = "NOMADPAAS_LISTEN")]
    listen: Option<SocketAddr>,
    /// The UDP address that the hub listens on for agents [default: 127.0.0.1:4700]
    ///
    /// A change needs a restart.
    #[arg(long, value_name = "ADDR", env = "NOMADPAAS_QUIC_LISTEN")]
    quic_listen: Option<SocketAddr>,
    /// The HOST:PORT at which agents reach the hub; may be repeated
    /// [default: the --quic-listen address]
    ///
    /// Join tokens carry it. It is required if the hub listens for agents on a wildcard address
    /// such as 0.0.0.0. A change needs a restart.
    #[arg(long, value_name = "HOST:PORT", env = "NOMADPAAS_ADVERTISE", value_delimiter = ',')]
    advertise: Vec<String>,
    /// The HOST:PORT at which other replicas reach this one [default: the --quic-listen address]
    ///
    /// If the hub listens for agents on a wildcard address, the default is the first advertised
    /// address. A change needs a restart.
    #[arg(long, value_name = "HOST:PORT", env = "NOMADPAAS_REPLICA_ADDRESS")]
    replica_address: Option<String>,
    /// The hub's database, as a sqlite:, memory:, postgres: or etcd: URL
    /// [default: hub.db in the data directory]
    ///
    /// Several replicas need PostgreSQL or etcd. A change needs a restart.
    #[arg(long, value_name = "URL", env = "NOMADPAAS_STORE", hide_env_values = true)]
    store: Option<String>,
    /// How to choose a cluster for an app that names none: primary, round-robin or least-loaded
    /// [default: primary]
    ///
    /// A tenant's or an app's own strategy wins over this one.
    #[arg(long, env = "NOMADPAAS_STRATEGY")]
    strategy: Option<Strategy>,
    /// A PEM file with the certificate chain for serving the API over TLS
    ///
    /// The hub picks up a renewed file by itself, but a new path needs a restart.
    #[arg(long, value_name = "FILE", env = "NOMADPAAS_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// A PEM file with the private key of that certificate
    ///
    /// The hub picks up a renewed file by itself, but a new path needs a restart.
    #[arg(long, value_name = "FILE", env = "NOMADPAAS_TLS_KEY")]
    tls_key: Option<PathBuf>,
    /// Serve the API without TLS on an address other than loopback [default: false]
    ///
    /// API keys then reach the hub unencrypted, so use it only behind a proxy that provides TLS.
    #[arg(long, value_name = "BOOL", env = "NOMADPAAS_ALLOW_PLAIN_HTTP")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_plain_http: Option<bool>,
    /// Limits of the HTTP API, and how long records are kept.
    #[arg(skip)]
    api: ApiSettings,
    /// Single sign-on with an OpenID Connect (OIDC) provider. Without this table, only API keys
    /// work.
    #[arg(skip)]
    oidc: Option<OidcSettings>,
    /// Addresses to which the hub posts events. Each gets every tenant's events. Give all replicas
    /// the same.
    #[arg(skip)]
    webhooks: Vec<WebhookSettings>,
    /// Which Git servers the hub may deploy from.
    #[arg(skip)]
    gitops: GitopsSettings,
}

/// Settings that are complete and consistent.
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) data_dir: PathBuf,
    pub(crate) listen: SocketAddr,
    pub(crate) quic_listen: SocketAddr,
    /// Empty for the address that the link is bound to.
    pub(crate) advertise: Vec<String>,
    /// `None` for the address that the link is bound to.
    pub(crate) replica_address: Option<String>,
    pub(crate) store: Location,
    /// A hash of the store's URL, to tell when any part of that has changed.
    pub(crate) store_hash: Hash,
    pub(crate) strategy: Strategy,
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) api: ApiSettings,
    pub(crate) oidc: Option<OidcSettings>,
    pub(crate) webhooks: Vec<WebhookSettings>,
    pub(crate) gitops: GitopsSettings,
}

impl Setup {
    pub fn load(&self) -> anyhow::Result<Config> {
        self.read(&mut Sources::default())
    }

    pub(crate) fn read(&self, sources: &mut Sources) -> anyhow::Result<Config> {
        Config::resolve(self.flags.clone(), sources.toml(self.config.as_deref())?)
    }

    /// Reads the settings without requiring a data directory, which the systemd unit may give as a
    /// flag. Also returns whether one was given.
    pub(crate) fn read_for_check(&self) -> anyhow::Result<(Config, bool)> {
        let mut file: Settings = Sources::default().toml(self.config.as_deref())?;
        let has_data_dir = self.flags.data_dir.is_some() || file.data_dir.is_some();
        file.data_dir.get_or_insert_default();
        Ok((Config::resolve(self.flags.clone(), file)?, has_data_dir))
    }
}

impl Config {
    pub(crate) fn resolve(flags: Settings, file: Settings) -> anyhow::Result<Self> {
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT));
        let data_dir = flags
            .data_dir
            .or(file.data_dir)
            .context("--data-dir is required, or dataDir in the config file")?;
        let listen = flags.listen.or(file.listen).unwrap_or(loopback);
        let quic_listen = flags.quic_listen.or(file.quic_listen).unwrap_or(loopback);

        let advertise = if flags.advertise.is_empty() { file.advertise } else { flags.advertise };
        advertise.iter().try_for_each(|address| check_dialled("--advertise", address))?;
        let replica_address = (flags.replica_address.or(file.replica_address))
            .or_else(|| advertise.first().filter(|_| quic_listen.ip().is_unspecified()).cloned());
        replica_address.iter().try_for_each(|it| check_dialled("--replica-address", it))?;
        ensure!(
            !(advertise.is_empty() && quic_listen.ip().is_unspecified()),
            "agents cannot connect to the wildcard address {quic_listen}: \
             give --advertise HOST:PORT with an address at which they reach this hub"
        );

        let tls = match (flags.tls_cert.or(file.tls_cert), flags.tls_key.or(file.tls_key)) {
            (Some(certificate), Some(key)) => Some(TlsFiles { certificate, key }),
            (None, None) => None,
            _ => bail!("give both --tls-cert and --tls-key, or neither"),
        };
        let plain_is_allowed = flags.allow_plain_http.or(file.allow_plain_http) == Some(true);
        ensure!(
            tls.is_some() || listen.ip().is_loopback() || plain_is_allowed,
            "API keys would cross the network in plain text on {listen}: \
             give --tls-cert and --tls-key, or --allow-plain-http"
        );

        let url = flags.store.or(file.store);
        let store = Location::parse(url.as_deref(), &data_dir)?;
        let (api, oidc) = (file.api, file.oidc);
        api.check()?;
        oidc.iter().try_for_each(OidcSettings::check)?;
        let strategy = flags.strategy.or(file.strategy).unwrap_or_default();
        Ok(Self {
            data_dir,
            listen,
            quic_listen,
            advertise,
            replica_address,
            store,
            store_hash: Hash::of(&url),
            strategy,
            tls,
            api,
            oidc,
            webhooks: file.webhooks,
            gitops: file.gitops,
        })
    }
}

fn check_dialled(flag: &str, address: &str) -> anyhow::Result<()> {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let is_wildcard = address.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_unspecified());
    ensure!(
        !host.is_empty()
            && !host.contains('/')
            && !is_wildcard
            && matches!(port.parse::<u16>(), Ok(1..)),
        "{flag} {address:?} is not a HOST:PORT that others can connect to, such as hub.example:4700"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use nomadpaas_daemon::parse_toml as parse;

    use super::*;

    fn resolve(flags: &str, file: &str) -> anyhow::Result<Config> {
        let file = format!("dataDir = 'data'\n{file}");
        Config::resolve(parse(flags)?, parse(&file)?)
    }

    #[test]
    fn the_reference_page_of_the_config_file_is_current() {
        let file = nomadpaas_reference::config::ConfigFile {
            program: "hub",
            sources: &[
                "hub/src/state/config.rs",
                "hub/src/model/settings/api.rs",
                "hub/src/model/settings/mod.rs",
                "hub/src/model/settings/oidc.rs",
                "hub/src/model/settings/webhooks.rs",
                "shared/src/api/access.rs",
                "shared/src/model/app/delivery.rs",
            ],
            flags: <Settings as clap::Args>::augment_args(clap::Command::new("serve")),
            required: "oidc = {issuer = 'https://id.example', audience = 'a', roles = []}
                webhooks = [{name = 'a', url = 'https://a.example', secretFile = 'a'}]",
            load: |file| format!("{:?}", resolve("", file).unwrap()),
        };
        file.check();
    }

    #[test]
    fn a_mistake_beside_a_password_does_not_quote_it() {
        for file in ["stor = 'etcd://hub:hunter2@a'", "store = 'etcd://hub:hunter2@a"] {
            let error = format!("{:#}", resolve("", file).unwrap_err());
            assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_flag_beats_the_file() {
        let config = resolve("listen = '127.0.0.1:1'", "listen = '127.0.0.1:2'").unwrap();
        assert_eq!(config.listen.port(), 1);
        assert_eq!(config.store.to_string(), "data/hub.db");
    }

    #[test]
    fn a_setting_that_cannot_work_names_its_remedy() {
        for (file, remedy) in [
            ("listen = '0.0.0.0:80'", "--allow-plain-http"),
            ("quicListen = '0.0.0.0:80'", "--advertise"),
            ("advertise = ['hub.example']", "HOST:PORT"),
            ("tlsKey = 'key.pem'", "--tls-cert"),
            ("strategy = 'random'", "least-loaded"),
            ("store = 'mysql://db'", "sqlite:FILE"),
            ("api.corsOrigins = ['https://ui.example/']", "https://HOST"),
            ("api.trustedProxies = ['proxy.example']", "10.0.0.0/8"),
            ("api.keepEvents = '1s'", "at least 1h"),
            ("api.rateLimit = {perSecond = 0, burst = 1}", "nonzero"),
            ("oidc = {issuer = 'http://id.example', audience = 'a', roles = []}", "https"),
            ("oidc = {issuer = 'https://id.example', audience = '', roles = []}", "audience"),
            (
                "oidc = {issuer = 'https://a', audience = 'a', roles = [{group = 'g', role = 'owner'}]}",
                "needs a tenant",
            ),
            ("quic_listen = '127.0.0.1:80'", "line 2"),
        ] {
            let error = resolve("", file).unwrap_err().to_string();
            assert!(error.contains(remedy), "{error}");
        }
    }
}
