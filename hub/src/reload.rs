//! Takes new settings into a running hub, or only checks them.

use nomadpaas_daemon::snapshot::Snapshot;
use nomadpaas_daemon::{Sources, Unapplied};
use secrecy::SecretString;

use crate::Hub;
use crate::api::{Gate, Tls};
use crate::auth::Authenticator;
use crate::config::{Config, Setup};
use crate::webhooks::{self, Webhook};

pub struct Running<'a> {
    /// What the hub was started with.
    pub config: &'a Config,
    pub admin_key: &'a SecretString,
    pub hub: &'a Hub,
    pub gate: &'a Gate,
    pub webhooks: &'a Snapshot<Vec<Webhook>>,
}

impl Running<'_> {
    pub fn reload(&self, setup: &Setup, sources: &mut Sources) -> anyhow::Result<Unapplied> {
        let (old, new) = (self.config, setup.read(sources)?);
        let (authenticator, webhooks) = open(&new, self.admin_key, sources)?;
        let unapplied = Unapplied::among([
            ("dataDir", old.data_dir != new.data_dir),
            ("listen", old.listen != new.listen),
            ("quicListen", old.quic_listen != new.quic_listen),
            ("advertise", old.advertise != new.advertise),
            ("replicaAddress", old.replica_address != new.replica_address),
            ("store", old.store_hash != new.store_hash),
            ("the paths in tlsCert and tlsKey", old.tls != new.tls),
            ("api.corsOrigins", old.api.cors_origins != new.api.cors_origins),
        ]);
        self.hub.strategy.store(new.strategy);
        self.hub.gitops.settings.store(new.gitops);
        self.gate.reconfigure(authenticator, new.api);
        // Replacing them cuts off a delivery in flight, which is then made again.
        if !webhooks.iter().map(|it| it.made_from).eq(self
            .webhooks
            .load()
            .iter()
            .map(|it| it.made_from))
        {
            self.webhooks.store(webhooks);
        }
        Ok(unapplied)
    }
}

/// The parts that read files of their own, and are made anew when one of those changes.
pub fn open(
    config: &Config,
    admin_key: &SecretString,
    sources: &mut Sources,
) -> anyhow::Result<(Authenticator, Vec<Webhook>)> {
    let of_provider = config.oidc.iter().filter_map(|it| it.ca_cert.as_ref());
    let of_webhooks =
        config.webhooks.iter().flat_map(|it| it.ca_cert.iter().chain([&it.secret_file]));
    of_provider.chain(of_webhooks).for_each(|path| sources.note(path));
    let authenticator = Authenticator::new(admin_key, config.oidc.clone())?;
    Ok((authenticator, webhooks::open(config.webhooks.clone())?))
}

/// Reads all that a start would, but for the data directory and the store. Returns what to tell
/// the operator.
pub async fn check_config(setup: &Setup) -> anyhow::Result<String> {
    let (config, has_data_dir) = setup.read_for_check()?;
    open(&config, &SecretString::default(), &mut Sources::default())?;
    if let Some(files) = config.tls {
        Tls::load(files).await?;
    }
    let caveat = if has_data_dir { "" } else { ", given a --data-dir" };
    Ok(format!("The settings are valid{caveat}"))
}
