//! Takes new settings, tokens and TLS files into a running self.

use crate::clients::Clients;
use crate::model::settings::Config;
use crate::store::status::StatusReporter;
use std::convert::Infallible;

use nomadpaas_daemon::{Reloader, Sources, Unapplied};

use crate::clients::{Consul, Nomad, Vault};
use crate::commands::config::Flags;

/// What a reload replaces, and where it reports a failure.
pub struct Reloadable<'a> {
    pub config: &'a Config,
    pub clients: &'a Clients,
    pub reporter: &'a StatusReporter,
}

impl Reloadable<'_> {
    pub async fn run(&self, flags: &Flags, reloader: Reloader, status: &str) -> Infallible {
        let reload = |sources: &mut Sources| {
            let outcome = self.reload(flags, sources);
            if outcome.is_err() {
                self.rotate_credentials(sources);
            }
            let problem =
                outcome.as_ref().map_err(|it| format!("cannot reload its settings: {it:#}"));
            self.reporter.report("config", problem);
            outcome
        };
        reloader.run(status, reload).await
    }

    fn reload(&self, flags: &Flags, sources: &mut Sources) -> anyhow::Result<Unapplied> {
        let (old, new) = (self.config, flags.load(sources)?);
        let live = new.live.load();
        let (nomad, consul, vault) = crate::clients::connect(&live.servers, sources)?;

        let unapplied = Unapplied::among([
            ("dataDir", old.data_dir != new.data_dir),
            ("nodeName", old.node_name != new.node_name),
            ("traefikFile", old.traefik_file != new.traefik_file),
            ("caddyAdmin", old.caddy_admin != new.caddy_admin),
            ("metricsListen", old.metrics_listen != new.metrics_listen),
            ("whether there is a vault.address", self.clients.2.is_some() != vault.is_some()),
        ]);
        self.clients.0.replace(&nomad);
        self.clients.1.replace(&consul);
        if let Some((old, new)) = self.clients.2.as_ref().zip(vault) {
            old.replace(&new);
        }
        old.live.store_shared(live);
        Ok(unapplied)
    }

    /// One bad file must not let the other tokens and certificates run out.
    fn rotate_credentials(&self, sources: &mut Sources) {
        let live = self.config.live.load();
        let servers = &live.servers;
        if let Ok(nomad) = Nomad::new(&servers.nomad, sources) {
            self.clients.0.replace(&nomad);
        }
        if let Ok(consul) = Consul::new(&servers.consul, sources) {
            self.clients.1.replace(&consul);
        }
        if let (Some(old), Ok(Some(new))) =
            (&self.clients.2, Vault::if_configured(&servers.vault, sources))
        {
            old.replace(&new);
        }
        // Wakes whatever has to know of new credentials.
        self.config.live.store_shared(live);
    }
}
